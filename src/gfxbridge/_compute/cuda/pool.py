"""Memory for the arrays that `read` gives away."""

from collections import deque
from functools import cache

from gfxbridge._compute.cuda.driver import Primary, checked, cu
from gfxbridge._compute.cuda.memory import Owner
from gfxbridge._compute.cuda.streams import NON_BLOCKING, Event
from gfxbridge._core.errors import DriverError

_KEPT_BYTES = 1 << 30
_CONTEXT_EVENTS_SINCE = 12050


class Pool:
    """A stream-ordered pool, so that a result per frame costs no allocation and no wait."""

    def __init__(self, device: Primary) -> None:
        self._device = device
        properties = cu.CUmemPoolProps()
        properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = device.ordinal
        self._pool = device.call(cu.cuMemPoolCreate, properties)
        self._stream = int(device.call(cu.cuStreamCreate, NON_BLOCKING))
        self._everything = Event(device, timeout=0)
        self._has_context_events = checked(cu.cuDriverGetVersion) >= _CONTEXT_EVENTS_SINCE
        self._returned: deque[int] = deque()
        self._users: set[object] = set()

    def join(self, user: object) -> None:
        self._users.add(user)
        self._keep(_KEPT_BYTES)

    def leave(self, user: object) -> None:
        self._users.discard(user)
        if not self._users:
            # A trim misses frees that are still under way. The driver now returns those when they have been waited for.
            self._keep(0)
        self.empty()

    def _keep(self, nbytes: int) -> None:
        threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        self._device.free(cu.cuMemPoolSetAttribute, self._pool, threshold, cu.cuuint64_t(nbytes))

    def allocate(self, nbytes: int, stream: int) -> tuple[int, Owner]:
        self._reclaim()
        address = int(self._device.call(cu.cuMemAllocFromPoolAsync, nbytes, self._pool, stream))
        return address, Owner(self._give_back, address)

    def _give_back(self, address: int) -> None:
        # A finalizer can run anywhere, such as in a graph capture, which a CUDA call would spoil.
        self._returned.append(address)
        if not self._users:
            self.empty()

    def _take_returned(self) -> list[int]:
        addresses = []
        try:
            while self._returned:
                addresses.append(self._returned.popleft())
        except IndexError:
            pass  # Another thread's bridge took the last one.
        return addresses

    def _reclaim(self) -> None:
        device, addresses = self._device, self._take_returned()
        if not addresses:
            return
        try:
            self._follow_everything()
        except BaseException:
            self._returned += addresses
            raise
        for address in addresses:
            device.call(cu.cuMemFreeAsync, address, self._stream)

    def _follow_everything(self) -> None:
        device = self._device
        # Frameworks do not track foreign memory, so any of their streams may still be reading it.
        if self._has_context_events:
            device.call(cu.cuCtxRecordEvent, device.context, self._everything.handle)
            self._everything.precede(self._stream)
        else:
            device.call(cu.cuCtxSynchronize)

    def empty(self) -> None:
        """Return to the driver what is no longer in use."""
        try:
            self._reclaim()
        except DriverError:
            return
        self._device.free(cu.cuMemPoolTrimTo, self._pool, 0)


class _Unpooled(Pool):
    """For a device that has no pools. Freeing then waits for all its work."""

    def __init__(self, device: Primary) -> None:
        self._device = device
        self._returned = deque()
        self._users = set()

    def _keep(self, nbytes: int) -> None:
        pass

    def allocate(self, nbytes: int, stream: int) -> tuple[int, Owner]:
        self.empty()
        address = int(self._device.call(cu.cuMemAlloc, nbytes))
        return address, Owner(self._give_back, address)

    def empty(self) -> None:
        if addresses := self._take_returned():
            self._device.free(cu.cuCtxSynchronize)
            for address in addresses:
                self._device.free(cu.cuMemFree, address)


@cache
def pool_of(device: Primary) -> Pool:
    return Pool(device) if device.has_pools else _Unpooled(device)
