"""Shared virtual memory across the devices of a context."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

from gfxbridge._compute.opencl.devices import Device
from gfxbridge._compute.opencl.queue import Queue
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError, OutOfMemoryError, UnavailableError
from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._khronos.calls import Calls, optional_number

_ACCESS_BITS = CL.MEM_READ_WRITE | CL.MEM_WRITE_ONLY | CL.MEM_READ_ONLY


class Request(NamedTuple):
    flags: int
    size: int
    alignment: int


@dataclass(eq=False)
class Allocation:
    context: int
    address: int
    size: int
    devices: list[int] = field(default_factory=list)  # those that received it, in order
    undo: ExitStack = field(default_factory=ExitStack)


def _capabilities(device: Device) -> int:
    return optional_number(device, CL.DEVICE_SVM_CAPABILITIES)


def has_atomics(device: Device) -> bool:
    return bool(_capabilities(device) & CL.DEVICE_SVM_ATOMICS)


def require_alignment(alignment: int) -> None:
    if alignment & alignment - 1:
        raise ArgumentError(f"alignment is {alignment}. Pass a power of two, or 0.")


def _restricted_first(devices: list[Device]) -> list[Device]:
    """A device with system-wide SVM must not come first, since another device may not reach its addresses."""
    first = next(
        (at for at, device in enumerate(devices) if not _capabilities(device) & CL.DEVICE_SVM_FINE_GRAIN_SYSTEM), 0
    )
    if first:
        devices[0], devices[first] = devices[first], devices[0]
    return devices


def _participants(devices: Sequence[Device], flags: int, preferred: int | None) -> list[Device]:
    order = _restricted_first([device for device in devices if _capabilities(device)])
    if not order:
        raise UnavailableError("No device of the context has shared virtual memory. Use a buffer.")
    order.sort(key=lambda device: device.handle != preferred)
    if flags & CL.MEM_SVM_ATOMICS:
        order = [device for device in order if has_atomics(device)]
        if not order:
            raise UnavailableError("No device of the context has SVM atomics. Drop SVM_ATOMICS.")
    needed = (
        CL.DEVICE_SVM_FINE_GRAIN_BUFFER if flags & CL.MEM_SVM_FINE_GRAIN_BUFFER else CL.DEVICE_SVM_COARSE_GRAIN_BUFFER
    )
    for device in order:
        if not _capabilities(device) & needed:
            raise UnavailableError(f"{device.adapter.name} lacks that kind of SVM. Drop SVM_FINE_GRAIN_BUFFER.")
    return _restricted_first(order)


def _check(request: Request, devices: Sequence[Device]) -> None:
    access = request.flags & _ACCESS_BITS
    if access & access - 1 or request.flags & ~(_ACCESS_BITS | CL.MEM_SVM_FINE_GRAIN_BUFFER | CL.MEM_SVM_ATOMICS):
        raise ArgumentError(f"flags is {request.flags:#x}. Pass one kind of access, and only the SVM flags besides.")
    if request.flags & CL.MEM_SVM_ATOMICS and not request.flags & CL.MEM_SVM_FINE_GRAIN_BUFFER:
        raise ArgumentError("SVM_ATOMICS needs SVM_FINE_GRAIN_BUFFER. Pass both.")
    limit = min(device.max_allocation for device in devices)
    if not 0 < request.size <= limit:
        raise ArgumentError(f"size is {request.size}. Pass 1 to {limit} bytes, the devices' limit for one allocation.")
    require_alignment(request.alignment)


def _receive(api: Calls, allocation: Allocation, device: Device) -> None:
    """Have `device` map the address, so that a device that cannot is found out now and not in a kernel."""
    handle = api.create("clCreateCommandQueue", allocation.context, device.handle, 0)
    try:
        queue = Queue(api, handle, DEFAULT_TIMEOUT)
        queue.enqueue("clEnqueueSVMMap", False, CL.MAP_READ, allocation.address, allocation.size)
        queue.enqueue("clEnqueueSVMUnmap", allocation.address)
        queue.finish()
    finally:
        api.clReleaseCommandQueue(handle)


class Allocations:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._live: set[Allocation] = set()

    def allocate(self, api: Calls, context: int, request: Request, preferred: int | None = None) -> Allocation:
        devices = api.devices_of(context)
        if preferred:
            api.member(context, preferred)
        _check(request, devices)
        participants = _participants(devices, request.flags, preferred)
        flags = request.flags if request.flags & _ACCESS_BITS else request.flags | CL.MEM_READ_WRITE
        with self._lock, ExitStack() as undo:
            api.call("clRetainContext", context)
            undo.callback(api.clReleaseContext, context)
            address = api.clSVMAlloc(context, flags, request.size, request.alignment)
            if not address:
                raise OutOfMemoryError(f"The driver refused {request}. Ask for less, or for a smaller alignment.")
            undo.callback(api.clSVMFree, context, address)
            allocation = Allocation(context, address, request.size)
            for device in participants:
                api.call("clRetainDevice", device.handle)
                undo.callback(api.clReleaseDevice, device.handle)
                _receive(api, allocation, device)
                allocation.devices.append(device.handle)
            allocation.undo = undo.pop_all()
            self._live.add(allocation)
            return allocation

    def free(self, context: int, allocation: Allocation) -> None:
        with self._lock:
            if allocation not in self._live or allocation.context != context:
                raise ArgumentError(
                    f"The memory at {allocation.address:#x} is already free, or is another context's. "
                    "Free it once, in the context that allocated it."
                )
            self._live.remove(allocation)
            allocation.undo.close()
