"""Copies through reused, pinned host memory."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from gfxbridge._core.compute import Compute, HostBlock, Mark, Memory, Queue
from gfxbridge._core.graphics import Graphics, Resource
from gfxbridge._core.records import Band
from gfxbridge._routes.base import Copies, Handoff, Passage, Request, Transport

# Large enough to hide the cost of a call, small enough that staging is no second copy of a big resource.
BAND_BYTES = 4 << 20


class _Passage(Passage):
    def __init__(self, resource: Resource, memory: Memory[Any], bands: list[Band]) -> None:
        super().__init__(resource, memory)
        self.bands = bands


class _Slot:
    """A host block, and the device copy that may still be using it."""

    def __init__(self) -> None:
        self.block: HostBlock | None = None
        self.busy: Mark | None = None

    def address(self) -> int:
        if self.busy is not None:
            self.busy.wait()
            self.busy = None
        assert self.block is not None
        return self.block.address

    def reserve(self, compute: Compute[Any], nbytes: int) -> None:
        if self.block is None or self.block.nbytes < nbytes:
            larger = compute.host_block(nbytes)
            if self.block is not None:
                self.address()
                self.block.close()
            self.block = larger


class _Handoff(Handoff):
    """Two slots take turns, so that the device copies one band while graphics copies the next."""

    def __init__(self, graphics: Graphics, slots: deque[_Slot], passages: Sequence[_Passage]) -> None:
        self._graphics = graphics
        self._slots = slots
        self._passages = passages

    def _next_slot(self) -> _Slot:
        self._slots.rotate()
        return self._slots[0]

    def acquire(self, queue: Queue, load: bool) -> None:
        if not load:
            return
        self._graphics.finish()
        for passage in self._passages:
            for band in passage.bands:
                slot = self._next_slot()
                address = slot.address()
                passage.resource.read(address, band)
                passage.memory.upload(queue, address, band)
                slot.busy = queue.mark()

    def release(self, queue: Queue, store: Sequence[bool]) -> None:
        arriving: tuple[Resource, _Slot, Band] | None = None
        for passage, wanted in zip(self._passages, store, strict=True):
            for band in passage.bands if wanted else ():
                slot = self._next_slot()
                passage.memory.download(queue, slot.address(), band)
                slot.busy = queue.mark()
                if arriving:
                    self._deliver(*arriving)
                arriving = passage.resource, slot, band
        if arriving:
            self._deliver(*arriving)

    @staticmethod
    def _deliver(resource: Resource, slot: _Slot, band: Band) -> None:
        resource.write(slot.address(), band)


class Staged(Transport[_Passage]):
    name = "staged"
    summary = "bytes are copied through pinned host memory"

    def __init__(self, graphics: Graphics, compute: Compute[Any]) -> None:
        super().__init__(graphics, compute)
        self._slots = deque([_Slot(), _Slot()])

    def copies(self, resource: Resource, request: Request) -> Copies:
        return "host"

    def open(self, resource: Resource, request: Request) -> _Passage:
        bands = resource.bands(BAND_BYTES)
        for slot in self._slots:
            slot.reserve(self.compute, max(band.nbytes for band in bands))
        return _Passage(resource, self.compute.allocate(resource.description.nbytes), bands)

    def handoff(self, passages: Sequence[_Passage]) -> Handoff:
        return _Handoff(self.graphics, self._slots, passages)

    def close(self) -> None:
        for slot in self._slots:
            if slot.block is not None:
                slot.block.close()
            slot.block = slot.busy = None
