"""OpenCL memory objects."""

from collections.abc import Sequence
from contextlib import suppress

from gfxbridge._compute.opencl.api import OpenCL, words
from gfxbridge._compute.opencl.queue import Queue
from gfxbridge._core import cl as CL
from gfxbridge._core.compute import AcquireList, Memory
from gfxbridge._core.errors import InteropError
from gfxbridge._core.records import Access, Band

_MAP_FLAGS = {"r": CL.MAP_READ, "w": CL.MAP_WRITE_INVALIDATE_REGION, "rw": CL.MAP_READ | CL.MAP_WRITE}


class MemoryObject(Memory[Queue]):
    """Owns one reference to a `cl_mem`."""

    def __init__(self, api: OpenCL, handle: int, nbytes: int, *, is_image: bool = False) -> None:
        self.api = api
        self.handle = handle
        self.nbytes = nbytes
        self.is_image = is_image
        self._mapped = 0

    def upload(self, queue: Queue, address: int, band: Band) -> None:
        queue.enqueue("clEnqueueWriteBuffer", self.handle, False, band.offset, band.nbytes, address)

    def download(self, queue: Queue, address: int, band: Band) -> None:
        queue.enqueue("clEnqueueReadBuffer", self.handle, False, band.offset, band.nbytes, address)

    def map(self, queue: Queue, access: Access) -> int:
        if queue.out_of_order:
            queue.barrier()
        where = (self.handle, False, _MAP_FLAGS[access], 0, self.nbytes)
        self._mapped = queue.api.create("clEnqueueMapBuffer", queue.handle, *where, 0, None, None)
        return self._mapped

    def unmap(self, queue: Queue) -> None:
        queue.enqueue("clEnqueueUnmapMemObject", self.handle, self._mapped)

    def close(self) -> None:
        handle, self.handle, self.owner = self.handle, 0, None
        if handle:
            self.api.clReleaseMemObject(handle)


class AdoptedMemory(MemoryObject):
    """A buffer over host memory, of which a driver may keep a copy unless it `works_in_place`."""

    def __init__(self, api: OpenCL, handle: int, nbytes: int, address: int, *, works_in_place: bool) -> None:
        super().__init__(api, handle, nbytes)
        self._address = address
        self._works_in_place = works_in_place

    def note_host_writes(self, queue: Queue) -> None:
        if self._works_in_place:
            self.map(queue, "w")
            self.unmap(queue)
        else:
            # A map could put the driver's old copy over the new bytes. A driver with no copy has nothing to move.
            self.upload(queue, self._address, Band(0, self.nbytes))


def handle_of(memory: Memory[Queue]) -> int:
    assert isinstance(memory, MemoryObject)
    return memory.handle


class PinnedBlock:
    """A host-allocated buffer kept mapped: the way to get pinned memory from OpenCL."""

    def __init__(self, buffer: MemoryObject, queue: Queue) -> None:
        self._buffer, self._queue = buffer, queue
        self.nbytes = buffer.nbytes
        try:
            self.address = buffer.map(queue, "rw")
            queue.finish()
        except BaseException:
            buffer.close()
            raise

    def close(self) -> None:
        with suppress(InteropError):
            # The driver frees the buffer once this has run.
            self._buffer.unmap(self._queue)
            self._queue.flush()
        self._buffer.close()


class ObjectList(AcquireList[Queue]):
    """Any pair of acquire and release calls that take a list of memory objects."""

    def __init__(self, api: OpenCL, acquire: str, release: str, memories: Sequence[Memory[Queue]]) -> None:
        self._api, self._acquire, self._release = api, acquire, release
        self._objects = (len(memories), words(*map(handle_of, memories)))

    def acquire(self, queue: Queue) -> None:
        queue.enqueue(self._acquire, *self._objects, api=self._api)

    def release(self, queue: Queue) -> None:
        queue.enqueue(self._release, *self._objects, api=self._api)
