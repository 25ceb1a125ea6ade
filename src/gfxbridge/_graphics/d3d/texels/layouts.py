"""The planes of each Direct3D format, and where their texels lie in mapped memory."""

from typing import NamedTuple

from gfxbridge._core import formats
from gfxbridge._core.errors import ArgumentError
from gfxbridge._core.formats import BY_NAME, Format
from gfxbridge._graphics.d3d import interfaces9
from gfxbridge._graphics.d3d.texels.codecs import Codec, Field, FixedDepth, Packed
from gfxbridge._graphics.d3d.texels.pitch import Pitched


class Layout(NamedTuple):
    format: Format  # as compute sees it
    codec: Codec | None = None
    subsampling: int = 1  # in both directions
    start: int = 0  # in quarters of the first plane's pitch × height
    pitch_divisor: int = 1

    @property
    def stored_bytes(self) -> int:
        return self.codec.stored_bytes if self.codec else self.format.texel_bytes

    def at(self, mapped: Pitched, height: int, x: int = 0, y: int = 0, z: int = 0) -> Pitched:
        """One of this plane's texels, in a mapping whose first plane has `height` rows."""
        pitch = mapped.row_pitch // self.pitch_divisor
        plane = mapped.address + mapped.row_pitch * height * self.start // 4
        address = plane + z * mapped.depth_pitch + y * pitch + x * self.stored_bytes
        return Pitched(address, pitch, mapped.depth_pitch, self.codec)


class FormatLayout(NamedTuple):
    """What one format holds."""

    planes: tuple[Layout, ...]
    # Whether a driver's own sharing would show the same texels as we do.
    is_plain: bool = False
    typed: int = 0  # DXGI: the spelling in which it is resolved and filtered, if it can be
    typeless: int = 0  # DXGI: the spelling for copies of it, where its own serves only depth buffers

    @property
    def is_video(self) -> bool:
        return self.planes[-1].subsampling > 1

    @property
    def has_stencil(self) -> bool:
        return len(self.planes) > 1 and not self.is_video

    def plane(self, index: int, label: str) -> Layout:
        if index >= len(self.planes):
            raise ArgumentError(f"{label} has no plane {index}. Pass a plane below {len(self.planes)}.")
        return self.planes[index]


def _colour(pixels: Format, typed: int = 0, *, is_listed: bool = True) -> FormatLayout:
    codec = Packed(pixels.packing) if pixels.packing else None
    return FormatLayout((Layout(pixels, codec),), is_listed and not codec, typed)


def _luma_and_chroma(bits: int) -> tuple[Layout, ...]:
    return Layout(BY_NAME[f"R{bits}"]), Layout(BY_NAME[f"RG{bits}"], subsampling=2, start=4)


def _depth(typeless: int, depth: Codec | None, stencil: Codec | None = None) -> FormatLayout:
    planes = Layout(BY_NAME["R32F"], depth), Layout(BY_NAME["R8UI"], stencil)
    return FormatLayout(planes if stencil else planes[:1], typeless=typeless)


_COLOURS = (*formats.FORMATS, *formats.PACKED)

D24S8_TYPELESS, D24S8 = 44, 45
# Wine's own Direct3D shows this format as GL stores it.
D24S8_STENCIL_FIRST = _depth(D24S8_TYPELESS, FixedDepth(4, 24, shift=8), Field(4, 0, 1))

DXGI = {
    **{number: _colour(pixels, pixels.dxgi[0]) for pixels in _COLOURS for number in pixels.dxgi},
    # B8G8R8X8
    **dict.fromkeys((88, 92), _colour(BY_NAME["BGRA8"], 88, is_listed=False)),
    93: _colour(BY_NAME["SBGR8_ALPHA8"], 93, is_listed=False),
    # D16, D32, D24S8 and D32S8
    55: _depth(53, FixedDepth(2, 16)),
    40: _depth(39, None),
    **dict.fromkeys((D24S8_TYPELESS, D24S8), _depth(D24S8_TYPELESS, FixedDepth(4, 24), Field(4, 3, 1))),
    **dict.fromkeys((19, 20), _depth(19, Field(8, 0, 4), Field(8, 4, 1))),
    # NV12, P010 and P016
    103: FormatLayout(_luma_and_chroma(8)),
    **dict.fromkeys((104, 105), FormatLayout(_luma_and_chroma(16))),
}

_YV12 = Layout(BY_NAME["R8"]), *(Layout(BY_NAME["R8"], None, 2, start, 2) for start in (4, 5))

D3D9 = {
    **{number: _colour(pixels) for pixels in _COLOURS for number in pixels.d3d9},
    # X1R5G5B5 and X4R4G4B4
    24: _colour(BY_NAME["BGR5_A1"]),
    30: _colour(BY_NAME["BGRA4"]),
    interfaces9.NV12: FormatLayout(_luma_and_chroma(8), is_plain=True),
    interfaces9.YV12: FormatLayout(_YV12, is_plain=True),
}
