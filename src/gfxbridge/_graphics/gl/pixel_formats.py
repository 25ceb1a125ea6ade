"""From what GL says of an image's format to the shared format and GL's transfer arguments."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gfxbridge._core import formats
from gfxbridge._core.errors import FormatError
from gfxbridge._core.formats import Encoding, Format
from gfxbridge._graphics.gl import enums as GL

_LAYOUTS = {"R": GL.RED, "RG": GL.RG, "RGB": GL.RGB, "RGBA": GL.RGBA}
_INTEGER_LAYOUTS = {"R": GL.RED_INTEGER, "RG": GL.RG_INTEGER, "RGB": GL.RGB_INTEGER, "RGBA": GL.RGBA_INTEGER}
TYPES = {
    np.dtype("u1"): GL.UNSIGNED_BYTE,
    np.dtype("i1"): GL.BYTE,
    np.dtype("u2"): GL.UNSIGNED_SHORT,
    np.dtype("i2"): GL.SHORT,
    np.dtype("u4"): GL.UNSIGNED_INT,
    np.dtype("i4"): GL.INT,
    np.dtype("f2"): GL.HALF_FLOAT,
    np.dtype("f4"): GL.FLOAT,
}

# Formats whose precision the driver chooses: their channels, and their layout where it is not the usual.
_UNSIZED: dict[int, tuple[str, int | None]] = {
    GL.RED: ("R", None),
    GL.RG: ("RG", None),
    **dict.fromkeys((GL.RGB, 3), ("RGB", None)),
    **dict.fromkeys((GL.RGBA, 4), ("RGBA", None)),
    **dict.fromkeys((GL.BGRA, GL.BGRA8_EXT), ("BGRA", GL.BGRA)),
    **dict.fromkeys((GL.ALPHA, GL.ALPHA8), ("A", GL.ALPHA)),
    **dict.fromkeys((GL.LUMINANCE, GL.LUMINANCE8, GL.LUMINANCE16, 1), ("R", GL.LUMINANCE)),
    **dict.fromkeys((GL.LUMINANCE_ALPHA, GL.LUMINANCE8_ALPHA8, 2), ("RG", GL.LUMINANCE_ALPHA)),
}
_UNSIZED_SRGB = {GL.SRGB: "SRGB8", GL.SRGB_ALPHA: "SRGB8_ALPHA8"}
_UNSIZED_DEPTH = (GL.DEPTH_COMPONENT, GL.DEPTH_COMPONENT32, GL.DEPTH_STENCIL)


@dataclass(frozen=True)
class PixelFormat:
    shared: Format
    layout: int  # the `format` of a pixel transfer
    type: int
    sized: bool  # GL knows the object by `shared.gl`, as image units and image copies need
    inexact: bool = False  # the shared type has fewer bits than the stored one

    @property
    def attachment(self) -> int:
        if self.shared.stencil:
            return GL.DEPTH_STENCIL_ATTACHMENT
        return GL.DEPTH_ATTACHMENT if self.shared.depth_bits else GL.COLOR_ATTACHMENT0

    @property
    def is_legacy(self) -> bool:
        return self.layout in (GL.ALPHA, GL.LUMINANCE, GL.LUMINANCE_ALPHA)


def layout_of(pixels: Format, order: str) -> int:
    if pixels.depth_bits:
        return GL.DEPTH_COMPONENT
    return (_INTEGER_LAYOUTS if pixels.encoding == Encoding.INTEGER else _LAYOUTS)[order]


def resolve(label: str, internal: int, component: Callable[[str], tuple[int, bool]], image: bool) -> PixelFormat:
    """`component` gives the bits of "RED", "ALPHA", "LUMINANCE" or "DEPTH", and whether it is a float."""
    pixels, layout, inexact = formats.BY_GL.get(internal), None, False
    if internal in _UNSIZED_SRGB:
        pixels = formats.BY_NAME[_UNSIZED_SRGB[internal]]
    elif internal in _UNSIZED:
        order, layout = _UNSIZED[internal]
        first = {GL.ALPHA: "ALPHA", GL.LUMINANCE: "LUMINANCE", GL.LUMINANCE_ALPHA: "LUMINANCE"}
        bits, is_float = component(first.get(layout or 0, "RED"))
        pixels = formats.BY_NAME.get(f"{order}{bits}{'F' * is_float}")
    elif internal in _UNSIZED_DEPTH or (pixels and pixels.depth_bits):
        # Drivers may store depth with more bits than were asked for.
        bits, is_float = component("DEPTH")
        stencil = pixels.stencil if pixels else internal == GL.DEPTH_STENCIL
        inexact = bits == 32 and not is_float and not (pixels and pixels.depth_bits == 32)
        pixels = next((f for f in formats.FORMATS if (f.depth_bits, f.stencil) == (bits, stencil)), None)
    if pixels is None:
        raise FormatError(
            f"{label} has the internal format {internal:#06x}, whose channels are not whole 8, 16 or 32-bit "
            "numbers. Use a format such as GL_RGBA8, GL_RGBA16F or GL_DEPTH_COMPONENT32F."
        )
    shared = formats.for_image(pixels) if image else pixels
    layout = layout or layout_of(shared, shared.order)
    return PixelFormat(shared, layout, TYPES[shared.dtype], internal == pixels.gl, inexact)


def native_depth(pixels: Format) -> tuple[int, int]:
    """The layout and type in which GL stores a depth format without converting it."""
    if pixels.stencil:
        wide = pixels.depth_bits == 32
        return GL.DEPTH_STENCIL, GL.FLOAT_32_UNSIGNED_INT_24_8_REV if wide else GL.UNSIGNED_INT_24_8
    return GL.DEPTH_COMPONENT, {16: GL.UNSIGNED_SHORT, 24: GL.UNSIGNED_INT, 32: GL.FLOAT}[pixels.depth_bits]


def decode_depth24(words: NDArray[np.uint32]) -> None:
    """Turn 24-bit depth, as `native_depth` gives it, into the nearest floats, in place."""
    np.divide(words >> 8, (1 << 24) - 1, out=words.view(np.float32), dtype=np.float32)


def as_integers(pixels: Format) -> Format:
    """The integer format with the same bits as an 8 or 16-bit normalised one."""
    return formats.BY_NAME[f"{pixels.order}{8 * pixels.dtype.itemsize}{'UI' if pixels.dtype.kind == 'u' else 'I'}"]


def encode_depth(pixels: Format, depth: NDArray[np.float32]) -> NDArray[np.generic]:
    """`depth` as `native_depth` wants it. Some drivers truncate floats, so a round trip would drift."""
    if pixels.depth_bits == 32:
        return np.stack([depth, np.zeros_like(depth)], axis=-1) if pixels.stencil else depth
    steps = np.rint(np.nan_to_num(depth).clip(0, 1).astype(np.float64) * ((1 << pixels.depth_bits) - 1))
    if pixels.depth_bits == 16:
        return steps.astype(np.uint16)
    # Half a step more lands on the same value whether the driver truncates, shifts or rounds.
    return steps.astype(np.uint32) << 8 | (0 if pixels.stencil else 0x80)
