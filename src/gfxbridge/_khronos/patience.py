"""How long a call may wait for its command, given that a user event could be holding the command up."""

import sys
from collections.abc import Callable, Collection
from contextlib import suppress

from gfxbridge._core.errors import DeadlineError
from gfxbridge._core.waiting import DEFAULT_TIMEOUT, wait_until
from gfxbridge._khronos.records import SharingContext
from gfxbridge._khronos.registry import Registry
from gfxbridge._khronos.worker import Job

# For commands that an unfinished user event may or may not be holding up.
GRACE_SECONDS = 1.0
_SLICE_SECONDS = 0.01


def program_can_starve_worker() -> bool:
    """PyOpenCL keeps the GIL in some blocking calls, such as an image read. A job left over would never run."""
    return "pyopencl" in sys.modules


def seconds(registry: Registry, context: SharingContext, awaited: Collection[int]) -> float:
    """`awaited` are the user events that the command is known to wait for."""
    unfinished = context.user_events and registry.unfinished_user_events(context)
    if not unfinished:
        return DEFAULT_TIMEOUT
    return GRACE_SECONDS if unfinished.isdisjoint(awaited) else 0


def wait(registry: Registry, context: SharingContext, is_done: Callable[[], bool]) -> bool:
    """False if it gave up: after the grace if a user event is unfinished, else at the deadline."""
    with suppress(DeadlineError):
        wait_until(is_done, "OpenCL work", GRACE_SECONDS)
        return True
    if registry.find_user_events:
        registry.find_user_events()
    if not registry.unfinished_user_events(context):
        with suppress(DeadlineError):
            wait_until(is_done, "OpenCL work", DEFAULT_TIMEOUT)
            return True
    return False


def wait_for_job(registry: Registry, context: SharingContext, job: Job) -> bool:
    return wait(registry, context, lambda: job.done.wait(_SLICE_SECONDS))


def catch_up(registry: Registry, context: SharingContext) -> None:
    """After a user event was set: finish the hand-offs that it held up, before this thread relies on them."""
    connection = context.connection
    if connection and connection.jobs and (program_can_starve_worker() or connection.engine.graphics.is_current()):
        finish_jobs(registry, context)


def finish_jobs(registry: Registry, context: SharingContext) -> None:
    """Wait for the hand-offs that no user event holds up."""
    for job in context.connection.jobs if context.connection else ():
        if job.objects and seconds(registry, context, job.user_events) and not wait_for_job(registry, context, job):
            return
