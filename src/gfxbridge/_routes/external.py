"""One allocation that graphics exports and compute imports, ordered by shared semaphores."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from typing import Any, NamedTuple

from gfxbridge._core.compute import Compute, Importer, Queue, Semaphore
from gfxbridge._core.errors import RouteError
from gfxbridge._core.graphics import Exporter, Graphics, GraphicsSemaphore
from gfxbridge._core.records import Copies, Kind
from gfxbridge._core.resource import Resource
from gfxbridge._routes.base import Request
from gfxbridge._routes.device import DeviceLink, DeviceRoute
from gfxbridge._routes.exchange import Exchange, SharedBuffer
from gfxbridge._routes.proof import SAMPLE_BYTES, round_trip

# Room for both staging buffers of a 4K texture.
_MOST_SPARES, _SPARE_BYTES = 16, 64 << 20


class _Semaphores(NamedTuple):
    """Two binary semaphores, one for each direction, as each side knows them."""

    graphics_signals: GraphicsSemaphore
    compute_waits: Semaphore[Any]
    graphics_waits: GraphicsSemaphore
    compute_signals: Semaphore[Any]

    def close(self) -> None:
        for semaphore in reversed(self):
            semaphore.close()


class _ImportedBuffer(SharedBuffer):
    def __init__(self, route: "External", nbytes: int, padded: int, *, is_staging: bool) -> None:
        with ExitStack() as undo:
            with route.exporter.buffer(padded) as (buffer, export):
                memory = route.importer.import_memory(export(), nbytes)
                undo.callback(memory.close)
            undo.pop_all()
        super().__init__(buffer, memory, is_staging=is_staging)
        self.sizes, self._route = (nbytes, padded), route
        # A binary semaphore may not be signalled twice in a row, so buffers that can be in use at the same time
        # need their own. An exchange uses those of its first buffer.
        self.semaphores: _Semaphores | None = None
        self.spoiled: _Semaphores | None = None

    def spoil_semaphores(self) -> None:
        """They are out of step, or may be. Until there are new ones, the host does the waiting."""
        self.spoiled, self.semaphores = self.semaphores or self.spoiled, None

    def close_spoiled(self) -> None:
        spoiled, self.spoiled = self.spoiled, None
        if spoiled:
            spoiled.close()

    def free(self) -> None:
        semaphores, self.semaphores = self.semaphores, None
        self._route.spare_semaphores += filter(None, [semaphores])
        self.close_spoiled()
        if not self._route.set_aside(self):
            super().free()


class _SemaphoreOrdered(Exchange):
    def __init__(self, route: "External", resources: Sequence[Resource], buffers: Sequence[SharedBuffer]) -> None:
        super().__init__(route, resources, buffers, route.importer.acquire_list([each.memory for each in buffers]))
        assert isinstance(buffers[0], _ImportedBuffer)
        self._route, self._first = route, buffers[0]

    def recover(self, queue: Queue) -> None:
        self._take_over(queue)
        if self._first.semaphores:
            # No driver can be asked whether a signal or a wait was issued.
            self.pending = None
            self._first.spoil_semaphores()
        super().recover(queue)

    def abandon(self, then: Callable[[], None]) -> None:
        if self.pending:
            self._first.spoil_semaphores()
        super().abandon(then)

    def _lend(self, queue: Queue, load: bool, early: bool) -> None:
        first = self._first
        if not first.semaphores and self._route.has_semaphores:
            super()._reclaim(queue)
            if first.spoiled:
                self._graphics.finish()
                first.close_spoiled()
            first.semaphores = self._route.take_semaphores()
        if first.semaphores:
            self._advance(queue, first.semaphores, (), load, True)
        else:
            super()._lend(queue, load, early)

    def _claim(self, queue: Queue) -> None:
        if semaphores := self._first.semaphores:
            semaphores.compute_waits.wait(queue)
            self.pending = None
            if self._objects:
                self._acquire_objects(queue)
        else:
            is_lent_early = self._fence is not None
            super()._claim(queue)
            if not is_lent_early:
                self._route.importer.wake(queue)

    def _note_left(self, queue: Queue) -> None:
        if semaphores := self._first.semaphores:
            semaphores.compute_signals.signal(queue)
            self.pending = "left"
        else:
            super()._note_left(queue)

    def _reclaim(self, queue: Queue) -> None:
        if semaphores := self._first.semaphores:
            self._advance(queue, semaphores, (), False, False)
        else:
            super()._reclaim(queue)

    def _return(self, queue: Queue, store: tuple[bool, ...], lends: bool) -> None:
        if semaphores := self._first.semaphores:
            self._leave(queue)
            self._advance(queue, semaphores, store, False, lends)
        else:
            super()._return(queue, store, lends)

    def _advance(self, queue: Queue, semaphores: _Semaphores, store: tuple[bool, ...], load: bool, lends: bool) -> None:
        """Reclaim the buffers, copy, and lend them again if `lends`, all in one submission of graphics."""
        if self.pending == "lent":
            # Only a wait takes a signal back.
            semaphores.compute_waits.wait(queue)
            self._note_left(queue)
        wait = semaphores.graphics_waits if self.pending else None
        self._copy(wait, store, load, semaphores.graphics_signals if lends else None)
        self.pending = "lent" if lends else None


class External(DeviceRoute):
    name = "external"
    summary = "both sides import one allocation on the GPU"
    is_asynchronous = True

    def __init__(self, graphics: Graphics, compute: Compute[Any]) -> None:
        super().__init__(graphics, compute)
        # Semaphores are slow to import, so those of closed resources are used again.
        self.spare_semaphores: list[_Semaphores] = []
        self._spare_buffers: list[_ImportedBuffer] = []  # oldest first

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
    def has_semaphores(self) -> bool:
        return all([self.importer.has_semaphores, self.exporter.has_semaphores])

    @cached_property
    def _fault(self) -> str | None:
        """Descriptors are opaque, so a driver that is not the exporter's might accept one and misread it."""
        # Made now, so that a driver that refuses semaphores is found out while another route can be taken.
        self.spare_semaphores += filter(None, [self.take_semaphores()])
        if self.importer.is_compatible(self.exporter.driver_uuid):
            return None
        with closing(self.graphics.create_buffer(SAMPLE_BYTES)) as sample:
            try:
                round_trip(DeviceLink(self, sample, Request(), self.staging_buffer(sample, Request())))
            except RouteError as fault:
                return str(fault)
        return None

    def take_semaphores(self) -> _Semaphores | None:
        if self.spare_semaphores:
            return self.spare_semaphores.pop()
        if not self.has_semaphores:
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

    def link(self, resource: Resource, request: Request) -> DeviceLink:
        self._require_sound()
        return DeviceLink(self, resource, request, self.staging_buffer(resource, request))

    def link_new_buffer(self, nbytes: int, request: Request) -> DeviceLink:
        self._require_sound()
        buffer = _ImportedBuffer(self, nbytes, nbytes, is_staging=False)
        return DeviceLink(self, buffer.resource, request, buffer)

    def _require_sound(self) -> None:
        if not self.graphics.has_staging_buffers:
            raise RouteError(f"it does not serve {self.graphics.native.api}")
        if self._fault:
            raise RouteError(self._fault)

    def staging_buffer(self, resource: Resource, request: Request) -> SharedBuffer:
        sizes = resource.capacity, self.graphics.staging_bytes(resource)
        for spare in self._spare_buffers:
            if spare.sizes == sizes and not spare.keeper():
                self._spare_buffers.remove(spare)
                return spare
        return _ImportedBuffer(self, *sizes, is_staging=True)

    def set_aside(self, buffer: _ImportedBuffer) -> bool:
        """Keep a closed resource's staging buffer for the next one, where each new import would leak."""
        spares = self._spare_buffers
        if not (self.importer.leaks and buffer.is_staging and buffer.sizes[1] <= _SPARE_BYTES):
            return False
        spares.append(buffer)
        while len(spares) > _MOST_SPARES or sum(each.sizes[1] for each in spares) > _SPARE_BYTES:
            SharedBuffer.free(spares.pop(0))
        return True

    def exchange(self, resources: Sequence[Resource], buffers: Sequence[SharedBuffer]) -> Exchange:
        return _SemaphoreOrdered(self, resources, buffers)

    def close(self) -> None:
        while self._spare_buffers:
            SharedBuffer.free(self._spare_buffers.pop())
        while self.spare_semaphores:
            self.spare_semaphores.pop().close()
