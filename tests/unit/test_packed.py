"""Packed words against the formulas of OpenGL 4.6, sections 2.3.4, 2.3.5 and 8.5.2."""

import math

import numpy as np
import pytest
from support.formats import assert_same_bits, random_array

from gfxbridge._core import formats, packed


def small_float(code, fraction):
    exponent, mantissa = divmod(code, 1 << fraction)
    if exponent == 31:
        return math.nan if mantissa else math.inf
    return 2.0 ** (max(exponent, 1) - 15) * (bool(exponent) + mantissa / (1 << fraction))


def floats(*values):
    return np.array(values, "f4")


@pytest.mark.parametrize(
    ("packing", "word", "colour"),
    [
        (packed.RGB10_A2, 0b01_0000000011_0000000010_1111111111, (1, 2 / 1023, 3 / 1023, 1 / 3)),
        (packed.BGR10_A2, 0b01_1111111111_0000000010_0000000011, (1, 2 / 1023, 3 / 1023, 1 / 3)),
        (packed.R11F_G11F_B10F, 0b1000010000_01110000000_01111000000, (1, 0.5, 3)),
        (packed.RGB9_E5, 0b10000_000000001_010000000_100000000, (1, 0.5, 1 / 256)),
        (packed.RGB565, 0b11111_000010_00011, (1, 2 / 63, 3 / 31)),
        (packed.RGB5_A1, 0b11111_00010_00011_0, (1, 2 / 31, 3 / 31, 0)),
        (packed.BGR5_A1, 0b0_11111_00010_00011, (1, 2 / 31, 3 / 31, 0)),
        (packed.RGBA4, 0xF234, (1, 2 / 15, 3 / 15, 4 / 15)),
        (packed.BGRA4, 0x4F23, (1, 2 / 15, 3 / 15, 4 / 15)),
    ],
)
def test_where_the_channels_lie(packing, word, colour):
    assert_same_bits(packing.unpack(np.array([word], packing.word)), floats(colour))
    assert_same_bits(packing.pack(floats(colour)), np.array([word], packing.word))


@pytest.mark.parametrize("name", [row.name for row in formats.PACKED])
def test_nothing_is_lost(name):
    packing = formats.BY_NAME[name].packing
    words = random_array((512, 512), packing.word)[::-1, ::2]
    channels = packing.unpack(words)
    again = packing.pack(channels)
    assert_same_bits(packing.unpack(again), channels)
    assert packing == packed.RGB9_E5 or (again == words).all()


@pytest.mark.parametrize(("channel", "shift", "fraction"), [(0, 0, 6), (1, 11, 6), (2, 22, 5)])
def test_every_small_float_and_every_tie(channel, shift, fraction):
    packing, codes = packed.R11F_G11F_B10F, np.arange(32 << fraction, dtype="u4")
    values = floats(*(small_float(int(code), fraction) for code in codes))
    np.testing.assert_array_equal(packing.unpack(codes << shift)[:, channel], values)

    finite = values[: 31 << fraction]
    ties, below = (finite[:-1] + finite[1:]) / 2, codes[: len(finite) - 1]
    for given, nearest in [(np.nextafter(ties, 0), below), (ties, below + below % 2), (ties * 1.0001, below + 1)]:
        assert_same_bits(packing.pack(given[:, None] * np.eye(3, dtype="f4")[channel]), nearest << shift)


def test_a_shared_exponent_is_as_small_as_it_can_be():
    colours = np.exp2(np.random.default_rng(0).uniform(-26, 15.9, (2000, 3))).astype("f4")
    colours[:2, 0], colours[:2, 1:] = (511.49, 511.5), 1
    for colour, seen in zip(colours, packed.RGB9_E5.unpack(packed.RGB9_E5.pack(colours)), strict=True):
        step = next(2.0**n for n in range(-24, 8) if round(float(colour.max()) / 2.0**n) < 512)
        assert list(seen) == [round(float(value) / step) * step for value in colour]


@pytest.mark.parametrize(
    ("packing", "expected"),
    [
        (packed.RGB565, [0, 0, 0, 1, 1, 0]),
        (packed.RGB9_E5, [0, 0, 0, 65408, 65408, 0]),
        (packed.R11F_G11F_B10F, [0, 0, 0, 65024, math.inf, math.nan]),
    ],
)
def test_values_outside_the_format(packing, expected):
    given = floats(-math.inf, -1, -0.0, 1e30, math.inf, math.nan)[:, None].repeat(3, axis=1)
    np.testing.assert_array_equal(packing.unpack(packing.pack(given))[:, 0], floats(*expected))
