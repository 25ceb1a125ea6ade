"""The declarations of d3d10.h and d3d11.h. Their structures and constants agree; their vtables do not."""

import ctypes
from typing import Any, NamedTuple

from gfxbridge._core import cl as CL
from gfxbridge._core.records import Kind
from gfxbridge._ffi import BYTE, F32, I32, PTR, SIZE, U32
from gfxbridge._graphics.com import Interface

USAGE_DEFAULT, USAGE_IMMUTABLE, USAGE_DYNAMIC, USAGE_STAGING = range(4)
BIND_VERTEX_BUFFER, BIND_CONSTANT_BUFFER, BIND_SHADER_RESOURCE = 1, 4, 8
BIND_RENDER_TARGET, BIND_DEPTH_STENCIL, BIND_UNORDERED_ACCESS = 0x20, 0x40, 0x80
CPU_WRITE, CPU_READ = 0x10000, 0x20000
MAP_READ, MAP_WRITE, MAP_READ_WRITE, MAP_WRITE_DISCARD = range(1, 5)
MAP_DO_NOT_WAIT = 0x100000
CREATE_SINGLETHREADED = 1
MISC_GENERATE_MIPS = 1
CLEAR_DEPTH, CLEAR_STENCIL = 1, 2
SUPPORT_MIP_AUTOGEN, SUPPORT_RENDER_TARGET, SUPPORT_RESOLVE = 0x2000, 0x4000, 0x40000
WAS_STILL_DRAWING = 0x887A000A


def _words(*names: str) -> tuple[tuple[str, Any], ...]:
    return tuple((name, U32) for name in names)


_FLAGS = ("usage", "bind", "cpu_access", "misc")


class BufferDesc(ctypes.Structure):
    """Direct3D 10 stops before `stride`."""

    _fields_ = _words("width", *_FLAGS, "stride")
    height = depth = mips = slices = samples = 1


class Texture2DDesc(ctypes.Structure):
    _fields_ = _words("width", "height", "mips", "slices", "format", "samples", "quality", *_FLAGS)
    depth = 1


class Texture3DDesc(ctypes.Structure):
    _fields_ = _words("width", "height", "depth", "mips", "format", *_FLAGS)
    slices = samples = 1


Desc = BufferDesc | Texture2DDesc | Texture3DDesc
DESCS: dict[Kind, type[Desc]] = {Kind.BUFFER: BufferDesc, Kind.IMAGE_2D: Texture2DDesc, Kind.IMAGE_3D: Texture3DDesc}
CREATORS = {Kind.BUFFER: "CreateBuffer", Kind.IMAGE_2D: "CreateTexture2D", Kind.IMAGE_3D: "CreateTexture3D"}


class Mapped(ctypes.Structure):
    """Direct3D 10 fills only the fields that a resource's dimension has."""

    _fields_ = (("address", SIZE), *_words("row_pitch", "depth_pitch"))


class Box(ctypes.Structure):
    _fields_ = _words("left", "top", "front", "right", "bottom", "back")


def _device_methods(*slots: int) -> dict[str, tuple[Any, ...]]:
    create = (I32, PTR, PTR, PTR)
    types = {
        **dict.fromkeys(CREATORS.values(), create),
        "CreateQuery": (I32, PTR, PTR),
        "CheckFormatSupport": (I32, U32, PTR),
        "GetCreationFlags": (U32,),
        "GetDeviceRemovedReason": (I32,),
        "CreateShaderResourceView": create,
        "CreateDepthStencilView": create,
    }
    return {name: (slot, *types[name]) for name, slot in zip(types, slots, strict=True)}


def _command_methods(*slots: int) -> dict[str, tuple[Any, ...]]:
    types = {
        "CopySubresourceRegion": (None, PTR, U32, U32, U32, U32, PTR, U32, PTR),
        "ResolveSubresource": (None, PTR, U32, PTR, U32, U32),
        "SetPredication": (None, PTR, I32),
        "GetPredication": (None, PTR, PTR),
        "Flush": (None,),
        "GenerateMips": (None, PTR),
        "ClearDepthStencilView": (None, PTR, U32, F32, BYTE),
    }
    return {name: (slot, *types[name]) for name, slot in zip(types, slots, strict=True)}


_CHILD: dict[str, Any] = {"GetDevice": (3, None, PTR)}
_RESOURCE_11: dict[str, Any] = {**_CHILD, "GetDesc": (10, None, PTR)}
_BUFFER_10: dict[str, Any] = {
    **_CHILD,
    "Map": (10, I32, U32, U32, PTR),
    "Unmap": (11, None),
    "GetDesc": (12, None, PTR),
}
_TEXTURE_10: dict[str, Any] = {**_BUFFER_10, "Map": (10, I32, U32, U32, U32, PTR), "Unmap": (11, None, U32)}

ID3D11DeviceContext = Interface(
    "ID3D11DeviceContext",
    "c0bfa96c-e089-44fb-8eaf-26f8796190da",
    **_command_methods(46, 57, 30, 86, 111, 54, 53),
    Map=(14, I32, PTR, U32, U32, U32, PTR),
    Unmap=(15, None, PTR, U32),
    End=(28, None, PTR),
    GetData=(29, I32, PTR, PTR, U32, U32),
)
# ID3D11Multithread is the same interface under another name.
ID3D10Multithread = Interface(
    "ID3D10Multithread",
    "9b7e4e00-342c-4106-a19f-4f2704f689f0",
    Enter=(3, None),
    Leave=(4, None),
    SetMultithreadProtected=(5, I32, I32),
)


class Version(NamedTuple):
    api: str
    context_property: int
    device: Interface
    query: Interface
    resources: dict[Kind, Interface]


D3D11 = Version(
    "d3d11",
    CL.CONTEXT_D3D11_DEVICE_KHR,
    Interface(
        "ID3D11Device",
        "db6f6ddb-ac77-4e88-8253-819df9bbf140",
        **_device_methods(3, 5, 6, 24, 29, 38, 39, 7, 10),
        GetImmediateContext=(40, None, PTR),
    ),
    Interface("ID3D11Query", "d6c00747-87b7-425e-b84d-44d108560afd"),
    {
        Kind.BUFFER: Interface("ID3D11Buffer", "48570b85-d1ee-4fcd-a250-eb350722b037", **_RESOURCE_11),
        Kind.IMAGE_2D: Interface("ID3D11Texture2D", "6f15aaf2-d208-4e89-9ab4-489535d34f9c", **_RESOURCE_11),
        Kind.IMAGE_3D: Interface("ID3D11Texture3D", "037e866e-f56d-4357-a8af-9dabbe6e250e", **_RESOURCE_11),
    },
)
D3D10 = Version(
    "d3d10",
    CL.CONTEXT_D3D10_DEVICE_KHR,
    Interface(
        "ID3D10Device",
        "9b7e4c0f-342c-4106-a19f-4f2704f689f0",
        **_device_methods(71, 73, 74, 87, 90, 94, 63, 75, 77),
        **_command_methods(32, 38, 21, 53, 70, 37, 36),
    ),
    Interface("ID3D10Query", "9b7e4c0e-342c-4106-a19f-4f2704f689f0", End=(8, None), GetData=(9, I32, PTR, U32, U32)),
    {
        Kind.BUFFER: Interface("ID3D10Buffer", "9b7e4c02-342c-4106-a19f-4f2704f689f0", **_BUFFER_10),
        Kind.IMAGE_2D: Interface("ID3D10Texture2D", "9b7e4c04-342c-4106-a19f-4f2704f689f0", **_TEXTURE_10),
        Kind.IMAGE_3D: Interface("ID3D10Texture3D", "9b7e4c05-342c-4106-a19f-4f2704f689f0", **_TEXTURE_10),
    },
)
