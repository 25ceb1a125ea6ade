"""A Direct3D 11 device and one resource of each kind, for doctor's round trips."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from gfxbridge._core.records import Kind
from gfxbridge._ffi import I32, PTR, U32, Functions, exports
from gfxbridge._graphics import com
from gfxbridge._graphics.d3d import dxgi
from gfxbridge._graphics.d3d import interfaces as D3D
from gfxbridge._graphics.d3d.handles import BufferHandle, DeviceHandle, TextureHandle
from gfxbridge._graphics.trial_resources import COLOURS, FLOATS, HEIGHT, WIDTH, Made, TrialResource

_DRIVER_OF_THE_ADAPTER, _SDK_VERSION = 0, 7
_R32G32B32A32_FLOAT, _R8G8B8A8_UNORM = 2, 28
_CREATE_FACTORY = {"CreateDXGIFactory1": (I32, PTR, PTR)}
_CREATE_DEVICE = {"D3D11CreateDevice": (I32, PTR, U32, PTR, U32, PTR, U32, U32, PTR, PTR, PTR)}


class _Device(DeviceHandle):
    api = "d3d11"


class _Buffer(BufferHandle):
    api = "d3d11"


class _Texture2D(TextureHandle):
    api, dimensions = "d3d11", 2


@contextmanager
def new_device(index: int) -> Iterator[_Device]:
    create_factory = Functions(_CREATE_FACTORY, exports(ctypes.CDLL("dxgi"))).CreateDXGIFactory1
    create_device = Functions(_CREATE_DEVICE, exports(ctypes.CDLL("d3d11"))).D3D11CreateDevice
    out = PTR()
    result = create_factory(dxgi.IDXGIFactory1.iid, ctypes.byref(out))
    with (
        com.received("CreateDXGIFactory1", result, out, dxgi.IDXGIFactory1) as factory,
        factory.get(dxgi.IDXGIAdapter, "EnumAdapters", index) as adapter,
    ):
        result = create_device(
            adapter.pointer, _DRIVER_OF_THE_ADAPTER, None, 0, None, 0, _SDK_VERSION, ctypes.byref(out), None, None
        )
        with com.received("D3D11CreateDevice", result, out, D3D.D3D11.device) as device:
            yield _Device(device.pointer)


def trial_resources(bridge: Any, graphics: _Device) -> list[TrialResource]:
    device = com.Reference(graphics.ptr, D3D.D3D11.device)
    commands = device.get(D3D.ID3D11DeviceContext, "GetImmediateContext")

    def create(kind: Kind, desc: D3D.Desc, initial: object) -> int:
        return device.get(D3D.D3D11.resources[kind], D3D.CREATORS[kind], ctypes.byref(desc), initial).pointer

    def filled(kind: Kind, desc: D3D.Desc, rows: NDArray[Any]) -> tuple[int, Any]:
        """A resource that holds `rows`, and a function that reads it into an address."""
        row_bytes = rows[0].nbytes
        # D3D11_SUBRESOURCE_DATA has the layout of a mapping.
        resource = create(kind, desc, ctypes.byref(D3D.Mapped(rows.ctypes.data, row_bytes)))
        desc.usage, desc.bind, desc.cpu_access = D3D.USAGE_STAGING, 0, D3D.CPU_READ
        staging = create(kind, desc, None)

        def read(address: int) -> None:
            mapped = D3D.Mapped()
            commands.CopySubresourceRegion(staging, 0, 0, 0, 0, resource, 0, None)
            commands.call("Map", staging, 0, D3D.MAP_READ, 0, ctypes.byref(mapped))
            for row in range(len(rows)):
                ctypes.memmove(address + row * row_bytes, mapped.address + row * mapped.row_pitch, row_bytes)
            commands.Unmap(staging, 0)

        return resource, read

    def buffer() -> Made:
        resource, read = filled(Kind.BUFFER, D3D.BufferDesc(FLOATS.nbytes, bind=D3D.BIND_VERTEX_BUFFER), FLOATS[None])
        return bridge.share(_Buffer(resource), dtype=FLOATS.dtype, shape=FLOATS.shape), read

    def texture(data: NDArray[Any], dxgi_format: int) -> Made:
        desc = D3D.Texture2DDesc(WIDTH, HEIGHT, 1, 1, dxgi_format, samples=1, bind=D3D.BIND_SHADER_RESOURCE)
        resource, read = filled(Kind.IMAGE_2D, desc, data)
        return bridge.share(_Texture2D(resource)), read

    return [
        TrialResource("buffer", FLOATS, buffer),
        TrialResource("RGBA8 texture", COLOURS, lambda: texture(COLOURS, _R8G8B8A8_UNORM)),
        TrialResource("RGBA32F texture", FLOATS, lambda: texture(FLOATS, _R32G32B32A32_FLOAT)),
    ]
