"""The table of video formats. Planning, the kernels and NumPy all work from its rows."""

from dataclasses import dataclass
from typing import NamedTuple

from gfxbridge._core.elements import ELEMENTS, Element
from gfxbridge._core.formats import Format


class VideoFormat(NamedTuple):
    # The samples of each plane, in the order in which they repeat along a row. U is Cb, and V is Cr.
    planes: tuple[str, ...]
    block: tuple[int, int]  # the rows and columns of pixels that share their chroma
    types: tuple[str, ...] = ("uint8",)  # that may hold its samples, the usual one first
    bits: int = 8
    spare_bits: int = 0  # unused, at the bottom of a sample

    @property
    def sample(self) -> Element:
        return ELEMENTS[self.types[0]]

    def block_of(self, samples: str) -> tuple[int, int]:
        """The pixels for each sample of a component, or for each element of a plane."""
        return (1, 1) if "Y" in samples else self.block

    def plane_shapes(self, height: int, width: int) -> list[tuple[int, ...]]:
        """A plane that mixes components has a last axis of two. At an odd size, the last chroma serves fewer pixels."""
        sizes = ((plane, *self.block_of(plane)) for plane in self.planes)
        return [(-(-height // down), -(-width // across), *[2] * (len(plane) > 1)) for plane, down, across in sizes]

    @property
    def half_heights(self) -> int:
        """The rows of a frame in one array, in halves of the picture's height."""
        return 2 if len(self.planes) == 1 else 2 + 4 // (self.block[0] * self.block[1])


_PLANAR, _420, _422, _444 = ("Y", "U", "V"), (2, 2), (1, 2), (1, 1)
# Many libraries have no unsigned 16-bit type, or had none, so such samples often come as int16.
_SHORTS = "uint16", "int16"

FORMATS = {
    "NV12": VideoFormat(("Y", "UV"), _420),
    "NV21": VideoFormat(("Y", "VU"), _420),
    "P010": VideoFormat(("Y", "UV"), _420, _SHORTS, 10, 6),
    "I420": VideoFormat(_PLANAR, _420),
    "I010": VideoFormat(_PLANAR, _420, _SHORTS, 10),
    "I422": VideoFormat(_PLANAR, _422),
    "I444": VideoFormat(_PLANAR, _444),
    "YUYV": VideoFormat(("YUYV",), _422),
    "UYVY": VideoFormat(("UYVY",), _422),
}
VIDEO_NAMES = " or ".join(", ".join(f'"{name}"' for name in FORMATS).rsplit(", ", 1))


@dataclass(frozen=True)
class YuvTexture(Format):
    """Layers of one channel, in which pygfx keeps BT.601 video for its shader to convert.

    4:4:4 has a layer each for Y, Cb and Cr. 4:2:0 has Cb and Cr side by side, in the upper half of its second layer.
    """

    shape: tuple[int, ...] = ()
    full_range: bool = False

    @property
    def block(self) -> tuple[int, int]:
        return _420 if self.shape[0] == 2 else _444
