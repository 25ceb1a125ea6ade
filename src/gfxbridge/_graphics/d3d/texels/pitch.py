"""Copies between tightly packed bytes and Direct3D's padded rows."""

import ctypes
from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from gfxbridge._core.records import Band, Box
from gfxbridge._graphics.d3d.texels.codecs import Bytes, Codec

_TEXELS_AT_ONCE = 1 << 15


class Pitched(NamedTuple):
    """Mapped memory, at the first byte of a band."""

    address: int
    row_pitch: int
    depth_pitch: int = 0
    codec: Codec | None = None

    def pack(self, target: int, band: Band) -> None:
        if self.codec:
            for stored, seen in self._runs(self.codec, target, band):
                self.codec.decode(stored, seen)
        elif self.is_tight(band):
            ctypes.memmove(target, self.address, band.nbytes)
        else:
            _tight(target, band).rows(band)[...] = self.rows(band)

    def unpack(self, source: int, band: Band) -> None:
        if self.codec:
            for stored, seen in self._runs(self.codec, source, band):
                self.codec.encode(seen, stored)
        elif self.is_tight(band):
            ctypes.memmove(self.address, source, band.nbytes)
        else:
            self.rows(band)[...] = _tight(source, band).rows(band)

    def _runs(self, codec: Codec, address: int, band: Band) -> Iterator[tuple[Bytes, Bytes]]:
        """A few rows of texels at a time, here and at `address`, so that a codec's own arrays stay in the cache."""
        texels = band.nbytes // codec.seen_bytes
        shape = band.depth, band.height, texels // (band.depth * band.height), -1
        stored = self.rows(band._replace(nbytes=texels * codec.stored_bytes)).reshape(shape)
        seen = _tight(address, band).rows(band).reshape(shape)
        step = max(1, _TEXELS_AT_ONCE // shape[2])
        for z, y in product(range(band.depth), range(0, band.height, step)):
            yield stored[z, y : y + step], seen[z, y : y + step]

    def is_tight(self, band: Band) -> bool:
        _, row, plane, _ = _tight(0, band)
        return (band.height == 1 or self.row_pitch == row) and (band.depth == 1 or self.depth_pitch == plane)

    def rows(self, band: Band) -> Bytes:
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
