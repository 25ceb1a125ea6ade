"""Calls on events. We follow user events, so that a release never waits for one that only its caller can set."""

from collections.abc import Sequence

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError, ContextError
from gfxbridge._khronos import waiting
from gfxbridge._khronos.calls import BARRIER
from gfxbridge._khronos.records import Event, SharingContext
from gfxbridge._khronos.registry import Registry
from gfxbridge._khronos.worker import Job


def enqueue_wait(registry: Registry, context: SharingContext, queue: int, events: Sequence[int]) -> None:
    """clEnqueueWaitForEvents, on which PoCL exits the process. A barrier with a wait list means the same."""
    api = registry.api
    if not events:
        raise ArgumentError("The list of events is empty. Pass at least one.")
    for event in events:
        owner = api.scalar("clGetEventInfo", event, CL.EVENT_CONTEXT)
        if not owner:
            raise ArgumentError(f"{event:#x} is not an OpenCL event. Pass a live one.", CL.INVALID_EVENT)
        if owner != context.handle:
            raise ContextError("An event belongs to another context than the queue. Leave it out.")
    api.clReleaseEvent(api.enqueued(BARRIER, queue, waits=events))
    for event in events:
        record = registry.records.get(event)
        if (
            isinstance(record, Event)
            and record.command == CL.COMMAND_GL_FENCE_SYNC_OBJECT_KHR
            and api.status(event) > 0
        ):
            _defer_handoffs(registry, context, queue, event)


def _defer_handoffs(registry: Registry, context: SharingContext, queue: int, fence: int) -> None:
    """An acquire copies at once unless a job holds its queue up, and would then miss the work that the fence marks."""
    api = registry.api

    def finish() -> None:
        api.clReleaseEvent(fence)
        registry.let_go(context)

    api.clRetainEvent(fence)
    registry.hold(context).worker.add(Job(lambda: None, lambda: api.status(fence) <= 0, finish=finish, queue=queue))


def create_user_event(registry: Registry, context: int) -> int:
    event = registry.api.create("clCreateUserEvent", context)
    follow_user_event(registry, event)
    return event


def follow_user_event(registry: Registry, event: int) -> None:
    registry.note_event(event, registry.api.context_of("event", event), CL.COMMAND_USER)


def set_user_event_status(registry: Registry, event: int, status: int) -> None:
    record = registry.records.get(event)
    if isinstance(record, Event) and record.command != CL.COMMAND_USER:
        raise ArgumentError(f"The event {event:#x} is not a user event. Leave its status alone.", CL.INVALID_EVENT)
    registry.api.call("clSetUserEventStatus", event, status)
    if isinstance(record, Event):
        waiting.catch_up(registry, record.context)
