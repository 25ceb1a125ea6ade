"""User events, which we follow so that a release never waits for one that only its caller can set."""

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError
from gfxbridge._khronos import patience
from gfxbridge._khronos.records import Event
from gfxbridge._khronos.registry import Registry


def create(registry: Registry, context: int) -> int:
    event = registry.api.create("clCreateUserEvent", context)
    follow(registry, event)
    return event


def follow(registry: Registry, event: int) -> None:
    registry.note_event(event, registry.api.context_of("event", event), CL.COMMAND_USER)


def set_status(registry: Registry, event: int, status: int) -> None:
    record = registry.records.get(event)
    if isinstance(record, Event) and record.command != CL.COMMAND_USER:
        raise ArgumentError(f"The event {event:#x} is not a user event. Leave its status alone.", CL.INVALID_EVENT)
    registry.api.call("clSetUserEventStatus", event, status)
    if isinstance(record, Event):
        patience.catch_up(registry, record.context)
