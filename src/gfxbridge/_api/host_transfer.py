"""Reads and writes of host arrays, on a device with memory of its own."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from numpy.typing import NDArray

from gfxbridge._api.packed_copy import Scratch
from gfxbridge._compute.arrays import Arrays, Converter, Operand
from gfxbridge._core.compute import Memory, Queue
from gfxbridge._core.conversion import Geometry
from gfxbridge._core.records import Band

# No kernel's access is wider.
_ALIGNMENT = 16


class HostTransfers:
    def __init__(self, arrays: Arrays[Any]) -> None:
        self._arrays = arrays
        self._scratch = Scratch(arrays)
        self._in_flight: list[NDArray[Any]] = []

    def move(
        self,
        host: NDArray[Any],
        geometry: Geometry,
        convert: Converter | None,
        writes: bool,
        memory: Memory[Any],
        queue: Queue,
    ) -> None:
        """Move a dense array's bytes as they are, and unless they are a plain copy, convert them on the device."""
        # An axis that runs backwards starts at its highest address.
        before = sum((1 - extent) * step for extent, step in zip(host.shape, host.strides, strict=True) if step < 0)
        low, whole = host.ctypes.data - before, Band(0, host.nbytes)
        device = self._scratch.reserve(whole.nbytes, queue) if convert else memory
        try:
            if self._arrays.host_copies_block:
                queue.finish()
            if writes:
                device.upload(queue, low, whole)
            if convert:
                convert(self._arrays.operand_in(device, geometry, before), memory, queue)
            if not writes:
                device.download(queue, low, whole)
            queue.finish()
        except BaseException:
            self._in_flight.append(host)
            raise

    def upload(self, hosts: Sequence[tuple[NDArray[Any], Geometry]], queue: Queue) -> list[Operand]:
        """Copies of contiguous arrays on the device, which last until the next transfer."""
        *starts, end = accumulate((host.nbytes + -host.nbytes % _ALIGNMENT for host, _ in hosts), initial=0)
        device = self._scratch.reserve(end, queue)
        try:
            if self._arrays.host_copies_block:
                queue.finish()
            for (host, _), start in zip(hosts, starts, strict=True):
                device.upload(queue, host.ctypes.data, Band(start, host.nbytes))
            queue.finish()
        except BaseException:
            self._in_flight += [host for host, _ in hosts]
            raise
        return [self._arrays.operand_in(device, each, start) for (_, each), start in zip(hosts, starts, strict=True)]

    def close(self) -> None:
        self._scratch.close()
        self._in_flight.clear()


def is_dense(array: NDArray[Any]) -> bool:
    """Whether the elements fill one block with no gaps, in any order of axes and directions."""
    expected = array.itemsize
    for stride, extent in sorted((abs(s), n) for s, n in zip(array.strides, array.shape, strict=True) if n > 1):
        if stride != expected:
            return False
        expected *= extent
    return True
