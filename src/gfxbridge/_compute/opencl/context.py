"""One OpenCL device in one context, as the routes use it."""

from gfxbridge._compute.opencl.api import MEM_FLAGS, words
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._compute.opencl.external import OpenCLImporter
from gfxbridge._compute.opencl.images import OpenCLImageCopy
from gfxbridge._compute.opencl.kernels import Kernels
from gfxbridge._compute.opencl.memory import AdoptedMemory, MemoryObject, PinnedBlock
from gfxbridge._compute.opencl.native import CheckedSharing, extension_for
from gfxbridge._compute.opencl.queue import Queue
from gfxbridge._core import cl as CL
from gfxbridge._core.compute import Compute, ImageCopy, Memory, NativeSharing
from gfxbridge._core.errors import InteropError, OutOfMemoryError, RouteError
from gfxbridge._core.records import Access, Description, NativeContext


class Context(Compute[Queue]):
    """Holds its own reference to the context `handle`, and to `queue`, which it makes if given none."""

    api_name = "opencl"
    has_images = True

    def __init__(self, device: Device, handle: int, timeout: float, queue: int | None = None) -> None:
        self.device = device
        self.api = api = device.api
        self.handle = handle
        self.adapter = device.adapter
        self.works_in_host_memory = device.works_in_host_memory
        self.kernels = Kernels(device, handle)
        self._unshared_because = (
            "the OpenCL context was made without sharing properties; let connect() make the context"
        )
        if queue is None:
            queue = api.create("clCreateCommandQueue", handle, device.handle, 0)
        else:
            api.call("clRetainCommandQueue", queue)
        try:
            self.queue = Queue(api, queue, timeout)
            api.call("clRetainContext", handle)
        except BaseException:
            api.clReleaseCommandQueue(queue)
            raise

    @classmethod
    def create(cls, device: Device, graphics: NativeContext, timeout: float) -> "Context":
        """A new context, made for the driver's own sharing where the driver agrees to that."""

        def new(*properties: int) -> int:
            listed = words(CL.CONTEXT_PLATFORM, device.platform, *properties, 0)
            return device.api.create("clCreateContext", listed, 1, words(device.handle), None, None)

        refusal = None
        try:
            extension_for(graphics.api).require_device(device, graphics)
            handle = new(*sum(graphics.properties, ()))
        except InteropError as error:
            refusal, handle = f"the driver advertises sharing, but {error}", new()
        try:
            context = cls(device, handle, timeout)
        finally:
            device.api.clReleaseContext(handle)
        context._unshared_because = refusal or context._unshared_because
        return context

    def require_room(self, description: Description) -> None:
        if description.nbytes > self.device.max_allocation:
            raise OutOfMemoryError(
                f"{description.label} is {description.nbytes} bytes, past the limit of "
                f"{self.device.max_allocation} for one allocation on {self.adapter.name}. Split it.",
                CL.INVALID_BUFFER_SIZE,
            )

    def _buffer(self, nbytes: int, flags: int, address: int | None = None) -> int:
        return self.api.create("clCreateBuffer", self.handle, MEM_FLAGS["rw"] | flags, nbytes, address)

    def allocate(self, nbytes: int, *, host_visible: bool = False) -> MemoryObject:
        return MemoryObject(self.api, self._buffer(nbytes, CL.MEM_ALLOC_HOST_PTR if host_visible else 0), nbytes)

    def host_block(self, nbytes: int) -> PinnedBlock:
        return PinnedBlock(self.allocate(nbytes, host_visible=True), self.queue)

    def adopt_host(self, address: int, nbytes: int) -> MemoryObject:
        # Intel's CPU driver never keeps a copy, yet carries out a write of the bytes over themselves.
        in_place = self.device.is_intels_cpu_driver
        handle = self._buffer(nbytes, CL.MEM_USE_HOST_PTR, address)
        return AdoptedMemory(self.api, handle, nbytes, address, works_in_place=in_place)

    def image_copy(self, original: Memory[Queue], description: Description, access: Access) -> ImageCopy[Queue]:
        return OpenCLImageCopy(self, original, description, access)

    def native_sharing(self, graphics: NativeContext) -> NativeSharing[Queue]:
        extension = extension_for(graphics.api)
        extension.require_device(self.device, graphics)
        listed = self.api.numbers("clGetContextInfo", self.handle, CL.CONTEXT_PROPERTIES)
        if not set(graphics.properties) <= set(zip(listed[::2], listed[1::2], strict=False)):
            raise RouteError(self._unshared_because)
        return CheckedSharing(extension(self.device, self.handle, graphics), self._new_queue)

    def _new_queue(self) -> Queue:
        handle = self.api.create("clCreateCommandQueue", self.handle, self.device.handle, 0)
        try:
            return Queue(self.api, handle, self.queue.timeout)
        except BaseException:
            self.api.clReleaseCommandQueue(handle)
            raise

    def importer(self) -> OpenCLImporter:
        devices = self.api.numbers("clGetContextInfo", self.handle, CL.CONTEXT_DEVICES)
        return OpenCLImporter(self.device, self.handle, one_of_several=len(devices) > 1)

    def close(self) -> None:
        self.kernels.close()
        self.api.clReleaseCommandQueue(self.queue.handle)
        self.api.clReleaseContext(self.handle)
