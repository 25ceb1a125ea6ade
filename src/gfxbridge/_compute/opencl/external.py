"""Importing memory and semaphores into OpenCL."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from gfxbridge._compute.opencl.api import MEM_FLAGS, OpenCL, words
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._compute.opencl.memory import MemoryObject, ObjectList
from gfxbridge._compute.opencl.queue import Queue
from gfxbridge._core import cl as CL
from gfxbridge._core.compute import AcquireList, Importer, Memory, Semaphore
from gfxbridge._core.errors import InteropError, OutOfMemoryError, RouteError
from gfxbridge._core.records import Exported

_SEMAPHORE_DEVICES = 0x2053  # CL_SEMAPHORE_DEVICE_HANDLE_LIST_KHR, which is newer than many copies of the headers

# NVIDIA's driver never frees memory whose descriptor has a number that a semaphore's once had.
_semaphore_numbers: set[int] = set()


def _renumbered(memory: Exported) -> Exported:
    fd = memory.fd
    with ExitStack() as passed_over:
        while fd in _semaphore_numbers:
            passed_over.callback(os.close, fd)
            try:
                fd = os.dup(fd)
            except OSError as cause:
                raise OutOfMemoryError("The process has no file descriptor left. Close other resources.") from cause
    return replace(memory, fd=fd)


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


class _Imported(MemoryObject):
    """NVIDIA's driver hangs in clReleaseContext unless every acquire was followed by a release."""

    def __init__(self, device: Device, queue: Queue, handle: int, nbytes: int) -> None:
        super().__init__(device.api, handle, nbytes)
        self._device, self._queue = device, queue
        self.is_acquired = False

    def settle(self, queue: Queue) -> None:
        """Make up for a release that failed or was never reached."""
        _AcquireList(self._device, [self]).release(queue)

    def close(self) -> None:
        if self.is_acquired:
            with suppress(InteropError):
                self.settle(self._queue)
                self._queue.finish()
        super().close()


class _AcquireList(ObjectList):
    def __init__(self, device: Device, memories: Sequence[_Imported]) -> None:
        calls = "clEnqueueAcquireExternalMemObjectsKHR", "clEnqueueReleaseExternalMemObjectsKHR"
        super().__init__(device.extension_api, *calls, memories)
        self._memories = memories

    def acquire(self, queue: Queue) -> None:
        for memory in self._memories:
            if memory.is_acquired:
                memory.settle(queue)
        self._turn(super().acquire, queue, to=True)

    def release(self, queue: Queue) -> None:
        self._turn(super().release, queue, to=False)

    def _turn(self, call: Callable[[Queue], None], queue: Queue, *, to: bool) -> None:
        # Noted first, since a Ctrl-C is raised once the call has been made.
        for memory in self._memories:
            memory.is_acquired = to
        try:
            call(queue)
        except InteropError:
            for memory in self._memories:
                memory.is_acquired = not to
            raise


class OpenCLImporter(Importer[Queue]):
    def __init__(self, device: Device, context: int, queue: Queue, *, one_of_several: bool) -> None:
        if "cl_khr_external_memory_opaque_fd" not in device.extensions:
            raise RouteError(f"{device.adapter.name} lacks cl_khr_external_memory_opaque_fd")
        self._device = device
        self._context = context
        self._queue = queue
        self._one_of_several = one_of_several
        self.has_semaphores = "cl_khr_external_semaphore_opaque_fd" in device.extensions

    def is_compatible(self, driver_uuid: bytes) -> bool:
        # NVIDIA's OpenCL and Vulkan are one driver, under two UUIDs.
        return self._device.driver_uuid == driver_uuid or "cl_nv_device_attribute_query" in self._device.extensions

    def _naming_device(self, key: int) -> tuple[int, ...]:
        return (key, self._device.handle, 0) if self._one_of_several else ()

    def import_memory(self, memory: Exported, nbytes: int) -> MemoryObject:
        api, memory = self._device.api, _renumbered(memory)
        properties = words(
            CL.EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR, memory.fd, *self._naming_device(CL.DEVICE_HANDLE_LIST_KHR), 0
        )
        with memory.importing():
            handle = api.create(
                "clCreateBufferWithProperties", self._context, properties, MEM_FLAGS["rw"], nbytes, None
            )
        return _Imported(self._device, self._queue, handle, nbytes)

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
        _semaphore_numbers.add(semaphore.fd)
        with semaphore.importing():
            return _Semaphore(api, api.create("clCreateSemaphoreWithPropertiesKHR", self._context, properties))

    def acquire_list(self, memories: Sequence[Memory[Queue]]) -> AcquireList[Queue]:
        return _AcquireList(self._device, [memory for memory in memories if isinstance(memory, _Imported)])
