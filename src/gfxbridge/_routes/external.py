"""One exportable allocation that both sides import, ordered by shared semaphores."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from typing import Any, NamedTuple

from gfxbridge._core.compute import Compute, ComputeImporter, Memory, Queue, Semaphore
from gfxbridge._core.errors import InteropError, RouteError
from gfxbridge._core.graphics import Graphics, GraphicsImporter, Resource
from gfxbridge._core.records import Kind
from gfxbridge._routes import vulkan
from gfxbridge._routes.base import Copies, Handoff, Passage, Request, Transport
from gfxbridge._routes.proof import SAMPLE_BYTES, round_trip


class _Sides(NamedTuple):
    graphics: GraphicsImporter
    compute: ComputeImporter[Any]
    exporter: vulkan.Exporter


class _Signal(NamedTuple):
    """One binary semaphore, as each side knows it."""

    graphics: int
    compute: Semaphore[Any]


class _Signals(NamedTuple):
    to_compute: _Signal
    to_graphics: _Signal


class _Passage(Passage):
    def __init__(self, route: "External", resource: Resource, buffer: Resource, memory: Memory[Any]) -> None:
        super().__init__(resource, memory)
        self.route = route
        self.buffer = buffer
        # A binary semaphore may not be signalled twice in a row, so batches that can be held at the
        # same time need their own. A batch uses those of its first member.
        self.signals: _Signals | None = None
        self._spoiled: list[_Signals] = []

    def drop_signals(self, queue: Queue) -> None:
        """After a failure they may be out of step. Until there are new ones, the host does the waiting."""
        if self.signals:
            self._spoiled.append(self.signals)
            self.signals = None
            with suppress(InteropError):
                queue.finish()

    def close(self) -> None:
        super().close()
        if self.buffer is not self.resource:
            self.buffer.close()
        for signals in self._spoiled:
            self.route.delete_signals(signals)
        if self.signals:
            self.route.give_back(self.signals)


class _Handoff(Handoff):
    def __init__(self, graphics: Graphics, sides: _Sides, passages: Sequence[_Passage]) -> None:
        self._graphics = graphics
        self._crossing = sides.graphics.crossing([(p.resource, p.buffer) for p in passages])
        self._turnstile = sides.compute.turnstile([p.memory for p in passages])
        self._first = passages[0]
        self._nothing = [False] * len(passages)

    def acquire(self, queue: Queue, load: bool) -> None:
        first = self._first
        if first.signals is None:
            first.signals = first.route.take_signals()
        if first.signals:
            signal = first.signals.to_compute
            try:
                self._crossing.give(load, signal.graphics)
                signal.compute.wait(queue)
            except BaseException:
                first.drop_signals(queue)
                raise
        else:
            self._crossing.give(load)
            self._graphics.finish()
        if self._turnstile:
            try:
                self._turnstile.acquire(queue)
            except BaseException:
                self._return(queue, self._nothing)
                raise

    def release(self, queue: Queue, store: Sequence[bool]) -> None:
        try:
            if self._turnstile:
                self._turnstile.release(queue)
        except InteropError:
            # Graphics may not read what compute still holds.
            store = self._nothing
            raise
        finally:
            self._return(queue, store)

    def _return(self, queue: Queue, store: Sequence[bool]) -> None:
        if signals := self._first.signals:
            signal = signals.to_graphics
            try:
                signal.compute.signal(queue)
                self._crossing.take(store, signal.graphics)
            except BaseException:
                self._first.drop_signals(queue)
                raise
        else:
            queue.finish()
            self._crossing.take(store)


class External(Transport[_Passage]):
    name = "external"
    summary = "both sides import one allocation on the GPU"

    def __init__(self, graphics: Graphics, compute: Compute[Any]) -> None:
        super().__init__(graphics, compute)
        # Semaphores are slow to import, so those of closed resources are used again.
        self._spares: list[_Signals] = []

    @cached_property
    def _sides(self) -> _Sides:
        if self.graphics.mover is None:
            raise RouteError("it serves only OpenGL")
        compute = self.compute.importer()
        self.require_one_device()
        graphics = self.graphics.importer()
        sides = _Sides(graphics, compute, vulkan.exporter(graphics.device_uuid, graphics.driver_uuid))
        # Made now, so that a driver that refuses semaphores is found out while another route can be taken.
        self._spares += filter(None, [self._new_signals(sides)])
        return sides

    @cached_property
    def _fault(self) -> str | None:
        """Descriptors are opaque, so a driver that is not the exporter's might accept one and misread it."""
        sides = self._sides
        if sides.compute.is_compatible(sides.graphics.driver_uuid):
            return None
        with (
            closing(self.graphics.create_buffer(SAMPLE_BYTES)) as sample,
            closing(_Passage(self, sample, *self._import(SAMPLE_BYTES, SAMPLE_BYTES))) as passage,
        ):
            try:
                round_trip(self.graphics, self.compute, sample, passage.memory, self.handoff([passage]))
            except RouteError as fault:
                return str(fault)
        return None

    def _new_signals(self, sides: _Sides) -> _Signals | None:
        if not all(side.has_semaphores for side in sides):
            return None
        with ExitStack() as undo:
            made = []
            for _ in _Signals._fields:
                with sides.exporter.semaphore() as export:
                    graphics = sides.graphics.import_semaphore(export())
                    undo.callback(sides.graphics.delete_semaphore, graphics)
                    compute = sides.compute.import_semaphore(export())
                    undo.callback(compute.close)
                made.append(_Signal(graphics, compute))
            undo.pop_all()
        return _Signals(*made)

    def take_signals(self) -> _Signals | None:
        return self._spares.pop() if self._spares else self._new_signals(self._sides)

    def give_back(self, signals: _Signals) -> None:
        self._spares.append(signals)

    def delete_signals(self, signals: _Signals) -> None:
        for signal in signals:
            signal.compute.close()
            self._sides.graphics.delete_semaphore(signal.graphics)

    def copies(self, resource: Resource, request: Request) -> Copies:
        return "host" if request.image and resource.description.kind == Kind.IMAGE_1D_ARRAY else "device"

    def open(self, resource: Resource, request: Request) -> _Passage:
        padded = self._sides.graphics.buffer_bytes(resource)
        if self._fault:
            raise RouteError(self._fault)
        return _Passage(self, resource, *self._import(resource.description.nbytes, padded))

    def allocate(self, nbytes: int) -> _Passage:
        if self._fault:
            raise RouteError(self._fault)
        buffer, memory = self._import(nbytes, nbytes)
        return _Passage(self, buffer, buffer, memory)

    def _import(self, nbytes: int, padded: int) -> tuple[Resource, Memory[Any]]:
        sides = self._sides
        with ExitStack() as undo:
            with sides.exporter.memory(padded) as export:
                buffer = sides.graphics.import_buffer(export(), padded)
                undo.callback(buffer.close)
                memory = sides.compute.import_memory(export(), nbytes)
                undo.callback(memory.close)
            undo.pop_all()
        return buffer, memory

    def handoff(self, passages: Sequence[_Passage]) -> Handoff:
        return _Handoff(self.graphics, self._sides, passages)

    def close(self) -> None:
        while self._spares:
            self.delete_signals(self._spares.pop())
