"""A driver's own cl_khr_gl_sharing."""

from collections.abc import Sequence

from gfxbridge._compute.opencl.api import MEM_FLAGS, words
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._compute.opencl.memory import MemoryObject, ObjectTurnstile
from gfxbridge._compute.opencl.queue import Queue
from gfxbridge._core.compute import Memory, NativeSharing, Turnstile
from gfxbridge._core.errors import RouteError
from gfxbridge._core.records import Access, Description, NativeContext, NativeName

_CONTEXT_PLATFORM, _DEVICES_FOR_GL_CONTEXT, _GL_RENDERBUFFER = 0x1084, 0x2007, 0x8D41


class GLSharing(NativeSharing[Queue]):
    @staticmethod
    def require_device(device: Device, graphics: NativeContext) -> None:
        """Raise unless `device` says that it can share with the GL context."""
        # Never probe by trying: PoCL accepts the properties, then exits the process.
        if "cl_khr_gl_sharing" not in device.extensions:
            raise RouteError(f"{device.adapter.name} lacks cl_khr_gl_sharing")
        properties = words(_CONTEXT_PLATFORM, device.platform, *sum(graphics.properties, ()), 0)
        able = device.extension_api.numbers("clGetGLContextInfoKHR", properties, _DEVICES_FOR_GL_CONTEXT)
        if device.handle not in able:
            raise RouteError(f"{device.adapter.name} cannot share with this GL context; put both on one GPU")

    def __init__(self, device: Device, context: int) -> None:
        self._api = device.api
        self._context = context
        self.orders_itself = "cl_khr_gl_event" in device.extensions

    def register(self, name: NativeName, description: Description, access: Access) -> MemoryObject:
        if description.format and description.format.depth_bits:
            raise RouteError("drivers cannot copy shared depth images")
        # Write-only would let the driver drop the elements that compute leaves alone.
        common = (self._context, MEM_FLAGS["r" if access == "r" else "rw"])
        if name.target == 0:
            handle = self._api.create("clCreateFromGLBuffer", *common, name.handle)
        elif name.target == _GL_RENDERBUFFER:
            handle = self._api.create("clCreateFromGLRenderbuffer", *common, name.handle)
        else:
            handle = self._api.create("clCreateFromGLTexture", *common, name.target, name.level, name.handle)
        return MemoryObject(self._api, handle, description.nbytes, is_image=name.target != 0)

    def turnstile(self, memories: Sequence[Memory[Queue]]) -> Turnstile[Queue]:
        return ObjectTurnstile(self._api, "clEnqueueAcquireGLObjects", "clEnqueueReleaseGLObjects", memories)
