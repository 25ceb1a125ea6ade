"""A driver's own cl_khr_gl_sharing."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress

from gfxbridge._compute.opencl import gl_symbols
from gfxbridge._compute.opencl.api import MEM_FLAGS, OpenCL, words
from gfxbridge._compute.opencl.devices import Device, Vendor
from gfxbridge._compute.opencl.memory import MemoryObject, ObjectList
from gfxbridge._compute.opencl.queue import Queue
from gfxbridge._core import cl as CL
from gfxbridge._core.compute import AcquireList, Memory, NativeSharing
from gfxbridge._core.errors import DriverError, RouteError
from gfxbridge._core.records import Access, Copies, Description, NativeContext, NativeName

# How Intel's and Mesa's drivers answer for another maker's GL.
_FOREIGN_CONTEXT = (CL.INVALID_CONTEXT, CL.INVALID_GL_SHAREGROUP_REFERENCE_KHR)


class _NamesInUse:
    """Intel's driver gives a GL buffer the memory of any living `cl_mem` of the same name, whatever that now names.

    A reference of our own to each lets us ask whether anyone else still has one.
    """

    def __init__(self, api: OpenCL) -> None:
        self._api = api
        self._handles: dict[int, int] = {}

    def add(self, name: int, handle: int) -> None:
        self._api.clRetainMemObject(handle)
        self._handles[name] = handle

    def forget_unused(self) -> None:
        for name, handle in list(self._handles.items()):
            if self._api.number("clGetMemObjectInfo", handle, CL.MEM_REFERENCE_COUNT) == 1:
                self._api.clReleaseMemObject(self._handles.pop(name))

    def require_free(self, name: int) -> None:
        self.forget_unused()
        if name in self._handles:
            raise RouteError(
                f"an earlier share of GL buffer {name} is still in use, and the driver would hand out its memory "
                "again; close it and drop its OpenCL objects first"
            )

    def close(self) -> None:
        while self._handles:
            self._api.clReleaseMemObject(self._handles.popitem()[1])


class _NamedBuffer(MemoryObject):
    def __init__(self, api: OpenCL, handle: int, nbytes: int, name: int, names: _NamesInUse) -> None:
        super().__init__(api, handle, nbytes)
        self._names = names
        names.add(name, handle)

    def close(self) -> None:
        super().close()
        with suppress(DriverError):
            self._names.forget_unused()


class GLSharing(NativeSharing[Queue]):
    @staticmethod
    def require_device(device: Device, graphics: NativeContext) -> None:
        """Raise unless `device` says that it can share with the GL context. Call this before making a context."""
        # Never probe by trying: PoCL accepts the properties, then exits the process.
        if "cl_khr_gl_sharing" not in device.extensions:
            raise RouteError(f"{device.adapter.name} lacks cl_khr_gl_sharing")
        gl_symbols.expose(graphics, with_mesa=device.vendor is Vendor.AMD)
        # Intel's driver reads the current context's vendor string, and crashes if there is none.
        if device.vendor is Vendor.INTEL and not gl_symbols.has_current_context():
            raise RouteError(f"the driver of {device.adapter.name} needs a GL context to be current on this thread")
        properties = words(CL.CONTEXT_PLATFORM, device.platform, *sum(graphics.properties, ()), 0)
        try:
            able = device.extension_api.numbers("clGetGLContextInfoKHR", properties, CL.DEVICES_FOR_GL_CONTEXT_KHR)
        except DriverError as error:
            if error.code not in _FOREIGN_CONTEXT:
                raise
            able = []
        if device.handle not in able:
            raise RouteError(f"{device.adapter.name} cannot share with this GL context; put both on one GPU")

    def __init__(self, device: Device, context: int, graphics: NativeContext) -> None:
        self._api = device.api
        self._context = context
        self._vendor = vendor = device.vendor
        # Intel's driver waits a second for GL, and then goes ahead.
        self.orders_itself = "cl_khr_gl_event" in device.extensions and vendor is not Vendor.INTEL
        self._names = _NamesInUse(device.api) if vendor is Vendor.INTEL else None
        # AMD's driver binds an object to inspect it, and on EGL it does so in the program's own context.
        self._rebinds = vendor is Vendor.AMD and CL.EGL_DISPLAY_KHR in dict(graphics.properties)

    def copies(self, name: NativeName) -> Copies:
        # Rusticl gives a cube's face a twin.
        return "device" if self._vendor is Vendor.MESA and name.target in gl_symbols.CUBE_FACES else "none"

    def register(self, name: NativeName, description: Description, access: Access) -> MemoryObject:
        if description.format and description.format.depth_bits:
            raise RouteError("drivers cannot copy shared depth images")
        names = None if name.target else self._names
        if names:
            names.require_free(name.handle)
        with gl_symbols.bindings_kept(name.target) if self._rebinds else nullcontext():
            handle = self._create(name, access)
        if names:
            return _NamedBuffer(self._api, handle, description.nbytes, name.handle, names)
        return MemoryObject(self._api, handle, description.nbytes, is_image=name.target != 0)

    def _create(self, name: NativeName, access: Access) -> int:
        # Write-only would let the driver drop the elements that compute leaves alone.
        common = (self._context, MEM_FLAGS["r" if access == "r" else "rw"])
        if name.target == 0:
            return self._api.create("clCreateFromGLBuffer", *common, name.handle)
        if name.target == gl_symbols.RENDERBUFFER:
            return self._api.create("clCreateFromGLRenderbuffer", *common, name.handle)
        return self._api.create("clCreateFromGLTexture", *common, name.target, name.level, name.handle)

    def acquire_list(self, memories: Sequence[Memory[Queue]]) -> AcquireList[Queue]:
        return ObjectList(self._api, "clEnqueueAcquireGLObjects", "clEnqueueReleaseGLObjects", memories)

    def close(self) -> None:
        if self._names:
            self._names.close()
