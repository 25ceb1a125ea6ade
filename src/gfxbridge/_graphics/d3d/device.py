"""A Direct3D 10 or 11 device, as the routes use it."""

import ctypes
from abc import abstractmethod
from contextlib import ExitStack
from dataclasses import replace

from gfxbridge._core.frames import FrameArray
from gfxbridge._core.records import Description, Kind, NativeContext
from gfxbridge._core.resource import Resource
from gfxbridge._core.waiting import wait_until
from gfxbridge._ffi import I32, PTR, U32
from gfxbridge._graphics import com
from gfxbridge._graphics.d3d import amd, dxgi, new_textures
from gfxbridge._graphics.d3d import interfaces as D3D
from gfxbridge._graphics.d3d.base import invalid_device
from gfxbridge._graphics.d3d.frames import create_frames
from gfxbridge._graphics.d3d.handles import BufferHandle, PlanarTextureHandle, TextureHandle
from gfxbridge._graphics.d3d.resource_calls import SubresourceCalls
from gfxbridge._graphics.d3d.subresource import Subresource

_EVENT_QUERY = (0, 0)


class DXGIDevice(SubresourceCalls):
    """Both versions. The subclasses differ only in which object a method is called on."""

    def __init__(self, pointer: int, timeout: float) -> None:
        version = self.version
        device = com.acquire(pointer, version.device)
        if device is None:
            raise invalid_device(version.api, pointer, version.device.name)
        with ExitStack() as references:
            own = references.enter_context
            super().__init__(version.api, own(device), timeout, references)
            self.require_alive()
            self.single_threaded = bool(device.GetCreationFlags() & D3D.CREATE_SINGLETHREADED)
            self.native = NativeContext(self.api, ((version.context_property, device.pointer),))
            mask = amd.direct3d_gpu_mask(self.api, device.pointer)
            self.adapter = replace(dxgi.adapter_of_device(device), node_mask=mask)
            self.commands = own(self._immediate_context())
            self._section = self.commands.query(D3D.ID3D10Multithread) or device.query(D3D.ID3D10Multithread)
            if self._section:
                own(self._section)
            self._query = own(device.get(version.query, "CreateQuery", (U32 * 2)(*_EVENT_QUERY)))
            self._predicates: list[tuple[ctypes.c_void_p, ctypes.c_int32]] = []
            self._references = references.pop_all()

    @abstractmethod
    def _immediate_context(self) -> com.Reference: ...

    @abstractmethod
    def _end_query(self) -> None: ...

    @abstractmethod
    def _poll_query(self) -> int: ...

    def __enter__(self) -> None:
        """Also enter the device's own lock, and lift the program's predicate, which could skip our copies."""
        super().__enter__()
        if self._section:
            self._section.Enter()
        predicate, value = PTR(), I32()
        self.commands.GetPredication(ctypes.byref(predicate), ctypes.byref(value))
        self._predicates.append((predicate, value))
        if predicate:
            self.commands.SetPredication(None, 0)

    def __exit__(self, *_: object) -> None:
        predicate, value = self._predicates.pop()
        if predicate.value:
            self.commands.SetPredication(predicate, value)
            com.Reference(predicate.value, com.IUnknown).release()
        if self._section:
            self._section.Leave()
        super().__exit__()

    def protect(self) -> bool:
        """Make the program's own calls take the device's lock too, for a front that works on a thread of its own.

        This outlasts the bridge. False means that the device cannot do it.
        """
        if self._section is None or self.single_threaded:
            return False
        self._section.SetMultithreadProtected(True)
        return True

    def require_alive(self) -> None:
        if (reason := self.device.GetDeviceRemovedReason()) < 0:
            raise com.device_lost(reason)

    def open(self, handle: object, *, image: bool = False) -> Subresource:
        if not isinstance(handle, BufferHandle | TextureHandle) or handle.api != self.api:
            raise self.foreign_handle(handle, f"a gb.{self.api}.Buffer, Texture2D or Texture3D")
        self.require_alive()
        kind, which = Kind.BUFFER, (0, 0)
        if isinstance(handle, TextureHandle):
            kind = Kind.IMAGE_2D if handle.dimensions == 2 else Kind.IMAGE_3D
            which = handle.subresource, handle.plane if isinstance(handle, PlanarTextureHandle) else 0
        return Subresource.of(self, self.adopt(handle, self.version.resources[kind], self.version.device), kind, *which)

    def create_texture(self, like: Description) -> Resource:
        self.require_alive()
        return new_textures.on_dxgi(self, like)

    def create_frames(self, source: Resource, count: int) -> FrameArray:
        return create_frames(self, source, count)

    def finish(self) -> None:
        def done() -> bool:
            with self:
                result = self._poll_query()
            # A removed device may report its queries as signalled, or never.
            self.require_alive()
            return com.check("The event query's GetData", result) != com.S_FALSE

        with self:
            self._end_query()
        wait_until(done, "Direct3D work", self.timeout)


class Device11(DXGIDevice):
    version = D3D.D3D11

    def _immediate_context(self) -> com.Reference:
        return self.device.get(D3D.ID3D11DeviceContext, "GetImmediateContext")

    def _end_query(self) -> None:
        self.commands.End(self._query.pointer)

    def _poll_query(self) -> int:
        return int(self.commands.GetData(self._query.pointer, None, 0, 0))

    def _map(self, resource: com.Reference, index: int, mode: int, flags: int, out: object) -> int:
        return int(self.commands.Map(resource.pointer, index, mode, flags, out))

    def _unmap(self, resource: com.Reference, index: int) -> None:
        self.commands.Unmap(resource.pointer, index)


class Device10(DXGIDevice):
    version = D3D.D3D10

    def _immediate_context(self) -> com.Reference:
        return self.device

    def _end_query(self) -> None:
        self._query.End()

    def _poll_query(self) -> int:
        return int(self._query.GetData(None, 0, 0))

    def _map(self, resource: com.Reference, index: int, mode: int, flags: int, out: object) -> int:
        return int(resource.Map(*self._which(resource, index), mode, flags, out))

    def _unmap(self, resource: com.Reference, index: int) -> None:
        resource.Unmap(*self._which(resource, index))

    def _which(self, resource: com.Reference, index: int) -> tuple[int, ...]:
        return () if resource.interface is self.version.resources[Kind.BUFFER] else (index,)
