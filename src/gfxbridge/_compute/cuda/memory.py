"""CUDA memory."""

from gfxbridge._compute.cuda.driver import CUDAContext, cu
from gfxbridge._compute.cuda.streams import Stream
from gfxbridge._core.compute import Memory
from gfxbridge._core.keeping import Owner
from gfxbridge._core.records import Band


class Linear(Memory[Stream]):
    def __init__(self, address: int, owner: object) -> None:
        self.address = address
        self.owner = owner

    @classmethod
    def allocate(cls, device: CUDAContext, nbytes: int) -> "Linear":
        address = int(device.manage(cu.cuMemAlloc, nbytes))
        return cls(address, Owner(device.free, cu.cuMemFree, address))

    def upload(self, queue: Stream, address: int, band: Band) -> None:
        queue.device.call(cu.cuMemcpyHtoDAsync, self.address + band.offset, address, band.nbytes, queue.handle)

    def download(self, queue: Stream, address: int, band: Band) -> None:
        queue.device.call(cu.cuMemcpyDtoHAsync, address, self.address + band.offset, band.nbytes, queue.handle)

    def close(self) -> None:
        self.owner = None


class Surface(Memory[Stream]):
    """A CUDA array, which kernels reach through a surface object."""

    is_image = True
    handle: int  # valid between acquire and release
    dimensions: int
    channels: int  # as stored: four for an RGB texture


class PinnedBlock:
    def __init__(self, device: CUDAContext, nbytes: int) -> None:
        self._device = device
        self.nbytes = nbytes
        self.address = int(device.manage(cu.cuMemHostAlloc, nbytes, 0))

    def close(self) -> None:
        self._device.free(cu.cuMemFreeHost, self.address)
