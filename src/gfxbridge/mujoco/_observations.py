"""Pictures as the observations of a Gymnasium vector environment."""

import copy
import sys
import uuid
from typing import Any, NamedTuple, cast

import numpy as np

from gfxbridge._compute.libraries import LibraryName
from gfxbridge._core.conversion import Layout, Options, check_choices
from gfxbridge._core.errors import ArgumentError
from gfxbridge.mujoco import _arguments
from gfxbridge.mujoco._library import mujoco
from gfxbridge.mujoco._mirror import Mirror, Source, Update, shows_decorations
from gfxbridge.mujoco._renderer import BatchRenderer

try:
    import gymnasium as gym
except ModuleNotFoundError as cause:
    raise ModuleNotFoundError(
        f"PixelObservations needs Gymnasium, which does not import ({cause}). Run: pip install gymnasium",
        name=cause.name,
    ) from cause


class _View(NamedTuple):
    """What `env.render()` shows."""

    camera_id: int
    free_camera: dict[str, Any]
    flags: dict[int, bool]

    def aimed(self, data: Any) -> Any:
        """As Gymnasium aims it at its first picture."""
        if self.camera_id != -1:
            return self.camera_id
        camera = mujoco.MjvCamera()
        camera.lookat, camera.distance = np.median(data.geom_xpos, axis=0), data.model.stat.extent
        for name, value in self.free_camera.items():
            setattr(camera, name, value)
        camera.type = mujoco.mjtCamera.mjCAMERA_FREE
        return camera


class _Report(NamedTuple):
    final: Update | None  # the world just before an automatic reset
    now: Update


class _Reporter:
    """It lives beside one environment, in the worker if there is one. `set_attr` puts it there, and `call` runs it."""

    def __init__(self, keeps_finals: bool) -> None:
        self._keeps_finals, self._all_data = keeps_finals, False
        self._source = Source()
        self._env: Any = None
        self._final: Update | None = None

    def __call__(self, all_data: bool = False, from_scratch: bool = False) -> _Report | tuple[_View, Update] | None:
        """The first call attaches it. That gives None for an environment with no world, as raising ends a worker."""
        if self._env is None:
            # Gymnasium's `call` has the environment in hand, and passes it to nothing.
            self._env = next(each for each in sys._getframe(1).f_locals.values() if isinstance(each, gym.Env))
            return None if self._world() is None else (self._attach(), self._source.update(self._world(), False))
        if from_scratch:
            self._final = None
            self._source.start_again()
        final, self._final, self._all_data = self._final, None, all_data
        return _Report(final, self._update())

    def _update(self) -> Update:
        # Gymnasium-Robotics places its goal markers only as it is about to draw.
        if place_markers := getattr(self._env.unwrapped, "_render_callback", None):
            place_markers()
        return self._source.update(self._world(), self._all_data)

    def _world(self) -> Any:
        """Some environments make a new one at each reset."""
        for name in ("data", "physics", "sim"):
            if (
                data := _arguments.unwrapped(getattr(self._env.unwrapped, name, None), mujoco.MjData, "data")
            ) is not None:
                return data
        return None

    def _attach(self) -> _View:
        outer, inner = self._env, self._env.unwrapped
        self._step, self._reset = outer.step, inner.reset
        inner.reset = self._reset_and_note
        if self._keeps_finals:
            outer.step = self._step_and_keep_final
        if (drawn_by := getattr(inner, "mujoco_renderer", None)) is None:
            return _View(-1, {}, {})
        return _View(drawn_by.camera_id, drawn_by.default_cam_config or {}, getattr(drawn_by, "_vopt", {}))

    def _reset_and_note(self, *args: Any, **kwargs: Any) -> Any:  # Gymnasium checks these names.
        self._source.was_reset = True
        return self._reset(*args, **kwargs)

    def _step_and_keep_final(self, action: Any) -> Any:
        if self._final:  # The last step was not reported.
            self._source.start_again()
            self._final = None
        _, _, terminated, truncated, _ = result = self._step(action)
        if terminated or truncated:
            self._final = self._update()
        return result


class PixelObservations(gym.vector.VectorWrapper):
    """Makes a vector environment's observations the batch of its worlds' pictures, on the compute device.

    `envs` is a `SyncVectorEnv` or an `AsyncVectorEnv` of MuJoCo environments, and may be wrapped. `camera` and `layout`
    are those of `BatchRenderer.render`, and `camera=None` is the view of `env.render()`, aimed at the first reset.
    `compute` and `arrays` are those of `gb.connect`. In `info["final_obs"]`, each final observation is a picture too.

    Raises:
        ArgumentError: `envs` is no such environment, or another argument is one that `BatchRenderer` refuses.
        UnavailableError: There is no GL driver, or `gb.connect` lacks something.

    Example:
        envs = PixelObservations(gym.make_vec("Ant-v5", 16, "async"), 84, 84, camera="track", arrays="torch")
        pictures, info = envs.reset()
    """

    def __init__(
        self,
        envs: Any,
        height: int,
        width: int,
        *,
        camera: object = None,
        layout: Layout = "HWC",
        compute: object = None,
        arrays: LibraryName | None = None,
    ) -> None:
        if not (isinstance(envs, gym.vector.VectorEnv) and hasattr(envs.unwrapped, "set_attr")):
            raise ArgumentError(
                f"envs is of type {type(envs).__name__}. "
                "Pass a SyncVectorEnv or an AsyncVectorEnv, as gym.make_vec makes."
            )
        height, width = _arguments.positive("height", height), _arguments.positive("width", width)
        check_choices(Options(layout))
        super().__init__(envs)
        self._vector = cast(Any, envs.unwrapped)
        self._layout, self._cameras = layout, _arguments.for_each_world(camera, envs.num_envs)
        self._mirrors = [Mirror() for _ in self._cameras]
        self._reporters = f"_pixel_reporter_{uuid.uuid4().hex}"
        keeps_finals = self._vector.autoreset_mode is gym.vector.AutoresetMode.SAME_STEP
        self._vector.set_attr(self._reporters, [_Reporter(keeps_finals) for _ in self._cameras])
        answers = self._vector.call(self._reporters)
        if None in answers:
            raise ArgumentError(
                f"Environment {answers.index(None)} has no MuJoCo world as its data, physics or sim. Pass MuJoCo's."
            )
        self._views, updates = zip(*answers, strict=True)
        for mirror, update in zip(self._mirrors, updates, strict=True):
            mirror.apply(update)
        self._is_current, self._all_data = True, False
        worlds = [mirror.data for mirror in self._mirrors]
        named = [-1 if each is None else each for each in self._cameras]
        _arguments.cameras(named, worlds, [each.model for each in worlds])
        model = copy.copy(worlds[0].model)
        model.vis.global_.offheight, model.vis.global_.offwidth = height, width
        self._renderer = BatchRenderer(model, envs.num_envs, height, width, compute=compute, arrays=arrays)
        for flag, value in self._views[0].flags.items():
            self._renderer.scene_option.flags[flag] = value
        shape = (height, width, 3) if layout == "HWC" else (3, height, width)
        self.single_observation_space = gym.spaces.Box(0, 255, shape, np.uint8)
        self.observation_space = gym.vector.utils.batch_space(self.single_observation_space, envs.num_envs)

    @property
    def renderer(self) -> BatchRenderer:
        """What draws the pictures. Its `scene_option` and `scene` choose what they show."""
        return self._renderer

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Reset the environments, and return their pictures and `info`."""
        _, info = self.env.reset(seed=seed, options=options)
        return self._observe(info, from_scratch=not self._is_current), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Step the environments. The pictures, which come first, are of the worlds as this step leaves them."""
        # A final world is kept during the step, so both ends must agree before it.
        if not self._is_current or shows_decorations(self._renderer.scene_option) != self._all_data:
            self._observe({}, from_scratch=True)
        self._is_current = False
        _, rewards, terminations, truncations, info = self.env.step(actions)
        return self._observe(info, from_scratch=False), rewards, terminations, truncations, info

    def _observe(self, info: Any, *, from_scratch: bool) -> Any:
        self._is_current = False  # Ctrl-C may lose a report, and each builds on the last.
        self._all_data = shows_decorations(self._renderer.scene_option)
        reports = self._vector.call(self._reporters, self._all_data, from_scratch)
        for number, (mirror, report) in enumerate(zip(self._mirrors, reports, strict=True)):
            if report.final:
                mirror.apply(report.final)
                if "final_obs" in info:
                    info["final_obs"][number] = self._renderer._picture(mirror.data, self._camera(number), self._layout)
            mirror.apply(report.now)
        self._is_current = True
        cameras = [self._camera(number) for number in range(len(reports))]
        return self._renderer.render([each.data for each in self._mirrors], cameras, layout=self._layout).rgb

    def _camera(self, number: int) -> object:
        if self._cameras[number] is None:
            self._cameras[number] = self._views[number].aimed(self._mirrors[number].data)
        return self._cameras[number]

    def close(self, **options: Any) -> None:
        """Close the renderer and the environments. Pictures stay valid."""
        self._renderer.close()
        super().close(**options)
