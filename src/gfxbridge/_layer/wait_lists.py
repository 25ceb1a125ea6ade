"""Learning from the program's wait lists which queues a user event may be holding up."""

import threading
from collections.abc import Callable

from gfxbridge._core import cl as CL
from gfxbridge._khronos import events
from gfxbridge._khronos.records import SharingContext
from gfxbridge._khronos.registry import Registry
from gfxbridge._layer.arguments import Hook, read_list

# `layer.c` calls this one's hook, if it is set, before every command that has a wait list.
REPORT = "clEnqueueMarkerWithWaitList"
_EVENT_COMMAND_QUEUE = 0x11D0


def hooks(want_reports: Callable[[bool], None]) -> dict[str, Hook]:
    """Reports cost a call into Python, so they are wanted only while a user event is unset."""
    unset: set[int] = set()
    lock = threading.Lock()

    def create(registry: Registry, context: int) -> int:
        event = events.create_user_event(registry, context)
        if event in registry.records:
            with lock:
                unset.add(event)
                want_reports(True)
        return event

    def set_status(registry: Registry, event: int, status: int) -> None:
        events.set_user_event_status(registry, event, status)
        with lock:
            unset.discard(event)
            want_reports(bool(unset))

    return {"clCreateUserEvent": create, "clSetUserEventStatus": set_status, REPORT: _note}


def _note(registry: Registry, queue: int, count: int, listed: int, _: int) -> None:
    api = registry.api
    context = registry.records.get(api.scalar("clGetCommandQueueInfo", queue, CL.QUEUE_CONTEXT) or 0)
    if isinstance(context, SharingContext):
        awaited = [event for event in read_list(count, listed, "events") if api.status(event) > 0]
        # A user event has no queue, and stands for itself.
        sources = [api.scalar("clGetEventInfo", event, _EVENT_COMMAND_QUEUE) or event for event in awaited]
        registry.note_wait(context, queue, sources)
