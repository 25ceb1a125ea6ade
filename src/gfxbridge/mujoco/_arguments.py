"""Checking what a caller passes, since MuJoCo's C code trusts it."""

import copy
import operator
from collections.abc import Collection
from functools import cache
from typing import Any, SupportsIndex

import numpy as np

from gfxbridge._core.errors import ArgumentError
from gfxbridge.mujoco._library import TRACKING_LAGS, mujoco

_FREE, _TRACKING, _FIXED = (
    int(getattr(mujoco.mjtCamera, f"mjCAMERA_{kind}")) for kind in ("FREE", "TRACKING", "FIXED")
)
_CAMERA = int(mujoco.mjtObj.mjOBJ_CAMERA)


def positive(name: str, given: object) -> int:
    if isinstance(given, bool) or not isinstance(given, SupportsIndex) or operator.index(given) < 1:
        raise ArgumentError(f"{name} is {given!r}. Pass a positive integer.")
    return operator.index(given)


def unwrapped(given: Any, kind: type, member: str) -> Any:
    """MuJoCo's own model or data, or None.

    dm_control's `Physics` and robosuite's `MjSim` have a wrapper of each. dm_control's keep it in `ptr`, and
    robosuite's in `_model` and `_data`.
    """
    for name in (member, "ptr", f"_{member}"):
        if not isinstance(given, kind):
            given = getattr(given, name, given)
    return given if isinstance(given, kind) else None


def model(given: Any) -> Any:
    if (found := unwrapped(given, mujoco.MjModel, "model")) is None:
        raise ArgumentError(
            f"model is of type {type(given).__name__}. "
            "Pass a mujoco.MjModel, a dm_control Physics or a robosuite MjSim."
        )
    return found


def require_room(model: Any, height: int, width: int) -> None:
    for name, size in (("height", height), ("width", width)):
        if size > (most := getattr(model.vis.global_, f"off{name}")):
            raise ArgumentError(
                f"{name} is {size}, but the model's offscreen buffer has {most}. "
                f"Set model.vis.global_.off{name} = {size} first."
            )


def worlds(datas: Any, count: int) -> list[Any]:
    # A generator may yield one MjData again and again, changing it in between.
    if not isinstance(datas, Collection):
        raise ArgumentError(
            f"datas is of type {type(datas).__name__}. Pass a list with one mujoco.MjData for each world."
        )
    if len(datas) > count:
        raise ArgumentError(
            f"There are {len(datas)} worlds, but count is {count}. Pass fewer, or make a renderer with a larger count."
        )
    listed = list(datas)
    for number, given in enumerate(listed):
        if not isinstance(given, mujoco.MjData):
            listed[number] = unwrapped(given, mujoco.MjData, "data")
            if listed[number] is None:
                raise ArgumentError(
                    f"World {number} is of type {type(given).__name__}. "
                    "Pass a mujoco.MjData, a dm_control Physics or a robosuite MjSim for each world."
                )
    return listed


def for_each_world(camera: Any, count: int) -> list[Any]:
    if not (isinstance(camera, list | tuple) or (isinstance(camera, np.ndarray) and camera.ndim)):
        return [camera] * count
    if len(camera) != count:
        raise ArgumentError(f"There are {len(camera)} cameras for {count} worlds. Pass one, or one for each world.")
    return list(camera)


def cameras(given: Any, worlds: list[Any], models: list[Any]) -> list[Any]:
    """An `MjvCamera` for each world."""
    found = []
    camera = last_model = last_choice = None
    for number, (choice, model) in enumerate(zip(for_each_world(given, len(models)), models, strict=True)):
        if model is not last_model or choice is not last_choice:
            camera, last_model, last_choice = _camera(choice, model, number), model, choice
        found.append(_on_its_body(camera, worlds[number]) if TRACKING_LAGS else camera)
    return found


def _on_its_body(camera: Any, world: Any) -> Any:
    if camera.type == _TRACKING:
        camera = copy.copy(camera)
        camera.lookat = world.subtree_com[camera.trackbodyid]
    return camera


def _camera(given: Any, model: Any, world: int) -> Any:
    if type(given).__name__.endswith("CameraViews"):  # what `model.camera()` and `data.camera()` give
        given = given.id
    if isinstance(given, str):
        number = mujoco.mj_name2id(model, _CAMERA, given) if "\0" not in given else -1
        if number >= 0:
            return _fixed_camera(number)
    elif isinstance(given, mujoco.MjvCamera):
        _require_aimed(given, model, world)
        return given
    elif hasattr(given, "__index__") and not isinstance(given, bool):
        if (number := operator.index(given)) == -1:
            mujoco.mjv_defaultFreeCamera(model, free := mujoco.MjvCamera())
            return free
        if 0 <= number < model.ncam:
            return _fixed_camera(number)
    own = [repr(model.camera(each).name or each) for each in range(model.ncam)]
    raise ArgumentError(
        f"World {world}'s model has no camera {given!r}. Pass {', '.join([*own, '-1 for the free camera'])}, "
        "or a mujoco.MjvCamera."
    )


@cache
def _fixed_camera(number: int) -> Any:
    made = mujoco.MjvCamera()
    made.type, made.fixedcamid = _FIXED, number
    return made


def _require_aimed(camera: Any, model: Any, world: int) -> None:
    """MuJoCo would report a fatal error part of the way through a batch, or end the process."""
    kind, whose = camera.type, f"world {world}'s model"
    if kind not in (_FREE, _TRACKING, _FIXED):
        raise ArgumentError(
            f"camera.type is {kind}. Pass a free, tracking or fixed camera: one of type mjCAMERA_USER has no view."
        )
    if kind == _FIXED and not 0 <= camera.fixedcamid < model.ncam:
        raise ArgumentError(f"camera.fixedcamid is {camera.fixedcamid}, but {whose} has {model.ncam} cameras.")
    if kind == _TRACKING and not 0 <= camera.trackbodyid < model.nbody:
        raise ArgumentError(f"camera.trackbodyid is {camera.trackbodyid}, but {whose} has {model.nbody} bodies.")
