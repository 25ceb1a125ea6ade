"""What MuJoCo's depth buffer and id colours stand for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gfxbridge._compute.decoder import Decoder
from gfxbridge._core.elements import ELEMENTS

_BACKGROUND = -1


def frustum(scene: Any) -> tuple[int, float, float]:
    camera = scene.camera[0]
    return camera.orthographic, camera.frustum_near, camera.frustum_far


def projection_tables(frustums: Sequence[tuple[int, float, float]]) -> NDArray[np.float32]:
    """The tables for `METRES`: whether each picture's camera is orthographic, and two terms of its projection.

    Depth is reversed, from 1 at the near plane to 0 at the far one. Each step rounds to float32, as in
    `mujoco.Renderer`, so that the metres have the same bits.
    """
    is_orthographic, near, far = np.array(frustums, np.float32).reshape(-1, 3).T
    first = np.where(is_orthographic, far, far * near / (far - near))
    second = np.where(is_orthographic, far - near, (far + near) / (far - near) / 2 - 0.5)
    return np.stack([is_orthographic, first, second], axis=1)


def _metres(bits: NDArray[Any], table: NDArray[Any], out: NDArray[Any]) -> None:
    is_orthographic, first, second = table
    depth = bits.view(np.float32).astype(np.float64)
    out[...] = first - depth * second if is_orthographic else first / (depth + second)


METRES = Decoder(
    ELEMENTS["float32"],
    (),
    "real depth = from_bits(bits); *out = table[0] != 0 ? table[1] - depth * table[2] : table[1] / (depth + table[2]);",
    _metres,
)


def labels(scene: Any) -> list[int]:
    """The id colour, object id and object type of each geom in the scene, in one flat list."""
    return [value for geom in scene.geoms[: scene.ngeom] for value in (geom.segid + 1, geom.objid, geom.objtype)]


def label_tables(scenes: Sequence[list[int]]) -> NDArray[np.int32]:
    """The tables for `OBJECTS`: each picture's object id and type, by id colour. Colour 0 is the background."""
    geoms = max(map(len, scenes), default=0) // 3
    tables = np.full((len(scenes), 1 + geoms, 2), _BACKGROUND, np.int32)
    for number, scene in enumerate(scenes):
        if number and scene == scenes[number - 1]:
            tables[number] = tables[number - 1]
        else:
            rows = np.array(scene, np.int32).reshape(-1, 3)
            tables[number, rows[:, 0]] = rows[:, 1:]
    tables[:, 0] = _BACKGROUND  # A geom with no id is not drawn.
    return tables


def _objects(bits: NDArray[Any], table: NDArray[Any], out: NDArray[Any]) -> None:
    colours = bits & 0xFFFFFF
    np.take(table, np.where(colours < len(table), colours, 0), axis=0, out=out, mode="clip")


OBJECTS = Decoder(
    ELEMENTS["int32"],
    (2,),
    "i64 at = 2 * (bits & 0xFFFFFF); if (at >= length) at = 0; out[0] = table[at]; out[1] = table[at + 1];",
    _objects,
)
