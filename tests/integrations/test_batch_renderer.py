"""`BatchRenderer` with one model: its pictures, its arguments and its life."""

import gc
import itertools
import os
import pickle
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import enums as GL
from support import interrupts
from support.desktop import ROOT, python, the_desktop

import gfxbridge as gb
from gfxbridge._engine.engine import Engine

from .worlds import EVERYTHING, HEIGHT, WIDTH, assert_equal, by_mujoco, how_many_differ, on_each_machine, world_of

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
    <camera name="above" pos="0 0 3" fovy="3"/>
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


def model_of(mujoco, samples=4, more=""):
    model = mujoco.MjModel.from_xml_string(SCENE.format(samples=samples, more=more))
    (model.cam_projection if hasattr(model, "cam_projection") else model.cam_orthographic)[1] = 1
    return model


def worlds_of(mujoco, model, count=3):
    worlds = [mujoco.MjData(model) for _ in range(count)]
    for number, world in enumerate(worlds):
        world.qpos[0] = 0.2 * number
        mujoco.mj_step(model, world, 1 + 120 * number)  # Only the first is in the air.
    return worlds


@pytest.fixture(scope="module")
def model(mujoco):
    return model_of(mujoco)


@pytest.fixture(scope="module")
def worlds(mujoco, model):
    return worlds_of(mujoco, model)


@pytest.fixture(scope="module")
def expected(mujoco, model, worlds):
    rgb, depth, objects = pictures = by_mujoco(mujoco, worlds, "front")
    assert all(how_many_differ(each) == 3 for each in pictures)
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
        assert_equal(renderer.render(worlds, "above", **EVERYTHING), by_mujoco(mujoco, worlds, "above"))
        planar = renderer.render(worlds, "front", layout="CHW", **EVERYTHING)
        assert_equal(planar, [rgb.transpose(0, 3, 1, 2), depth, objects])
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
        assert_equal(renderer.render(worlds, **EVERYTHING), by_mujoco(mujoco, worlds, size=size))


def tracking(mujoco, world):
    camera = mujoco.MjvCamera()
    camera.type, camera.trackbodyid, camera.distance = mujoco.mjtCamera.mjCAMERA_TRACKING, world.body("box").id, 1.5
    camera.lookat = world.body("box").subtree_com
    return camera


def test_a_camera_that_tracks_each_world_s_body(mujoco, worlds, renderer):
    expected = by_mujoco(mujoco, worlds, [tracking(mujoco, each) for each in worlds])
    assert_equal(renderer.render(worlds, tracking(mujoco, worlds[2]), **EVERYTHING), expected)


def test_a_camera_for_each_world(mujoco, worlds, renderer):
    one = [worlds[1]] * 3
    for datas, cameras in ((worlds, ["above", 0, -1]), (one, ["front", tracking(mujoco, one[0]), "above"])):
        expected = by_mujoco(mujoco, datas, cameras)
        assert how_many_differ(expected[1]) == 3
        assert_equal(renderer.render(datas, tuple(cameras), **EVERYTHING), expected)
    assert_equal(renderer.render(one, np.array([1, 0, 1]), **EVERYTHING), by_mujoco(mujoco, one, [1, 0, 1]))


def test_a_camera_as_mujoco_s_named_access_gives_it(mujoco, model, worlds, renderer):
    expected = by_mujoco(mujoco, worlds, "above")
    for camera in model.camera("above"), worlds[0].camera("above"):
        assert_equal(renderer.render(worlds, camera, **EVERYTHING), expected)
    with pytest.raises(gb.ArgumentError, match="has no camera"):
        renderer.render(worlds, model.body(0))


def test_decorations_have_ids_of_their_own_type(mujoco, model, worlds):
    with gb.mujoco.BatchRenderer(model, 3, HEIGHT, WIDTH, compute="cpu") as renderer:
        renderer.scene_option.flags[mujoco.mjtVisFlag.mjVIS_JOINT] = True
        renderer.scene_option.geomgroup[0] = False
        batch = renderer.render(worlds, "front", **EVERYTHING)
    assert (batch.segmentation == [0, int(mujoco.mjtObj.mjOBJ_JOINT)]).all(axis=-1).any()
    assert_equal(batch, by_mujoco(mujoco, worlds, "front", renderer.scene_option))


@on_each_machine
def test_options_and_scenes_whose_geoms_differ(mujoco, model, worlds, expected, compute):
    with gb.mujoco.BatchRenderer(model, 3, HEIGHT, WIDTH, compute=compute) as renderer:
        renderer.render(worlds, "front", **EVERYTHING)
        option, flags = renderer.scene_option, renderer.scene.flags
        option.flags[mujoco.mjtVisFlag.mjVIS_CONTACTPOINT] = True
        option.sitegroup[0] = flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
        assert [world.ncon > 0 for world in worlds] == [False, True, True]
        changed = by_mujoco(mujoco, worlds, "front", option, flags.copy())
        assert (changed[2] != expected[2]).any()
        assert_equal(renderer.render(worlds, "front", **EVERYTHING), changed)


@pytest.mark.parametrize("compute", ["cpu", "opencl", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_ids_past_one_byte(mujoco, compute):
    hidden = '<geom type="box" size=".01 .01 .01" pos="0 0 -.1" contype="0" conaffinity="0"/>'
    model = model_of(mujoco, more=hidden * 300)
    worlds = worlds_of(mujoco, model, 1)
    expected = by_mujoco(mujoco, worlds, "front")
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
    monkeypatch.setattr(
        Engine, "transfer", lambda *words, **how: calls.append(len(words[1])) or transfer(*words, **how)
    )
    renderer.render(worlds[:count], **EVERYTHING)
    assert calls == [3]


def test_worlds_of_copies_of_the_model(renderer, worlds, expected):
    """As a vector environment has them, in this process or from others."""
    assert_equal(renderer.render(pickle.loads(pickle.dumps(tuple(worlds))), "front", **EVERYTHING), expected)


def test_bad_calls_are_refused_and_change_nothing(mujoco, renderer, worlds, expected):
    blind = mujoco.MjData(mujoco.MjModel.from_xml_string("<mujoco/>"))
    too_near = mujoco.MjData(model_of(mujoco))
    too_near.model.vis.map.znear = 0
    fixed, tracking, user = mujoco.MjvCamera(), mujoco.MjvCamera(), mujoco.MjvCamera()
    user.type = mujoco.mjtCamera.mjCAMERA_USER
    fixed.type, fixed.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 2
    tracking.type = mujoco.mjtCamera.mjCAMERA_TRACKING
    unknown = "back", "front\0", "", 2, -2, 0.0, True, None
    cases = [
        ([*worlds, worlds[0]], -1, "4 worlds, but count is 3"),
        (worlds[0], -1, "datas is of type MjData"),
        (iter(worlds), -1, "Pass a list"),
        ([worlds[0], None], -1, "World 1 is of type NoneType"),
        ([worlds[0], blind], "front", "World 1's model has no camera 'front'"),
        ([worlds[0], too_near], -1, "near plane"),
        (worlds, [0, 1], "2 cameras for 3 worlds"),
        (worlds, user, "mjCAMERA_USER"),
        (worlds, fixed, "fixedcamid is 2, but world 0's model has 2 cameras"),
        (worlds, tracking, "trackbodyid is -1"),
        *((worlds, camera, "no camera .* 'front', 'above'") for camera in unknown),
    ]
    for datas, camera, message in cases:
        with pytest.raises(gb.ArgumentError, match=message):
            renderer.render(datas, camera, **EVERYTHING)
    with pytest.raises(gb.ArgumentError, match="layout is 'NCHW'"):
        renderer.render(worlds, layout="NCHW")
    with pytest.raises(gb.ArgumentError, match="model is of type str"):
        renderer.upload("scene.xml")
    assert_equal(renderer.render(worlds, "front", **EVERYTHING), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "scene.xml"}, "model is of type str"),
        ({"count": 0}, "count is 0"),
        ({"count": True}, "count is True"),
        ({"count": 100_000}, "at most .* Use several renderers"),
        ({"height": 8.0}, "height is 8.0"),
        ({"height": 49}, "offheight = 49"),
        ({"width": 65}, "offwidth = 65"),
        ({"arrays": "pandas"}, '"torch"'),
    ],
)
def test_a_bad_renderer_is_refused(model, context, objects, change, message):
    image = objects.image()
    with pytest.raises(gb.ArgumentError, match=message):
        gb.mujoco.BatchRenderer(**{"model": model, "count": 1, "height": 8, "width": 8, "compute": "cpu"} | change)
    image.assert_holds(image.data)


def test_a_framebuffer_that_the_driver_refuses(mujoco):
    model = model_of(mujoco)
    model.vis.global_.offwidth = 1 << 20
    with pytest.raises(gb.UnavailableError, match="smaller size"):
        gb.mujoco.BatchRenderer(model, 1, 1, 1 << 20, compute="cpu")


TINY = """
<mujoco>
  <visual><quality offsamples="0" shadowsize="0" numslices="4" numstacks="2" numquads="1"/></visual>
  <asset>
    <texture name="grid" type="2d" builtin="checker" width="2" height="2" rgb1="1 0 0"/>
    <material name="grid" texture="grid"/><hfield name="hill" nrow="2" ncol="2" size=".3 .3 .3 .1"/>
    <mesh name="tooth" vertex="0 0 0 .4 0 0 0 .4 0 0 0 .4"/><mesh name="fang" vertex="0 0 0 .2 0 0 0 .2 0 0 0 .6"/>
  </asset>
  <worldbody>
    <geom type="plane" size="1 1 1" material="grid"/><geom type="hfield" hfield="hill" pos="-.4 0 0"/>
    <geom type="mesh" mesh="tooth" contype="0" conaffinity="0"/><geom type="mesh" mesh="fang" pos=".4 0 0"/>
  </worldbody>
</mujoco>
"""


@pytest.mark.timeout(0)
@pytest.mark.parametrize("moments", ["everywhere", "at_random"])
def test_ctrl_c_leaves_it_working_and_the_caller_s_context_current(mujoco, context, objects, moments):
    """GFXBRIDGE_INTERRUPTS raises the count. One world has new assets in each batch, and the last ones are freed."""
    count, images = int(os.environ.get("GFXBRIDGE_INTERRUPTS", 60)), [objects.image() for _ in range(4)]
    worlds = [world_of(mujoco, mujoco.MjModel.from_xml_string(TINY)) for _ in range(2)]
    changing, turns = worlds[1].model, itertools.cycle([0, 1])

    def change(turn):
        changing.hfield_data[0], changing.tex_data[0], changing.mesh_vert[0, 0] = turn, 255 * turn, -0.3 * turn
        changing.geom_size[0, 0] = 0.5 + turn

    expected = [change(turn) or by_mujoco(mujoco, worlds, size=(12, 12)) for turn in (0, 1)]
    assert how_many_differ([each[0] for each in expected]) == 2
    with gb.mujoco.BatchRenderer(changing, 2, 12, 12, compute="cpu") as renderer:

        def work():
            change(turn := next(turns))
            renderer.upload(changing)
            return renderer.render(worlds, **EVERYTHING), expected[turn]

        work()
        for _ in getattr(interrupts, moments)(work, count):
            assert gc.isenabled()
            images[0].assert_holds(images[0].data)
            assert_equal(renderer.render(worlds[:1], **EVERYTHING), [each[:1] for each in expected[0]])
            assert_equal(*work())
    gc.collect()
    for image in images:
        image.assert_holds(image.data)


def test_another_library_s_dropped_context_is_not_collected_inside_ours(mujoco, model, worlds, expected, monkeypatch):
    """Gymnasium and robosuite leave their `MjrContext` to the collector, which deletes its names where it runs."""

    def render_and_allocate(*arguments):
        lists.extend([] for _ in range(5000))  # Enough for a collection to be due.
        render(*arguments)

    render, lists = mujoco.mjr_render, []
    with gb.mujoco.BatchRenderer(model, 3, HEIGHT, WIDTH, compute="cpu") as renderer:
        renderer.render(worlds, "front", **EVERYTHING)
        monkeypatch.setattr(mujoco, "mjr_render", render_and_allocate)
        with gb.gl.Context():
            theirs = mujoco.MjrContext(model, 100)
        gc.collect()
        cycle = [theirs]
        cycle.append(cycle)
        del cycle, theirs
        for _ in range(2):
            assert_equal(renderer.render(worlds, "front", **EVERYTHING), expected)
    gc.collect()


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
ours = gb.mujoco.BatchRenderer(model, 2, 30, 40, compute=sys.argv[2])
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
    assert result.stdout.startswith("True\nTrue\n") and "before a fork" in result.stdout


def test_a_driver_with_no_image_copies():
    result = run(MUJOCO_GL="egl", MESA_EXTENSION_OVERRIDE="-GL_ARB_copy_image", MESA_GL_VERSION_OVERRIDE="3.3COMPAT")
    assert result.stdout.startswith("True\nTrue\n"), result.stderr


ALONE = """
import sys, zlib, mujoco, gfxbridge as gb
world = mujoco.MjData(mujoco.MjModel.from_xml_string(sys.argv[1]))
mujoco.mj_forward(world.model, world)
renderer = gb.mujoco.BatchRenderer(world.model, 1, 30, 40, compute="cpu")
for turn in range(2):
    print(zlib.crc32(renderer.render([world]).rgb))
    if sys.argv[2:]:
        import gymnasium
        with gymnasium.make("Hopper-v5", render_mode="rgb_array", width=8, height=8) as env:
            env.unwrapped.model.vis.quality.shadowsize = 0
            env.reset(), env.render()
"""


@pytest.mark.parametrize("situation", ["no display", "an environment closes"])
def test_it_needs_nothing_of_glfw(mujoco, situation, tmp_path):
    """GLFW is MuJoCo's default, and Gymnasium's `env.close()` ends it for the whole process."""
    scene = SCENE.format(samples=4, more="")
    words, display = ([], None) if situation == "no display" else (["close"], the_desktop().display)
    result = python("-c", ALONE, scene, *words, MUJOCO_GL="glfw", display=display, XDG_RUNTIME_DIR=tmp_path)
    rgb, *_ = by_mujoco(mujoco, [world_of(mujoco, mujoco.MjModel.from_xml_string(scene))], size=(30, 40))
    assert (result.returncode, result.stdout.split()) == (0, [str(zlib.crc32(rgb))] * 2), result.stderr


def test_without_mujoco_the_error_names_the_cure():
    result = python("-c", "import sys; sys.modules['mujoco'] = None; import gfxbridge.mujoco")
    assert "pip install mujoco" in result.stderr.splitlines()[-1]
