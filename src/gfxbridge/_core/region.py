"""A box inside a resource, seen as a resource of its own."""

import ctypes
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gfxbridge._core.errors import ResourceError
from gfxbridge._core.graphics import Resource
from gfxbridge._core.records import Band, Box, Kind


class Region(Resource):
    """Moves whole rows through the host. Closing it closes `whole`."""

    def __init__(self, whole: Resource, box: Box) -> None:
        outer = whole.description
        label = f"the {box.width}×{box.height} region at ({box.x}, {box.y}) of {outer.label}"
        spans = zip(box[:3], box[3:], (outer.width, outer.height, outer.depth), strict=True)
        if not all(0 <= start < start + length <= room for start, length, room in spans):
            raise ResourceError(
                f"Cannot share {label}: it is empty, or reaches outside {outer.width}×{outer.height}. "
                "Pass a region that lies inside its texture."
            )
        self.whole, self.box = whole, box
        texel = outer.pixels.texel_bytes
        self._columns = slice(box.x * texel, (box.x + box.width) * texel)
        self.description = replace(outer, label=label, kind=Kind.IMAGE_2D, width=box.width, height=box.height, depth=1)

    @property
    def identity(self) -> Hashable:
        return self.whole.identity, self.box

    def check(self) -> None:
        self.whole.check()

    def read(self, address: int, band: Band) -> None:
        _rows_at(address, band)[...] = self._read_rows(band)[0][:, self._columns]

    def write(self, address: int, band: Band) -> None:
        rows, place = self._read_rows(band)
        rows[:, self._columns] = _rows_at(address, band)
        self.whole.write(rows.ctypes.data, place)

    def _read_rows(self, band: Band) -> tuple[NDArray[np.uint8], Band]:
        outer, y, z = self.whole.description, self.box.y + band.y, self.box.z
        rows = np.empty((band.height, outer.row_bytes), np.uint8)
        place = Band((z * outer.height + y) * outer.row_bytes, rows.nbytes, y, z, band.height)
        self.whole.read(rows.ctypes.data, place)
        return rows, place

    def close(self) -> None:
        self.whole.close()


def _rows_at(address: int, band: Band) -> NDArray[np.uint8]:
    return np.ctypeslib.as_array(
        ctypes.cast(address, ctypes.POINTER(ctypes.c_ubyte)), (band.height, band.nbytes // band.height)
    )
