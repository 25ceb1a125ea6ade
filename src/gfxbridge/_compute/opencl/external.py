"""Importing memory and semaphores into OpenCL."""

from collections.abc import Sequence

from gfxbridge._compute.opencl.api import MEM_FLAGS, OpenCL, words
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._compute.opencl.memory import MemoryObject, ObjectList
from gfxbridge._compute.opencl.queue import Queue
from gfxbridge._core import cl as CL
from gfxbridge._core.compute import AcquireList, Importer, Memory, Semaphore
from gfxbridge._core.errors import RouteError
from gfxbridge._core.records import Exported

_SEMAPHORE_DEVICES = 0x2053  # CL_SEMAPHORE_DEVICE_HANDLE_LIST_KHR, which is newer than many copies of the headers


class _Semaphore(Semaphore[Queue]):
    def __init__(self, api: OpenCL, handle: int) -> None:
        self._api = api
        self._list = words(handle)

    def wait(self, queue: Queue) -> None:
        queue.enqueue("clEnqueueWaitSemaphoresKHR", 1, self._list, None, api=self._api)

    def signal(self, queue: Queue) -> None:
        queue.enqueue("clEnqueueSignalSemaphoresKHR", 1, self._list, None, api=self._api)
        queue.flush()

    def close(self) -> None:
        self._api.clReleaseSemaphoreKHR(self._list[0])


class OpenCLImporter(Importer[Queue]):
    def __init__(self, device: Device, context: int, *, one_of_several: bool) -> None:
        if "cl_khr_external_memory_opaque_fd" not in device.extensions:
            raise RouteError(f"{device.adapter.name} lacks cl_khr_external_memory_opaque_fd")
        self._device = device
        self._context = context
        self._one_of_several = one_of_several
        # NVIDIA's driver loses 32 bytes in each wait, signal, acquire and release, and 200 in each import. It needs
        # none of the first four if the host does the waiting, which a trial round trip must confirm.
        self.leaks = "cl_nv_device_attribute_query" in device.extensions
        self.has_semaphores = "cl_khr_external_semaphore_opaque_fd" in device.extensions and not self.leaks

    def is_compatible(self, driver_uuid: bytes) -> bool:
        return self._device.driver_uuid == driver_uuid and not self.leaks

    def _naming_device(self, key: int) -> tuple[int, ...]:
        return (key, self._device.handle, 0) if self._one_of_several else ()

    def import_memory(self, memory: Exported, nbytes: int) -> MemoryObject:
        api = self._device.api
        properties = words(
            CL.EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR, memory.fd, *self._naming_device(CL.DEVICE_HANDLE_LIST_KHR), 0
        )
        with memory.importing():
            handle = api.create(
                "clCreateBufferWithProperties", self._context, properties, MEM_FLAGS["rw"], nbytes, None
            )
        return MemoryObject(api, handle, nbytes)

    def import_semaphore(self, semaphore: Exported) -> _Semaphore:
        api = self._device.extension_api
        devices = self._naming_device(_SEMAPHORE_DEVICES)
        properties = words(
            CL.SEMAPHORE_TYPE_KHR,
            CL.SEMAPHORE_TYPE_BINARY_KHR,
            CL.SEMAPHORE_HANDLE_OPAQUE_FD_KHR,
            semaphore.fd,
            *devices,
            0,
        )
        with semaphore.importing():
            return _Semaphore(api, api.create("clCreateSemaphoreWithPropertiesKHR", self._context, properties))

    def wake(self, queue: Queue) -> None:
        queue.enqueue("clEnqueueMarkerWithWaitList")
        queue.flush()

    def acquire_list(self, memories: Sequence[Memory[Queue]]) -> AcquireList[Queue] | None:
        calls = "clEnqueueAcquireExternalMemObjectsKHR", "clEnqueueReleaseExternalMemObjectsKHR"
        return None if self.leaks else ObjectList(self._device.extension_api, *calls, memories)
