"""Every context, memory object and event that we answer for, and when each one ends."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from gfxbridge._compute.opencl.api import MEM_FLAGS
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._compute.opencl.memory import handle_of
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError, ContextError, InteropError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.records import Access
from gfxbridge._core.resource import Resource
from gfxbridge._engine.leases import Lease
from gfxbridge._ffi import U32
from gfxbridge._khronos.calls import Calls
from gfxbridge._khronos.connection import GraphicsConnection
from gfxbridge._khronos.extension import SharingExtension
from gfxbridge._khronos.properties import Properties
from gfxbridge._khronos.records import Event, Observer, Outcome, Record, SharedObject, SharingContext
from gfxbridge._routes.base import Request

_ACCESS: dict[int, Access] = {0: "rw", MEM_FLAGS["rw"]: "rw", MEM_FLAGS["w"]: "w", MEM_FLAGS["r"]: "r"}
_EVENTS_BETWEEN_SWEEPS = 16


def open_connection(
    extension: SharingExtension, properties: Properties, context: int, devices: Sequence[Device]
) -> GraphicsConnection:
    with unusable_graphics(properties):
        return GraphicsConnection(extension.open_side(properties), context, devices)


@contextmanager
def unusable_graphics(properties: Properties) -> Iterator[None]:
    """Give a graphics context that cannot be used the error code of its key."""
    try:
        yield
    except ContextError as error:
        assert properties.key
        error.code = properties.key.unusable
        raise


class Registry:
    def __init__(
        self,
        api: Calls,
        observer: Observer = lambda handle, change: None,
        find_user_events: Callable[[], None] | None = None,
    ) -> None:
        """PyOpenCL makes user events without us, so its front passes `find_user_events` to search for them."""
        self.api = api
        self.find_user_events = find_user_events
        self.sees_wait_lists = False  # whether `note_wait` hears of every one
        self.records: dict[int, Record] = {}
        self._observer = observer
        self.process = os.getpid()
        self._lock = threading.RLock()
        self._events_until_sweep = _EVENTS_BETWEEN_SWEEPS

    def add(self, record: Record) -> None:
        with self._lock:
            self.records[record.handle] = record
            self._observer(record.handle, 1)

    def _remove(self, record: Record) -> None:
        with self._lock:
            del self.records[record.handle]
            self._observer(record.handle, -1)

    def context(self, handle: int, extension: SharingExtension) -> SharingContext | None:
        """The record of a context made for `extension`, or None if the driver serves that one itself."""
        record = self.records.get(handle)
        if isinstance(record, SharingContext) and record.extension is extension:
            return record
        if record is None and self.driver_shares(handle, extension):
            return None
        raise ContextError(
            f"The OpenCL context was not made for {extension.name}. Give it the graphics context's properties."
        )

    def driver_shares(self, context: int, extension: SharingExtension) -> bool:
        # Never probe by trying: PoCL exits the process.
        return all(extension.name in device.extensions for device in self.api.devices_of(context))

    def driver_calls(self, context: int) -> Calls:
        """The extension functions of a context's own driver."""
        return self.api.extensions_of(self.api.devices_of(context)[0].platform)

    def shared(self, handle: int, extension: SharingExtension) -> SharedObject | None:
        """The record of an object made by `extension`, or None if the driver may have made it itself."""
        record = self.records.get(handle)
        if isinstance(record, SharedObject) and record.context.extension is extension:
            return record
        context = self.api.context_of("memory object", handle)
        if context not in self.records and self.driver_shares(context, extension):
            return None
        raise ArgumentError(
            f"The memory object {handle:#x} was not made through {extension.name}. Pass one that was.",
            extension.foreign_object,
        )

    def hold(self, context: SharingContext) -> GraphicsConnection:
        """Keep a context bound to graphics until `let_go`. If the program has released it, bind it again."""
        assert context.extension
        with self._lock:
            context.users += 1
        try:
            with context.binding_lock:
                if context.connection is None:
                    context.connection = open_connection(
                        context.extension, context.properties, context.handle, context.devices
                    )
                return context.connection
        except BaseException:
            self.let_go(context)
            raise

    def share(
        self,
        context: SharingContext,
        flags: int,
        origin: object,
        open_resource: Callable[[Graphics], Resource],
        *,
        image: bool,
        answers: Mapping[tuple[str, int], bytes],
    ) -> int:
        """A new memory object, with one reference for the caller."""
        if flags not in _ACCESS:
            raise ArgumentError(f"flags is {flags:#x}. Pass one of READ_WRITE, WRITE_ONLY and READ_ONLY.")
        request = Request(_ACCESS[flags] if image else "rw", image=image, fixed_memory=True)
        connection = self.hold(context)
        try:
            link = connection.with_graphics(lambda: connection.engine.share(open_resource, request))
        except BaseException:
            self.let_go(context)
            raise
        handle = handle_of(link.memory_as(image))
        self.api.clRetainMemObject(handle)
        record = SharedObject(handle, context, connection, link, flags or MEM_FLAGS["rw"], origin, answers)
        with self._lock:
            record.twins = context.objects.setdefault(record.source, [])
            record.twins.append(record)
            self.add(record)
        return handle

    def use(self, record: SharedObject) -> None:
        """Keep an object shared until `let_go`."""
        with self._lock:
            record.users += 1

    def let_go(self, record: SharingContext | SharedObject) -> None:
        self._count(record, users=-1)

    def count_reference(self, handle: int, change: int) -> None:
        """The program retained (1) or released (-1) a context or a memory object."""
        record = self.records.get(handle)
        if isinstance(record, SharingContext | SharedObject):
            self._count(record, references=change)

    def _count(self, record: SharingContext | SharedObject, references: int = 0, users: int = 0) -> None:
        with self._lock:
            record.references += references
            record.users += users
            if record.references > 0 or record.users:
                return
            connection = record.connection
            if isinstance(record, SharingContext):
                record.connection = None
        if isinstance(record, SharedObject):
            self._end_object(record)
            return
        if connection:
            connection.close()
        self.sweep()

    def _end_object(self, record: SharedObject) -> None:
        connection, link = record.connection, record.link
        if record.release and connection.can_tidy():
            # Kernels may still be using the object. Enqueue its release, whose `let_go` calls this method again.
            self.use(record)
            with suppress(InteropError):
                record.release()
            record.forget_queue(self.api)
            self.let_go(record)
            return
        record.forget_queue(self.api)
        with self._lock:
            self._remove(record)
            record.twins.remove(record)
            if not record.twins:
                del record.context.objects[record.source]
        connection.engine.release_later(Lease((link,), connection.compute.queue, (record.is_stored,)))
        connection.tidy(lambda: connection.engine.close(link))
        self.let_go(record.context)

    def note_event(self, handle: int, context: int, command: int, outcome: Outcome | None = None) -> None:
        """Remember an event's command type, if its context is ours."""
        with self._lock:
            owner = self.records.get(context)
            if handle in self.records or not isinstance(owner, SharingContext):
                return
            self.api.clRetainEvent(handle)
            self.add(Event(handle, owner, command, outcome))
            if command == CL.COMMAND_USER:
                owner.user_events[handle] = set()
            self._events_until_sweep -= 1
            if self._events_until_sweep > 0:
                return
        self.sweep()

    def unfinished_user_events(self, context: SharingContext) -> set[int]:
        with self._lock:
            known = context.user_events
            context.user_events = {event: known[event] for event in known if self.api.status(event) > 0}
            return set(context.user_events)

    def note_wait(self, context: SharingContext, queue: int, sources: Sequence[int]) -> None:
        """A command in `queue` waits for these user events, or for commands in these queues."""
        with self._lock:
            for event, queues in context.user_events.items():
                if event in sources or not queues.isdisjoint(sources):
                    queues.add(queue)

    def may_be_held_up(self, context: SharingContext, queue: int) -> bool:
        """By a user event. Only wait lists tell: a marker has one status behind that or a slow kernel."""
        with self._lock:
            unfinished = self.unfinished_user_events(context)
            return any(not self.sees_wait_lists or queue in context.user_events[event] for event in unfinished)

    def sweep(self) -> None:
        """Forget the events and idle contexts to which ours is the last reference."""
        api = self.api
        for event in self._take_unwanted(Event, "clGetEventInfo", CL.EVENT_REFERENCE_COUNT):
            api.clReleaseEvent(event)
        for context in self._take_unwanted(SharingContext, "clGetContextInfo", CL.CONTEXT_REFERENCE_COUNT):
            api.clReleaseContext(context)
        self._events_until_sweep = _EVENTS_BETWEEN_SWEEPS + len(self.records)

    def _take_unwanted(self, kind: type[Any], call: str, parameter: int) -> list[int]:
        unwanted = []
        with self._lock:
            for record in [each for each in self.records.values() if type(each) is kind]:
                in_use = isinstance(record, SharingContext) and (record.references > 0 or record.users)
                if not in_use and self.api.scalar(call, record.handle, parameter, U32) == 1:
                    self._remove(record)
                    unwanted.append(record.handle)
                    if isinstance(record, Event):
                        record.context.user_events.pop(record.handle, None)
        return unwanted


def invalid_device(handle: int) -> ArgumentError:
    return ArgumentError(
        f"{handle:#x} is not an OpenCL device that can be used here. Pass devices of one platform.",
        CL.INVALID_DEVICE,
    )
