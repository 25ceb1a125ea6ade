"""A context's services: membership, host memory, shared virtual memory and on-device queues."""

import ctypes
import logging
from typing import Any

import numpy as np
import pyopencl as cl

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError, InteropError
from gfxbridge._khronos.services import device_queues, host_memory, svm
from gfxbridge.khr import _edge
from gfxbridge.khr._edge import Context, Pairs, entry_point, handle_of, number, registry

_log = logging.getLogger("gfxbridge")

Bytes = np.ndarray[tuple[int], np.dtype[np.uint8]]

_svm = svm.Allocations()
_queues = device_queues.Ledger()


def _bytes_at(address: int, size: int) -> Any:
    return (ctypes.c_ubyte * size).from_address(address)


@entry_point
def contains_device(context: cl.Context, device: cl.Device) -> bool:
    """Whether `device` is one of the context's."""
    members = registry().api.devices_of(handle_of(context, Context))
    return handle_of(device, cl.Device) in (member.handle for member in members)


@entry_point
def host_alloc(context: cl.Context, size: int, alignment: int = 0, *, atomics: bool = False) -> Bytes:
    """`size` aligned host bytes, from the first device that has an allocator of its own, else ordinary ones.

    `alignment` is a power of two; 0 means 128. With `atomics`, kernels can use atomic operations on them.
    They are freed when the array and all its views are gone.
    """
    size, alignment = number("size", size, 64), number("alignment", alignment)
    block = host_memory.allocate(registry().api, handle_of(context, Context), size, alignment, atomics=atomics)
    array: Any = np.frombuffer(_edge.on_collection(_bytes_at(block.address, size), block.free), np.uint8)
    return array  # type: ignore[no-any-return]


class SVMAllocation(cl.SVM):  # type: ignore[type-arg]
    """What `svm_alloc` returns: a `pyopencl.SVM`, whose `mem` is a NumPy array of its bytes."""

    def __init__(self, allocation: svm.Allocation) -> None:
        super().__init__(np.frombuffer(_bytes_at(allocation.address, allocation.size), np.uint8))
        self._allocation = allocation

    @property
    def devices(self) -> list[cl.Device]:
        """The devices that can use the memory, in the order in which they received it."""
        return [cl.Device.from_int_ptr(device) for device in self._allocation.devices]


@entry_point
def svm_alloc(
    context: cl.Context, flags: int, size: int, alignment: int = 0, *, device: cl.Device | None = None
) -> SVMAllocation | None:
    """Shared virtual memory, which lasts until `svm_free`. `device` receives it first where the rules allow.

    Like `clSVMAlloc`, this returns None if it cannot allocate. The cause is logged.
    """
    handle, preferred = handle_of(context, Context), None if device is None else handle_of(device, cl.Device)
    try:
        request = svm.Request(number("flags", flags, 64), number("size", size, 64), number("alignment", alignment))
        return SVMAllocation(_svm.allocate(registry().api, handle, request, preferred))
    except InteropError as error:
        _log.warning("svm_alloc returns None: %s", error)
        return None


@entry_point
def svm_free(context: cl.Context, svm_pointer: SVMAllocation | None) -> None:
    """Free memory from `svm_alloc`, without waiting for commands that use it. None is ignored."""
    handle = handle_of(context, Context)
    if svm_pointer is None:
        return
    if not isinstance(svm_pointer, SVMAllocation):
        raise ArgumentError(f"{svm_pointer!r} did not come from svm_alloc. Pass what that returned.")
    _svm.free(handle, svm_pointer._allocation)


@entry_point
def create_command_queue_with_properties(
    context: cl.Context, device: cl.Device, properties: Pairs = None
) -> cl.CommandQueue:
    """A host or on-device queue. The keys of the (key, value) pairs are in `pyopencl.queue_properties`.

    An on-device queue counts against the device's limit until it is collected. Asking for a second default
    queue returns the first.
    """
    pairs = _edge.pairs_of(properties, CL.INVALID_VALUE)
    handle = _queues.create(registry().api, handle_of(context, Context), handle_of(device, cl.Device), pairs)
    return _queue(handle)


@entry_point
def get_default_device_command_queue(context: cl.Context, device: cl.Device) -> cl.CommandQueue | None:
    """The default on-device queue of `device`, or None if it has none or is not in the context."""
    handle = _queues.retain_default(handle_of(context, Context), handle_of(device, cl.Device))
    return _queue(handle) if handle else None


@entry_point
def set_default_device_command_queue(context: cl.Context, device: cl.Device, command_queue: cl.CommandQueue) -> None:
    """Make another of the device's on-device queues its default."""
    handles = handle_of(context, Context), handle_of(device, cl.Device), handle_of(command_queue, cl.CommandQueue)
    _queues.set_default(registry().api, *handles)


def _queue(handle: int) -> cl.CommandQueue:
    if not _queues.counts(handle):
        return cl.CommandQueue.from_int_ptr(handle, retain=False)
    return _edge.on_collection(cl.CommandQueue.from_int_ptr(handle), lambda: _queues.release(handle))
