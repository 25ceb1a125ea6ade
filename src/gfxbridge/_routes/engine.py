"""The engine under every front: one graphics side, one compute side, and the links between them."""

import atexit
import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from gfxbridge._core.compute import Compute, Queue
from gfxbridge._core.errors import ContextError, DeadlineError, InteropError, OutOfMemoryError, OwnershipError
from gfxbridge._core.graphics import Graphics, Resource
from gfxbridge._core.records import Description, Kind
from gfxbridge._routes.base import Request
from gfxbridge._routes.batch import Batch, unavailable
from gfxbridge._routes.choice import Router
from gfxbridge._routes.link import Link

_log = logging.getLogger("gfxbridge")

_MOST_BATCHES = 256

# Open engines stay referenced here: a driver may still be working in their memory.
_open: set["Engine"] = set()
_connected_in: set[int] = set()


def require_unforked() -> None:
    if _connected_in - {os.getpid()}:
        raise ContextError(
            "This process was forked from one that had connected, and drivers do not survive a fork. "
            'Connect in the child only, or start it with the "spawn" method.'
        )


class _Turn:
    """Exclusive use of an engine by a thread that may call graphics."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine

    def __enter__(self) -> None:
        engine = self._engine
        if engine.closed or engine.forked:
            engine.require_usable()
        engine.graphics.require_current()
        if engine.stranded:
            engine.rescue()
        engine.lock.acquire()
        if engine.busy or engine.closed:
            engine.lock.release()
            engine.require_usable()
            raise OwnershipError(
                "The bridge was called in the middle of another of its calls, as by a signal handler "
                "or a __del__. Only close() may be called there."
            )
        engine.busy = True

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        engine = self._engine
        engine.busy = False
        engine.lock.release()
        if engine.chores:
            engine.run_chores(wait=False)
        if kind and issubclass(kind, Exception) and not engine.graphics.is_current():
            # A lost context denies that its objects exist, which is not the cause to report.
            engine.graphics.require_current()


class Engine:
    """Takes over `graphics` and `compute`. Closing works on any thread; the rest needs the graphics one."""

    def __init__(self, graphics: Graphics, compute: Compute[Any]) -> None:
        self.graphics = graphics
        self.compute = compute
        # A finalizer or a signal handler can interrupt the thread that holds the lock, which is then `busy`.
        self.lock = threading.RLock()
        self.busy = False
        self.chores: deque[Callable[[], None]] = deque()
        self.closed = self.forked = False
        self.stranded: deque[tuple[Sequence[Link], Queue, bool]] = deque()
        self.on_close: list[Callable[[], object]] = []
        self._closing = False
        self._router = Router(graphics, compute)
        self._links: set[Link] = set()
        self._batches: dict[object, Batch] = {}
        self._turn = _Turn(self)
        _open.add(self)
        _connected_in.add(os.getpid())

    def require_usable(self) -> None:
        if self.forked:
            require_unforked()
        if self.closed:
            raise OwnershipError("The bridge is closed. Call connect() again.")

    def share(self, open_resource: Callable[[Graphics], Resource], request: Request) -> Link:
        """Link the resource that `open_resource` opens, by the fastest route that `request` allows."""
        with self._turn:
            resource = open_resource(self.graphics)
            try:
                link = self._router.link(resource, request)
            except BaseException:
                resource.close()
                raise
            return self._adopt(link)

    def new_buffer(self, nbytes: int, request: Request) -> Link:
        with self._turn:
            self.compute.require_room(Description("The new buffer", Kind.BUFFER, nbytes))
            return self._adopt(self._router.link_new_buffer(nbytes, request))

    def _adopt(self, link: Link) -> Link:
        try:
            if link.request.image:
                link.mirror(image=True)
        except BaseException:
            link.close_compute_side()
            link.resource.close()
            raise
        self._links.add(link)
        return link

    def acquire(
        self, links: Sequence[Link], queue: Queue, *, load: bool = True, images: Sequence[bool] | None = None
    ) -> None:
        """Give all of `links` to compute, or none. `images` overrides the form that each one asked for."""
        with self._turn:
            self._batch(links, images).acquire(queue, load)

    def release(
        self, links: Sequence[Link], queue: Queue, *, store: bool = True, images: Sequence[bool] | None = None
    ) -> None:
        """Give `links` back to graphics, with what compute wrote if `store`."""
        with self._turn:
            try:
                self._batch(links, images).release(queue, store)
            finally:
                for link in links:
                    if link.closing:
                        self.chores.append(self._sweep)

    def strand(self, links: Sequence[Link], queue: Queue, *, store: bool = True) -> None:
        """Release what is still held of `links` at the next call that can reach graphics, since this one cannot."""
        held = [link for link in links if link.held]
        if self.forked or not held:
            return
        if self.graphics.is_gone():
            for link in held:
                link.held = False
            self._sweep_soon(wait=False)
        else:
            self.stranded.append((held, queue, store))

    def rescue(self) -> None:
        self.chores.append(self._release_stranded)
        self.run_chores(wait=True)

    def _release_stranded(self) -> None:
        self.chores.append(self._sweep)
        # Chores run on whichever thread has the lock.
        while self.stranded and self.graphics.is_current():
            links, queue, store = self.stranded.popleft()
            with suppress(InteropError):
                self._batch(links, None).release(queue, store)

    def _batch(self, links: Sequence[Link], images: Sequence[bool] | None) -> Batch:
        key = (tuple(links), images and tuple(images))
        batch = self._batches.get(key)
        if batch is None:
            for link in links:
                if link.closed:
                    raise unavailable(link)
            if len(self._batches) >= _MOST_BATCHES:
                self._batches.clear()
            batch = self._batches[key] = Batch(key[0], images or [link.request.image for link in links])
        return batch

    def close_link(self, link: Link, *, wait: bool = True) -> None:
        """Free a link now, or at its release if it is held. A finalizer passes `wait=False`."""
        link.closing = True
        self._sweep_soon(wait)

    def close(self, *, wait: bool = True) -> None:
        self._closing = True
        self._sweep_soon(wait)

    def prepare_for_exit(self) -> None:
        # The interpreter is about to free GL contexts and arrays that a kernel may be working in.
        if self.compute.works_in_host_memory:
            self.compute.finish()
        # NVIDIA's EGL crashes at exit if imported objects are left while another thread has a context current.
        if any(link.route.name == "external" for link in list(self._links)) and self.graphics.is_current():
            self.close(wait=False)

    def _sweep_soon(self, wait: bool) -> None:
        if wait and self.stranded:
            self.rescue()
        self.chores.append(self._sweep)
        self.run_chores(wait=wait)

    def run_chores(self, *, wait: bool) -> None:
        while self.chores and not self.forked and self.lock.acquire(blocking=wait):
            if self.busy:
                # The interrupted call runs the chores as it leaves.
                self.lock.release()
                return
            try:
                self.busy = True
                while self.chores:
                    self.chores.popleft()()
            finally:
                self.busy = False
                self.lock.release()

    def _sweep(self) -> None:
        if self.closed:
            return
        for link in self._links if self._closing else ():
            link.closing = True
        doomed = [link for link in self._links if link.closing and not link.held]
        last = self._closing and len(doomed) == len(self._links)
        if not doomed and not last:
            return
        idle = self._wait_for_compute()
        self._batches = {key: b for key, b in self._batches.items() if not any(k.closing for k in b.links)}
        for link in doomed:
            link.closed = True
            self._links.remove(link)
            if idle:
                link.close_compute_side()
                link.resource.close()
            else:
                _in_use_forever.append(link)
        if last:
            self.closed = True
            _open.remove(self)
            if idle:
                for part in (*self.on_close, self._router.close, self.compute.close, self.graphics.close):
                    part()
            else:
                _in_use_forever.append(self)

    def _wait_for_compute(self) -> bool:
        try:
            try:
                self.compute.finish()
            except OutOfMemoryError:
                # It may be the wait itself that failed, with the work still running.
                self.compute.finish()
        except (DeadlineError, OutOfMemoryError) as error:
            _log.warning("Shared memory was not freed, because a kernel may still use it: %s", error)
            return False
        except InteropError as error:
            _log.debug("Compute work failed before close: %s", error)
        return True


_in_use_forever: list[object] = []


@atexit.register
def _prepare_for_exit() -> None:
    for engine in list(_open):
        with suppress(InteropError):
            engine.prepare_for_exit()


def _disown_engines() -> None:
    for engine in _open:
        engine.forked = True
    _in_use_forever.extend(_open)
    _open.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_engines)
