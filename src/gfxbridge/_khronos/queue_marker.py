"""The point in a queue at which an acquire or a release may run."""

import math
import time
from collections.abc import Sequence

from gfxbridge._compute.opencl.queue import is_out_of_order
from gfxbridge._khronos import patience
from gfxbridge._khronos.calls import MARKER
from gfxbridge._khronos.records import SharingContext
from gfxbridge._khronos.registry import Registry


class QueueMarker:
    def __init__(
        self, registry: Registry, context: SharingContext, queue: int, waits: Sequence[int], *, releases: bool
    ) -> None:
        self._registry, self._context, self._api = registry, context, registry.api
        self.event = self._api.enqueued(MARKER, queue, waits=waits)
        # Out of order, a marker with a wait list waits for nothing else. A release follows all earlier work.
        self._rest = (
            self._api.enqueued(MARKER, queue) if releases and waits and is_out_of_order(self._api, queue) else 0
        )
        self._search_at = self._rest and time.monotonic() + patience.GRACE_SECONDS / 2
        self._api.clFlush(queue)

    def is_reached(self) -> bool:
        status = self._api.status(self.event)
        if status or not self._rest or self._api.status(self._rest) <= 0:
            return status <= 0
        # The rest may be waiting for a user event that the program sets only after this release.
        if self._registry.find_user_events and time.monotonic() > self._search_at:
            self._search_at = math.inf
            self._registry.find_user_events()
        return bool(self._registry.unfinished_user_events(self._context))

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
