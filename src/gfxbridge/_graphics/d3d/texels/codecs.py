"""Texels that Direct3D stores in one way and compute sees in another. Both come as bytes, along the last axis."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gfxbridge._core.formats import Encoding, Format
from gfxbridge._core.packed import Packing

Bytes = NDArray[np.uint8]


class Codec(ABC):
    stored_bytes: int
    seen_bytes: int

    @abstractmethod
    def decode(self, stored: Bytes, seen: Bytes) -> None: ...

    @abstractmethod
    def encode(self, seen: Bytes, stored: Bytes) -> None:
        """Bits of `stored` that belong to another plane are kept."""


class Packed(Codec):
    def __init__(self, packing: Packing) -> None:
        self._packing, self.stored_bytes = packing, packing.word.itemsize
        self.seen_bytes = 4 * len(packing.fields)

    def decode(self, stored: Bytes, seen: Bytes) -> None:
        seen.view("f4")[...] = self._packing.unpack(stored.view(self._packing.word)[..., 0])

    def encode(self, seen: Bytes, stored: Bytes) -> None:
        stored.view(self._packing.word)[..., 0] = self._packing.pack(seen.view(np.float32))


class Field(Codec):
    """One number that starts at byte `start` of a larger texel."""

    def __init__(self, stored_bytes: int, start: int, nbytes: int) -> None:
        self.stored_bytes, self.seen_bytes = stored_bytes, nbytes
        self._bytes, self._word = slice(start, start + nbytes), f"u{nbytes}"

    def decode(self, stored: Bytes, seen: Bytes) -> None:
        seen.view(self._word)[...] = stored[..., self._bytes].view(self._word)

    def encode(self, seen: Bytes, stored: Bytes) -> None:
        stored[..., self._bytes].view(self._word)[...] = seen.view(self._word)


class FixedDepth(Codec):
    """As float32 from 0 to 1. Each of the 2²⁴ steps has a float of its own, so nothing is lost."""

    seen_bytes = 4

    def __init__(self, stored_bytes: int, bits: int, shift: int = 0) -> None:
        self.stored_bytes, self._word = stored_bytes, np.dtype(f"u{stored_bytes}")
        self._most, self._shift = (1 << bits) - 1, shift

    def decode(self, stored: Bytes, seen: Bytes) -> None:
        seen.view("f4")[...] = (stored.view(self._word) >> self._shift & self._most) / self._most

    def encode(self, seen: Bytes, stored: Bytes) -> None:
        with np.errstate(invalid="ignore"):
            depths = np.nan_to_num(seen.view("f4").astype("f8")).clip(0, 1)
        words: NDArray[Any] = stored.view(self._word)
        words &= ~self._word.type(self._most << self._shift)
        words |= np.rint(depths * self._most).astype(self._word) << self._shift


class Widened(Codec):
    """The channels of `seen` among the four of `stored`. A missing colour is 0 and a missing alpha is 1, as in GL."""

    def __init__(self, seen: Format, stored: Format) -> None:
        self.stored_bytes, self.seen_bytes = stored.texel_bytes, seen.texel_bytes
        self._word = f"u{stored.dtype.itemsize}"
        self._places = [stored.order.index(channel) for channel in seen.order]
        one = np.iinfo(stored.dtype.str).max if stored.encoding is Encoding.NORMALISED else 1
        blank = np.array([one if channel == "A" else 0 for channel in stored.order], stored.dtype).view(self._word)
        self._missing = [(place, blank[place]) for place in range(stored.channels) if place not in self._places]

    def decode(self, stored: Bytes, seen: Bytes) -> None:
        for channel, place in enumerate(self._places):
            seen.view(self._word)[..., channel] = stored.view(self._word)[..., place]

    def encode(self, seen: Bytes, stored: Bytes) -> None:
        for channel, place in enumerate(self._places):
            stored.view(self._word)[..., place] = seen.view(self._word)[..., channel]
        for place, value in self._missing:
            stored.view(self._word)[..., place] = value
