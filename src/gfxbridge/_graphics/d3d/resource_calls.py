"""The calls that resources make on their device."""

import ctypes
from abc import abstractmethod
from functools import cached_property
from typing import ClassVar

from gfxbridge._core.records import Kind
from gfxbridge._core.waiting import wait_until
from gfxbridge._ffi import PTR, U32
from gfxbridge._graphics import com
from gfxbridge._graphics.d3d import interfaces as D3D
from gfxbridge._graphics.d3d import interfaces9 as D3D9
from gfxbridge._graphics.d3d.base import Direct3DDevice
from gfxbridge._graphics.d3d.texels.layouts import D24S8, D24S8_TYPELESS
from gfxbridge._graphics.d3d.texels.pitch import Pitched


class SubresourceCalls(Direct3DDevice):
    version: ClassVar[D3D.Version]
    commands: com.Reference  # the immediate context; in Direct3D 10, the device

    @abstractmethod
    def _map(self, resource: com.Reference, index: int, mode: int, flags: int, out: object) -> int: ...

    @abstractmethod
    def _unmap(self, resource: com.Reference, index: int) -> None: ...

    def create(self, kind: Kind, desc: D3D.Desc) -> com.Reference:
        with self:
            return self.device.get(self.version.resources[kind], D3D.CREATORS[kind], ctypes.byref(desc), None)

    def supports(self, dxgi_format: int, feature: int) -> bool:
        support = U32()
        return self.device.CheckFormatSupport(dxgi_format, ctypes.byref(support)) >= 0 and bool(support.value & feature)

    def map(self, resource: com.Reference, index: int, mode: int) -> Pitched:
        """Wait, with a deadline, until the GPU is done with a subresource, and map it."""
        mapped = D3D.Mapped()
        flags = 0 if mode == D3D.MAP_WRITE_DISCARD else D3D.MAP_DO_NOT_WAIT

        def done() -> bool:
            with self:
                result = self._map(resource, index, mode, flags, ctypes.byref(mapped))
                if com.unsigned(result) == D3D.WAS_STILL_DRAWING:
                    self.commands.Flush()
                    self.require_alive()
                    return False
            com.check(f"{resource.interface.name}'s Map", result)
            return True

        wait_until(done, "A Direct3D copy", self.timeout)
        return Pitched(mapped.address, mapped.row_pitch, mapped.depth_pitch)

    def unmap(self, resource: com.Reference, index: int) -> None:
        with self:
            self._unmap(resource, index)

    @cached_property
    def stores_stencil_first(self) -> bool:
        """Direct3D puts the stencil of a D24S8 texel in its last byte, but Wine's own puts it in the first."""
        buffer = D3D.Texture2DDesc(1, 1, 1, 1, D24S8, 1, bind=D3D.BIND_DEPTH_STENCIL)
        readable = D3D.Texture2DDesc(1, 1, 1, 1, D24S8_TYPELESS, 1, usage=D3D.USAGE_STAGING, cpu_access=D3D.CPU_READ)
        with self.create(Kind.IMAGE_2D, buffer) as texel, self.create(Kind.IMAGE_2D, readable) as staging:
            with self, self.device.get(com.IUnknown, "CreateDepthStencilView", texel.pointer, None) as view:
                self.commands.ClearDepthStencilView(view.pointer, D3D.CLEAR_DEPTH | D3D.CLEAR_STENCIL, 0, 0xFF)
                self.commands.CopySubresourceRegion(staging.pointer, 0, 0, 0, 0, texel.pointer, 0, None)
            word = U32.from_address(self.map(staging, 0, D3D.MAP_READ).address).value
            self.unmap(staging, 0)
        return word == 0xFF


class SurfaceCalls(Direct3DDevice):
    adapter_type: int

    def texture_of(self, surface: com.Reference) -> com.Reference | None:
        """The texture of which the surface is a level."""
        out = PTR()
        result = surface.GetContainer(D3D9.IDirect3DBaseTexture9.iid, ctypes.byref(out))
        if com.unsigned(result) == com.NO_INTERFACE:
            return None
        return com.received("IDirect3DSurface9::GetContainer", result, out, D3D9.IDirect3DBaseTexture9)

    def create_surface(self, width: int, height: int, d3d_format: int, pool: int) -> com.Reference:
        with self:
            shape = width, height, d3d_format, pool
            return self.device.get(D3D9.IDirect3DSurface9, "CreateOffscreenPlainSurface", *shape, after=(None,))

    def create_render_target(self, width: int, height: int, d3d_format: int) -> com.Reference:
        with self:
            shape = width, height, d3d_format, 0, 0, False
            return self.device.get(D3D9.IDirect3DSurface9, "CreateRenderTarget", *shape, after=(None,))
