"""Texels whose channels share one word, as float32 channels and back.

`pack(unpack(words))` gives the same words, NaNs included. Only a shared exponent can spell one colour in several
ways, and there the colour is kept. Other values go to the nearest that the format has.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Number(Enum):
    NORMALISED = auto()  # 0 to 1, in even steps
    SMALL_FLOAT = auto()  # no sign, and a half's exponent
    SHARED_EXPONENT = auto()  # a mantissa, scaled by the word's top five bits


class Field(NamedTuple):
    shift: int
    bits: int

    @property
    def mask(self) -> int:
        return (1 << self.bits) - 1


@dataclass(frozen=True)
class Packing:
    word: np.dtype[Any]
    number: Number
    fields: tuple[Field, ...]  # red, green, blue and, if there is one, alpha

    def unpack(self, words: NDArray[Any]) -> NDArray[np.float32]:
        """The channels of each word, on a new last axis."""
        words = words.astype(np.uint32, copy=False)
        channels = np.empty((*words.shape, len(self.fields)), np.float32)
        for index, field in enumerate(self.fields):
            codes = words >> field.shift & field.mask
            if self.number == Number.NORMALISED:
                np.divide(codes, field.mask, out=channels[..., index], dtype=np.float32)
            elif self.number == Number.SMALL_FLOAT:
                channels[..., index] = _small_floats(field.bits)[codes]
            else:
                channels[..., index] = codes.astype(np.float32) * _power_of_two((words >> 27).astype(np.int32) - 24)
        return channels

    def pack(self, channels: NDArray[np.float32]) -> NDArray[Any]:
        """One word for the channels on the last axis. A NaN becomes 0 where the format has none."""
        words = np.zeros(channels.shape[:-1], np.uint32)
        if self.number == Number.SHARED_EXPONENT:
            channels = _clamped(channels, 511 << 7)
            exponent = _shared_exponent(channels.max(axis=-1))
            channels = channels * _power_of_two(24 - exponent)[..., None]
            words |= exponent.astype(np.uint32) << 27
        for index, field in enumerate(self.fields):
            values = channels[..., index]
            if self.number == Number.SMALL_FLOAT:
                codes = _small_float_codes(values, field.bits)
            else:
                steps = _clamped(values, 1) * np.float32(field.mask) if self.number == Number.NORMALISED else values
                codes = np.rint(steps).astype(np.uint32)
            words |= codes << field.shift
        return words.astype(self.word, copy=False)


_INFINITY = 0x7F800000


def _clamped(values: NDArray[np.float32], largest: int) -> NDArray[np.float32]:
    """By their bits, among which negative numbers and NaNs lie above infinity. Arithmetic would warn of some NaNs."""
    bits = values.view(np.uint32)
    return np.where(bits > _INFINITY, 0, np.minimum(bits, np.float32(largest).view(np.uint32))).view(np.float32)


def _power_of_two(exponent: NDArray[np.int32]) -> NDArray[np.float32]:
    return ((exponent + 127) << 23).view(np.float32)


def _shared_exponent(brightest: NDArray[np.float32]) -> NDArray[np.int32]:
    """The least at which `brightest` rounds to nine bits."""
    return np.maximum(((brightest.view(np.int32) + (1 << 14)) >> 23) - 111, 0)


def _small_floats(bits: int) -> NDArray[np.float32]:
    """Every value, in the order of its codes."""
    codes, fraction = np.arange(1 << bits, dtype=np.uint32), bits - 5
    exponents, moved = codes >> fraction, codes << 23 - fraction
    values = np.where(exponents == 31, moved | _INFINITY, moved + (112 << 23)).view(np.float32)
    values[: 1 << fraction] = codes[: 1 << fraction] * 2.0 ** -(14 + fraction)
    return values


def _small_float_codes(values: NDArray[np.float32], bits: int) -> NDArray[np.uint32]:
    """As GL and Direct3D ask, a negative number becomes 0 and a finite one stays finite."""
    fraction, whole = bits - 5, values.view(np.uint32)
    dropped, infinity = 23 - fraction, 31 << fraction
    finite = _clamped(values, 1 << 16)
    denormal = np.rint(_clamped(values, 1) * np.float32(2 ** (14 + fraction))).astype(np.uint32)
    rebiased = finite.view(np.uint32) - (112 << 23)
    normal = (rebiased + ((1 << dropped - 1) - 1) + (rebiased >> dropped & 1)) >> dropped
    codes = np.where(finite < 2.0**-14, denormal, np.minimum(normal, infinity - 1))
    nan = infinity | np.maximum((whole & 0x7FFFFF) >> dropped, 1)
    return np.where(whole & 0x7FFFFFFF > _INFINITY, nan, np.where(whole == _INFINITY, infinity, codes))


def _packing(word: str, number: Number, *fields: tuple[int, int]) -> Packing:
    return Packing(np.dtype(word), number, tuple(Field(*field) for field in fields))


# These have the same bits in GL, DXGI and WebGPU. DXGI calls the last B5G6R5.
RGB10_A2 = _packing("u4", Number.NORMALISED, (0, 10), (10, 10), (20, 10), (30, 2))
R11F_G11F_B10F = _packing("u4", Number.SMALL_FLOAT, (0, 11), (11, 11), (22, 10))
RGB9_E5 = _packing("u4", Number.SHARED_EXPONENT, (0, 9), (9, 9), (18, 9))
RGB565 = _packing("u2", Number.NORMALISED, (11, 5), (5, 6), (0, 5))
# GL's, with alpha lowest.
RGB5_A1 = _packing("u2", Number.NORMALISED, (11, 5), (6, 5), (1, 5), (0, 1))
RGBA4 = _packing("u2", Number.NORMALISED, (12, 4), (8, 4), (4, 4), (0, 4))
# Direct3D's, with alpha highest and blue lowest.
BGR10_A2 = _packing("u4", Number.NORMALISED, (20, 10), (10, 10), (0, 10), (30, 2))
BGR5_A1 = _packing("u2", Number.NORMALISED, (10, 5), (5, 5), (0, 5), (15, 1))
BGRA4 = _packing("u2", Number.NORMALISED, (8, 4), (4, 4), (0, 4), (12, 4))
