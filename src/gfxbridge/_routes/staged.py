"""Copies through reused, pinned host memory."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from gfxbridge._core.compute import Compute, HostBlock, Queue
from gfxbridge._core.errors import DeadlineError, DriverError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.records import Band, Copies
from gfxbridge._core.resource import Resource
from gfxbridge._routes.base import BaseRoute, CopiedLink, Handoff, Request

# Large enough to hide the cost of a call, small enough that staging is no second copy of a big resource.
BAND_BYTES = 4 << 20


class _Slot:
    """A host block, and the device copy that may still be using it."""

    def __init__(self) -> None:
        self.block: HostBlock | None = None
        self._wait: Callable[[], None] | None = None

    def address(self) -> int:
        """Waits until the host may use the block."""
        if self._wait:
            try:
                self._wait()
            except DriverError as error:
                if not isinstance(error, DeadlineError):
                    self._wait = None  # The copy has failed, and would fail every later wait.
                raise
            self._wait = None
        assert self.block is not None
        return self.block.address

    def copy(self, queue: Queue, enqueue: Callable[[Queue, int, Band], None], band: Band) -> None:
        address = self.address()
        # Should the fence fail, the copy is under way all the same.
        self._wait = queue.finish
        enqueue(queue, address, band)
        self._wait = queue.fence().wait

    def reserve(self, compute: Compute[Any], nbytes: int) -> None:
        if self.block is None:
            self.block = compute.host_block(nbytes)
        elif self.block.nbytes < nbytes:
            self.address()
            smaller, self.block = self.block, compute.host_block(nbytes)
            smaller.close()

    def close(self) -> None:
        if self.block is not None:
            self.block.close()
        self.block = self._wait = None


class _Handoff(Handoff):
    """Two slots take turns, so that the device copies one band while graphics copies the next."""

    def __init__(self, graphics: Graphics, slots: deque[_Slot], links: Sequence[CopiedLink]) -> None:
        self._graphics = graphics
        self._slots = slots
        self._links = links

    def _next_slot(self) -> _Slot:
        self._slots.rotate()
        return self._slots[0]

    def acquire(self, queue: Queue, load: bool, one_way: bool) -> None:
        for link in self._links:
            link.take_unkept_memory()
        if not load:
            return
        self._graphics.finish()
        for link in self._links:
            for band in link.bands:
                slot = self._next_slot()
                link.resource.read(slot.address(), band)
                slot.copy(queue, link.memory.upload, band)

    def release(self, queue: Queue, store: tuple[bool, ...]) -> None:
        arriving: tuple[Resource, _Slot, Band] | None = None
        for link, wanted in zip(self._links, store, strict=True):
            for band in link.bands if wanted else ():
                slot = self._next_slot()
                slot.copy(queue, link.memory.download, band)
                if arriving:
                    self._deliver(*arriving)
                arriving = link.resource, slot, band
        if arriving:
            self._deliver(*arriving)

    @staticmethod
    def _deliver(resource: Resource, slot: _Slot, band: Band) -> None:
        resource.write(slot.address(), band)


class Staged(BaseRoute[CopiedLink]):
    name = "staged"
    summary = "bytes are copied through pinned host memory"

    def __init__(self, graphics: Graphics, compute: Compute[Any]) -> None:
        super().__init__(graphics, compute)
        self._slots = deque([_Slot(), _Slot()])

    def copies(self, resource: Resource, request: Request) -> Copies:
        return "host"

    def link(self, resource: Resource, request: Request) -> CopiedLink:
        # A region's bands change as it moves.
        largest = max(min(BAND_BYTES, resource.capacity), *(band.nbytes for band in resource.bands(BAND_BYTES)))
        for slot in self._slots:
            slot.reserve(self.compute, largest)
        return CopiedLink(self, resource, request, BAND_BYTES, host_visible=False)

    def handoff(self, links: Sequence[CopiedLink]) -> Handoff:
        return _Handoff(self.graphics, self._slots, links)

    def close(self) -> None:
        for slot in self._slots:
            slot.close()
