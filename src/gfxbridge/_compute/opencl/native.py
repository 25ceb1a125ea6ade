"""Which of a driver's sharing extensions serves each graphics API."""

from collections.abc import Callable, Sequence
from typing import Protocol

from gfxbridge._compute.opencl.d3d_sharing import D3D10Sharing, D3D11Sharing, MediaSharing
from gfxbridge._compute.opencl.devices import Device, Vendor
from gfxbridge._compute.opencl.gl_sharing import GLSharing
from gfxbridge._compute.opencl.images import channel_order
from gfxbridge._compute.opencl.memory import MemoryObject
from gfxbridge._compute.opencl.queue import Queue
from gfxbridge._core.compute import AcquireList, Memory, NativeSharing
from gfxbridge._core.errors import InteropError, RouteError
from gfxbridge._core.identity import Adapter, same_device
from gfxbridge._core.records import Access, Copies, Description, NativeContext, NativeName


class Extension(Protocol):
    def require_device(self, device: Device, graphics: NativeContext) -> None: ...

    def __call__(self, device: Device, context: int, graphics: NativeContext) -> NativeSharing[Queue]: ...


EXTENSIONS: dict[str, Extension] = {"gl": GLSharing, "d3d9": MediaSharing, "d3d10": D3D10Sharing, "d3d11": D3D11Sharing}


def extension_for(graphics_api: str) -> Extension:
    if graphics_api not in EXTENSIONS:
        raise RouteError(f"OpenCL has no extension for sharing with {graphics_api}")
    return EXTENSIONS[graphics_api]


def can_share(device: Device, graphics: NativeContext) -> bool:
    """Whether the driver says that it can share with the graphics side by itself."""
    try:
        extension_for(graphics.api).require_device(device, graphics)
    except InteropError:
        return False
    return True


def is_graphics_device(device: Device, adapter: Adapter, graphics: NativeContext) -> bool:
    """`same_device`, and for AMD's driver, which has no UUID or LUID, its answer: it shares only within one GPU."""
    return same_device(adapter, device.adapter) or (device.vendor is Vendor.AMD and can_share(device, graphics))


class CheckedSharing(NativeSharing[Queue]):
    """Declines images to which the driver gave a format that would not carry the same values."""

    def __init__(self, sharing: NativeSharing[Queue], new_queue: Callable[[], Queue]) -> None:
        self._sharing, self._new_queue = sharing, new_queue
        self._side_queue: Queue | None = None
        self.orders_itself = sharing.orders_itself
        self.calls_graphics_later = sharing.calls_graphics_later

    def copies(self, name: NativeName) -> Copies:
        return self._sharing.copies(name)

    def register(self, name: NativeName, description: Description, access: Access) -> Memory[Queue]:
        memory = self._sharing.register(name, description, access)
        assert isinstance(memory, MemoryObject)
        try:
            if memory.is_image:
                channel_order(memory, description.pixels)
        except BaseException:
            memory.close()
            raise
        return memory

    def acquire_list(self, memories: Sequence[Memory[Queue]]) -> AcquireList[Queue]:
        return self._sharing.acquire_list(memories)

    def side_queue(self) -> Queue:
        self._side_queue = self._side_queue or self._new_queue()
        return self._side_queue

    def close(self) -> None:
        if queue := self._side_queue:
            queue.api.clReleaseCommandQueue(queue.handle)
        self._sharing.close()
