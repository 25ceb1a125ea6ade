"""CUDA streams: finding the caller's, and ordering one after another."""

import sys
import weakref
from typing import Any

from gfxbridge._compute.cuda.driver import NOT_READY, CUDAContext, cu, failure
from gfxbridge._compute.host_arrays import IN_A_CAPTURE
from gfxbridge._core.errors import ArgumentError, OwnershipError
from gfxbridge._core.waiting import wait_until

# The default stream of torch and CuPy. Unlike other handles, it can never have been destroyed.
LEGACY = 1
NON_BLOCKING = 1  # a flag of cuStreamCreate

_PER_THREAD = 2
_NO_TIMING = 2
_CAPTURE_IMPLICIT = 906


class StreamHandle(int):
    """A stream as every library takes it: an integer that also speaks the `__cuda_stream__` protocol."""

    owner: object

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, int(self)


def lasting(handle: int) -> int:
    """A handle that means the same on every thread. The legacy stream is ordered with each thread's default one."""
    return handle if handle > _PER_THREAD else LEGACY


def handle_of(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if isinstance(handle, cu.CUstream):
        handle = int(handle)
    # Real handles are pointers, so a small number is a mistake that would crash the driver.
    if not isinstance(handle, int) or not (0 <= handle <= _PER_THREAD or 4096 <= handle < 1 << 64):
        raise ArgumentError(f"stream is {stream!r}. Pass a torch, CuPy or cuda.core stream, or a CUstream's address.")
    return lasting(handle)


def cuda_torch() -> Any:
    """torch, if it is imported. A build for ROCm calls HIP's memory and streams "cuda", and is left out."""
    torch = sys.modules.get("torch")
    return None if torch is None or torch.version.hip else torch


def cuda_cupy() -> Any:
    """The same for CuPy."""
    cupy = sys.modules.get("cupy")
    return None if cupy is None or cupy.cuda.runtime.is_hip else cupy


def torch_stream(ordinal: int) -> int:
    # The public call builds a Python object, which costs more than a whole map.
    return lasting(sys.modules["torch"]._C._cuda_getCurrentRawStream(ordinal))


def cupy_stream(ordinal: int) -> int:
    return lasting(sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr)


def current_streams(ordinal: int) -> list[int]:
    """The current stream of each framework that the program has started."""
    found = []
    if (torch := cuda_torch()) and torch.cuda.is_initialized():
        found.append(torch_stream(ordinal))
    if cuda_cupy():
        found.append(cupy_stream(ordinal))
    return found


def require_no_capture(device: CUDAContext, handle: int) -> None:
    """Refuse a stream that a graph capture has taken. Asking is the one use of it that leaves the capture valid."""
    code, *status = device.run(cu.cuStreamIsCapturing, handle)
    # The legacy stream gives this code while any blocking stream is being captured.
    if code and code != _CAPTURE_IMPLICIT:
        raise failure("cuStreamIsCapturing", code)
    if code or status[0]:
        raise OwnershipError(IN_A_CAPTURE)


class Event:
    def __init__(self, device: CUDAContext, timeout: float) -> None:
        self._device = device
        self._timeout = timeout
        self.handle = device.call(cu.cuEventCreate, _NO_TIMING)
        weakref.finalize(self, device.free, cu.cuEventDestroy, self.handle).atexit = False

    def record(self, stream: int) -> "Event":
        self._device.call(cu.cuEventRecord, self.handle, stream)
        return self

    def precede(self, stream: int) -> None:
        """Make later work in `stream` wait, on the device, for the last record."""
        self._device.call(cu.cuStreamWaitEvent, stream, self.handle, 0)

    def is_done(self) -> bool:
        (code,) = self._device.relaxed(self._device.run, cu.cuEventQuery, self.handle)
        if code and code != NOT_READY:
            raise failure("CUDA work", code)
        return not code

    def wait(self) -> None:
        wait_until(self.is_done, "CUDA work", self._timeout)


class _Fence:
    """Borrows an event from `spares` until it has been waited for."""

    __slots__ = ("_event", "_spares")

    def __init__(self, event: Event, spares: list[Event]) -> None:
        self._event: Event | None = event
        self._spares = spares

    def wait(self) -> None:
        if event := self._event:
            if not event.is_done():
                event.wait()
            self._event = None
            self._spares.append(event)


class Stream:
    """The stream of one hand-off, and the caller's other streams that take part in it.

    Events are slow to make, so streams may share a list of `spares`.
    """

    others: frozenset[int] = frozenset()
    is_the_only_one = False  # whether every framework is on it, so that their arrays need no ordering
    is_callers = False  # whether the caller named it
    must_finish = False  # whether an array's owner can be ordered after it only by the host's waiting
    _kept: tuple[object, ...] = ()

    def __init__(self, device: CUDAContext, handle: int, timeout: float, spares: list[Event] | None = None) -> None:
        self.device = device
        self.handle = handle
        self.timeout = timeout
        self._spares = [] if spares is None else spares

    def event(self, on: int = 0) -> Event:
        """An event of the caller's own, after the work so far here or `on` another stream."""
        try:
            event = self._spares.pop()
        except IndexError:
            event = Event(self.device, self.timeout)
        return event.record(on or self.handle)

    def fence(self) -> _Fence:
        return _Fence(self.event(), self._spares)

    def finish(self) -> None:
        self.fence().wait()

    def follow(self, other: int) -> None:
        """Make later work here wait for what `other` holds now."""
        if other != self.handle:
            self._order(other, self.handle)

    def lead(self, other: int) -> None:
        """Make later work in `other` wait for what is here now."""
        if other != self.handle:
            self._order(self.handle, other)

    def _order(self, first: int, second: int) -> None:
        event = self.event(first)
        event.precede(second)
        self._spares.append(event)

    def admit(self, other: int) -> None:
        """Let `other` use what this hand-off acquired, as it is now."""
        if other != self.handle:
            self.lead(other)
            if other not in self.others and (cupy := cuda_cupy()):
                # CuPy destroys a stream with its object, and the release still has to wait for this one.
                self._kept += (cupy.cuda.get_current_stream(self.device.ordinal),)
            self.others |= {other}
