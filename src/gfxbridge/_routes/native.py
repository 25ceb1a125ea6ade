"""The driver's own sharing."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from gfxbridge._core.compute import NativeSharing, Queue, Turnstile
from gfxbridge._core.errors import RouteError
from gfxbridge._core.graphics import Graphics, Resource
from gfxbridge._routes.base import Copies, Handoff, Passage, Request, Transport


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

    def handoff(self, passages: Sequence[Passage]) -> Handoff:
        turnstile = self._sharing.turnstile([passage.memory for passage in passages])
        return _Handoff(self.graphics, turnstile, self._sharing.orders_itself)
