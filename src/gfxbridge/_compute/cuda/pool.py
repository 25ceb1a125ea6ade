"""Memory for the arrays that `read` gives away."""

import threading
import weakref
from collections import deque
from contextlib import suppress
from functools import cache

from gfxbridge._compute.cuda.driver import CUDAContext, checked, cu
from gfxbridge._compute.cuda.streams import NON_BLOCKING, Event
from gfxbridge._core.errors import ContextError, DriverError
from gfxbridge._core.keeping import Keeper, Owner

_KEPT_BYTES = 1 << 30
_CONTEXT_EVENTS_SINCE = 12050
# Where freeing waits for the device, it is put off until this many results, or bytes of them, have been dropped.
_MOST_DROPPED, _MOST_DROPPED_BYTES = 64, 256 << 20


class Pool:
    """A stream-ordered pool, so that a result per frame costs no allocation and no wait.

    Frameworks do not track foreign memory, so any of their streams may still be reading a result that was dropped.
    """

    def __init__(self, device: CUDAContext) -> None:
        self._device = device
        self._given: dict[weakref.ref[Keeper], int] = {}  # each result's address
        self._dropped: deque[weakref.ref[Keeper]] = deque()
        self._users: set[object] = set()
        self._pool = self._everything = None
        if device.has_pools:
            properties = cu.CUmemPoolProps()
            properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
            properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
            properties.location.id = device.ordinal
            self._pool = device.manage(cu.cuMemPoolCreate, properties)
            self._stream = int(device.call(cu.cuStreamCreate, NON_BLOCKING))
            if checked(cu.cuDriverGetVersion) >= _CONTEXT_EVENTS_SINCE:
                self._everything = Event(device, timeout=0)

    def join(self, user: object) -> None:
        self._users.add(user)
        self._keep(_KEPT_BYTES)

    def leave(self, user: object) -> None:
        self._users.discard(user)
        if not self._users:
            # A trim misses frees that are still under way. The driver now returns those when they have been waited for.
            self._keep(0)
            for result in list(self._given):
                if keeper := result():
                    keeper.owner = Owner(self._empty)
        self._empty()

    def _keep(self, nbytes: int) -> None:
        if self._pool:
            threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
            self._device.free(cu.cuMemPoolSetAttribute, self._pool, threshold, cu.cuuint64_t(nbytes))

    def allocate(self, nbytes: int, stream: int) -> tuple[int, Keeper]:
        """`stream` is not being captured."""
        if self._dropped:
            # An event of the whole context spoils any graph capture, and no call tells of another thread's.
            if self._everything and threading.active_count() == 1:
                self._reclaim(self._everything)
            elif len(self._dropped) >= min(_MOST_DROPPED, _MOST_DROPPED_BYTES / nbytes):
                self._reclaim(None)
        how = (cu.cuMemAllocFromPoolAsync, nbytes, self._pool, stream) if self._pool else (cu.cuMemAlloc, nbytes)
        address, keeper = int(self._device.manage(*how)), Keeper(None if self._users else Owner(self._empty))
        # This callback runs no Python, in which a Ctrl-C would be lost.
        self._given[weakref.ref(keeper, self._dropped.append)] = address
        return address, keeper

    def _reclaim(self, everything: Event | None) -> None:
        device, dropped = self._device, list(self._dropped)
        if everything:
            device.call(cu.cuCtxRecordEvent, device.context, everything.handle)
            everything.precede(self._stream)
        elif dropped and self._pool:
            device.wait_for_device()
        for result in dropped:
            if address := self._given.pop(result, None):  # Another thread's bridge may have been first.
                self._dropped.remove(result)
                device.manage(*(cu.cuMemFreeAsync, address, self._stream) if self._pool else (cu.cuMemFree, address))

    def _empty(self) -> None:
        """Return to the driver what is no longer in use. It may run in a finalizer, and so inside a capture."""
        with suppress(DriverError, ContextError):
            self._device.require_usable(by_caller=False)
            self._reclaim(None)
            if self._pool:
                self._device.manage(cu.cuMemPoolTrimTo, self._pool, 0)


pool_of = cache(Pool)
