"""Other libraries' wrappers of MuJoCo, taken as they are."""

import importlib
from types import SimpleNamespace

import gfxbridge as gb

from .worlds import EVERYTHING, HEIGHT, WIDTH, assert_equal, by_mujoco, how_many_differ, world_of


def test_dm_control_s_terrain_is_new_in_each_world_and_episode(mujoco, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "off")  # It would upload the terrain to a GL context of its own.
    suite = importlib.import_module("dm_control.suite")
    monkeypatch.setattr("dm_control.mujoco.Physics.contexts", None)
    envs = [suite.load("quadruped", "escape", {"random": seed}) for seed in (0, 1)]
    first, second = (env.physics for env in envs)
    for physics in (first, second):
        physics.model.vis.quality.shadowsize = physics.model.vis.quality.offsamples = 0
    seen = []
    with gb.mujoco.BatchRenderer(first, 2, HEIGHT, WIDTH, compute="cpu") as renderer:
        for resetting in (envs, envs[1:]):
            for env in resetting:
                env.reset()
            expected = by_mujoco(mujoco, [first.data.ptr, second.data.ptr], "global")
            assert_equal(renderer.render([first, second.data], "global", **EVERYTHING), expected)
            seen += list(expected[1])
        renderer.upload(second.model)
    assert how_many_differ(seen) == 3


def test_objects_laid_out_as_robosuite_s(mujoco):
    """robosuite itself needs an older NumPy than these tests have."""
    xml = '<mujoco><visual><quality shadowsize="0"/></visual><worldbody><geom size="1"/></worldbody></mujoco>'
    world = world_of(mujoco, mujoco.MjModel.from_xml_string(xml))
    model = SimpleNamespace(_model=world.model)
    sim = SimpleNamespace(model=model, data=SimpleNamespace(_data=world, _model=model, model=model))
    with gb.mujoco.BatchRenderer(sim, 2, HEIGHT, WIDTH, compute="cpu") as renderer:
        renderer.upload(sim.model)
        assert_equal(renderer.render([sim, sim.data], **EVERYTHING), by_mujoco(mujoco, [world, world]))
