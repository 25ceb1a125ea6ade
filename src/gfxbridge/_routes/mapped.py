"""A device that works in host memory uses the graphics API's bytes where they lie."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from gfxbridge._core.compute import Memory, Queue
from gfxbridge._core.errors import InteropError, RouteError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.records import Band, Copies
from gfxbridge._core.resource import Resource, Shadowed
from gfxbridge._routes.base import BaseRoute, CopiedLink, Handoff, Link, Request

# Some drivers count a transfer's bytes in 32 bits.
_BAND_BYTES = 1 << 30


def _can_alias(resource: Resource, request: Request) -> bool:
    # An image is made of the memory once, so that memory must not move.
    if not resource.is_linear or request.image:
        return False
    # A buffer has one mapping at a time, which the program may want. And what is made from a view may outlive it.
    is_safe = not resource.is_persistent and (request.fixed_memory or resource.can_pin)
    return is_safe or request.require == "none"


class _Link(Link):
    @abstractmethod
    def acquire(self, queue: Queue, load: bool) -> None: ...

    @abstractmethod
    def release(self, queue: Queue, store: bool) -> None: ...

    def recover(self, queue: Queue) -> None:
        pass


class _Alias(_Link):
    """A buffer: compute's memory is the mapping itself."""

    is_alias = True
    _can_pin = False

    def __init__(self, route: "Mapped", resource: Resource, request: Request) -> None:
        super().__init__(route, resource, request)
        self._may_be_mapped = False
        with ExitStack() as undo:
            try:
                self._address = self._open(load=False)
                self.memory = self._adopt(self._address)
                undo.callback(self.memory.close)
            finally:
                self._shut(store=False)
            self._can_pin = not request.fixed_memory and resource.can_pin
            undo.pop_all()

    def _map(self, load: bool) -> int:
        return self.resource.map(self.request.access)

    def _unmap(self, store: bool) -> None:
        # However a block ends, it comes here with graphics in reach, and again if this is interrupted.
        if self._can_pin and not self.memory.owner and (keeper := self.memory.keeper()):
            keeper.owner = self.memory.owner = self.resource.pin()
        self.resource.unmap()

    def _open(self, load: bool) -> int:
        self._may_be_mapped = True
        try:
            return self._map(load)
        except InteropError:
            self._may_be_mapped = False  # If it is, the mapping is not ours.
            raise

    def _shut(self, store: bool) -> None:
        if self._may_be_mapped:
            self._unmap(store)
            self._may_be_mapped = False

    def acquire(self, queue: Queue, load: bool) -> None:
        address = self._open(load)
        if address != self._address:
            self.require_replaceable_memory()
            stale, self.memory, self._address = self.memory, self._adopt(address), address
            stale.close()
        self.memory.note_host_writes(queue)

    def _adopt(self, address: int) -> Memory[Any]:
        return self.route.compute.adopt_host(address, self.resource.description.nbytes)

    def release(self, queue: Queue, store: bool) -> None:
        self._finish(queue, store)
        self._shut(store)

    def _finish(self, queue: Queue, store: bool) -> None:
        try:
            if store:
                # OpenCL promises that the host sees a device's writes only across a map.
                self.memory.map(queue, "r")
                self.memory.unmap(queue)
            queue.finish()
        except BaseException:
            self._shut(store=False)
            raise

    def recover(self, queue: Queue) -> None:
        if self._may_be_mapped:
            self.release(queue, store=False)


class _Shadow(_Alias):
    """Compute's memory is the mapping of the resource's shadow, so the host copies nothing.

    A shadow cannot be unmapped under an array that refers to it. After the first such array, the host copies after all.
    """

    is_alias = False

    def __init__(self, route: "Mapped", resource: Resource, request: Request) -> None:
        assert isinstance(resource, Shadowed)
        self._shadowed: Shadowed = resource
        self._copied: _KeptMapped | None = None
        super().__init__(route, resource, request)

    def _map(self, load: bool) -> int:
        return self._shadowed.map_shadow(load)

    def _unmap(self, store: bool) -> None:
        if not (keeper := self.memory.keeper() if hasattr(self, "memory") else None):
            self._shadowed.unmap_shadow(store)
            return
        keeper.owner = keeper.owner or self._shadowed.give_up_shadow()
        if store:
            self.resource.write(self._address, self.description.whole)

    def outlive_block(self) -> None:
        if not self._copied:
            self._copied = _KeptMapped(self.route, self.resource, self.request)
            self.on_close += self._copied.free, self.memory.close

    def acquire(self, queue: Queue, load: bool) -> None:
        if self._copied:
            self._copied.acquire(queue, load)
            self.memory = self._copied.memory
        else:
            super().acquire(queue, load)

    def release(self, queue: Queue, store: bool) -> None:
        if self._copied and not self._may_be_mapped:
            self._copied.release(queue, store)
        else:
            super().release(queue, store)


class _Direct(CopiedLink, _Link):
    """Graphics copies the resource straight into compute's memory, one copy each way."""

    def __init__(self, route: BaseRoute[Any], resource: Resource, request: Request) -> None:
        super().__init__(route, resource, request, _BAND_BYTES, host_visible=True)

    def acquire(self, queue: Queue, load: bool) -> None:
        if load:
            self._transfer(queue, to_compute=True)

    def release(self, queue: Queue, store: bool) -> None:
        if store:
            self._transfer(queue, to_compute=False)

    def _transfer(self, queue: Queue, *, to_compute: bool) -> None:
        move = self.resource.read if to_compute else self.resource.write
        address = self.memory.map(queue, "w" if to_compute else "r")
        try:
            queue.finish()
            for band in self.bands:
                move(address + band.offset, band)
        finally:
            self.memory.unmap(queue)


class _KeptMapped(_Direct):
    """The host has the memory between hand-offs, so a round trip waits for compute once and not twice."""

    def __init__(self, route: BaseRoute[Any], resource: Resource, request: Request) -> None:
        self._address = 0
        self._is_host_ready = False
        super().__init__(route, resource, request)

    def acquire(self, queue: Queue, load: bool) -> None:
        if self.memory.keeper():
            self._unmap(queue)
        self.take_unkept_memory()
        if load:
            self._move(queue, self.resource.read)
        self._unmap(queue)

    def release(self, queue: Queue, store: bool) -> None:
        if store:
            self._move(queue, self.resource.write)

    def _move(self, queue: Queue, move: Callable[[int, Band], None]) -> None:
        self._address = self._address or self.memory.map(queue, "rw")
        if not self._is_host_ready:
            queue.finish()
            self._is_host_ready = True
        for band in self.bands:
            move(self._address + band.offset, band)

    def _unmap(self, queue: Queue) -> None:
        address, self._address, self._is_host_ready = self._address, 0, False
        try:
            if address:
                self.memory.unmap(queue)
        except InteropError:
            self._address = address
            raise

    def prepare_to_close(self) -> None:
        super().prepare_to_close()
        self._unmap_for_good()

    def _free_memory(self) -> None:
        self._unmap_for_good()
        super()._free_memory()

    def _unmap_for_good(self) -> None:
        with suppress(InteropError):
            self._unmap(self.route.compute.queue)
        self._address = 0


class _Handoff(Handoff):
    def __init__(self, graphics: Graphics, links: Sequence[_Link]) -> None:
        self._graphics = graphics
        self._links = links
        self._aliases = any(link.is_alias for link in links)

    def acquire(self, queue: Queue, load: bool, one_way: bool) -> None:
        if load or self._aliases:
            # Mapping and reading would wait too, but with no deadline.
            self._graphics.finish()
        for link in self._links:
            link.acquire(queue, load)

    def release(self, queue: Queue, store: tuple[bool, ...]) -> None:
        for link, wanted in zip(self._links, store, strict=True):
            link.release(queue, wanted)

    def recover(self, queue: Queue) -> None:
        with ExitStack() as each:
            for link in self._links:
                each.callback(link.recover, queue)


class Mapped(BaseRoute[_Link]):
    name = "mapped"
    summary = "compute works in host memory that graphics reaches directly"

    def copies(self, resource: Resource, request: Request) -> Copies:
        return "none" if _can_alias(resource, request) else "host"

    def link(self, resource: Resource, request: Request) -> _Link:
        if not self.compute.works_in_host_memory:
            raise RouteError(f"{self.compute.adapter.name} does not work in host memory")
        if self.compute.adapter.is_gpu:
            self.require_one_device()
        if resource.is_linear and not request.image:
            resource.require_mappable(request.access)
        if _can_alias(resource, request):
            return _Alias(self, resource, request)
        # A shadow's address may change from one mapping to the next.
        if isinstance(resource, Shadowed) and not (request.fixed_memory or request.image) and resource.has_shadow():
            return _Shadow(self, resource, request)
        # Memory that is handed out may be used on any queue, and must not look mapped to its holder.
        return (_Direct if request.fixed_memory else _KeptMapped)(self, resource, request)

    def handoff(self, links: Sequence[_Link]) -> Handoff:
        return _Handoff(self.graphics, links)
