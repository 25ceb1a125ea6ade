"""Checking what a caller passes, since MuJoCo's C code trusts it."""

import operator
from collections.abc import Collection
from typing import Any, SupportsIndex

from gfxbridge._core.errors import ArgumentError
from gfxbridge.mujoco._library import mujoco

# The sizes of what a scene reads from a world. Each environment of a vector has its own copy of the model.
_sizes = operator.attrgetter(
    *("nq", "nv", "nu", "na", "nbody", "njnt", "ngeom", "nsite", "ncam", "nlight", "ntree", "neq"),
    *("nbvh", "nbvhdynamic", "nflexvert", "nflexelem", "ntendon", "nwrap", "nsensordata"),
)


def positive(name: str, given: object) -> int:
    if isinstance(given, bool) or not isinstance(given, SupportsIndex) or operator.index(given) < 1:
        raise ArgumentError(f"{name} is {given!r}. Pass a positive integer.")
    return operator.index(given)


def require_model(model: Any, height: int, width: int) -> None:
    if not isinstance(model, mujoco.MjModel):
        raise ArgumentError(f"model is a {type(model).__name__}. Pass a mujoco.MjModel.")
    for name, size in (("height", height), ("width", width)):
        if size > (most := getattr(model.vis.global_, f"off{name}")):
            raise ArgumentError(
                f"{name} is {size}, but the model's offscreen buffer has {most}. "
                f"Set model.vis.global_.off{name} = {size} first."
            )


def worlds(datas: Any, model: Any, count: int) -> list[Any]:
    # A generator may yield one MjData again and again, changing it in between.
    if not isinstance(datas, Collection):
        raise ArgumentError(f"datas is a {type(datas).__name__}. Pass a list with one mujoco.MjData for each world.")
    if len(datas) > count:
        raise ArgumentError(
            f"There are {len(datas)} worlds, but count is {count}. Pass fewer, or make a renderer with a larger count."
        )
    listed, sizes = list(datas), _sizes(model)
    for number, data in enumerate(listed):
        if not isinstance(data, mujoco.MjData):
            raise ArgumentError(f"World {number} is a {type(data).__name__}. Pass a mujoco.MjData for each world.")
        if data.model is not model and _sizes(data.model) != sizes:
            raise ArgumentError(f"World {number} is of another model. Make a renderer for each model.")
    return listed


def camera(given: Any, model: Any) -> Any:
    if isinstance(given, mujoco.MjvCamera):
        _require_aimed(given, model)
        return given
    if isinstance(given, str):
        number = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, given) if "\0" not in given else -1
        is_known = number >= 0
    else:
        number = operator.index(given) if isinstance(given, SupportsIndex) and not isinstance(given, bool) else -2
        is_known = -1 <= number < model.ncam
    if not is_known:
        own = [repr(model.camera(each).name or each) for each in range(model.ncam)]
        raise ArgumentError(
            f"The model has no camera {given!r}. Pass {', '.join([*own, '-1 for the free camera'])}, "
            "or a mujoco.MjvCamera."
        )
    made = mujoco.MjvCamera()
    if number == -1:
        mujoco.mjv_defaultFreeCamera(model, made)
    else:
        made.type, made.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, number
    return made


def _require_aimed(camera: Any, model: Any) -> None:
    """MuJoCo would report a fatal error, part of the way through a batch."""
    kinds = mujoco.mjtCamera
    if camera.type == kinds.mjCAMERA_FIXED and not 0 <= camera.fixedcamid < model.ncam:
        raise ArgumentError(f"camera.fixedcamid is {camera.fixedcamid}, but the model has {model.ncam} cameras.")
    if camera.type == kinds.mjCAMERA_TRACKING and not 0 <= camera.trackbodyid < model.nbody:
        raise ArgumentError(f"camera.trackbodyid is {camera.trackbodyid}, but the model has {model.nbody} bodies.")
