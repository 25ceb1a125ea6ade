"""The equations of ITU-T H.273 between R'G'B' and Y'CbCr, in fixed point.

Integers give the same result on every device. Floats would not, since compilers fuse products and sums as they please.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxbridge._core.elements import Element

# The shares of red and of blue in luma.
MATRICES = {
    "bt709": (0.2126, 0.0722),
    "bt601": (0.299, 0.114),
    "bt2020": (0.2627, 0.0593),
    "smpte240m": (0.212, 0.087),
    "fcc": (0.3, 0.11),
}

# Decoded colours reach 2.2 times white before they are clamped, which must fit 32 signed bits.
_DECODED_BITS = 29
_ENCODING_SHIFT = 28
_RECODING_SHIFT = 20


class Coding(NamedTuple):
    """What a video's samples mean."""

    matrix: str
    full_range: bool
    bits: int

    @property
    def top(self) -> int:
        return (1 << self.bits) - 1

    @property
    def levels(self) -> tuple[int, int, int, int]:
        """Black, the distance from it to white, neutral chroma, and the span of chroma."""
        unit = 1 << self.bits - 8
        return (
            (0, self.top, 128 * unit, self.top) if self.full_range else (16 * unit, 219 * unit, 128 * unit, 224 * unit)
        )


class Equation(NamedTuple):
    """`clamp(weights · inputs + constant, 0, top << shift) >> shift`"""

    weights: tuple[int, int, int]
    constant: int
    shift: int
    top: int


def decoding(coding: Coding, colour: Element) -> dict[str, Equation]:
    """R, G and B from Y, Cb and Cr, in 32 bits. A float is the result divided by its `top`, a power of two."""
    red, blue = MATRICES[coding.matrix]
    green = 1 - red - blue
    black, luma_span, neutral, chroma_span = coding.levels
    top, shift = (1 << _DECODED_BITS, 0) if colour.kind == "f" else (colour.limits[1], _DECODED_BITS - 8 * colour.size)
    white = top << shift
    # Rounded up for floats, so that white is clamped to exactly 1.
    y = round(white / luma_span) if shift else math.ceil(white / luma_span)

    def equation(*shares: float) -> Equation:
        cb, cr = (round(2 * share * white / chroma_span) for share in shares)
        return Equation((y, cb, cr), (1 << shift >> 1) - y * black - (cb + cr) * neutral, shift, top)

    return {
        "R": equation(0, 1 - red),
        "G": equation(-blue * (1 - blue) / green, -red * (1 - red) / green),
        "B": equation(1 - blue, 0),
    }


def white_of(colour: Element) -> int:
    """White as `encoding` takes it. Floats are first rounded to 16 bits."""
    return 0xFFFF if colour.kind == "f" else colour.limits[1]


def encoding(coding: Coding, colour: Element) -> tuple[Equation, Equation, Equation]:
    """Y from one texel's R, G and B, and Cb and Cr from the sums of four texels', in 64 bits."""
    red, blue = MATRICES[coding.matrix]
    black, luma_span, neutral, chroma_span = coding.levels
    unit = (1 << _ENCODING_SHIFT) / white_of(colour)

    def equation(scale: float, of_red: float, of_blue: float, of_grey: int, level: int) -> Equation:
        # Green takes up the rounding, so that every grey has neutral chroma.
        r, b, total = (round(share * scale * unit) for share in (of_red, of_blue, of_grey))
        return Equation((r, total - r - b, b), 2 * level + 1 << _ENCODING_SHIFT - 1, _ENCODING_SHIFT, coding.top)

    return (
        equation(luma_span, red, blue, 1, black),
        equation(chroma_span / 4, -red / (2 - 2 * blue), 0.5, 0, neutral),
        equation(chroma_span / 4, 0.5, -blue / (2 - 2 * red), 0, neutral),
    )


def recoding(source: Coding, target: Coding) -> tuple[Equation, ...]:
    """Y from one pixel's Y, Cb and Cr in another coding, and Cb and Cr from the sums of four pixels', in 32 bits."""
    (from_rgb, levels), (source_from_rgb, source_levels) = _affine(target), _affine(source)

    def equation(shares: Sequence[float], level: int, pixels: int) -> Equation:
        y, cb, cr = weights = [round(share * (1 << _RECODING_SHIFT) / pixels) for share in shares]
        origin = pixels * sum(weight * each for weight, each in zip(weights, source_levels, strict=True))
        return Equation((y, cb, cr), (2 * level + 1 << _RECODING_SHIFT - 1) - origin, _RECODING_SHIFT, target.top)

    return tuple(map(equation, (from_rgb @ np.linalg.inv(source_from_rgb)).tolist(), levels, (1, 4, 4)))


def _affine(coding: Coding) -> tuple[NDArray[np.float64], tuple[int, int, int]]:
    """The matrix from RGB to Y, Cb and Cr, and the levels that are then added."""
    red, blue = MATRICES[coding.matrix]
    black, luma_span, neutral, chroma_span = coding.levels
    luma = np.array([red, 1 - red - blue, blue])
    cb, cr = ((np.eye(3)[channel] - luma) / (2 - 2 * luma[channel]) for channel in (2, 0))
    return np.array([luma_span * luma, chroma_span * cb, chroma_span * cr]), (black, neutral, neutral)
