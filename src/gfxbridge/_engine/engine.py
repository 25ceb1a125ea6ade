"""The engine under every front: one graphics side, one compute side, and the links between them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from gfxbridge._core.compute import Compute, Queue
from gfxbridge._core.errors import InteropError, OwnershipError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.records import Box, Description, Kind
from gfxbridge._core.resource import Resource
from gfxbridge._engine import parts, process
from gfxbridge._engine.batch import Batch, Batches, Forms, Links
from gfxbridge._engine.leases import Holder, Lease, Leases, first_repeated
from gfxbridge._engine.lock import CallLock
from gfxbridge._engine.teardown import OpenLinks
from gfxbridge._routes.base import Link, Request
from gfxbridge._routes.choice import Router

_NEVER_TRIMMED_BYTES = 4 << 20

T = TypeVar("T")


class Engine:
    """Takes over `graphics` and `compute`. Closing works on any thread; the rest needs the graphics one.

    A method whose docstring starts with "In a call" runs inside `call`, so that a front can do more under one lock.
    """

    def __init__(self, graphics: Graphics, compute: Compute[Any]) -> None:
        self.graphics = graphics
        self.compute = compute
        self.on_close: list[Callable[[], object]] = []
        self._router = Router(graphics, compute)
        self._lock = CallLock(graphics, self._recover)
        self._links = OpenLinks(compute)
        self._leases = Leases()
        self.holders = self._leases.held
        self._batches = Batches()
        # Noted before a batch starts to change hands, and cleared once it has. An exception leaves it for `_recover`.
        self._under_way: tuple[Batch, Queue] | None = None
        self._unused: set[Link] = set()
        self._is_closing = self._is_exiting = False
        self.call, self.require_open = self._lock.call, self._lock.require_open
        process.register(self)

    def share(
        self, open_resource: Callable[[Graphics], Resource], request: Request, beside: Link | None = None
    ) -> Link:
        """Link the resource that `open_resource` opens, by the fastest route that `request` allows.

        What is made from another link stands `beside` it, and takes its route where it can.
        """
        return self.call(self._share, open_resource, request, beside)

    def _share(self, open_resource: Callable[[Graphics], Resource], request: Request, beside: Link | None) -> Link:
        self._reach_graphics()
        if beside:
            self._require_free([beside])
            self._trim(beside)
        resource = open_resource(self.graphics)
        try:
            link = self._router.link(resource, request, beside)
        except BaseException:
            resource.close()
            raise
        try:
            if request.image:
                link.image_copy(image=True)
        except BaseException:
            link.close()
            raise
        self._links.usable.add(link)
        if link.description.nbytes > _NEVER_TRIMMED_BYTES and not request.image:
            self._unused.add(link)
        return link

    def new_buffer(self, nbytes: int, request: Request) -> Link:
        """In a call: a buffer of zeros."""
        self._reach_graphics()
        self.compute.require_room(Description("The new buffer", Kind.BUFFER, nbytes))
        self._links.usable.add(link := self._router.link_new_buffer(nbytes, request))
        return link

    def parts(self, root: Link, boxes: list[Box]) -> list[Link]:
        """In a call: links that stand for boxes of a resource, until the next call for that resource."""
        self.require_usable(root)
        if root in self._leases.held or self._under_way or not boxes:  # Otherwise the hand-off checks this.
            self._reach_graphics([root])
            self._leases.require([root], held=False)
        return parts.place(root, boxes, self._link_part, self._retire)

    def _link_part(self, root: Link, region: Resource) -> Link:
        self._reach_graphics()
        self._trim(root)
        return self._router.link(region, root.request, beside=root)

    def require_usable(self, link: Link) -> None:
        if link.root not in self._links.usable or self._lock.forked:
            self._lock.require_open()
            self._links.require_usable(link)

    def holds(self, link: Link) -> bool:
        """Whether compute has `link`."""
        return link.root in self._leases.held

    def transfer(
        self, links: Links, forms: Forms, queue: Queue, work: Callable[[], T], *, load: bool, store: bool = False
    ) -> T:
        """In a call: a whole hand-off around `work`. It goes one way unless it both loads and stores."""
        batch = self._free_batch(links, forms)
        self._under_way = batch, queue
        batch.handoff.acquire(queue, load, load != store)
        result = work()
        batch.handoff.release(queue, (store,) * len(links))
        self._under_way = None
        return result

    def hand_over(self, links: Links, queue: Queue, holder: Holder | None = None, *, load: bool = True) -> None:
        """In a call: give compute all of `links`, or none. Without `load`, they go one way, to be filled."""
        batch = self._free_batch(links, None)
        self._under_way = batch, queue
        batch.handoff.acquire(queue, load, not load)
        for root in batch.roots:
            self._leases.held[root] = holder
        self._under_way = None

    def take_back(self, lease: Lease) -> None:
        """In a call: give links back to graphics. If that cannot be reached, raise, and do it when it can."""
        try:
            self._release(lease)
        except InteropError:
            self.release_later(lease)
            raise

    def acquire(self, links: Links, queue: Queue) -> None:
        self.call(self.hand_over, links, queue)

    def release(self, lease: Lease) -> None:
        try:
            self.call(self._release, lease)
        except BaseException:
            self.release_later(lease)
            self.settle_soon()  # After a Ctrl-C, graphics is still within reach.
            raise

    def release_later(self, lease: Lease) -> None:
        held = self._leases.still_held(lease)
        if self._lock.forked or not held:
            return
        if self.graphics.is_gone():
            self._leases.end(held.links)
            self._lock.clean_up(self._sweep, wait=False)
        else:
            self._leases.strand(held)

    def settle_soon(self, _: object = None) -> None:
        """End the blocks that are over: now, or after the call that is under way."""
        if not self._is_exiting:
            self._lock.clean_up(self._settle, wait=False)

    def on_graphics_side(self, links: Links, work: Callable[[], T]) -> T:
        """In a call: run graphics work on resources that compute does not hold, once they are seen to be unchanged."""
        self._free_batch(links, None)
        return work()

    def finish_graphics(self) -> None:
        self.call(self.graphics.finish)

    def _recover(self) -> None:
        with suppress(InteropError):
            self.graphics.recover()
        self._settle()

    def _settle(self) -> None:
        """Finish what an exception, or a context that was not current, left undone. It may run on any thread."""
        if self._under_way and self.graphics.is_current():
            batch, queue = self._under_way
            self._leases.end(batch.roots)
            # The caller may destroy its queue before a second attempt.
            self._under_way = batch, self.compute.queue
            with suppress(InteropError):
                batch.recover(queue)
            self._under_way = None
        for holder in {holder for holder in self._leases.held.values() if holder and holder.is_over()}:
            with suppress(InteropError):
                holder.end()
        stranded = self._leases.stranded
        while stranded and self.graphics.is_current():
            with suppress(InteropError):
                if lease := self._leases.still_held(stranded[0]):
                    self._release(lease)
            stranded.popleft()
        if self._under_way and self.graphics.is_current():
            self._settle()  # One of those releases failed.

    def _reach_graphics(self, wanted: Sequence[Link] = ()) -> None:
        self.graphics.require_current()
        # A second Ctrl-C can leave a block that is over still holding its links.
        if self._leases.stranded or self._under_way or any(map(self.holds, wanted)):
            self._settle()

    def _require_free(self, links: Sequence[Link]) -> None:
        """Raise unless `links` may be acquired now."""
        self._reach_graphics(links)
        for link in links:
            self._links.require_usable(link)
        if repeated := first_repeated(links):
            raise OwnershipError(f"{repeated.description.label} is in the batch twice. List it once.")
        self._leases.require(links, held=False)
        for link in links:
            link.resource.check()

    def _free_batch(self, links: Links, forms: Forms) -> Batch:
        batch, leases = self._batches.get((links, forms)), self._leases
        if batch and not (leases.held or leases.stranded or self._under_way or self._links.closing):  # noqa: SIM102
            if batch.is_ready():
                return batch
        self._require_free(links)
        return batch or self._new_batch(links, forms)

    def _new_batch(self, links: Links, forms: Forms) -> Batch:
        return self._batches.add(Batch(links, forms, self._unused.discard), len(self._links.usable))

    def _release(self, lease: Lease) -> None:
        links, queue, store = lease
        batch = self._batches.get((links, None))
        is_unchanged = batch and batch.is_still_ready()
        if not is_unchanged:
            self.graphics.require_current()
        self._leases.require(links, held=True)
        batch = batch or self._new_batch(links, None)
        self._under_way = batch, queue
        self._leases.end(links)
        if self._links.closing:
            self._lock.clean_up(self._sweep, wait=False)
        if is_unchanged:
            batch.handoff.release(queue, store)
        else:
            batch.check_and_release(queue, store)
        self._under_way = None

    def _trim(self, link: Link) -> None:
        """A large resource that is used only through parts or frames needs no staging of its own."""
        if link in self._unused and self._links.wait_for_compute():
            self._unused.remove(link)
            link.trim()

    def _retire(self, part: Link) -> None:
        self._batches.forget(part)
        self._links.free([part])

    def close(self, link: Link | None = None, *, wait: bool = True) -> None:
        """Close one link or, with None, everything. What compute holds goes at its release.

        A finalizer passes `wait=False`. Any other caller on the graphics thread ends the blocks on it first.
        """
        try:
            if wait and self._leases.held and not (self._lock.busy or self._lock.forked) and self.graphics.is_current():
                self.call(self._recall, link)
        finally:
            self._lock.clean_up(partial(self._start_closing, link), wait=wait)

    def _recall(self, link: Link | None) -> None:
        self._settle()
        for each in [link] if link else list(self._leases.held):
            if holder := self._leases.held.get(each):
                holder.end(each)

    def _start_closing(self, link: Link | None) -> None:
        if link:
            self._links.start_closing(link)
        else:
            self._is_closing = True
        self._sweep()

    def _sweep(self) -> None:
        for link in list(self._links.usable) if self._is_closing else ():
            self._links.start_closing(link)
        links = [link for link in self._links.closing if link not in self._leases.held]
        is_last = self._is_closing and len(links) == len(self._links.closing) and not self._lock.closed
        if not (links or is_last):
            return
        if self._under_way:
            self._settle()
        if self._under_way and not set(links).isdisjoint(self._under_way[0].roots):
            self._under_way = None
        for link in links:
            self._unused.discard(link)
            for each in link, *link.parts:
                self._batches.forget(each)
        is_idle = self._links.free(links)
        if is_last:
            self._lock.closed = True
            process.open_engines.remove(self)
            if is_idle:
                for part in (*self.on_close, self._router.close, self.compute.close, self.graphics.close):
                    part()
            else:
                process.never_freed.append(self)

    def prepare_for_exit(self) -> None:
        self._is_exiting = True
        # The interpreter is about to free contexts and arrays that a kernel may be working in.
        if self.compute.works_in_host_memory:
            self.compute.finish()
        links = [*self._links.usable, *self._links.closing]
        if any(link.route.must_close_before_exit for link in links):
            self.graphics.reach_at_exit(partial(self.close, wait=False))

    def disown(self) -> None:
        self._lock.forked = True
