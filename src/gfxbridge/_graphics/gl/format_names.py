"""Words for the internal formats that cannot be shared."""

from collections.abc import Callable

from gfxbridge._graphics.gl import enums as GL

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
