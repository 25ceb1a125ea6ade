"""Acquire and release as OpenCL commands: on the caller's thread where that is safe, else on the worker."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial

from gfxbridge._compute.opencl.queue import Queue
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError, ContextError, InteropError, OwnershipError
from gfxbridge._core.waiting import wait_until
from gfxbridge._engine.leases import Lease, first_repeated
from gfxbridge._ffi import U32
from gfxbridge._khronos import twins, waiting
from gfxbridge._khronos.calls import BARRIER, MARKER, Calls, counted
from gfxbridge._khronos.extension import Command, SharingExtension
from gfxbridge._khronos.records import Event, Outcome, SharedObject, SharingContext
from gfxbridge._khronos.registry import Registry
from gfxbridge._khronos.waiting import QueueMarker
from gfxbridge._khronos.worker import Job, on_worker

_log = logging.getLogger("gfxbridge")


def enqueue(
    registry: Registry,
    extension: SharingExtension,
    command: Command,
    queue: int,
    handles: Sequence[int],
    waits: Sequence[int],
    wants_event: bool = True,
) -> int:
    """Returns the command's event, with one reference for the caller, or 0 if none is wanted."""
    api = registry.api
    owner = api.context_of("command queue", queue)
    for event in waits:
        if api.context_of("event", event) != owner:
            raise ContextError("An event in the wait list belongs to another context than the queue. Leave it out.")
        record = registry.records.get(event)
        if (
            isinstance(record, Event)
            and record.command == CL.COMMAND_GL_FENCE_SYNC_OBJECT_KHR
            and command is not extension.acquire
        ):
            raise ArgumentError("Only an acquire can wait for a GL fence's event. Leave it out.", CL.INVALID_EVENT)
    outcome = None
    if not handles:
        event = api.enqueued(MARKER, queue, waits=waits) if wants_event else 0
    elif context := registry.context(owner, extension):
        objects = [_member(registry, extension, context, handle) for handle in handles]
        acquires = command is extension.acquire
        try:
            if any(record.was_interrupted for record in objects):
                _undo_interrupted(registry, objects, queue, acquires)
            handoff = _Handoff(registry, objects, queue, waits, acquires=acquires)
            handoff.require_owner(extension)
            event, outcome = handoff.submit(wants_event), handoff.outcome
        except KeyboardInterrupt:
            for record in objects:
                record.was_interrupted = True
            raise
    else:
        event = registry.driver_calls(owner).enqueued(command.name, queue, *counted(handles), waits=waits)
        return _deliver(api, event, wants_event)
    if event:
        registry.note_event(event, owner, command.type, outcome)
    return event


def _undo_interrupted(registry: Registry, objects: list[SharedObject], queue: int, acquires: bool) -> None:
    """After a Ctrl-C inside a hand-off, either call may come next. Move the objects to the side where it starts."""
    for record in objects:
        if record.was_interrupted:
            undo = _Handoff(registry, [record], queue, (), acquires=not acquires)
            if undo.will_be_acquired(record) == acquires:
                undo.submit(wants_event=False)
            record.was_interrupted = False


def _release_abandoned(registry: Registry, record: SharedObject) -> None:
    """Hand back an object whose last reference went while it was acquired."""
    _Handoff(registry, [record], record.queue, (), acquires=False).submit(wants_event=False)


def _member(registry: Registry, extension: SharingExtension, context: SharingContext, handle: int) -> SharedObject:
    record = registry.shared(handle, extension)
    if record is None or record.context is not context:
        raise ArgumentError(
            f"The memory object {handle:#x} belongs to another context than the queue. Use a queue of its own.",
            CL.INVALID_CONTEXT,
        )
    return record


def _misuse(extension: SharingExtension, record: SharedObject, acquires: bool, *, is_repeated: bool) -> OwnershipError:
    if is_repeated:
        cure = "The list names it twice: name it once."
    elif acquires:
        cure = f"Call {extension.release.name} after each frame's kernels: graphics sees their results only then."
    else:
        cure = "Acquire it first."
    state, command = ("already", extension.acquire) if acquires else ("not", extension.release)
    return OwnershipError(f"{record.link.description.label} is {state} acquired. {cure}", command.misuse)


def _deliver(api: Calls, event: int, wanted: bool) -> int:
    if not wanted:
        api.clReleaseEvent(event)
    return event if wanted else 0


class _Handoff:
    def __init__(
        self, registry: Registry, objects: list[SharedObject], queue: int, waits: Sequence[int], *, acquires: bool
    ) -> None:
        self._registry, self._api = registry, registry.api
        self._objects, self._links = objects, tuple(record.link for record in objects)
        self._context, self._connection = objects[0].context, objects[0].connection
        self._queue, self._waits, self._acquires = queue, waits, acquires
        self.outcome = Outcome()
        self._earlier = [
            job
            for job in self._connection.jobs
            if job.queue == queue or any(record in job.objects for record in objects)
        ]

    def will_be_acquired(self, record: SharedObject) -> bool:
        """Once the hand-offs that were enqueued earlier are done."""
        return next((job.acquires for job in reversed(self._earlier) if record in job.objects), record.is_acquired)

    def require_owner(self, extension: SharingExtension) -> None:
        """OpenCL reports misuse as a command is enqueued, and not as it runs."""
        repeated = first_repeated(self._links)
        for record in self._objects:
            if self.will_be_acquired(record) == self._acquires or record.link is repeated:
                raise _misuse(extension, record, self._acquires, is_repeated=record.link is repeated)

    def submit(self, wants_event: bool) -> int:
        api = self._api
        is_current = self._connection.engine.graphics.is_current()
        if not self._connection.side.allows_worker:
            event = self._within_the_call()
        else:
            event = self._acquire(is_current) if self._acquires else self._release(is_current)
        for record in self._objects:
            record.forget_queue(api)
            if self._acquires:
                api.clRetainCommandQueue(self._queue)
                record.queue, record.release = self._queue, partial(_release_abandoned, self._registry, record)
        if event:
            return _deliver(api, event, wants_event)
        return api.enqueued(MARKER, self._queue, waits=self._waits) if wants_event else 0

    def _within_the_call(self) -> int:
        """For graphics that only the caller's thread may touch: an acquire copies at once, and a release blocks."""
        api, timeout = self._api, self._connection.timeout
        if self._acquires:
            self._move()
            return api.enqueued(BARRIER, self._queue, waits=self._waits) if self._waits else 0
        with closing(self._marker()) as marker:
            wait_until(marker.is_reached, "The OpenCL work ahead of a blocking release", timeout)
            self._move(store=marker.succeeded())
            return marker.retained()

    def _acquire(self, is_current: bool) -> int:
        connection = self._connection
        if not is_current or self._earlier or any(map(self._api.status, self._waits)):
            awaited = self._awaited_user_events()
            event, job = self._defer(awaited, after_graphics=is_current and not self._context.properties.user_sync)
            if waiting.program_can_starve_worker() and self._longest_wait(awaited):
                waiting.wait_for_job(self._registry, self._context, job)
            return event
        if self._stays_on_device():
            connection.engine.acquire(self._links, Queue(self._api, self._queue, connection.timeout))
        else:
            self._move()
        return 0

    def _release(self, is_current: bool) -> int:
        registry, context, awaited = self._registry, self._context, self._awaited_user_events()
        # Graphics calls that follow on this thread must see the result, so wait unless that could deadlock.
        orders = is_current and not context.properties.user_sync
        seconds = self._longest_wait(awaited) if orders or waiting.program_can_starve_worker() else 0
        if seconds and orders and not self._earlier:
            # Graphics may wait for the queue on the GPU only if nothing can hold the queue up for good.
            will_run = seconds > waiting.GRACE_SECONDS and not self._waits and not registry.find_user_events
            if will_run and self._stays_on_device():
                self._give_back(Queue(self._api, self._queue, self._connection.timeout))
                return 0
            with closing(self._marker()) as marker:
                if waiting.wait(registry, context, self._queue, marker.is_reached) and marker.succeeded():
                    self._move()
                    # The event must be complete before graphics goes on, which a new marker would not be.
                    return marker.retained()
            event = self._defer(awaited)[0]
        else:
            event, job = self._defer(awaited)
            if not seconds or waiting.wait_for_job(registry, context, job) or not orders:
                return event
        _log.warning(
            "The release of %s is still waiting, perhaps for a user event. Wait for its event before graphics uses it.",
            self._links[0].description.label,
        )
        return event

    def _stays_on_device(self) -> bool:
        """Whether the caller's queue and graphics context can order the hand-off between them on the GPU."""
        connection = self._connection
        return (
            all(link.route.is_asynchronous for link in self._links)
            and not any(map(twins.has_writable_twin, self._objects))
            and self._api.scalar("clGetCommandQueueInfo", self._queue, CL.QUEUE_DEVICE)
            == connection.compute.device.handle
        )

    def _awaited_user_events(self) -> set[int]:
        for event in self._waits:
            if self._api.scalar("clGetEventInfo", event, CL.EVENT_COMMAND_TYPE, U32) == CL.COMMAND_USER:
                self._registry.note_event(event, self._context.handle, CL.COMMAND_USER)
        own = {event for event in self._waits if event in self._context.user_events}
        return own.union(*(job.user_events for job in self._earlier))

    def _longest_wait(self, awaited: set[int]) -> float:
        # The worker, handing back an abandoned object, would be waiting for a gate that only it can open.
        return 0 if on_worker() else waiting.longest_wait(self._registry, self._context, awaited)

    def _marker(self) -> QueueMarker:
        return QueueMarker(self._registry, self._context, self._queue, self._waits, releases=not self._acquires)

    def _move(self, store: bool = True) -> None:
        """The whole hand-off, finished on return. It uses our own queue, which no user event can hold up."""
        engine, own = self._connection.engine, self._connection.compute.queue
        if self._acquires:
            engine.acquire(self._links, own)
            own.finish()
            twins.note_acquired(self._objects)
        else:
            self._give_back(own, store)

    def _give_back(self, queue: Queue, store: bool = True) -> None:
        engine = self._connection.engine
        if store:
            twins.merge(self._objects)
        try:
            engine.release(Lease(self._links, queue, tuple(store and record.is_stored for record in self._objects)))
        finally:
            twins.forget(self._objects)
        # Any graphics context may use the objects once the event is complete, so this one's work must be over.
        engine.finish_graphics()

    def _defer(self, user_events: set[int], *, after_graphics: bool = False) -> tuple[int, Job]:
        """Hold the queue at a gate, which the worker opens when it has done the hand-off."""
        api, registry, worker = self._api, self._registry, self._connection.worker
        marker = self._marker()
        registry.note_wait(self._context, self._queue, [job.queue for job in self._earlier])
        gate = api.create("clCreateUserEvent", self._context.handle)
        conditions: list[Callable[[], bool]] = [marker.is_reached]
        if after_graphics:
            conditions.append(self._connection.side.fence())
        status, borrowed, may_start = CL.OUT_OF_RESOURCES, tuple(self._waits), False

        def is_ready() -> bool:
            while conditions and conditions[-1]():
                conditions.pop()
            return may_start and not conditions

        def run() -> None:
            nonlocal status
            try:
                if marker.succeeded() and all(map(api.succeeded, borrowed)):
                    self._move()
                    status = 0
                    return
                status = CL.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
                if not self._acquires:
                    with suppress(OwnershipError):
                        self._move(store=False)
            except InteropError as error:
                _log.error("An enqueued %s failed: %s", "acquire" if self._acquires else "release", error)
                status = error.code or status

        def finish() -> None:
            try:
                for record in self._objects:
                    registry.let_go(record)
            finally:
                self.outcome.failure = status
                api.clSetUserEventStatus(gate, status)
                marker.close()
                for each in (gate, *borrowed):
                    api.clReleaseEvent(each)

        for each in borrowed:
            api.clRetainEvent(each)
        for record in self._objects:
            registry.use(record)
        job = Job(run, is_ready, self._objects, self._acquires, user_events, finish, self._queue)
        # The job comes first: after a Ctrl-C between the two, nothing would ever open a gate that had no job.
        try:
            worker.add(job)
            event = api.enqueued(BARRIER, self._queue, waits=[gate])
        finally:
            may_start = True
        api.clFlush(self._queue)
        return event, job
