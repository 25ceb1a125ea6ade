"""The oracle is a twin of each environment, stepped by hand and drawn by `mujoco.Renderer` or by Gymnasium."""

import copy
import importlib
import pickle
from functools import partial

import numpy as np
import pytest
from support.desktop import python

import gfxbridge as gb
from gfxbridge._graphics.gl.window_system import context_set_aside

from .worlds import by_mujoco, on_host

SIZE = 24, 32
SCENE = """
<mujoco>
  <visual><global offwidth="{}" offheight="24"/><quality shadowsize="0" numslices="6" numstacks="4"/></visual>
  <asset>
    <texture name="grid" type="2d" builtin="checker" width="4" height="4"/><material name="grid" texture="grid"/>
    <hfield name="hill" nrow="2" ncol="2" size=".3 .3 .4 .1"/>
  </asset>
  <worldbody>
    <light pos="0 0 3"/><camera name="front" pos="0 -2 .8" xyaxes="1 0 0 0 .2 1"/><site name="hook" pos="0 0 1.1"/>
    <geom type="plane" size="1 1 1" material="grid"/><geom type="hfield" hfield="hill" pos="-.6 0 0"/>
    <body pos="0 0 .6"><joint type="slide" axis="0 0 1"/><geom name="ball" size=".2"/><site name="knot"/></body>
    <body pos=".6 0 .1"><freejoint/><geom type="box" size=".1 .1 .101"/></body>
  </worldbody>
  <tendon><spatial range="0 .6" width=".05"><site site="hook"/><site site="knot"/></spatial></tendon>
</mujoco>
"""
# What the second, third and later resets change.
CHANGES = ("colours", "texture", "model", "terrain and headlight")


@pytest.fixture(scope="module")
def gym(mujoco, pytestconfig):
    return (pytest.importorskip if pytestconfig.option.gpu else importlib.import_module)("gymnasium")


def falling(steps, width=32):
    """A ball falls until its tendon is taut, in the third step. Each reset changes the model in another way."""
    import gymnasium as gym
    import mujoco

    class Falling(gym.Env):
        observation_space = action_space = gym.spaces.Box(0, 1, (1,))
        resets, data = steps, mujoco.MjData(mujoco.MjModel.from_xml_string(SCENE.format(width)))

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.resets += 1
            change, random = CHANGES[self.resets % len(CHANGES)], self.np_random.random
            if change == "model":
                self.data = mujoco.MjData(mujoco.MjModel.from_xml_string(SCENE.format(width).replace(".101", ".3")))
            model = self.data.model
            if change == "colours":
                model.geom("ball").rgba[:3] = random(3)
            elif change == "texture":
                model.tex_data[:] = 255 * random(model.tex_data.size)
            elif change != "model":
                model.hfield_data[:], model.vis.headlight.active = random(4), not model.vis.headlight.active
            mujoco.mj_resetData(model, self.data)
            mujoco.mj_forward(model, self.data)
            return np.zeros(1, "f4"), {"resets": self.resets}

        def step(self, action):
            self.data.model.light_diffuse[0, 0] = action[0]
            mujoco.mj_step(self.data.model, self.data, 28)
            return np.zeros(1, "f4"), float(action[0]), False, False, {}

    return gym.wrappers.TimeLimit(Falling(), steps)


def vector(gym, kind, makers, mode="NEXT_STEP"):
    options = {"autoreset_mode": gym.vector.AutoresetMode[mode]}
    if kind == "sync":
        return gym.vector.SyncVectorEnv(makers, **options)
    return gym.vector.AsyncVectorEnv(makers, context=kind, **options)


def picture(mujoco, env, camera="front", option=None):
    return by_mujoco(mujoco, [env.unwrapped.data], camera, option, size=SIZE)[0][0]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    ("kind", "mode", "compute"),
    [
        *(("sync", mode, "cpu") for mode in ("NEXT_STEP", "SAME_STEP", "DISABLED")),
        ("fork", "NEXT_STEP", "cpu"),
        ("fork", "DISABLED", "cpu"),
        ("spawn", "SAME_STEP", "opencl"),
        pytest.param("spawn", "SAME_STEP", "cuda", marks=pytest.mark.gpu),
    ],
)
def test_the_pictures_belong_to_the_step_that_returns_them(mujoco, gym, kind, mode, compute):
    makers = [partial(falling, steps) for steps in (1, 3)]
    twins, are_done = [make() for make in makers], [False, False]
    inner = gym.wrappers.vector.RecordEpisodeStatistics(vector(gym, kind, makers, mode))
    envs = gb.mujoco.PixelObservations(inner, *SIZE, camera="front", compute=compute)

    def assert_shows_the_twins(pictures):
        assert on_host(pictures) in envs.observation_space
        np.testing.assert_array_equal(on_host(pictures), [picture(mujoco, twin) for twin in twins])

    pictures, info = envs.reset(seed=5)
    assert list(info["resets"]) == [twin.reset(seed=5 + number)[1]["resets"] for number, twin in enumerate(twins)]
    assert_shows_the_twins(pictures)
    for actions in np.random.default_rng(0).random((6, 2, 1), "f4"):
        pictures, rewards, _, truncations, info = envs.step(actions)
        for number, twin in enumerate(twins):
            if mode == "NEXT_STEP" and are_done[number]:
                are_done[number] = not twin.reset()
                continue
            _, reward, _, are_done[number], _ = twin.step(actions[number])
            assert reward == rewards[number]
            if mode == "SAME_STEP" and are_done[number]:
                np.testing.assert_array_equal(on_host(info["final_obs"][number]), picture(mujoco, twin), strict=True)
                twin.reset()
            elif "final_obs" in info:
                assert info["final_obs"][number] is None
        assert list(truncations) == are_done
        assert_shows_the_twins(pictures)
        if mode == "DISABLED":
            [twin.reset() for twin, is_done in zip(twins, are_done, strict=True) if is_done]
            assert_shows_the_twins(envs.reset(options={"reset_mask": truncations})[0])
    envs.close()
    assert inner.closed


def test_layout_cameras_decorations_and_a_size_past_the_model_s(mujoco, gym):
    twin, cameras = falling(1), ["front", -1]
    inner = vector(gym, "sync", [partial(falling, 1, width=8)] * 2, "SAME_STEP")
    envs = gb.mujoco.PixelObservations(inner, *SIZE, camera=cameras, layout="CHW", arrays="torch")
    assert envs.single_observation_space == gym.spaces.Box(0, 255, (3, *SIZE), np.uint8)
    option, action = envs.renderer.scene_option, np.ones(1, "f4")
    envs.reset(seed=[1, 1]), twin.reset(seed=1)
    for shows_contacts in (True, False):
        option.frame = mujoco.mjtFrame.mjFRAME_CONTACT if shows_contacts else mujoco.mjtFrame.mjFRAME_NONE
        option.flags[mujoco.mjtVisFlag.mjVIS_TRANSPARENT] = shows_contacts
        pictures, *_, info = envs.step([action] * 2)
        twin.step(action)
        assert shows_contacts == (picture(mujoco, twin, option=option) != picture(mujoco, twin)).any()
        for shown in (info["final_obs"], pictures):
            for ours, camera in zip(shown, cameras, strict=True):
                np.testing.assert_array_equal(on_host(ours.permute(1, 2, 0)), picture(mujoco, twin, camera, option))
            if shown is not pictures:
                twin.reset()
    envs.close()


def test_steps_that_were_interrupted_or_went_round_it_lose_no_change(mujoco, gym, monkeypatch):
    def lose_the_answer(*words):
        type(inner).call(inner, *words)
        raise KeyboardInterrupt

    def assert_a_step_is_right():
        pictures, *_, info = envs.step(action)
        expected, *_ = by_mujoco(mujoco, [finals[-1], env.data], "front", size=SIZE)
        np.testing.assert_array_equal([info["final_obs"][0], pictures[0]], expected)

    inner, action = vector(gym, "sync", [partial(falling, 1)], "SAME_STEP"), np.ones((1, 1), "f4")
    env, finals = inner.envs[0].unwrapped, []
    env.reset = lambda **options: finals.append(copy.deepcopy(env.data)) or type(env).reset(env, **options)
    envs = gb.mujoco.PixelObservations(inner, *SIZE, camera="front", compute="cpu")
    envs.reset(seed=0)
    for _ in CHANGES:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(inner, "call", lose_the_answer)
            envs.step(action)
        assert_a_step_is_right()
        inner.step(action), inner.step(action)
        assert_a_step_is_right()
    envs.close()


def with_small_shadows(env):
    env.unwrapped.model.vis.quality.shadowsize = 64
    return env


@pytest.mark.parametrize(("name", "view"), [("Hopper-v5", {}), ("Pusher-v5", {}), ("Hopper-v5", {"camera_id": 0})])
def test_the_usual_view_is_that_of_render_and_little_is_sent(gym, name, view, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "egl")
    options = {"render_mode": "rgb_array", "height": SIZE[0], "width": SIZE[1], **view}
    inner = gym.make_vec(name, 2, "sync", wrappers=[with_small_shadows], **options)
    envs, sent, call = gb.mujoco.PixelObservations(inner, *SIZE, compute="cpu"), [], inner.call
    inner.call = lambda *words: sent.append(call(*words)) or sent[-1]
    envs.action_space.seed(0)
    with context_set_aside():
        for step in range(3):
            pictures, *_ = envs.step(envs.action_space.sample()) if step else envs.reset(seed=0)
            for ours, env in zip(pictures, inner.envs, strict=True):
                if viewer := env.unwrapped.mujoco_renderer.viewer:
                    viewer.make_context_current()
                np.testing.assert_array_equal(ours, env.render())
    for env in inner.envs:
        env.unwrapped.mujoco_renderer.viewer.con.free()
    with context_set_aside():
        envs.close()
    assert max(len(pickle.dumps(each)) for each in sent) < 12_000


def test_markers_that_are_placed_just_before_drawing(mujoco, gym):
    inner = vector(gym, "sync", [partial(falling, 1)])
    envs, env = gb.mujoco.PixelObservations(inner, *SIZE, camera="front", compute="cpu"), inner.envs[0].unwrapped
    env._render_callback = lambda: env.data.model.site_size.fill(0.3)
    np.testing.assert_array_equal(envs.reset()[0][0], picture(mujoco, env))
    assert env.data.model.site_size.min() == 0.3
    envs.close()


def test_bad_arguments_are_refused_and_the_environments_go_on(gym):
    carts, balls = gym.make_vec("CartPole-v1", 1, "sync"), vector(gym, "sync", [partial(falling, 1)] * 2)
    cases = [
        (falling(1), {}, "envs is of type TimeLimit"),
        (gym.make_vec("CartPole-v1", 2), {}, "envs is of type CartPoleVectorEnv"),
        (carts, {}, "Environment 0 has no MuJoCo world"),
        (balls, {"camera": "back"}, "no camera 'back'"),
        (balls, {"camera": ["front"]}, "1 cameras for 2 worlds"),
        (balls, {"layout": "NCHW"}, "layout is"),
        (balls, {"height": 0}, "height is 0"),
    ]
    for envs, change, message in cases:
        with pytest.raises(gb.ArgumentError, match=message):
            gb.mujoco.PixelObservations(envs, **{"height": 8, "width": 8, "compute": "cpu"} | change)
    assert carts.reset()[0].shape == (1, 4) and balls.reset()[0].shape == (2, 1)


def test_without_gymnasium_the_renderer_imports_and_the_error_names_the_cure():
    program = "import sys; sys.modules['gymnasium'] = None; from gfxbridge import mujoco as m; print(m.Batch); "
    result = python("-c", program + "m.PixelObservations")
    assert "Batch" in result.stdout and "pip install gymnasium" in result.stderr.splitlines()[-1]


def test_numpy_s_arrays_serve_gymnasium_s_wrappers(gym):
    envs = gb.mujoco.PixelObservations(gym.vector.SyncVectorEnv([partial(falling, 3)] * 2), *SIZE, arrays="numpy")
    assert envs.observation_space.contains(envs.reset()[0])
    assert gym.wrappers.vector.GrayscaleObservation(envs).reset()[0].shape == (2, *SIZE)
    envs.close()
