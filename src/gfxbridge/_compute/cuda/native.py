"""CUDA's own graphics interoperability."""

import ctypes
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from gfxbridge._compute.cuda import d3d11
from gfxbridge._compute.cuda.driver import CUDAContext, checked, cu
from gfxbridge._compute.cuda.memory import Linear, Surface
from gfxbridge._compute.cuda.streams import LEGACY, NON_BLOCKING, Stream
from gfxbridge._core.compute import AcquireList, Memory, NativeSharing
from gfxbridge._core.errors import RouteError
from gfxbridge._core.keeping import Owner
from gfxbridge._core.records import Access, Description, Kind, NativeContext, NativeName

_READ_ONLY = 1
_CHANNEL_BYTES = {0x01: 1, 0x02: 2, 0x03: 4, 0x08: 1, 0x09: 2, 0x0A: 4, 0x10: 2, 0x20: 4}


def _register_gl(name: NativeName, description: Description, access: Access) -> int:
    """GL's images come as buffers."""
    return int(checked(cu.cuGraphicsGLRegisterBuffer, name.handle, _READ_ONLY if access == "r" else 0))


# Each runs with the context current, and returns a CUgraphicsResource.
REGISTRARS: dict[str, Callable[[NativeName, Description, Access], int]] = {"gl": _register_gl, "d3d11": d3d11.register}


# Registrations that ended while no GL context was current, where unregistering would fail and lose their memory.
_ended: deque[tuple[CUDAContext, Any]] = deque()


def _unregister(graphics: NativeContext, *registrations: tuple[CUDAContext, Any]) -> None:
    """Those given and any that had to wait. Any GL context will do, so this works after their own has gone."""
    _ended.extend(registrations)
    with suppress(IndexError):  # Another thread took the last.
        while _ended and graphics.has_any_context():
            device, resource = _ended.popleft()
            device.free(cu.cuGraphicsUnmapResources, 1, resource, LEGACY)  # It may have been lent ahead.
            device.free(cu.cuGraphicsUnregisterResource, resource)


class _Buffer(Linear):
    def __init__(self, device: CUDAContext, resource: int, graphics: NativeContext) -> None:
        self.resource = cu.CUgraphicsResource(resource)
        # While it is registered, the memory outlives an unmap, new storage, the buffer and its context.
        super().__init__(0, Owner(_unregister, graphics, (device, self.resource)))

    def locate(self) -> None:
        self.address = int(checked(cu.cuGraphicsResourceGetMappedPointer, self.resource)[0])


class _Image(Surface):
    def __init__(self, device: CUDAContext, resource: int, description: Description) -> None:
        self._device = device
        self._description = description
        self.resource = cu.CUgraphicsResource(resource)
        self._array = self.handle = 0
        self.dimensions = 3 if description.kind == Kind.IMAGE_3D else 2
        # Kernels in flight may use an earlier one.
        self._surfaces: list[int] = []

    def locate(self) -> None:
        array = checked(cu.cuGraphicsSubResourceGetMappedArray, self.resource, 0, 0)
        if int(array) == self._array:
            return
        own, actual = self._description, checked(cu.cuArray3DGetDescriptor, array)
        self.channels = actual.NumChannels
        if (
            (actual.Width, actual.Height or 1, actual.Depth or 1) != (own.width, own.height, own.depth)
            or _CHANNEL_BYTES.get(int(actual.Format)) != own.dtype.itemsize
            or self.channels != (4 if own.pixels.channels == 3 else own.pixels.channels)
        ):
            raise RouteError(f"CUDA shows {own.label} with another size or format than its own")
        self.dimensions = 3 if actual.Depth else 2 if actual.Height else 1
        wrapper = cu.CUDA_RESOURCE_DESC()
        wrapper.resType = cu.CUresourcetype.CU_RESOURCE_TYPE_ARRAY
        wrapper.res.array.hArray = array
        self.handle = int(checked(cu.cuSurfObjectCreate, wrapper))
        self._surfaces.append(self.handle)
        self._array = int(array)

    def close(self) -> None:
        while self._surfaces:
            self._device.free(cu.cuSurfObjectDestroy, self._surfaces.pop())
        self._device.free(cu.cuGraphicsUnregisterResource, self.resource)


class _AcquireList(AcquireList[Stream]):
    def __init__(self, device: CUDAContext, memories: Sequence[_Buffer | _Image]) -> None:
        self._device = device
        self._memories = memories
        self._handles = (ctypes.c_void_p * len(memories))(*(int(memory.resource) for memory in memories))
        self._list = (len(memories), ctypes.addressof(self._handles))

    def acquire(self, queue: Stream) -> None:
        # A map spoils another thread's graph capture, unless this thread says that it is none of its business.
        if threading.active_count() > 1:
            self._device.relaxed(self._device.run, self._map, queue.handle)
        else:
            self._device.run(self._map, queue.handle)

    def _map(self, stream: int) -> None:
        checked(cu.cuGraphicsMapResources, *self._list, stream)
        for memory in self._memories:
            memory.locate()

    def release(self, queue: Stream) -> None:
        call = self._device.manage if threading.active_count() > 1 else self._device.call
        call(cu.cuGraphicsUnmapResources, *self._list, queue.handle)


class GraphicsSharing(NativeSharing[Stream]):
    orders_itself = True
    needs_graphics_current = prefers_semaphores = True
    vouches_for_device = False  # On another GPU, CUDA only fails.

    def __init__(self, device: CUDAContext, graphics: NativeContext, timeout: float) -> None:
        self._graphics, api = graphics, graphics.api
        if api not in REGISTRARS:
            raise RouteError(f"CUDA sharing is not offered for {api}")
        self._device = device
        self._timeout = timeout
        self._side_queue: Stream | None = None
        self._registrar = REGISTRARS[api]
        self.is_proven = api == "gl" and sys.platform == "linux"

    def register(self, name: NativeName, description: Description, access: Access) -> Memory[Stream]:
        if description.kind not in (Kind.BUFFER, Kind.IMAGE_2D, Kind.IMAGE_3D):
            raise RouteError("CUDA shares no 1D or buffer textures, and an array only layer by layer")
        if description.format and description.format.depth_bits:
            raise RouteError("CUDA shares no depth images")
        _unregister(self._graphics)
        resource = self._device.relaxed(self._device.run, self._registrar, name, description, access)
        if description.kind == Kind.BUFFER:
            return _Buffer(self._device, resource, self._graphics)
        return _Image(self._device, resource, description)

    def acquire_list(self, memories: Sequence[Memory[Stream]]) -> AcquireList[Stream]:
        registered = [memory for memory in memories if isinstance(memory, _Buffer | _Image)]
        assert len(registered) == len(memories)
        return _AcquireList(self._device, registered)

    def side_queue(self) -> Stream:
        if self._side_queue is None:
            handle = int(self._device.call(cu.cuStreamCreate, NON_BLOCKING))
            self._side_queue = Stream(self._device, handle, self._timeout)
        return self._side_queue

    def close(self) -> None:
        if side_queue := self._side_queue:
            self._side_queue = None
            self._device.free(cu.cuStreamDestroy, side_queue.handle)
