"""On-device queues: how many each device of a context has, and which is its default."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

from gfxbridge._compute.opencl.api import words
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError, OutOfMemoryError, OwnershipError
from gfxbridge._khronos.calls import Calls, optional_number


@dataclass
class _Queue:
    """However many references the program has to the queue, we hold one of the driver's."""

    api: Calls
    place: tuple[int, int]  # its context and its device
    references: int = 1


class Ledger:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queues: dict[int, _Queue] = {}
        self._defaults: dict[tuple[int, int], int] = {}

    def create(self, api: Calls, context: int, handle: int, pairs: Sequence[tuple[int, int]]) -> int:
        """A queue with one reference for the caller, who gives that to `release` if the queue `counts`."""
        device, place = api.member(context, handle), (context, handle)
        bits = _check(device, pairs)
        arguments = "clCreateCommandQueueWithProperties", *place, words(*(word for pair in pairs for word in pair), 0)
        if not bits & CL.QUEUE_ON_DEVICE:
            return api.create(*arguments)
        # The limit is checked and the place taken in one step.
        with self._lock:
            if bits & CL.QUEUE_ON_DEVICE_DEFAULT and place in self._defaults:
                return self._retain(self._defaults[place])
            limit = device.number(CL.DEVICE_MAX_ON_DEVICE_QUEUES)
            if sum(queue.place == place for queue in self._queues.values()) >= limit:
                raise OutOfMemoryError(
                    f"{device.adapter.name} allows {limit} on-device queues in a context. Drop one first.",
                    CL.OUT_OF_HOST_MEMORY,
                )
            queue = api.create(*arguments)
            self._queues[queue] = _Queue(api, place)
            if bits & CL.QUEUE_ON_DEVICE_DEFAULT:
                self._defaults[place] = queue
            return queue

    def counts(self, queue: int) -> bool:
        return queue in self._queues

    def _retain(self, queue: int) -> int:
        self._queues[queue].references += 1
        return queue

    def retain_default(self, context: int, device: int) -> int:
        """A new reference to the default queue, or 0."""
        with self._lock:
            queue = self._defaults.get((context, device))
            return self._retain(queue) if queue else 0

    def set_default(self, api: Calls, context: int, device: int, queue: int) -> None:
        name = api.member(context, device).adapter.name
        with self._lock:
            if queue not in self._queues or self._queues[queue].place != (context, device):
                raise ArgumentError(
                    f"The queue {queue:#x} is not an on-device queue of {name} in this context. "
                    "Pass one from create_command_queue_with_properties.",
                    CL.INVALID_COMMAND_QUEUE,
                )
            api.call("clSetDefaultDeviceCommandQueue", context, device, queue)
            self._defaults[context, device] = queue

    def release(self, handle: int) -> None:
        with self._lock:
            if handle not in self._queues:
                raise OwnershipError(
                    f"The on-device queue {handle:#x} was released more often than it was retained.",
                    CL.INVALID_COMMAND_QUEUE,
                )
            queue = self._queues[handle]
            queue.references -= 1
            if not queue.references:
                del self._queues[handle]
                if self._defaults.get(queue.place) == handle:
                    del self._defaults[queue.place]
                queue.api.clReleaseCommandQueue(handle)


def _check(device: Device, pairs: Sequence[tuple[int, int]]) -> int:
    """Returns the queue's property bits."""
    given, name = dict(pairs), device.adapter.name
    bits = given.get(CL.QUEUE_PROPERTIES, 0)
    if len(given) < len(pairs) or 0 in given:
        raise ArgumentError("A queue property is 0, or is given twice. Give each once, as a (key, value) pair.")
    for bit, needed, fault in (
        (CL.QUEUE_ON_DEVICE, CL.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, "ON_DEVICE needs OUT_OF_ORDER_EXEC_MODE_ENABLE"),
        (CL.QUEUE_ON_DEVICE_DEFAULT, CL.QUEUE_ON_DEVICE, "ON_DEVICE_DEFAULT needs ON_DEVICE"),
    ):
        if bits & bit and not bits & needed:
            raise ArgumentError(f"{fault}. Set both bits.")
    if CL.QUEUE_SIZE in given and not bits & CL.QUEUE_ON_DEVICE:
        raise ArgumentError("Only an on-device queue has a size. Set ON_DEVICE, or leave the size out.")
    if bits & CL.QUEUE_ON_DEVICE:
        if not optional_number(device, CL.DEVICE_MAX_ON_DEVICE_QUEUES):
            raise ArgumentError(f"{name} has no on-device queues. Make a host queue.", CL.INVALID_QUEUE_PROPERTIES)
        if given.get(CL.QUEUE_SIZE, 0) > (most := device.number(CL.DEVICE_QUEUE_ON_DEVICE_MAX_SIZE)):
            raise ArgumentError(f"The size {given[CL.QUEUE_SIZE]} is past the limit of {most} on {name}. Ask for less.")
    return bits
