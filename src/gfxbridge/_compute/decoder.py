"""A rule that turns each 32-bit pixel of a batch of pictures into values, with a table for each picture."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from gfxbridge._compute.kernel_source import KERNEL_NAME
from gfxbridge._core.conversion import Geometry
from gfxbridge._core.elements import Element

_C_TYPES = {"float32": "float", "int32": "int"}
_REAL = """
#if defined(__OPENCL_VERSION__) && !defined(cl_khr_fp64)
#define real float
#else
#define real double
#endif
"""


class Decoder(NamedTuple):
    """The same rule in C and in NumPy.

    `body` fills `out` from the unsigned `bits`, and from the `length` values of `table`. Its `real` is the widest
    float that the device has. `on_host` takes one picture's bits, its table and its result.
    """

    element: Element  # of tables and results
    channels: tuple[int, ...]  # the shape of one pixel's result
    body: str
    on_host: Callable[[NDArray[Any], NDArray[Any], NDArray[Any]], None]


def sizes(pixels: Geometry, tables: Geometry) -> tuple[int, int, int]:
    """The kernel's 64-bit arguments, after the results, the pixels and the tables."""
    count, height, width = pixels.shape[:3]
    return count, height * width, tables.strides[0] // tables.element.size


def source(decoder: Decoder, preamble: str) -> str:
    value, (channels,) = _C_TYPES[decoder.element.name], decoder.channels or (1,)
    return f"""
{_REAL}
{preamble}
KERNEL void {KERNEL_NAME}(
    GLOBAL {value} *results, GLOBAL unsigned int *pixels, GLOBAL {value} *tables, i64 count, i64 area, i64 length
) {{
    FOR(picture, 1, count) FOR(pixel, 0, area) {{
        unsigned int bits = pixels[picture * area + pixel];
        GLOBAL {value} *table = tables + picture * length, *out = results + (picture * area + pixel) * {channels};
        {decoder.body}
    }}
}}
"""
