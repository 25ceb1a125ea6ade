"""A rectangle of one slice of an image, seen as a 2D image of its own."""

import ctypes
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxbridge._core.errors import ResourceError
from gfxbridge._core.graphics import Resource
from gfxbridge._core.records import Band, Kind


class Rectangle(NamedTuple):
    x: int
    y: int
    z: int
    width: int
    height: int


class Crop(Resource):
    """Moves whole rows through the host. Closing it closes `whole`."""

    def __init__(self, whole: Resource, area: Rectangle) -> None:
        outer = whole.description
        label = f"the {area.width}×{area.height} region at ({area.x}, {area.y}) of {outer.label}"
        spans = ((area.x, area.width, outer.width), (area.y, area.height, outer.height), (area.z, 1, outer.depth))
        if not all(0 <= start < start + length <= room for start, length, room in spans):
            raise ResourceError(
                f"Cannot share {label}: it is empty, or reaches outside {outer.width}×{outer.height}. "
                "Pass a region that lies inside its texture."
            )
        self._whole, self._area = whole, area
        texel = outer.pixels.texel_bytes
        self._columns = slice(area.x * texel, (area.x + area.width) * texel)
        self.description = replace(
            outer, label=label, kind=Kind.IMAGE_2D, width=area.width, height=area.height, depth=1
        )

    def check(self) -> None:
        self._whole.check()

    def read(self, address: int, band: Band) -> None:
        _rows_at(address, band)[...] = self._read_rows(band)[0][:, self._columns]

    def write(self, address: int, band: Band) -> None:
        rows, place = self._read_rows(band)
        rows[:, self._columns] = _rows_at(address, band)
        self._whole.write(rows.ctypes.data, place)

    def _read_rows(self, band: Band) -> tuple[NDArray[np.uint8], Band]:
        outer, y, z = self._whole.description, self._area.y + band.y, self._area.z
        rows = np.empty((band.height, outer.row_bytes), np.uint8)
        place = Band((z * outer.height + y) * outer.row_bytes, rows.nbytes, y, z, band.height)
        self._whole.read(rows.ctypes.data, place)
        return rows, place

    def close(self) -> None:
        self._whole.close()


def _rows_at(address: int, band: Band) -> NDArray[np.uint8]:
    return np.ctypeslib.as_array(
        ctypes.cast(address, ctypes.POINTER(ctypes.c_ubyte)), (band.height, band.nbytes // band.height)
    )
