"""The signatures of the Direct3D extensions' entry points."""

from typing import Any

from gfxbridge._ffi import I32, PTR, U32, U64

SIGNATURES: dict[str, tuple[Any, ...]] = {
    "clGetDeviceIDsFromDX9MediaAdapterKHR": (I32, PTR, U32, PTR, PTR, U32, U32, PTR, PTR),
    "clCreateFromDX9MediaSurfaceKHR": (PTR, PTR, U64, U32, PTR, U32, PTR),
    **{f"clGetDeviceIDsFromD3D{n}KHR": (I32, PTR, U32, PTR, U32, U32, PTR, PTR) for n in (10, 11)},
    **{f"clCreateFromD3D{n}BufferKHR": (PTR, PTR, U64, PTR, PTR) for n in (10, 11)},
    **{f"clCreateFromD3D{n}Texture{d}DKHR": (PTR, PTR, U64, PTR, U32, PTR) for n in (10, 11) for d in (2, 3)},
    **{
        f"clEnqueue{verb}{objects}KHR": (I32, PTR, U32, PTR, U32, PTR, PTR)
        for verb in ("Acquire", "Release")
        for objects in ("D3D10Objects", "D3D11Objects", "DX9MediaSurfaces")
    },
}
