"""`mujoco.Renderer` is the oracle, bit for bit."""

import gc
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import enums as GL
from support.desktop import ROOT, python, the_desktop

import gfxbridge as gb
from gfxbridge._engine.engine import Engine
from gfxbridge._graphics.gl.window_system import context_set_aside

HEIGHT, WIDTH = 37, 51
EVERYTHING = {"depth": True, "segmentation": True}
SCENE = """
<mujoco>
  <visual>
    <global offwidth="64" offheight="48"/><quality offsamples="{samples}" shadowsize="64" numslices="8" numstacks="4"/>
  </visual>
  <asset>
    <texture name="grid" type="2d" builtin="checker" width="8" height="8" rgb1=".2 .3 .4" rgb2=".6 .7 .8"/>
    <material name="grid" texture="grid" texrepeat="4 4" reflectance=".2"/>
  </asset>
  <worldbody>
    <light pos="1 -1 3"/><geom type="plane" size="1 1 .1" material="grid"/>
    <camera name="front" pos="0 -1.5 .7" xyaxes="1 0 0 0 .3 1"/>
    <camera name="above" pos="0 0 3" projection="orthographic" fovy="3"/>
    <site pos="-.5 -.3 .2" size=".15" rgba="0 1 0 .5"/>
    <body name="box" pos="0 0 .5" euler="20 30 0">
      <freejoint/><geom type="box" size=".2 .2 .2" rgba="1 .4 .1 1"/>
    </body>
    {more}
  </worldbody>
</mujoco>
"""
# The compute side and the array library.
ON_THE_HOST = [("cpu", None), ("opencl", None), (None, "torch")]
ON_A_GPU = [("opencl", None), ("cuda", None), (None, "torch"), (None, "cupy")]
every_side = pytest.mark.parametrize(
    ("compute", "arrays"),
    [*ON_THE_HOST, *(pytest.param(*each, marks=pytest.mark.gpu, id=f"{each} on a GPU") for each in ON_A_GPU)],
)
on_each_machine = pytest.mark.parametrize("compute", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


def model_of(mujoco, samples=4, more=""):
    return mujoco.MjModel.from_xml_string(SCENE.format(samples=samples, more=more))


def worlds_of(mujoco, model, count=3):
    worlds = [mujoco.MjData(model) for _ in range(count)]
    for number, world in enumerate(worlds):
        world.qpos[0] = 0.2 * number
        mujoco.mj_step(model, world, 1 + 120 * number)  # Only the first is in the air.
    return worlds


def on_host(array):
    if type(array).__module__ == "torch":
        return array.cpu().numpy()
    if hasattr(array, "__cuda_array_interface__"):
        return pytest.importorskip("cupy").asarray(array).get()
    return array.get() if hasattr(array, "get") else array


def by_mujoco(mujoco, model, worlds, camera=-1, option=None, flags=None, size=(HEIGHT, WIDTH)):
    pictures = [], [], []
    with context_set_aside(), mujoco.Renderer(model, *size) as renderer:
        if flags is not None:
            renderer.scene.flags[:] = flags
        modes = (
            renderer.disable_segmentation_rendering,
            renderer.enable_depth_rendering,
            renderer.enable_segmentation_rendering,
        )
        for world in worlds:
            renderer.update_scene(world, camera, option)
            for switch, kept in zip(modes, pictures, strict=True):
                switch()
                kept.append(renderer.render())
    return [np.stack(each) for each in pictures]


def assert_equal(batch, expected):
    for ours, theirs in zip(batch, expected, strict=True):
        if theirs is None:
            assert ours is None
        else:
            np.testing.assert_array_equal(on_host(ours), theirs, strict=True)


@pytest.fixture(scope="module")
def model(mujoco):
    return model_of(mujoco)


@pytest.fixture(scope="module")
def worlds(mujoco, model):
    return worlds_of(mujoco, model)


@pytest.fixture(scope="module")
def expected(mujoco, model, worlds):
    rgb, depth, objects = pictures = by_mujoco(mujoco, model, worlds, "front")
    assert all(len({picture.tobytes() for picture in each}) == 3 for each in pictures)
    assert min(len(np.unique(rgb)), len(np.unique(depth))) > 50
    assert set(objects[..., 1].flat) == {-1, int(mujoco.mjtObj.mjOBJ_GEOM), int(mujoco.mjtObj.mjOBJ_SITE)}
    return pictures


@pytest.fixture(scope="module")
def renderer(model):
    with gb.mujoco.BatchRenderer(model, 3, HEIGHT, WIDTH, compute="cpu") as made:
        yield made


@every_side
@pytest.mark.parametrize("count", [3, 4], ids=["resolved-alone", "resolved-together"])
def test_every_kind_of_picture_and_any_number_of_worlds(
    mujoco, model, worlds, expected, compute, arrays, count, pytestconfig
):
    rgb, depth, objects = expected
    with gb.mujoco.BatchRenderer(model, count, HEIGHT, WIDTH, compute=compute, arrays=arrays) as renderer:
        first = renderer.render(worlds, "front", **EVERYTHING)
        assert_equal(renderer.render(worlds[::-1], "front"), [rgb[::-1], None, None])
        assert_equal(renderer.render(worlds[1:], 0, depth=True), [rgb[1:], depth[1:], None])
        assert_equal(renderer.render(worlds[2:], np.int64(0), segmentation=True), [rgb[2:], None, objects[2:]])
        assert_equal(renderer.render(worlds, "above", **EVERYTHING), by_mujoco(mujoco, model, worlds, "above"))
        nothing = renderer.render([], **EVERYTHING)
        assert [tuple(each.shape) for each in nothing] == [each[:0].shape for each in expected]
        assert renderer.route.copies == ("device" if pytestconfig.option.gpu else "host")
    assert_equal(first, expected)
    assert not arrays or {type(each).__module__ for each in first} == {arrays}


@on_each_machine
@pytest.mark.parametrize(("samples", "size"), [(0, (HEIGHT, WIDTH)), (4, (48, 64)), (4, (1, 1))])
def test_the_free_camera_at_any_size_and_sampling(mujoco, compute, samples, size):
    model = model_of(mujoco, samples)
    worlds = worlds_of(mujoco, model, 2)
    with gb.mujoco.BatchRenderer(model, 2, *size, compute=compute) as renderer:
        assert_equal(renderer.render(worlds, **EVERYTHING), by_mujoco(mujoco, model, worlds, size=size))


def test_a_camera_that_tracks_each_world_s_body(mujoco, model, worlds, renderer):
    camera = mujoco.MjvCamera()
    camera.type, camera.trackbodyid, camera.distance = mujoco.mjtCamera.mjCAMERA_TRACKING, model.body("box").id, 1.5
    assert_equal(renderer.render(worlds, camera, **EVERYTHING), by_mujoco(mujoco, model, worlds, camera))


@on_each_machine
def test_options_and_scenes_whose_geoms_differ(mujoco, model, worlds, expected, compute):
    with gb.mujoco.BatchRenderer(model, 3, HEIGHT, WIDTH, compute=compute) as renderer:
        renderer.render(worlds, "front", **EVERYTHING)
        option, flags = renderer.scene_option, renderer.scene.flags
        option.flags[mujoco.mjtVisFlag.mjVIS_CONTACTPOINT] = True
        option.sitegroup[0] = flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
        assert [world.ncon > 0 for world in worlds] == [False, True, True]
        changed = by_mujoco(mujoco, model, worlds, "front", option, flags.copy())
        assert (changed[2] != expected[2]).any()
        assert_equal(renderer.render(worlds, "front", **EVERYTHING), changed)


@pytest.mark.parametrize("compute", ["cpu", "opencl", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_ids_past_one_byte(mujoco, compute):
    hidden = '<geom type="box" size=".01 .01 .01" pos="0 0 -.1" contype="0" conaffinity="0"/>'
    model = model_of(mujoco, more=hidden * 300)
    worlds = worlds_of(mujoco, model, 1)
    expected = by_mujoco(mujoco, model, worlds, "front")
    assert expected[2].max() == 301
    with gb.mujoco.BatchRenderer(model, 1, HEIGHT, WIDTH, compute=compute) as renderer:
        assert_equal(renderer.render(worlds, "front", **EVERYTHING), expected)


def test_depth_is_in_metres(mujoco, renderer, worlds):
    _, depth, objects = renderer.render(worlds, "above", **EVERYTHING)
    is_floor = (objects == [0, int(mujoco.mjtObj.mjOBJ_GEOM)]).all(axis=-1)
    assert is_floor.sum() > 1000
    np.testing.assert_allclose(depth[is_floor], 3, atol=1e-4)


@pytest.mark.parametrize("count", [2, 3])
def test_a_batch_is_one_hand_off(renderer, worlds, monkeypatch, count):
    calls, transfer = [], Engine.transfer
    monkeypatch.setattr(Engine, "transfer", lambda *words: (calls.append(len(words[1])), transfer(*words)))
    renderer.render(worlds[:count], **EVERYTHING)
    assert calls == [3]


def test_worlds_of_copies_of_the_model(renderer, worlds, expected):
    """As a vector environment has them, in this process or from others."""
    assert_equal(renderer.render(pickle.loads(pickle.dumps(tuple(worlds))), "front", **EVERYTHING), expected)


def test_bad_calls_are_refused_and_change_nothing(mujoco, renderer, worlds, expected):
    stranger = mujoco.MjData(model_of(mujoco, more='<geom size=".1"/>'))
    fixed, tracking = mujoco.MjvCamera(), mujoco.MjvCamera()
    fixed.type, fixed.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 2
    tracking.type = mujoco.mjtCamera.mjCAMERA_TRACKING
    unknown = "back", "front\0", "", 2, -2, 0.0, True, None
    cases = [
        ([*worlds, worlds[0]], -1, "4 worlds, but count is 3"),
        (worlds[0], -1, "datas is a MjData"),
        (iter(worlds), -1, "Pass a list"),
        ([worlds[0], None], -1, "World 1 is a NoneType"),
        ([worlds[0], stranger], -1, "World 1 is of another model"),
        (worlds, fixed, "fixedcamid is 2, but the model has 2 cameras"),
        (worlds, tracking, "trackbodyid is -1"),
        *((worlds, camera, "no camera .* 'front', 'above'") for camera in unknown),
    ]
    for datas, camera, message in cases:
        with pytest.raises(gb.ArgumentError, match=message):
            renderer.render(datas, camera, **EVERYTHING)
    assert_equal(renderer.render(worlds, "front", **EVERYTHING), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "scene.xml"}, "model is a str"),
        ({"count": 0}, "count is 0"),
        ({"count": True}, "count is True"),
        ({"count": 100_000}, "at most .* Use several renderers"),
        ({"height": 8.0}, "height is 8.0"),
        ({"height": 49}, "offheight = 49"),
        ({"width": 65}, "offwidth = 65"),
        ({"arrays": "numpy"}, 'Pass "torch" or "cupy"'),
    ],
)
def test_a_bad_renderer_is_refused(model, context, objects, change, message):
    image = objects.image()
    with pytest.raises(gb.ArgumentError, match=message):
        gb.mujoco.BatchRenderer(**{"model": model, "count": 1, "height": 8, "width": 8, "compute": "cpu"} | change)
    image.assert_holds(image.data)


def test_an_interrupted_batch_leaves_the_next_one_right(mujoco, renderer, worlds, expected, monkeypatch):
    def interrupt_the_flat_pass(viewport, scene, context):
        if scene.flags[mujoco.mjtRndFlag.mjRND_SEGMENT]:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(mujoco, "mjr_render", interrupt_the_flat_pass)
        renderer.render(worlds, depth=True)
    assert_equal(renderer.render(worlds, "front", **EVERYTHING), expected)


@on_each_machine
@pytest.mark.parametrize("ending", ["closed", "collected"])
def test_the_caller_s_context_stays_current_and_whole(model, worlds, expected, context, objects, compute, ending):
    images = [objects.image() for _ in range(4)]  # Their names are MuJoCo's too, in its own context.
    bound = context.gl.ask("GetIntegerv", GL.DRAW_FRAMEBUFFER_BINDING)
    renderer = gb.mujoco.BatchRenderer(model, 3, HEIGHT, WIDTH, compute=compute)
    batch, bridge = renderer.render(worlds, "front", **EVERYTHING), renderer._bridge
    if ending == "closed":
        renderer.close()
        renderer.close()
        with pytest.raises(gb.OwnershipError, match="BatchRenderer is closed"):
            renderer.render(worlds)
    del renderer
    gc.collect()
    with pytest.raises(gb.OwnershipError, match="closed"):
        bridge.buffer(1, "u1")
    assert context.gl.ask("GetIntegerv", GL.DRAW_FRAMEBUFFER_BINDING) == bound
    for image in images:
        image.assert_holds(image.data)
    assert_equal(batch, expected)


@on_each_machine
def test_threads_take_turns(model, worlds, expected, compute):
    with gb.mujoco.BatchRenderer(model, 1, HEIGHT, WIDTH, compute=compute) as renderer, ThreadPoolExecutor(3) as pool:
        batches = pool.map(lambda world: renderer.render([world], "front", **EVERYTHING), worlds)
        for number, batch in enumerate(batches):
            assert_equal(batch, [each[number : number + 1] for each in expected])


PROGRAM = """
import os, sys, warnings, mujoco, gfxbridge as gb
model = mujoco.MjModel.from_xml_string(sys.argv[1])
early, world = mujoco.MjData(model), mujoco.MjData(model)
mujoco.mj_forward(model, early)
mujoco.mj_step(model, world, 100)
if sys.argv[2] == "cuda" and sys.argv[3] == "stand-in":
    from support import cuda_standin
    cuda_standin.load()
    cuda_standin.make_current()
try:
    ours = gb.mujoco.BatchRenderer(model, 2, 30, 40, compute=sys.argv[2])
except gb.UnavailableError as error:
    sys.exit(str(error))
theirs = mujoco.Renderer(model, 30, 40)
theirs.update_scene(world)
_, *pictures = ours.render([early, world], depth=True, segmentation=True)
if sys.argv[2] == "cuda":
    from support import raw_cuda
    pictures = map(raw_cuda.get, pictures)
for picture, switch in zip(pictures, [theirs.enable_depth_rendering, theirs.enable_segmentation_rendering]):
    switch()
    print((picture[1] == theirs.render()).all(), flush=True)
theirs.close()
warnings.simplefilter("ignore", DeprecationWarning)
if not os.fork():
    try:
        ours.render([world])
    except gb.ContextError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
sys.exit(7)
"""


def run(compute="cpu", driver="real", **setting):
    path = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    return python("-c", PROGRAM, SCENE.format(samples=4, more=""), compute, driver, PYTHONPATH=path, **setting)


@pytest.mark.parametrize(
    ("kind", "compute", "driver"),
    [("glfw", "cpu", "real"), ("egl", "cuda", "stand-in"), pytest.param("egl", "cuda", "real", marks=pytest.mark.gpu)],
)
def test_a_program_that_forks_and_never_closes_exits_cleanly(mujoco, kind, compute, driver):
    result = run(compute, driver, MUJOCO_GL=kind, display=the_desktop().display if kind == "glfw" else None)
    assert result.returncode == 7 and "Traceback" not in result.stderr, result.stderr
    assert result.stdout.startswith("True\nTrue\nThis renderer was made before a fork.")


def test_a_driver_with_no_image_copies():
    result = run(MUJOCO_GL="egl", MESA_EXTENSION_OVERRIDE="-GL_ARB_copy_image", MESA_GL_VERSION_OVERRIDE="3.3COMPAT")
    assert result.stdout.startswith("True\nTrue\n"), result.stderr


@pytest.mark.parametrize("kind", ["glfw", "disable"])
def test_with_no_context_the_error_names_the_cure(kind, tmp_path):
    result = run(MUJOCO_GL=kind, XDG_RUNTIME_DIR=tmp_path)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "set MUJOCO_GL=egl" in result.stderr


def test_without_mujoco_the_error_names_the_cure():
    result = python("-c", "import sys; sys.modules['mujoco'] = None; import gfxbridge.mujoco")
    assert "pip install mujoco" in result.stderr.splitlines()[-1]
