"""What the two routes that stay on the GPU have in common: staging buffers that take turns."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from gfxbridge._core.compute import Queue
from gfxbridge._core.errors import OutOfMemoryError
from gfxbridge._core.keeping import Turns
from gfxbridge._core.resource import Resource
from gfxbridge._routes.base import BaseRoute, Handoff, Link, Request
from gfxbridge._routes.exchange import Exchange, Pending, SharedBuffer

_MOST_EXCHANGES = 8
# How much waiting it takes to get a buffer, from where it is pending, for compute to fill or for graphics to.
_COST_TO_FILL: dict[Pending, int] = {"lent": 0, None: 1, "left": 2}
_COST_TO_LOAD: dict[Pending, int] = {None: 0, "left": 1, "lent": 2}


class DeviceLink(Link):
    """It gets a second staging buffer at its first one-way hand-off, so that one frame can overlap the next."""

    route: "DeviceRoute"

    def __init__(self, route: "DeviceRoute", resource: Resource, request: Request, buffer: SharedBuffer) -> None:
        super().__init__(route, resource, request)
        self.buffers = Turns([buffer])
        self.memory = buffer.memory
        self.is_alias = not buffer.is_staging
        self.stores_later = buffer.is_staging and not request.image
        # An image is a copy of one buffer, and a third copy of the resource would be one too many.
        self._may_grow = buffer.is_staging and not request.image
        self._last_use: tuple[bool, bool] | None = None

    def choose_buffer(self, load: bool, one_way: bool) -> bool:
        """Put the buffer for the next hand-off first. Returns whether a second one was made for it."""
        buffers, use = self.buffers, (load, one_way)
        has_grown = one_way and self._may_grow and self._grow()
        if len(buffers) > 1 and ((one_way and use == self._last_use) or self._is_other_cheaper(load)):
            buffers[0], buffers[1] = buffers[1], buffers[0]
        if not self.is_alias:
            # One way, the second is the last frame's, and waiting for it would end the overlap.
            buffers.take_unkept(self._new_buffer, self.route.compute.finish, 1 + one_way)
        self.memory, self._last_use = buffers[0].memory, use
        return has_grown

    def _is_other_cheaper(self, load: bool) -> bool:
        costs = _COST_TO_LOAD if load else _COST_TO_FILL
        current, other = (costs[each.exchange.pending if each.exchange else None] for each in self.buffers[:2])
        return other < current

    def _new_buffer(self) -> SharedBuffer:
        return self.route.staging_buffer(self.resource, self.request)

    def _grow(self) -> bool:
        if len(self.buffers) == 1:
            with suppress(OutOfMemoryError):  # One buffer is only slower.
                self.buffers.append(self._new_buffer())
        self._may_grow = False
        return len(self.buffers) > 1

    def trim(self) -> None:
        if not self.is_alias:
            self._free_memory()

    def reserve(self) -> None:
        if not self.buffers:
            self.buffers.append(self._new_buffer())
        self.memory = self.buffers[0].memory

    def _free_memory(self) -> None:
        with ExitStack() as closing:
            while self.buffers:
                closing.callback(self.buffers.pop(0).close)


class _Handoff(Handoff):
    def __init__(self, route: "DeviceRoute", links: Sequence[DeviceLink]) -> None:
        self._route, self._links = route, links
        # Compute must wait for graphics, and graphics for compute, around memory that both use directly.
        self._is_staged = not any(link.is_alias for link in links)
        self._exchanges: dict[tuple[SharedBuffer, ...], Exchange] = {}
        self._acquired: Exchange | None = None

    def acquire(self, queue: Queue, load: bool, one_way: bool) -> None:
        one_way, has_grown, buffers = one_way and self._is_staged, False, []
        for link in self._links:
            has_grown |= link.choose_buffer(load, one_way)
            buffers.append(link.buffers[0])
        if has_grown and not load and all(len(link.buffers) > 1 for link in self._links):
            self._exchange([link.buffers[1] for link in self._links]).lend_early(queue)
        self._acquired = self._exchange(buffers)
        self._acquired.acquire(queue, load, one_way)

    def release(self, queue: Queue, store: tuple[bool, ...]) -> None:
        exchange, self._acquired = self._acquired, None
        if not (exchange and exchange.has_buffers):  # The links came in other batches.
            exchange = self._exchange([link.buffers[0] for link in self._links])
        exchange.release(queue, store)

    def recover(self, queue: Queue) -> None:
        self._acquired = None
        with ExitStack() as each:
            each.callback(lambda: self._exchange([link.buffers[0] for link in self._links]).recover(queue))
            # This hand-off may have been lending other buffers early, or taking its own from another batch.
            for exchange in {buffer.exchange for link in self._links for buffer in link.buffers}:
                if exchange and exchange.buffers != [link.buffers[0] for link in self._links]:
                    each.callback(exchange.recover, queue)

    def _exchange(self, buffers: list[SharedBuffer]) -> Exchange:
        exchange = buffers[0].exchange
        if exchange and exchange.buffers == buffers:
            return exchange
        exchange = self._exchanges.get(key := tuple(buffers))
        if exchange is None:
            if len(self._exchanges) >= _MOST_EXCHANGES:
                del self._exchanges[next(iter(self._exchanges))]
            exchange = self._exchanges[key] = self._route.exchange([link.resource for link in self._links], buffers)
        return exchange


class DeviceRoute(BaseRoute[DeviceLink]):
    @abstractmethod
    def staging_buffer(self, resource: Resource, request: Request) -> SharedBuffer: ...

    @abstractmethod
    def exchange(self, resources: Sequence[Resource], buffers: Sequence[SharedBuffer]) -> Exchange: ...

    def handoff(self, links: Sequence[DeviceLink]) -> Handoff:
        return _Handoff(self, links)
