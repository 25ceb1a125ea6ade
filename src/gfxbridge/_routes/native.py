"""The driver's own sharing."""

import sys
from collections.abc import Hashable, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

from gfxbridge._core.compute import Compute, NativeSharing, Queue, Turnstile
from gfxbridge._core.errors import RouteError
from gfxbridge._core.graphics import Graphics, Resource
from gfxbridge._routes.base import Copies, Handoff, Passage, Request, Transport
from gfxbridge._routes.proof import round_trip

_SAMPLE_BYTES = 252


@runtime_checkable
class _Sampled(Protocol):
    def sample(self) -> Resource:
        """A small new resource of the same kind and format."""


class _Handoff(Handoff):
    def __init__(self, graphics: Graphics, turnstile: Turnstile[Any], orders_itself: bool) -> None:
        self._graphics = graphics
        self._turnstile = turnstile
        self._orders_itself = orders_itself

    def acquire(self, queue: Queue, load: bool) -> None:
        if not self._orders_itself:
            self._graphics.finish()
        self._turnstile.acquire(queue)

    def release(self, queue: Queue, store: Sequence[bool]) -> None:
        self._turnstile.release(queue)
        if not self._orders_itself:
            queue.finish()


class Native(Transport[Passage]):
    name = "native"
    summary = "the driver shares the object itself"

    def __init__(self, graphics: Graphics, compute: Compute[Any]) -> None:
        super().__init__(graphics, compute)
        # For each kind of resource that was tried: why the driver failed, or None.
        self._verdicts: dict[Hashable, str | None] = {}

    @cached_property
    def _sharing(self) -> NativeSharing[Any]:
        if self.compute.api_name == "cuda":
            # OpenCL drivers say for themselves which contexts they can share with. CUDA only fails.
            self.require_one_device()
        return self.compute.native_sharing(self.graphics.native)

    def copies(self, resource: Resource, request: Request) -> Copies:
        return "none" if resource.description.format is None or request.image else "device"

    def open(self, resource: Resource, request: Request) -> Passage:
        sharing = self._sharing
        if resource.native is None:
            raise RouteError("drivers cannot share this kind of object")
        if sys.platform == "win32":
            self._require_proof(resource)
        passage = Passage(resource, sharing.register(resource.native, resource.description, request.access))
        try:
            # Some drivers accept an object and refuse it only when it is acquired.
            trial = self.handoff([passage])
            trial.acquire(self.compute.queue, False)
            trial.release(self.compute.queue, [False])
        except BaseException:
            passage.close()
            raise
        return passage

    def _require_proof(self, resource: Resource) -> None:
        """No Windows driver has been seen to work with this code, so each shows it on a resource of our own."""
        own, key = resource.description, None
        if isinstance(resource, _Sampled):
            key = own.kind, own.format, bool(resource.native and resource.native.level)
        if key not in self._verdicts:
            sample = resource.sample() if isinstance(resource, _Sampled) else self.graphics.create_buffer(_SAMPLE_BYTES)
            with closing(sample):
                self._verdicts[key] = self._fault_in(sample)
        if fault := self._verdicts[key]:
            raise RouteError(fault)

    def _fault_in(self, sample: Resource) -> str | None:
        assert sample.native is not None
        try:
            with closing(Passage(sample, self._sharing.register(sample.native, sample.description, "rw"))) as passage:
                round_trip(self.graphics, self.compute, sample, passage.memory, self.handoff([passage]))
        except RouteError as fault:
            return str(fault)
        return None

    def handoff(self, passages: Sequence[Passage]) -> Handoff:
        turnstile = self._sharing.turnstile([passage.memory for passage in passages])
        return _Handoff(self.graphics, turnstile, self._sharing.orders_itself)
