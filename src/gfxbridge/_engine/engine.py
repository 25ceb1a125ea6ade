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
from gfxbridge._engine.batch import Batch
from gfxbridge._engine.leases import Lease, Leases, Recall, first_repeated
from gfxbridge._engine.lock import CallLock
from gfxbridge._engine.teardown import OpenLinks
from gfxbridge._routes.base import Link, Request
from gfxbridge._routes.choice import Router

_MOST_BATCHES = 256
_NEVER_TRIMMED_BYTES = 4 << 20

T = TypeVar("T")
Links = tuple[Link, ...]
# For each link, whether kernels use its memory as an image; None for what each one asked for.
Forms = tuple[bool, ...] | None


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
        self._batches: dict[tuple[Links, Forms], Batch] = {}
        self._quick_checks: dict[Links, Callable[[], bool] | None] = {}
        self._unused: set[Link] = set()
        self._is_closing = False
        self.require_open = self._lock.require_open
        process.register(self)

    def share(
        self, open_resource: Callable[[Graphics], Resource], request: Request, beside: Link | None = None
    ) -> Link:
        """Link the resource that `open_resource` opens, by the fastest route that `request` allows.

        What is made from another link stands `beside` it, and takes its route where it can.
        """
        with self._lock:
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

    def parts(self, root: Link, boxes: list[Box]) -> list[Link]:
        """Links that stand for boxes of a resource, until the next call for that resource."""
        with self._lock:
            self._reach_graphics()
            self._links.require_usable(root)
            self._leases.require([root], held=False)
            self._trim(root)
            return parts.place(self._router, root, boxes, self._retire)

    def new_buffer(self, nbytes: int, request: Request) -> Link:
        with self._lock:
            self._reach_graphics()
            self.compute.require_room(Description("The new buffer", Kind.BUFFER, nbytes))
            self._links.usable.add(link := self._router.link_new_buffer(nbytes, request))
            return link

    def require_usable(self, link: Link) -> None:
        if link.root not in self._links.usable or self._lock.forked:
            self._lock.require_open()
            self._links.require_usable(link)

    def holds(self, link: Link) -> bool:
        """Whether compute has `link`."""
        return link.root in self._leases.held

    def acquire(self, links: Links, queue: Queue, *, load: bool = True, recall: Recall | None = None) -> None:
        """Give all of `links` to compute, or none: with their contents if `load`, and else one way, to be filled."""
        with self._lock:
            batch = self._free_batch(links, None)
            batch.handoff.acquire(queue, load, not load)
            for root in batch.roots:
                self._leases.held[root] = recall

    def release(self, lease: Lease) -> None:
        """Give links back to graphics. If that cannot be reached, raise, and do it at the next call that can."""
        try:
            with self._lock:
                self._release(lease)
        except BaseException:
            self.release_later(lease)
            # After a Ctrl-C, graphics is still within reach.
            self._lock.clean_up(self._release_stranded, wait=False)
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
        self, links: Links, images: Forms, queue: Queue, work: Callable[[], None], load: bool, store: bool
    ) -> None:
        """A whole hand-off around `work`. It goes one way unless it both loads and stores."""
        with self._lock:
            handoff, done = self._free_batch(links, images).handoff, False
            if not load and handoff.fill(queue, work):
                return
            handoff.acquire(queue, load, load != store)
            try:
                work()
                done = True
            finally:
                handoff.release(queue, (store and done,) * len(links))

    def on_graphics_side(self, links: Links, work: Callable[[], T]) -> T:
        """Run graphics work on resources that compute does not hold, once they are known to be unchanged."""
        with self._lock:
            if links not in self._quick_checks:
                self._require_free(links)
                self._quick_checks[links] = self.graphics.quick_check([link.resource for link in links], lent=False)
            is_ready, leases = self._quick_checks[links], self._leases
            if leases.held or self._links.closing or not (is_ready and is_ready()):
                self._require_free(links)
            return work()

    def finish_graphics(self) -> None:
        with self._lock:
            self.graphics.finish()

    def _reach_graphics(self) -> None:
        self.graphics.require_current()
        if self._leases.stranded:
            self._release_stranded()

    def _require_free(self, links: Sequence[Link]) -> None:
        """Raise unless `links` may be acquired now."""
        self._reach_graphics()
        for link in links:
            self._links.require_usable(link)
        if repeated := first_repeated(links):
            raise OwnershipError(f"{repeated.description.label} is in the batch twice. List it once.")
        self._leases.require(links, held=False)
        for link in links:
            link.resource.check()

    def _free_batch(self, links: Links, images: Forms) -> Batch:
        batch = self._batches.get((links, images))
        if batch and not (self._leases.held or self._links.closing) and batch.is_ready():
            return batch
        self._require_free(links)
        return self._batch(links, images)

    def _batch(self, links: Links, images: Forms) -> Batch:
        batch = self._batches.get((links, images))
        if batch is None:
            if len(self._batches) >= _MOST_BATCHES:
                self._batches.clear()
            self._unused.difference_update(links)
            batch = self._batches[links, images] = Batch(links, images or [link.request.image for link in links])
        return batch

    def _release(self, lease: Lease) -> None:
        links, queue, store = lease
        batch = self._batches.get((links, None))
        is_unchanged = batch and not self._leases.stranded and batch.is_still_ready()
        if not is_unchanged:
            self._reach_graphics()
        self._leases.require(links, held=True)
        batch = batch or self._batch(links, None)
        self._leases.end(links)
        if self._links.closing:
            self._lock.clean_up(self._sweep, wait=False)
        if is_unchanged:
            batch.handoff.release(queue, store)
        else:
            batch.check_and_release(queue, store)

    def _release_stranded(self) -> None:
        # Clean-ups run on whichever thread has the lock.
        while self._leases.stranded and self.graphics.is_current():
            with suppress(InteropError):
                self._release(self._leases.stranded.popleft())

    def _trim(self, link: Link) -> None:
        """A large resource that is used only through parts or frames needs no staging of its own."""
        if link in self._unused and self._links.wait_for_compute():
            self._unused.remove(link)
            link.trim()

    def _retire(self, part: Link) -> None:
        self._forget([part.root])
        self._links.free([part])

    def _forget(self, roots: list[Link]) -> None:
        gone = set(roots)
        self._unused -= gone
        self._batches = {key: batch for key, batch in self._batches.items() if gone.isdisjoint(batch.roots)}
        self._quick_checks = {links: check for links, check in self._quick_checks.items() if gone.isdisjoint(links)}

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
        links = [link for link in self._links.closing if link not in self._leases.held]
        is_last = self._is_closing and len(links) == len(self._links.closing) and not self._lock.closed
        if not (links or is_last):
            return
        self._forget(links)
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
