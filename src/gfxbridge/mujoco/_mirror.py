"""A copy of a world that lives in another process, kept up to date with only what drawing reads."""

import copy
from typing import Any, NamedTuple

import numpy as np

from gfxbridge.mujoco._assets import digest
from gfxbridge.mujoco._library import mujoco, present
from gfxbridge.mujoco._looks import settings_memory

# What `mjv_updateScene` reads from an `MjData` under the usual options.
_POSE = present(
    mujoco.MjData,
    "xpos xquat xmat subtree_com geom_xpos geom_xmat site_xpos site_xmat cam_xpos cam_xmat light_xpos light_xdir "
    "flexvert_xpos ten_wrapadr ten_wrapnum ten_length wrap_obj wrap_xpos sensordata body_awake tree_asleep",
)
_USUAL_FLAGS = mujoco.MjvOption().flags
_BULKY = ("tex_", "mesh_", "bvh_", "oct_")


def shows_decorations(option: Any) -> bool:
    """Contacts, joints and the like are drawn from the solver's results, which only a whole `MjData` carries."""
    return bool(option.frame or option.label or (option.flags > _USUAL_FLAGS).any())


def _has_taut_tendon(data: Any) -> bool:
    """MuJoCo tints a tendon at its limit by the solver's results, unless it has a colour of its own."""
    if not (data.nl and data.ten_wrapnum.any()):
        return False
    taut = data.efc_id[data.efc_type == int(mujoco.mjtConstraint.mjCNSTR_LIMIT_TENDON)]
    return bool((data.model.tendon_rgba[taut[data.ten_wrapnum[taut] > 0]] == (0.5, 0.5, 0.5, 1)).all(axis=1).any())


def _memory(struct: Any, names: list[str]) -> list[memoryview]:
    arrays = [getattr(struct, name) for name in names]
    return [each.reshape(-1).view(np.uint8).data for each in arrays if isinstance(each, np.ndarray) and each.size]


def _parameters(model: Any) -> list[memoryview]:
    """All of a model that is small enough to compare at each step."""
    return [
        settings_memory(model),
        *_memory(model, [name for name in dir(model) if not name.startswith(("_", *_BULKY))]),
    ]


def _bulk(model: Any) -> list[memoryview]:
    return _memory(model, [name for name in dir(model) if name.startswith(("tex_", "mesh_"))])


def _fill(memory: list[memoryview], contents: bytes) -> None:
    start = 0
    for each in memory:
        each[:] = contents[start : start + len(each)]
        start += len(each)


class Update(NamedTuple):
    """What has changed since the last one."""

    model: Any  # a whole new `MjModel`, or None
    parameters: bytes | None
    pose: Any  # bytes, or a whole `MjData` with its model
    nl: int = 0  # of a whole `MjData`, which loses it when pickled


class Source:
    """The end that has the world."""

    def __init__(self) -> None:
        self._data: Any = None
        self._bulk: list[memoryview] = []
        self._bulk_sent = b""
        self.was_reset = False  # Textures and meshes are compared only then.

    def __reduce__(self) -> tuple[Any, ...]:
        """It is part of an environment, which may be copied. Its views cannot be."""
        return Source, ()

    def start_again(self) -> None:
        """The last update may never have arrived."""
        self._data = None

    def update(self, data: Any, all_data: bool) -> Update:
        if all_data or _has_taut_tendon(data):
            self.start_again()
            return Update(None, None, copy.deepcopy(data), data.nl)
        model = parameters = None
        if data is not self._data or (self.was_reset and digest(*self._bulk) != self._bulk_sent):
            self._parameters, self._bulk, self._pose = _parameters(data.model), _bulk(data.model), _memory(data, _POSE)
            self._parameters_sent, self._bulk_sent = b"".join(self._parameters), digest(*self._bulk)
            self._data, model = data, copy.copy(data.model)
        elif (now := b"".join(self._parameters)) != self._parameters_sent:
            parameters = self._parameters_sent = now
        self.was_reset = False
        return Update(model, parameters, b"".join(self._pose))


class Mirror:
    """The end that draws it."""

    data: Any

    def apply(self, update: Update) -> None:
        if not isinstance(update.pose, bytes):
            self.data, self.data.nl = update.pose, update.nl
            return
        if update.model is not None:
            self.data = mujoco.MjData(update.model)
            self._parameters, self._pose = _parameters(update.model), _memory(self.data, _POSE)
        if update.parameters:
            _fill(self._parameters, update.parameters)
        _fill(self._pose, update.pose)
