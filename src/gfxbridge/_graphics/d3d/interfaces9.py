"""The declarations of d3d9.h and dxvahd.h."""

import ctypes
from typing import Any

from gfxbridge._ffi import I32, PTR, SIZE, U32
from gfxbridge._graphics.com import Interface

POOL_DEFAULT, POOL_SYSTEMMEM = 0, 2
USAGE_RENDERTARGET, USAGE_DYNAMIC = 1, 0x200
FILTER_LINEAR = 2
LOCK_READONLY, LOCK_DONOTWAIT = 0x10, 0x4000
CREATE_MULTITHREADED = 4
QUERY_EVENT, ISSUE_END, GETDATA_FLUSH = 8, 1, 1
NV12, YV12 = 0x3231564E, 0x32315659
WAS_STILL_DRAWING = 0x8876021C
SDK_VERSION = 32


class SurfaceDesc(ctypes.Structure):
    _fields_ = tuple(
        (name, U32) for name in ("format", "type", "usage", "pool", "multisample", "quality", "width", "height")
    )


class LockedRect(ctypes.Structure):
    _fields_ = (("pitch", I32), ("address", SIZE))


class CreationParameters(ctypes.Structure):
    _fields_ = (("ordinal", U32), ("type", U32), ("window", PTR), ("flags", U32))


class AdapterIdentifier(ctypes.Structure):
    _fields_ = (
        ("driver", ctypes.c_char * 512),
        ("name", ctypes.c_char * 512),
        ("display", ctypes.c_char * 32),
        ("version", ctypes.c_int64),
        ("vendor", U32),
        ("rest", U32 * 8),
    )


class VideoCaps(ctypes.Structure):
    """DXVAHD_VPDEVCAPS."""

    _fields_ = (("caps", U32 * 5), ("pool", U32), ("output_formats", U32), ("input_formats", U32), ("limits", U32 * 3))


IDirect3D9 = Interface(
    "IDirect3D9", "81bdcbca-64d4-426d-ae8d-ad0147f4275c", GetAdapterIdentifier=(5, I32, U32, U32, PTR)
)
IDirect3D9Ex = Interface("IDirect3D9Ex", "02177241-69fc-400c-8ff1-93a44df6861d", GetAdapterLUID=(21, I32, U32, PTR))

_DEVICE: dict[str, Any] = {
    "TestCooperativeLevel": (3, I32),
    "GetDirect3D": (6, I32, PTR),
    "GetCreationParameters": (9, I32, PTR),
    "CreateTexture": (23, I32, *[U32] * 6, PTR, PTR),
    "CreateRenderTarget": (28, I32, U32, U32, U32, U32, U32, I32, PTR, PTR),
    "UpdateSurface": (30, I32, PTR, PTR, PTR, PTR),
    "GetRenderTargetData": (32, I32, PTR, PTR),
    "StretchRect": (34, I32, PTR, PTR, PTR, PTR, U32),
    "CreateOffscreenPlainSurface": (36, I32, U32, U32, U32, U32, PTR, PTR),
    "CreateQuery": (118, I32, U32, PTR),
}
IDirect3DDevice9 = Interface("IDirect3DDevice9", "d0223b96-bf7a-43fd-92bd-a43b0d82b9eb", **_DEVICE)
IDirect3DDevice9Ex = Interface(
    "IDirect3DDevice9Ex", "b18b10ce-2649-405a-870f-95f777d4313a", **_DEVICE, CheckDeviceState=(128, I32, PTR)
)
IDirect3DQuery9 = Interface(
    "IDirect3DQuery9", "d9771460-a695-4f26-bbd3-27b840b541cc", Issue=(6, I32, U32), GetData=(7, I32, PTR, U32, U32)
)
IDirect3DBaseTexture9 = Interface(
    "IDirect3DBaseTexture9",
    "580ca87e-1d3c-4d54-991d-b7d3e3c298ce",
    GetLevelCount=(13, U32),
    GenerateMipSubLevels=(16, None),
)
IDirect3DTexture9 = Interface(
    "IDirect3DTexture9", "85c31227-3de5-4f00-9b3a-f11ac38c18b5", GetSurfaceLevel=(18, I32, U32, PTR)
)
IDirect3DSurface9 = Interface(
    "IDirect3DSurface9",
    "0cfbaf3a-9ff6-429a-99b3-a2796af8b89b",
    GetDevice=(3, I32, PTR),
    GetContainer=(11, I32, PTR, PTR),
    GetDesc=(12, I32, PTR),
    LockRect=(13, I32, PTR, PTR, U32),
    UnlockRect=(14, I32),
)
IDXVAHD_Device = Interface(
    "IDXVAHD_Device",
    "95f12dfd-d77e-49be-815f-57d579634d6d",
    CreateVideoSurface=(3, I32, *[U32] * 7, PTR, PTR),
    GetVideoProcessorDeviceCaps=(4, I32, PTR),
    GetVideoProcessorInputFormats=(6, I32, U32, PTR),
)
