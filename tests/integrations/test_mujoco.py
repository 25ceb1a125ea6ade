import numpy as np
import pytest
from support.desktop import ROOT, python

import gfxbridge as gb

from .arrays import ON_ANY_MACHINE

WIDTH, HEIGHT = 101, 67
SCENE = """
<mujoco>
  <visual><global offwidth="{}" offheight="{}"/><quality offsamples="{}" shadowsize="256"/></visual>
  <worldbody>
    <light pos="1 -1 3"/><geom type="plane" size="1 1 .1" rgba=".3 .5 .7 1"/>
    <geom type="box" size=".2 .2 .2" pos="0 0 .4" euler="20 30 0" rgba="1 .4 .1 1"/>
  </worldbody>
</mujoco>
"""
AGAINST_THE_RENDERER = """
import runpy, sys, mujoco, numpy as np
example = runpy.run_path(sys.argv[1])
colour = example["colour"].cpu().numpy()
assert len({picture.tobytes() for picture in colour}) == example["COUNT"]
with mujoco.Renderer(example["model"], example["HEIGHT"], example["WIDTH"]) as renderer:
    for world, picture in zip(example["worlds"], colour, strict=True):
        renderer.update_scene(world)
        np.testing.assert_array_equal(picture, renderer.render())
"""
VECTOR_AGAINST_THE_RENDERER = """
import runpy, sys, mujoco, numpy as np
from gfxbridge.mujoco import BatchRenderer
batches, render = [], BatchRenderer.render

def checked(self, worlds, cameras, **options):
    batches.append(render(self, worlds, cameras, **options))
    with mujoco.Renderer(worlds[-1].model, 84, 84) as renderer:
        renderer.update_scene(worlds[-1], cameras[-1])
        np.testing.assert_array_equal(batches[-1].rgb[-1].permute(1, 2, 0).cpu(), renderer.render())
    return batches[-1]

BatchRenderer.render = checked
runpy.run_path(sys.argv[1], run_name="__main__")
assert len({picture.numpy().tobytes() for batch in batches for picture in batch.rgb.cpu()}) == 4 * 4
# The floor's colour is each episode's own.
floors = np.array([batch.rgb[:, :, 60:].float().mean((2, 3)).tolist() for batch in batches])
hues = floors / floors.sum(axis=2, keepdims=True)
assert abs(hues[1] - hues[0]).max() < abs(hues[3] - hues[0]).max(axis=1).mean(), hues
"""


@pytest.fixture
def host(context):
    with context.another(profile="compat"):
        yield


@pytest.mark.parametrize("samples", [0, 4])
@pytest.mark.parametrize("bridge", ON_ANY_MACHINE, indirect=True)
def test_a_frame_equals_mujoco_s_own_readback(mujoco, bridge, samples):
    model = mujoco.MjModel.from_xml_string(SCENE.format(WIDTH, HEIGHT, samples))
    data, scene, camera = mujoco.MjData(model), mujoco.MjvScene(model, maxgeom=10), mujoco.MjvCamera()
    context, view = mujoco.MjrContext(model, 100), mujoco.MjrRect(0, 0, WIDTH, HEIGHT)
    context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
    mujoco.mj_forward(model, data)
    frames = [bridge.share(gb.gl.Framebuffer(context.offFBO, part), access="r") for part in ("color", "depth")]

    for camera.azimuth in (90, 200):
        mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene)
        mujoco.mjr_render(view, scene, context)
        ours = np.empty((HEIGHT, WIDTH, 3), np.uint8), np.empty((HEIGHT, WIDTH), np.float32)
        theirs = [np.empty_like(each) for each in ours]
        bridge.read(*frames, out=ours)
        mujoco.mjr_readPixels(*theirs, view, context)
        for mine, reference in zip(ours, theirs, strict=True):
            assert len(np.unique(reference)) > 20
            np.testing.assert_array_equal(mine, reference)
    context.free()


@pytest.mark.parametrize("samples", [0, 4])
@pytest.mark.parametrize("bridge", ON_ANY_MACHINE, indirect=True)
def test_frames_of_a_corner_equal_mujoco_s_own_readback(mujoco, bridge, samples):
    model = mujoco.MjModel.from_xml_string(SCENE.format(2 * WIDTH, 2 * HEIGHT, samples))
    data, scene, camera = mujoco.MjData(model), mujoco.MjvScene(model, maxgeom=10), mujoco.MjvCamera()
    context, view = mujoco.MjrContext(model, 100), mujoco.MjrRect(0, 0, WIDTH, HEIGHT)
    context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
    mujoco.mj_forward(model, data)
    attachments = [bridge.share(gb.gl.Framebuffer(context.offFBO, part), access="r") for part in ("color", "depth")]
    sets = [bridge.frames(attachment[:HEIGHT, :WIDTH], 3) for attachment in attachments]

    theirs = np.empty((3, HEIGHT, WIDTH, 3), np.uint8), np.empty((3, HEIGHT, WIDTH), np.float32)
    for slot, camera.azimuth in enumerate((90, 200, 310)):
        mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene)
        mujoco.mjr_render(view, scene, context)
        for frames in sets:
            frames.capture(slot)
        mujoco.mjr_readPixels(theirs[0][slot], theirs[1][slot], view, context)
    ours = bridge.read(*sets, out=[np.empty_like(each) for each in theirs])
    for mine, reference in zip(ours, theirs, strict=True):
        assert len(np.unique(reference)) > 20
        np.testing.assert_array_equal(mine, reference)
    context.free()


@pytest.mark.parametrize("machine", ["any", pytest.param("a GPU", marks=pytest.mark.gpu)])
def test_the_example_equals_mujoco_s_renderer(mujoco, machine, tmp_path):
    result = python("-c", AGAINST_THE_RENDERER, ROOT / "examples/mujoco_frames.py", cwd=tmp_path, MUJOCO_GL="egl")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("machine", ["any", pytest.param("a GPU", marks=pytest.mark.gpu)])
def test_the_gymnasium_example_sees_each_step_of_each_world(mujoco, machine, tmp_path):
    if machine != "any":
        pytest.importorskip("gymnasium")
    example = ROOT / "examples/gymnasium_pixels.py"
    result = python("-c", VECTOR_AGAINST_THE_RENDERER, example, cwd=tmp_path, MUJOCO_GL="egl")
    assert result.returncode == 0, result.stderr
