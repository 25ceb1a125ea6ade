"""The one table of pixel formats, with a column for each API."""

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from gfxbridge._core import cl as CL
from gfxbridge._core import packed


class Encoding(Enum):
    NORMALISED = "normalised"
    INTEGER = "integer"
    FLOAT = "float"


@dataclass(frozen=True)
class Format:
    name: str
    dtype: np.dtype[np.generic]  # of one channel, as compute sees it
    order: str  # the channels in memory order, such as "BGRA"
    encoding: Encoding
    gl: int | None = None  # sized internal format
    dxgi: tuple[int, ...] = ()  # every spelling with these bits
    d3d9: tuple[int, ...] = ()
    cl: tuple[int, int] | None = None  # channel order, channel type
    srgb: bool = False
    depth_bits: int = 0
    stencil: bool = False
    packing: packed.Packing | None = None  # how the channels are stored, if they share one word

    @property
    def channels(self) -> int:
        return len(self.order)

    @property
    def texel_bytes(self) -> int:
        return self.channels * self.dtype.itemsize


CL_ORDERS = {"R": CL.R, "A": CL.A, "RG": CL.RG, "RGBA": CL.RGBA, "BGRA": CL.BGRA}

_NORM, _INT, _FLOAT = Encoding.NORMALISED, Encoding.INTEGER, Encoding.FLOAT

# Suffix, dtype, encoding, OpenCL type, GL formats of R RG RGB RGBA, DXGI formats of R RG RGB RGBA.
_FAMILIES = (
    ("8", "u1", _NORM, CL.UNORM_INT8, (0x8229, 0x822B, 0x8051, 0x8058), (61, 49, 0, 28)),
    ("16", "u2", _NORM, CL.UNORM_INT16, (0x822A, 0x822C, 0x8054, 0x805B), (56, 35, 0, 11)),
    ("8_SNORM", "i1", _NORM, CL.SNORM_INT8, (0x8F94, 0x8F95, 0x8F96, 0x8F97), (63, 51, 0, 31)),
    ("16_SNORM", "i2", _NORM, CL.SNORM_INT16, (0x8F98, 0x8F99, 0x8F9A, 0x8F9B), (58, 37, 0, 13)),
    ("8I", "i1", _INT, CL.SIGNED_INT8, (0x8231, 0x8237, 0x8D8F, 0x8D8E), (64, 52, 0, 32)),
    ("16I", "i2", _INT, CL.SIGNED_INT16, (0x8233, 0x8239, 0x8D89, 0x8D88), (59, 38, 0, 14)),
    ("32I", "i4", _INT, CL.SIGNED_INT32, (0x8235, 0x823B, 0x8D83, 0x8D82), (43, 18, 8, 4)),
    ("8UI", "u1", _INT, CL.UNSIGNED_INT8, (0x8232, 0x8238, 0x8D7D, 0x8D7C), (62, 50, 0, 30)),
    ("16UI", "u2", _INT, CL.UNSIGNED_INT16, (0x8234, 0x823A, 0x8D77, 0x8D76), (57, 36, 0, 12)),
    ("32UI", "u4", _INT, CL.UNSIGNED_INT32, (0x8236, 0x823C, 0x8D71, 0x8D70), (42, 17, 7, 3)),
    ("16F", "f2", _FLOAT, CL.HALF_FLOAT, (0x822D, 0x822F, 0x881B, 0x881A), (54, 34, 0, 10)),
    ("32F", "f4", _FLOAT, CL.FLOAT, (0x822E, 0x8230, 0x8815, 0x8814), (41, 16, 6, 2)),
)

# A typeless DXGI format is read as the type that its width is most often used for.
_DXGI_TYPELESS = {
    "R8": 60, "RG8": 48, "RGBA8": 27,
    "R16": 53, "RG16": 33, "RGBA16F": 9,
    "R32F": 39, "RG32F": 15, "RGB32F": 5, "RGBA32F": 1,
}  # fmt: skip

_D3D9 = {
    "R8": (50,), "RG8": (51,), "RGBA8": (32, 33),
    "R16": (81,), "RG16": (34,), "RGBA16": (36,),
    "R16F": (111,), "RG16F": (112,), "RGBA16F": (113,),
    "R32F": (114,), "RG32F": (115,), "RGBA32F": (116,),
}  # fmt: skip


def _regular_formats() -> list[Format]:
    return [
        Format(
            name=order + suffix,
            dtype=np.dtype(dtype),
            order=order,
            encoding=encoding,
            gl=gl,
            dxgi=tuple(filter(None, (dxgi, _DXGI_TYPELESS.get(order + suffix)))),
            d3d9=_D3D9.get(order + suffix, ()),
            cl=(CL_ORDERS[order], cl_type) if order in CL_ORDERS else None,
        )
        for suffix, dtype, encoding, cl_type, gl_row, dxgi_row in _FAMILIES
        for order, gl, dxgi in zip(("R", "RG", "RGB", "RGBA"), gl_row, dxgi_row, strict=True)
    ]


def _depth(name: str, gl: int, bits: int, stencil: bool = False) -> Format:
    cl = (CL.DEPTH, CL.FLOAT)
    return Format(name, np.dtype("f4"), "R", _FLOAT, gl=gl, cl=cl, depth_bits=bits, stencil=stencil)


def _alpha_formats() -> list[Format]:
    """Beyond 8 normalised bits, only GL's compatibility profile has these."""
    return [
        Format("A" + suffix, np.dtype(dtype), "A", encoding, cl=(CL_ORDERS["A"], cl_type))
        for suffix, dtype, encoding, cl_type, *_ in _FAMILIES
        if suffix != "8"
    ]


def _packed(name: str, gl: int | None, dxgi: tuple[int, ...], d3d9: tuple[int, ...]) -> Format:
    packing: packed.Packing = getattr(packed, name)
    order = "RGBA"[: len(packing.fields)]
    cl = (CL.RGBA, CL.FLOAT) if order == "RGBA" else None
    return Format(name, np.dtype("f4"), order, _FLOAT, gl, dxgi, d3d9, cl, packing=packing)


_U8 = np.dtype("u1")

FORMATS = (
    *_regular_formats(),
    Format("A8", _U8, "A", _NORM, dxgi=(65,), d3d9=(28,), cl=(CL_ORDERS["A"], CL.UNORM_INT8)),
    *_alpha_formats(),
    Format("BGRA8", _U8, "BGRA", _NORM, dxgi=(87, 90), d3d9=(21, 22), cl=(CL_ORDERS["BGRA"], CL.UNORM_INT8)),
    Format("SRGB8", _U8, "RGB", _NORM, gl=0x8C41, srgb=True),
    Format("SRGB8_ALPHA8", _U8, "RGBA", _NORM, gl=0x8C43, dxgi=(29,), cl=(CL.sRGBA, CL.UNORM_INT8), srgb=True),
    Format("SBGR8_ALPHA8", _U8, "BGRA", _NORM, dxgi=(91,), cl=(CL.sBGRA, CL.UNORM_INT8), srgb=True),
    _depth("DEPTH_COMPONENT16", 0x81A5, 16),
    _depth("DEPTH_COMPONENT24", 0x81A6, 24),
    _depth("DEPTH_COMPONENT32F", 0x8CAC, 32),
    _depth("DEPTH24_STENCIL8", 0x88F0, 24, stencil=True),
    _depth("DEPTH32F_STENCIL8", 0x8CAD, 32, stencil=True),
)

# Compute sees these as float32 channels, red first. A back end converts them, so no driver's own sharing may see them.
PACKED = (
    _packed("RGB10_A2", 0x8059, (24, 23), (31,)),
    _packed("R11F_G11F_B10F", 0x8C3A, (26,), ()),
    _packed("RGB9_E5", 0x8C3D, (67,), ()),
    _packed("RGB565", 0x8D62, (85,), (23,)),
    _packed("RGB5_A1", 0x8057, (), ()),
    _packed("RGBA4", 0x8056, (), ()),
    _packed("BGR10_A2", None, (), (35,)),
    _packed("BGR5_A1", None, (86,), (25,)),
    _packed("BGRA4", None, (115,), (26,)),
)

# A stencil buffer, or that plane of a depth format.
STENCIL = Format("STENCIL_INDEX8", _U8, "R", _INT, gl=0x8D48, cl=(CL.R, CL.UNSIGNED_INT8), stencil=True)

BY_NAME = {row.name: row for row in (*FORMATS, *PACKED, STENCIL)}
BY_GL = {row.gl: row for row in FORMATS if row.gl}


def for_image(pixels: Format) -> Format:
    """The format in which an OpenCL image holds `pixels`: 16-bit depth keeps its integers there."""
    if pixels.depth_bits == 16:
        return replace(pixels, dtype=np.dtype("u2"), encoding=_NORM, cl=(CL.DEPTH, CL.UNORM_INT16))
    return pixels


def widened(pixels: Format) -> Format:
    """The four-channel format that holds every value of `pixels`."""
    return next(
        row
        for row in FORMATS
        if (row.order, row.dtype, row.encoding, row.srgb) == ("RGBA", pixels.dtype, pixels.encoding, pixels.srgb)
    )
