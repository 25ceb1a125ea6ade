"""Aligned host memory, from a device's own allocator where one has it."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from gfxbridge._compute.opencl.context import Context
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError, OutOfMemoryError, UnavailableError
from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._khronos.calls import Calls
from gfxbridge._khronos.services import svm

_LARGEST_TYPE = 128


class Block(NamedTuple):
    address: int
    free: Callable[[], None]


class _Allocator:
    """Each method returns an address and leaves its freeing in `undo`, or returns None if it cannot serve."""

    def __init__(self, api: Calls, context: int, nbytes: int, atomics: bool, undo: ExitStack) -> None:
        self._api, self._context, self._nbytes, self._atomics, self._undo = api, context, nbytes, atomics, undo

    def unified(self, device: Device) -> int | None:
        needed = (
            CL.UNIFIED_SHARED_MEMORY_ATOMIC_ACCESS_INTEL if self._atomics else CL.UNIFIED_SHARED_MEMORY_ACCESS_INTEL
        )
        if "cl_intel_unified_shared_memory" not in device.extensions:
            return None
        if not device.number(CL.DEVICE_HOST_MEM_CAPABILITIES_INTEL) & needed:
            return None
        own = self._api.extensions_of(device.platform)
        address = own.create("clHostMemAllocINTEL", self._context, None, self._nbytes, 0)
        self._undo.callback(own.clMemFreeINTEL, self._context, address)
        return address

    def fine_grained(self, device: Device) -> int | None:
        if not self._atomics or device.works_in_host_memory or not svm.has_atomics(device):
            return None
        allocations = svm.Allocations()
        request = svm.Request(CL.MEM_SVM_FINE_GRAIN_BUFFER | CL.MEM_SVM_ATOMICS, self._nbytes, 0)
        allocation = allocations.allocate(self._api, self._context, request, device.handle)
        self._undo.callback(allocations.free, self._context, allocation)
        return allocation.address

    def pinned(self, device: Device) -> int | None:
        if self._atomics or device.works_in_host_memory:
            return None
        compute = Context(device, self._context, DEFAULT_TIMEOUT)
        self._undo.callback(compute.close)
        block = compute.host_block(self._nbytes)
        self._undo.callback(block.close)
        return block.address

    def ordinary(self, devices: list[Device]) -> int:
        if self._atomics and not any(device.works_in_host_memory for device in devices):
            raise UnavailableError(
                "No device of the context can do atomics in host memory. Drop atomics=True.", CL.INVALID_OPERATION
            )
        try:
            kept = [np.empty(self._nbytes, np.uint8)]
        except (MemoryError, ValueError):
            raise OutOfMemoryError(
                f"The host has no {self._nbytes} free bytes. Ask for less.", CL.OUT_OF_HOST_MEMORY
            ) from None
        self._undo.callback(kept.clear)
        return kept[0].ctypes.data


def allocate(api: Calls, context: int, size: int, alignment: int, *, atomics: bool) -> Block:
    devices = api.devices_of(context)
    svm.require_alignment(alignment)
    if not 0 < size < 1 << 63:
        raise ArgumentError(f"size is {size}. Ask for at least one byte, and no more than the host has.")
    alignment = alignment or _LARGEST_TYPE
    with ExitStack() as undo:
        api.call("clRetainContext", context)
        undo.callback(api.clReleaseContext, context)
        # Devices' allocators align no further than the largest type, so the block starts inside a larger one.
        allocator = _Allocator(api, context, size + alignment - 1, atomics, undo)
        ways = allocator.unified, allocator.fine_grained, allocator.pinned
        start = next(filter(None, (way(device) for device in devices for way in ways)), 0)
        start = start or allocator.ordinary(devices)
        return Block(start + -start % alignment, undo.pop_all().close)
