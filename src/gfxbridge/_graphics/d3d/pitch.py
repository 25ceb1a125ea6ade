"""Copies between tightly packed bytes and Direct3D's padded rows."""

import ctypes
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxbridge._core.records import Band, Box


class Pitched(NamedTuple):
    """Mapped memory, at the first byte of a band."""

    address: int
    row_pitch: int
    depth_pitch: int = 0

    def pack(self, target: int, band: Band) -> None:
        if self.is_tight(band):
            ctypes.memmove(target, self.address, band.nbytes)
        else:
            _tight(target, band)._array(band)[...] = self._array(band)

    def unpack(self, source: int, band: Band) -> None:
        if self.is_tight(band):
            ctypes.memmove(self.address, source, band.nbytes)
        else:
            self._array(band)[...] = _tight(source, band)._array(band)

    def is_tight(self, band: Band) -> bool:
        _, row, plane = _tight(0, band)
        return (band.height == 1 or self.row_pitch == row) and (band.depth == 1 or self.depth_pitch == plane)

    def _array(self, band: Band) -> NDArray[np.uint8]:
        row = _tight(0, band).row_pitch
        span = (band.depth - 1) * self.depth_pitch + (band.height - 1) * self.row_pitch + row
        memory = memoryview((ctypes.c_uint8 * span).from_address(self.address))
        return np.ndarray((band.depth, band.height, row), np.uint8, memory, 0, (self.depth_pitch, self.row_pitch, 1))


def band_of(box: Box, texel_bytes: int) -> Band:
    """A box's bytes, packed tightly."""
    return Band(0, box.width * box.height * box.depth * texel_bytes, height=box.height, depth=box.depth)


def room_for(box: Box, present: Box | None) -> Box:
    """The extent of a staging resource for `box`. It covers `present` too, unless that would be wasteful."""
    own = Box(0, 0, 0, *box[3:])
    if present is None:
        return own
    both = Box(*map(max, own, present))
    return both if prod(both[3:]) <= 4 * max(prod(own[3:]), prod(present[3:])) else own


def _tight(address: int, band: Band) -> Pitched:
    plane = band.nbytes // band.depth
    return Pitched(address, plane // band.height, plane)
