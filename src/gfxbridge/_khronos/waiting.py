"""How long a call may wait for its command, given that a user event could be holding the command up."""

import math
import sys
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from gfxbridge._compute.opencl.queue import is_out_of_order
from gfxbridge._core.errors import DeadlineError
from gfxbridge._core.waiting import DEFAULT_TIMEOUT, wait_until
from gfxbridge._khronos.calls import MARKER
from gfxbridge._khronos.records import SharingContext
from gfxbridge._khronos.registry import Registry
from gfxbridge._khronos.worker import Job

# For commands that an unfinished user event may or may not be holding up.
GRACE_SECONDS = 1.0
_SLICE_SECONDS = 0.01


def program_can_starve_worker() -> bool:
    """PyOpenCL keeps the GIL in some blocking calls, such as an image read, so the worker could not end them."""
    return "pyopencl" in sys.modules


def longest_wait(registry: Registry, context: SharingContext, awaited: Collection[int]) -> float:
    """`awaited` are the user events that the command is known to wait for."""
    unfinished = context.user_events and registry.unfinished_user_events(context)
    if not unfinished:
        return DEFAULT_TIMEOUT
    return GRACE_SECONDS if unfinished.isdisjoint(awaited) else 0


def wait(registry: Registry, context: SharingContext, queue: int, is_done: Callable[[], bool]) -> bool:
    """Returns False on giving up: after `GRACE_SECONDS` if a user event may be the cause, else at the deadline."""
    with suppress(DeadlineError):
        wait_until(is_done, "OpenCL work", GRACE_SECONDS)
        return True
    if registry.find_user_events:
        registry.find_user_events()
    if not registry.may_be_held_up(context, queue):
        with suppress(DeadlineError):
            wait_until(is_done, "OpenCL work", DEFAULT_TIMEOUT)
            return True
    return False


def wait_for_job(registry: Registry, context: SharingContext, job: Job) -> bool:
    return wait(registry, context, job.queue, lambda: job.wait(_SLICE_SECONDS))


def catch_up(registry: Registry, context: SharingContext) -> None:
    """After a user event was set: finish the hand-offs that it held up, before this thread relies on them."""
    connection = context.connection
    if connection and connection.jobs and (program_can_starve_worker() or connection.engine.graphics.is_current()):
        finish_jobs(registry, context)


def finish_jobs(registry: Registry, context: SharingContext) -> None:
    """Wait for the hand-offs that no user event holds up."""
    for job in context.connection.jobs if context.connection else ():
        if (
            job.objects
            and longest_wait(registry, context, job.user_events)
            and not wait_for_job(registry, context, job)
        ):
            return


class QueueMarker:
    def __init__(
        self, registry: Registry, context: SharingContext, queue: int, waits: Sequence[int], *, releases: bool
    ) -> None:
        self._registry, self._context, self._queue, self._api = registry, context, queue, registry.api
        self.event = self._api.enqueued(MARKER, queue, waits=waits)
        # Out of order, a marker with a wait list waits for nothing else. A release follows all earlier work.
        self._rest = (
            self._api.enqueued(MARKER, queue) if releases and waits and is_out_of_order(self._api, queue) else 0
        )
        self._search_at = self._rest and time.monotonic() + GRACE_SECONDS / 2
        self._api.clFlush(queue)

    def is_reached(self) -> bool:
        status = self._api.status(self.event)
        if status or not self._rest or self._api.status(self._rest) <= 0:
            return status <= 0
        # The queue's other commands may be waiting for a user event that the program sets after this release.
        if self._registry.find_user_events and time.monotonic() > self._search_at:
            self._search_at = math.inf
            self._registry.find_user_events()
        return self._registry.may_be_held_up(self._context, self._queue)

    def succeeded(self) -> bool:
        if self._rest:
            self._api.succeeded(self._rest)  # Only to synchronise: a failure outside the wait list is not ours.
        return self._api.succeeded(self.event)

    def retained(self) -> int:
        """The event, with a reference for the caller."""
        self._api.clRetainEvent(self.event)
        return self.event

    def close(self) -> None:
        self._api.clReleaseEvent(self.event)
        if self._rest:
            self._api.clReleaseEvent(self._rest)
