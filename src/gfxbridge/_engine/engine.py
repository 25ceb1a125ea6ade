"""The engine under every front: one graphics side, one compute side, and the links between them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from gfxbridge._core.compute import Compute, Queue
from gfxbridge._core.errors import InteropError, OwnershipError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.records import Description, Kind
from gfxbridge._core.resource import Resource
from gfxbridge._engine import process
from gfxbridge._engine.batch import Batch
from gfxbridge._engine.leases import Lease, Leases, Recall, first_repeated
from gfxbridge._engine.lock import CallLock
from gfxbridge._engine.teardown import OpenLinks
from gfxbridge._routes.base import Link, Request
from gfxbridge._routes.choice import Router

_MOST_BATCHES = 256

Links = tuple[Link, ...]


class Engine:
    """Takes over `graphics` and `compute`. Closing works on any thread; the rest needs the graphics one."""

    def __init__(self, graphics: Graphics, compute: Compute[Any]) -> None:
        self.graphics = graphics
        self.compute = compute
        self.on_close: list[Callable[[], object]] = []
        self._router = Router(graphics, compute)
        self._lock = CallLock(graphics)
        self._links = OpenLinks(compute)
        self._leases = Leases()
        self._batches: dict[tuple[Links, tuple[bool, ...] | None], Batch] = {}
        self._is_closing = False
        self.require_open = self._lock.require_open
        process.register(self)

    def share(self, open_resource: Callable[[Graphics], Resource], request: Request) -> Link:
        """Link the resource that `open_resource` opens, by the fastest route that `request` allows."""
        with self._lock:
            self._reach_graphics()
            resource = open_resource(self.graphics)
            try:
                link = self._router.link(resource, request)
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
            return link

    def new_buffer(self, nbytes: int, request: Request) -> Link:
        with self._lock:
            self._reach_graphics()
            self.compute.require_room(Description("The new buffer", Kind.BUFFER, nbytes))
            self._links.usable.add(link := self._router.link_new_buffer(nbytes, request))
            return link

    def require_usable(self, link: Link) -> None:
        self._lock.require_open()
        self._links.require_usable(link)

    def holds(self, link: Link) -> bool:
        """Whether compute has `link`."""
        return link in self._leases.held

    def acquire(self, links: Links, queue: Queue, *, load: bool = True, recall: Recall | None = None) -> None:
        """Give all of `links` to compute, or none, with their contents if `load`."""
        with self._lock:
            handoff = self._free_batch(links, None).handoff
            handoff.acquire(queue, load)
            self._leases.held.update(dict.fromkeys(links, recall))

    def release(self, lease: Lease) -> None:
        """Give links back to graphics. If that cannot be reached, raise, and do it at the next call that can."""
        try:
            with self._lock:
                self._reach_graphics()
                self._release(lease)
        except BaseException:
            self.release_later(lease)
            raise

    def release_later(self, lease: Lease) -> None:
        held = self._leases.still_held(lease)
        if self._lock.forked or not held:
            return
        if self.graphics.is_gone():
            self._leases.end(held.links)
            self._lock.clean_up(self._sweep, wait=False)
        else:
            self._leases.stranded.append(held)

    def transfer(
        self, links: Links, images: tuple[bool, ...], queue: Queue, work: Callable[[], None], *, writes: bool
    ) -> None:
        """A whole hand-off around `work`, which only fills the links' memory if it `writes`, and else only reads it.

        `images` says for each link which form of its memory `work` uses.
        """
        with self._lock:
            handoff, done = self._free_batch(links, images).handoff, False
            handoff.acquire(queue, not writes)
            try:
                work()
                done = True
            finally:
                handoff.release(queue, (writes and done,) * len(links))

    def finish_graphics(self) -> None:
        with self._lock:
            self.graphics.finish()

    def _reach_graphics(self) -> None:
        self.graphics.require_current()
        if self._leases.stranded:
            self._release_stranded()

    def _free_batch(self, links: Links, images: tuple[bool, ...] | None) -> Batch:
        """The batch of links that may be acquired now."""
        self._reach_graphics()
        for link in links:
            self._links.require_usable(link)
        batch = self._batch(links, images)
        self._leases.require(links, held=False)
        batch.check()
        return batch

    def _batch(self, links: Links, images: tuple[bool, ...] | None) -> Batch:
        batch = self._batches.get((links, images))
        if batch is None:
            if repeated := first_repeated(links):
                raise OwnershipError(f"{repeated.description.label} is in the batch twice. List it once.")
            if len(self._batches) >= _MOST_BATCHES:
                self._batches.clear()
            batch = self._batches[links, images] = Batch(links, images or [link.request.image for link in links])
        return batch

    def _release(self, lease: Lease) -> None:
        self._leases.require(lease.links, held=True)
        batch = self._batch(lease.links, None)
        self._leases.end(lease.links)
        if self._links.closing:
            self._lock.clean_up(self._sweep, wait=False)
        batch.check_and_release(lease.queue, lease.store)

    def _release_stranded(self) -> None:
        # Clean-ups run on whichever thread has the lock.
        while self._leases.stranded and self.graphics.is_current():
            with suppress(InteropError):
                self._release(self._leases.stranded.popleft())

    def close(self, link: Link | None = None, *, wait: bool = True) -> None:
        """Close one link or, with None, everything. What compute holds goes at its release.

        A finalizer passes `wait=False`. Any other caller on the graphics thread recalls what is held first.
        """
        try:
            if wait and self._leases.held and not (self._lock.busy or self._lock.forked) and self.graphics.is_current():
                self._recall(link)
        finally:
            self._lock.clean_up(partial(self._start_closing, link), wait=wait)

    def _recall(self, link: Link | None) -> None:
        self._lock.clean_up(self._release_stranded, wait=True)
        for each in [link] if link else list(self._leases.held):
            if recall := self._leases.held.get(each):
                recall(each)

    def _start_closing(self, link: Link | None) -> None:
        if link:
            self._links.start_closing(link)
        else:
            self._is_closing = True
        self._sweep()

    def _sweep(self) -> None:
        for link in list(self._links.usable) if self._is_closing else ():
            self._links.start_closing(link)
        links = self._links.take_unheld(self._leases.held)
        is_last = self._is_closing and not (self._links.closing or self._lock.closed)
        if not (links or is_last):
            return
        gone = set(links)
        self._batches = {key: batch for key, batch in self._batches.items() if gone.isdisjoint(batch.links)}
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
        # The interpreter is about to free contexts and arrays that a kernel may be working in.
        if self.compute.works_in_host_memory:
            self.compute.finish()
        links = [*self._links.usable, *self._links.closing]
        if any(link.route.must_close_before_exit for link in links) and self.graphics.is_current():
            self.close(wait=False)

    def disown(self) -> None:
        self._lock.forked = True
