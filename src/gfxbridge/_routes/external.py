"""One allocation that graphics exports and compute imports, ordered by shared semaphores."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from typing import Any, NamedTuple

from gfxbridge._core.compute import Compute, Importer, Queue, Semaphore
from gfxbridge._core.errors import InteropError, RouteError
from gfxbridge._core.graphics import Exporter, Graphics, GraphicsSemaphore
from gfxbridge._core.records import Copies, Kind
from gfxbridge._core.resource import Resource
from gfxbridge._routes.base import BaseRoute, Handoff, Link, Request
from gfxbridge._routes.proof import SAMPLE_BYTES, round_trip


class _Semaphores(NamedTuple):
    """Two binary semaphores, one for each direction, as each side knows them."""

    graphics_signals: GraphicsSemaphore
    compute_waits: Semaphore[Any]
    graphics_waits: GraphicsSemaphore
    compute_signals: Semaphore[Any]

    def close(self) -> None:
        for semaphore in reversed(self):
            semaphore.close()


class _Link(Link):
    """With no `resource`, the exported buffer is the resource."""

    route: "External"

    def __init__(self, route: "External", resource: Resource | None, request: Request, nbytes: int) -> None:
        padded = route.graphics.staging_bytes(resource) if resource else nbytes
        with ExitStack() as undo:
            with route.exporter.buffer(padded) as (self.buffer, export):
                self.memory = route.importer.import_memory(export(), nbytes)
                undo.callback(self.memory.close)
            undo.pop_all()
        super().__init__(route, resource or self.buffer, request)
        # A binary semaphore may not be signalled twice in a row, so batches that can be held at the
        # same time need their own. A batch uses those of its first member.
        self.semaphores: _Semaphores | None = None

    def drop_semaphores(self, queue: Queue) -> None:
        """After a failure they may be out of step. Until there are new ones, the host does the waiting."""
        if self.semaphores:
            self.on_close.append(self.semaphores.close)
            self.semaphores = None
            with suppress(InteropError):
                queue.finish()

    def free(self) -> None:
        super().free()
        if self.buffer is not self.resource:
            self.buffer.close()
        if self.semaphores:
            self.route.spare_semaphores.append(self.semaphores)


class _Handoff(Handoff):
    def __init__(self, route: "External", links: Sequence[_Link]) -> None:
        self._route = route
        self._copy = route.graphics.staging_copy([(link.resource, link.buffer) for link in links])
        self._objects = route.importer.acquire_list([link.memory for link in links])
        self._first = links[0]
        self._nothing = (False,) * len(links)

    def acquire(self, queue: Queue, load: bool) -> None:
        first = self._first
        if first.semaphores is None:
            first.semaphores = self._route.take_semaphores()
        if semaphores := first.semaphores:
            try:
                self._copy.run(None, (), load, semaphores.graphics_signals)
                semaphores.compute_waits.wait(queue)
            except BaseException:
                first.drop_semaphores(queue)
                raise
        else:
            self._copy.run(None, (), load, None)
            self._route.graphics.finish()
        if self._objects:
            try:
                self._objects.acquire(queue)
            except BaseException:
                self._return(queue, self._nothing)
                raise

    def release(self, queue: Queue, store: tuple[bool, ...]) -> None:
        try:
            if self._objects:
                self._objects.release(queue)
        except InteropError:
            # Graphics may not read what compute still holds.
            store = self._nothing
            raise
        finally:
            self._return(queue, store)

    def _return(self, queue: Queue, store: tuple[bool, ...]) -> None:
        if semaphores := self._first.semaphores:
            try:
                semaphores.compute_signals.signal(queue)
                self._copy.run(semaphores.graphics_waits, store, False, None)
            except BaseException:
                self._first.drop_semaphores(queue)
                raise
        else:
            queue.finish()
            self._copy.run(None, store, False, None)


class External(BaseRoute[_Link]):
    name = "external"
    summary = "both sides import one allocation on the GPU"
    is_asynchronous = True

    def __init__(self, graphics: Graphics, compute: Compute[Any]) -> None:
        super().__init__(graphics, compute)
        # Semaphores are slow to import, so those of closed resources are used again.
        self.spare_semaphores: list[_Semaphores] = []

    @cached_property
    def importer(self) -> Importer[Any]:
        return self.compute.importer()

    @cached_property
    def exporter(self) -> Exporter:
        self.require_one_device()
        exporter = self.graphics.exporter()
        self.must_close_before_exit = exporter.must_close_before_exit
        return exporter

    @cached_property
    def _fault(self) -> str | None:
        """Descriptors are opaque, so a driver that is not the exporter's might accept one and misread it."""
        # Made now, so that a driver that refuses semaphores is found out while another route can be taken.
        self.spare_semaphores += filter(None, [self.take_semaphores()])
        if self.importer.is_compatible(self.exporter.driver_uuid):
            return None
        with closing(self.graphics.create_buffer(SAMPLE_BYTES)) as sample:
            try:
                round_trip(_Link(self, sample, Request(), SAMPLE_BYTES))
            except RouteError as fault:
                return str(fault)
        return None

    def take_semaphores(self) -> _Semaphores | None:
        if self.spare_semaphores:
            return self.spare_semaphores.pop()
        if not all([self.importer.has_semaphores, self.exporter.has_semaphores]):
            return None
        made: list[Any] = []
        with ExitStack() as undo:
            for _ in range(2):
                with self.exporter.semaphore() as (graphics, export):
                    made += graphics, self.importer.import_semaphore(export())
                for semaphore in made[-2:]:
                    undo.callback(semaphore.close)
            undo.pop_all()
        return _Semaphores(*made)

    def copies(self, resource: Resource, request: Request) -> Copies:
        return "host" if request.image and resource.description.kind == Kind.IMAGE_1D_ARRAY else "device"

    def link(self, resource: Resource, request: Request) -> _Link:
        return self._link(resource, request, resource.description.nbytes)

    def link_new_buffer(self, nbytes: int, request: Request) -> _Link:
        return self._link(None, request, nbytes)

    def _link(self, resource: Resource | None, request: Request, nbytes: int) -> _Link:
        if not self.graphics.has_staging_buffers:
            raise RouteError(f"it does not serve {self.graphics.native.api}")
        if self._fault:
            raise RouteError(self._fault)
        return _Link(self, resource, request, nbytes)

    def handoff(self, links: Sequence[_Link]) -> Handoff:
        return _Handoff(self, links)

    def close(self) -> None:
        while self.spare_semaphores:
            self.spare_semaphores.pop().close()
