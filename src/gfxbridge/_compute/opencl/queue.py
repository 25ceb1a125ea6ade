"""OpenCL command queues, with deadlines on their waits."""

import ctypes
import weakref
from typing import Any

from gfxbridge._compute.opencl.api import OpenCL, failure
from gfxbridge._core import cl as CL
from gfxbridge._core.waiting import wait_until
from gfxbridge._ffi import I32, PTR


def is_out_of_order(api: OpenCL, queue: int) -> bool:
    return bool(
        api.number("clGetCommandQueueInfo", queue, CL.QUEUE_PROPERTIES) & CL.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
    )


class _Marker:
    def __init__(self, queue: "Queue") -> None:
        self._queue, self._event = queue, PTR()

    def enqueue(self) -> None:
        self._queue.api.call("clEnqueueMarkerWithWaitList", self._queue.handle, 0, None, ctypes.byref(self._event))
        self._queue.flush()

    def wait(self) -> None:
        if not self._event:
            return
        api, status = self._queue.api, I32()
        poll = (self._event, CL.EVENT_COMMAND_EXECUTION_STATUS, 4, ctypes.byref(status), None)

        def done() -> bool:
            api.call("clGetEventInfo", *poll)
            return status.value <= 0

        wait_until(done, "OpenCL work", self._queue.timeout)
        if status.value:
            raise failure("An enqueued OpenCL command", status.value)
        # Asking for a status is no synchronisation point. This is one, and returns at once.
        api.call("clWaitForEvents", 1, ctypes.byref(self._event))

    def release_event(self) -> None:
        event, self._event = self._event, PTR()
        if event:
            self._queue.api.clReleaseEvent(event)


class _Fence:
    """It may be dropped unused. A `__del__` would run for every one, and Python loses a Ctrl-C that lands there."""

    def __init__(self, queue: "Queue") -> None:
        self._marker = _Marker(queue)
        self._release = weakref.finalize(self, self._marker.release_event)
        self._release.atexit = False
        self._marker.enqueue()

    def wait(self) -> None:
        self._marker.wait()
        self._release()


class Queue:
    """Borrows `handle`. What is enqueued through it runs in order, even in an out-of-order queue."""

    def __init__(self, api: OpenCL, handle: int, timeout: float) -> None:
        self.api = api
        self.handle = handle
        self.timeout = timeout
        self.out_of_order = is_out_of_order(api, handle)

    def enqueue(self, name: str, *arguments: Any, api: OpenCL | None = None) -> None:
        """Call a `clEnqueue` function with no wait list and no event."""
        if self.out_of_order:
            self.barrier()
        if code := getattr(api or self.api, name)(self.handle, *arguments, 0, None, None):
            raise failure(name, code)
        if self.out_of_order:
            self.barrier()

    def barrier(self) -> None:
        self.api.call("clEnqueueBarrierWithWaitList", self.handle, 0, None, None)

    def flush(self) -> None:
        if code := self.api.clFlush(self.handle):
            raise failure("clFlush", code)

    def fence(self) -> _Fence:
        return _Fence(self)

    def finish(self) -> None:
        marker = _Marker(self)
        try:
            marker.enqueue()
            marker.wait()
        finally:
            marker.release_event()
