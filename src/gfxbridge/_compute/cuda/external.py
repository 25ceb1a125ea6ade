"""Importing memory and semaphores into CUDA."""

from typing import Any

from gfxbridge._compute.cuda.driver import CUDAContext, cu
from gfxbridge._compute.cuda.memory import Linear
from gfxbridge._compute.cuda.streams import Stream
from gfxbridge._core.compute import Importer, Semaphore
from gfxbridge._core.keeping import Owner
from gfxbridge._core.records import Exported

_DEDICATED = 1


class _Semaphore(Semaphore[Stream]):
    def __init__(self, device: CUDAContext, handle: Any) -> None:
        self._device = device
        self._handle = handle
        self._waiting = ([handle], [cu.CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS()], 1)
        self._signalling = ([handle], [cu.CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS()], 1)

    def wait(self, queue: Stream) -> None:
        self._device.call(cu.cuWaitExternalSemaphoresAsync, *self._waiting, queue.handle)

    def signal(self, queue: Stream) -> None:
        self._device.call(cu.cuSignalExternalSemaphoresAsync, *self._signalling, queue.handle)

    def close(self) -> None:
        self._device.free(cu.cuDestroyExternalSemaphore, self._handle)


class CUDAImporter(Importer[Stream]):
    has_semaphores = True

    def __init__(self, device: CUDAContext) -> None:
        self._device = device

    def import_memory(self, memory: Exported, nbytes: int) -> Linear:
        device = self._device
        source = cu.CUDA_EXTERNAL_MEMORY_HANDLE_DESC()
        source.type = cu.CUexternalMemoryHandleType.CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD
        source.handle.fd, source.size, source.flags = memory.fd, memory.size, _DEDICATED * memory.dedicated
        with memory.importing():
            imported = device.manage(cu.cuImportExternalMemory, source)
        span = cu.CUDA_EXTERNAL_MEMORY_BUFFER_DESC()
        span.size = nbytes
        try:
            address = int(device.manage(cu.cuExternalMemoryGetMappedBuffer, imported, span))
        except BaseException:
            device.free(cu.cuDestroyExternalMemory, imported)
            raise

        def free() -> None:
            device.free(cu.cuMemFree, address)
            device.free(cu.cuDestroyExternalMemory, imported)

        return Linear(address, Owner(free))

    def import_semaphore(self, semaphore: Exported) -> _Semaphore:
        source = cu.CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC()
        source.type = cu.CUexternalSemaphoreHandleType.CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD
        source.handle.fd = semaphore.fd
        with semaphore.importing():
            return _Semaphore(self._device, self._device.call(cu.cuImportExternalSemaphore, source))
