"""wgpu's texture formats, and what WebGPU lets each do."""

from dataclasses import replace
from typing import Any, NamedTuple

from wgpu import TextureUsage

from gfxbridge._core.errors import FormatError
from gfxbridge._core.formats import BY_NAME, Encoding, Format


def is_opengl(device: Any) -> bool:
    return bool(device.adapter.info["backend_type"] == "OpenGL")


class TextureFormat(NamedTuple):
    name: str
    pixels: Format  # as compute sees it
    is_packed: bool = False  # its channels share one 32-bit word

    @property
    def stored_bytes(self) -> int:
        return 4 if self.is_packed else self.pixels.texel_bytes

    @property
    def loads_exactly(self) -> bool:
        """Whether a shader can recover the stored bits. It cannot tell -128 from -127, or a half's NaNs apart."""
        pixels = self.pixels
        if pixels.encoding is Encoding.FLOAT:
            return pixels.dtype.itemsize == 4 and not self.is_packed
        return pixels.encoding is Encoding.INTEGER or pixels.dtype.kind == "u"

    @property
    def stores_exactly(self) -> bool:
        """Whether every device lets a shader store it, and any bits can be stored so."""
        pixels = self.pixels
        is_storable = pixels.order == "RGBA" or pixels.dtype.itemsize == 4
        is_optional = pixels.srgb or pixels.depth_bits or self.is_packed or self.name == "rgba16unorm"
        return is_storable and self.loads_exactly and not is_optional

    @property
    def is_renderable(self) -> bool:
        """On every device."""
        return not self.name.endswith(("snorm", "16unorm", "ufloat")) or self.pixels.depth_bits > 0

    def every_usage(self, dimensions: int, device: Any) -> int:
        """All that `device` allows such a texture and that we or the program could want. It is fixed for life."""
        stores, renders = self.stores_exactly, self.is_renderable and dimensions == 2
        if is_opengl(device):
            stores &= self.pixels.channels != 2
            renders &= self.pixels.depth_bits > 0 or not self.name.endswith("float")
        usage: int = TextureUsage.COPY_SRC | TextureUsage.COPY_DST | TextureUsage.TEXTURE_BINDING
        usage |= TextureUsage.STORAGE_BINDING * stores
        usage |= TextureUsage.RENDER_ATTACHMENT * renders
        return usage

    @property
    def resolves(self) -> bool:
        """Whether a render pass can resolve it, given that it can be multisampled."""
        return self.name.endswith(("8unorm", "-srgb", "16float", "a2unorm", "b10ufloat"))


_SUFFIXES = {
    "8unorm": "8", "8snorm": "8_SNORM", "8uint": "8UI", "8sint": "8I",
    "16unorm": "16", "16snorm": "16_SNORM", "16uint": "16UI", "16sint": "16I", "16float": "16F",
    "32uint": "32UI", "32sint": "32I", "32float": "32F",
}  # fmt: skip
_IRREGULAR = {
    "rgba8unorm-srgb": "SRGB8_ALPHA8",
    "bgra8unorm": "BGRA8",
    "bgra8unorm-srgb": "SBGR8_ALPHA8",
    "depth16unorm": "DEPTH_COMPONENT16",
    "depth24plus": "DEPTH_COMPONENT24",
    "depth24plus-stencil8": "DEPTH24_STENCIL8",
    "depth32float": "DEPTH_COMPONENT32F",
    "depth32float-stencil8": "DEPTH32F_STENCIL8",
}
# Each is shown as the plain format that holds all its values.
_PACKED = {"rgb10a2unorm": "RGBA32F", "rgb10a2uint": "RGBA16UI", "rg11b10ufloat": "RGB32F", "rgb9e5ufloat": "RGB32F"}

_FORMATS = {
    row.name: row
    for row in (
        *(
            TextureFormat(order.lower() + theirs, BY_NAME[order + ours])
            for order in ("R", "RG", "RGBA")
            for theirs, ours in _SUFFIXES.items()
        ),
        *(TextureFormat(theirs, BY_NAME[ours]) for theirs, ours in _IRREGULAR.items()),
        *(TextureFormat(theirs, replace(BY_NAME[ours], name=theirs), True) for theirs, ours in _PACKED.items()),
    )
}


def holding(pixels: Format) -> TextureFormat:
    return next(row for row in _FORMATS.values() if row.pixels == pixels)


def by_name(name: str, label: str) -> TextureFormat:
    if name in _FORMATS:
        return _FORMATS[name]
    if name.startswith(("bc", "etc", "eac", "astc")):
        raise FormatError(
            f"{label} is {name}, which is compressed. Draw it into an uncompressed texture, and share that."
        )
    raise FormatError(f"{label} is {name}, which is neither a colour nor a depth format. Share a texture that is.")
