"""From what GL says of an image's format to the shared format and GL's transfer arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gfxbridge._core import formats
from gfxbridge._core.errors import FormatError
from gfxbridge._core.formats import Encoding, Format
from gfxbridge._graphics.gl.calls import enums as GL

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
# The type in which a pixel transfer moves each packed format's words unchanged.
_PACKED_TYPES = {
    "RGB10_A2": GL.UNSIGNED_INT_2_10_10_10_REV,
    "R11F_G11F_B10F": GL.UNSIGNED_INT_10F_11F_11F_REV,
    "RGB9_E5": GL.UNSIGNED_INT_5_9_9_9_REV,
    "RGB565": GL.UNSIGNED_SHORT_5_6_5,
    "RGB5_A1": GL.UNSIGNED_SHORT_5_5_5_1,
    "RGBA4": GL.UNSIGNED_SHORT_4_4_4_4,
}
_SIZED = formats.BY_GL | {row.gl: row for row in (*formats.PACKED, formats.STENCIL) if row.gl}
_NARROW_STENCIL = (GL.STENCIL_INDEX, GL.STENCIL_INDEX1, GL.STENCIL_INDEX4)

# Formats whose precision the driver chooses. Each has a base format, and the end of its name in `formats`.
_BASES = {
    # base: its channels, the components that GL reports for them, and its layouts for other numbers and integers
    "R": ("R", ("RED",), GL.RED, None),
    "RG": ("RG", ("RED",), GL.RG, None),
    "RGB": ("RGB", ("RED",), GL.RGB, None),
    "RGBA": ("RGBA", ("RED",), GL.RGBA, None),
    "BGRA": ("BGRA", ("RED",), GL.BGRA, None),
    "A": ("A", ("ALPHA",), GL.ALPHA, GL.ALPHA_INTEGER),
    "I": ("R", ("INTENSITY",), GL.RED, GL.RED_INTEGER),
    "L": ("R", ("LUMINANCE",), GL.LUMINANCE, GL.LUMINANCE_INTEGER_EXT),
    "LA": ("RG", ("LUMINANCE", "ALPHA"), GL.LUMINANCE_ALPHA, GL.LUMINANCE_ALPHA_INTEGER_EXT),
}
_LEGACY = ("A", "I", "L", "LA")
_NORMALISED: dict[str, Sequence[int]] = {
    "R": (GL.RED,),
    "RG": (GL.RG,),
    "RGB": (GL.RGB, 3),
    "RGBA": (GL.RGBA, 4),
    "BGRA": (GL.BGRA, GL.BGRA8_EXT),
    "A": (GL.ALPHA, *range(GL.ALPHA4, GL.ALPHA16 + 1)),
    "I": range(GL.INTENSITY, GL.INTENSITY16 + 1),
    "L": (GL.LUMINANCE, 1, *range(GL.LUMINANCE4, GL.LUMINANCE16 + 1), GL.SLUMINANCE, GL.SLUMINANCE8),
    "LA": (
        GL.LUMINANCE_ALPHA,
        2,
        *range(GL.LUMINANCE4_ALPHA4, GL.INTENSITY),
        GL.SLUMINANCE_ALPHA,
        GL.SLUMINANCE8_ALPHA8,
    ),
}
# ARB_texture_float, EXT_texture_integer and EXT_texture_snorm number theirs in runs of four, which start at these.
_RUNS = (
    ("F", _LEGACY, (0x8816, 0x881C)),
    ("UI", _LEGACY, (0x8D72, 0x8D78, 0x8D7E)),
    ("I", _LEGACY, (0x8D84, 0x8D8A, 0x8D90)),
    ("_SNORM", ("A", "L", "LA", "I"), (0x9010, 0x9014, 0x9018)),
    ("_SNORM", ("R", "RG", "RGB", "RGBA"), (0x8F90,)),
)
_UNSIZED = {number: (base, "") for base, numbers in _NORMALISED.items() for number in numbers} | {
    first + n: (base, suffix) for suffix, bases, firsts in _RUNS for first in firsts for n, base in enumerate(bases)
}
_UNSIZED_SRGB = {GL.SRGB: "SRGB8", GL.SRGB_ALPHA: "SRGB8_ALPHA8"}
_UNSIZED_DEPTH = (GL.DEPTH_COMPONENT, GL.DEPTH_COMPONENT32, GL.DEPTH_STENCIL)

# Gives the bits of a component such as "RED" or "DEPTH", and whether it is a float.
_Component = Callable[[str], tuple[int, bool]]


@dataclass(frozen=True)
class PixelFormat:
    shared: Format
    layout: int  # the `format` of a pixel transfer
    type: int
    sized: bool  # GL knows the object by `shared.gl`, as image units and image copies need
    internal: int | None  # of a new texture that stores the same bits
    inexact: bool = False  # the shared type has fewer bits than the stored one
    is_legacy: bool = False  # alpha, intensity or luminance
    holder: Format | None = None  # the depth format whose stencil plane this is

    @property
    def stored(self) -> Format:
        return self.holder or self.shared

    @property
    def is_stencil(self) -> bool:
        return self.shared is formats.STENCIL

    @property
    def attachment(self) -> int:
        if self.stored.stencil:
            return GL.DEPTH_STENCIL_ATTACHMENT if self.stored.depth_bits else GL.STENCIL_ATTACHMENT
        return GL.DEPTH_ATTACHMENT if self.stored.depth_bits else GL.COLOR_ATTACHMENT0

    @property
    def plane(self) -> int:
        """What is shared, as a blit's mask."""
        if self.is_stencil:
            return GL.STENCIL_BUFFER_BIT
        return GL.DEPTH_BUFFER_BIT if self.shared.depth_bits else GL.COLOR_BUFFER_BIT

    @property
    def whole_texels(self) -> tuple[int, int]:
        """The layout and type that define a texture of `internal`, every plane included."""
        return native_depth(self.stored) if self.stored.depth_bits else (self.layout, self.type)

    @property
    def transfer_bytes(self) -> int:
        """The size of one texel in a pixel transfer, which leaves packed words as they are."""
        return self.shared.packing.word.itemsize if self.shared.packing else self.shared.texel_bytes

    def for_new_texture(self) -> "PixelFormat":
        return replace(self, sized=self.internal == self.stored.gl)

    def stencil_plane(self) -> "PixelFormat":
        if self.is_stencil:
            return self
        plane = formats.STENCIL, GL.STENCIL_INDEX, GL.UNSIGNED_BYTE
        return PixelFormat(*plane, self.sized, self.internal, holder=self.shared)


def of_format(pixels: Format) -> PixelFormat:
    """The format of a new texture that holds `pixels`."""
    return PixelFormat(pixels, layout_of(pixels, pixels.order), _type_of(pixels), True, pixels.gl)


def _type_of(pixels: Format) -> int:
    return _PACKED_TYPES[pixels.name] if pixels.packing else TYPES[pixels.dtype]


def layout_of(pixels: Format, order: str) -> int:
    if pixels.depth_bits:
        return GL.DEPTH_COMPONENT
    if pixels.stencil:
        return GL.STENCIL_INDEX
    return (_INTEGER_LAYOUTS if pixels.encoding == Encoding.INTEGER else _LAYOUTS)[order]


def _as_stored(base: str, suffix: str, component: _Component) -> tuple[Format | None, int | None]:
    """The format and layout of a base format, at the precision that the driver chose."""
    order, components, layout, integer_layout = _BASES[base]
    (bits, is_float), *others = map(component, components)
    pixels = formats.BY_NAME.get(f"{order}{bits}{'F' if is_float else suffix}")
    if any(other != (bits, is_float) for other in others):
        pixels = None
    return pixels, integer_layout if suffix.endswith("I") else layout


def is_sized(internal: int) -> bool:
    return internal in _SIZED


def resolve(label: str, internal: int, component: _Component, image: bool) -> PixelFormat:
    pixels, layout, inexact, is_legacy = _SIZED.get(internal), None, False, False
    if internal in _UNSIZED_SRGB:
        pixels = formats.BY_NAME[_UNSIZED_SRGB[internal]]
    elif internal in _NARROW_STENCIL:
        pixels = formats.STENCIL
    elif internal in _UNSIZED:
        base, suffix = _UNSIZED[internal]
        pixels, layout = _as_stored(base, suffix, component)
        is_legacy = base in _LEGACY
    elif internal in _UNSIZED_DEPTH or (pixels and pixels.depth_bits):
        # Drivers may store depth with more bits than were asked for.
        bits, is_float = component("DEPTH")
        stencil = pixels.stencil if pixels else internal == GL.DEPTH_STENCIL
        inexact = bits == 32 and not is_float and not (pixels and pixels.depth_bits == 32)
        pixels = next((f for f in formats.FORMATS if (f.depth_bits, f.stencil) == (bits, stencil)), None)
    if pixels is None:
        names = _BASES[_UNSIZED[internal][0]][1] if is_legacy else ("RED", "GREEN", "BLUE", "ALPHA", "DEPTH")
        raise refusal(label, name_of(internal, lambda: {name: component(name)[0] for name in names}))
    shared = formats.for_image(pixels) if image else pixels
    layout = layout or layout_of(shared, shared.order)
    alike = GL.DEPTH_COMPONENT32 if inexact else internal if is_legacy else pixels.gl
    return PixelFormat(shared, layout, _type_of(shared), internal == pixels.gl, alike, inexact, is_legacy)


def refusal(label: str, format_in_words: str) -> FormatError:
    return FormatError(
        f"{label} has a format that cannot be shared: {format_in_words}. "
        "Use one such as GL_RGBA8, GL_RGB10_A2, GL_RGBA16F or GL_DEPTH_COMPONENT32F."
    )


def native_depth(pixels: Format) -> tuple[int, int]:
    """The layout and type in which GL stores a depth format without converting it."""
    if pixels.stencil:
        wide = pixels.depth_bits == 32
        return GL.DEPTH_STENCIL, GL.FLOAT_32_UNSIGNED_INT_24_8_REV if wide else GL.UNSIGNED_INT_24_8
    return GL.DEPTH_COMPONENT, {16: GL.UNSIGNED_SHORT, 24: GL.UNSIGNED_INT, 32: GL.FLOAT}[pixels.depth_bits]


def decode_depth24(words: NDArray[np.uint32]) -> None:
    """Turn 24-bit depth, as `native_depth` gives it, into the nearest floats, in place."""
    np.divide(words >> 8, (1 << 24) - 1, out=words.view(np.float32), dtype=np.float32)


def is_snorm(pixels: Format) -> bool:
    return pixels.encoding == Encoding.NORMALISED and pixels.dtype.kind == "i"


def as_integers(pixels: Format) -> PixelFormat:
    """The integer format with the same bits as an 8 or 16-bit normalised one."""
    suffix = "UI" if pixels.dtype.kind == "u" else "I"
    return of_format(formats.BY_NAME[f"{pixels.order}{8 * pixels.dtype.itemsize}{suffix}"])


def encode_depth(pixels: Format, depth: NDArray[np.float32]) -> NDArray[np.generic]:
    """`depth` as `native_depth` wants it. Some drivers truncate floats, so a round trip would drift."""
    if pixels.depth_bits == 32:
        return np.stack([depth, np.zeros_like(depth)], axis=-1) if pixels.stencil else depth
    steps = np.rint(np.nan_to_num(depth).clip(0, 1).astype(np.float64) * ((1 << pixels.depth_bits) - 1))
    if pixels.depth_bits == 16:
        return steps.astype(np.uint16)
    # Half a step more lands on the same value whether the driver truncates, shifts or rounds.
    return steps.astype(np.uint32) << 8 | (0 if pixels.stencil else 0x80)


# Words for the internal formats that cannot be shared

_NAMES = {
    GL.R3_G3_B2: "GL_R3_G3_B2",
    GL.RGB4: "GL_RGB4",
    GL.RGB5: "GL_RGB5",
    GL.RGB10: "GL_RGB10",
    GL.RGB12: "GL_RGB12",
    GL.RGBA2: "GL_RGBA2",
    GL.RGBA12: "GL_RGBA12",
    GL.RGB10_A2UI: "GL_RGB10_A2UI",
    GL.STENCIL_INDEX16: "GL_STENCIL_INDEX16",
}
# Each family numbers its formats in runs, given here by the first and the last.
_COMPRESSIONS = {
    "S3TC": ((0x83F0, 0x83F3), (0x8C4C, 0x8C4F)),
    "RGTC": ((0x8DBB, 0x8DBE),),
    "BPTC": ((0x8E8C, 0x8E8F),),
    "ETC": ((0x8D64, 0x8D64), (0x9270, 0x9279)),
    "ASTC": ((0x93B0, 0x93E9),),
}


def name_of(internal: int, bits: Callable[[], dict[str, int]]) -> str:
    """GL's name for it, or else the `bits` of each component, which are asked for only then."""
    return _NAMES.get(internal) or in_bits(bits())


def in_bits(bits: dict[str, int]) -> str:
    return ", ".join(f"{count}-bit {name.lower()}" for name, count in bits.items() if count) or "of a vendor's own"


def compression_of(internal: int) -> str:
    families = (name for name, runs in _COMPRESSIONS.items() if any(low <= internal <= high for low, high in runs))
    return next((f"compressed as {name}" for name in families), "compressed")
