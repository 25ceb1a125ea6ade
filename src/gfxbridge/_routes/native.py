"""The driver's own sharing."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from typing import Any, Protocol, runtime_checkable
from weakref import WeakSet

from gfxbridge._core.compute import Compute, Memory, NativeSharing, Queue
from gfxbridge._core.errors import InteropError, OutOfMemoryError, RouteError
from gfxbridge._core.graphics import Graphics, Resource
from gfxbridge._routes.base import Copies, Handoff, Passage, Request, Transport
from gfxbridge._routes.proof import SAMPLE_BYTES, round_trip


@runtime_checkable
class _Sampled(Protocol):
    @property
    def sample_kind(self) -> Hashable:
        """Equal for the resources for which one sample can vouch."""

    def sample(self) -> Resource:
        """A small new resource of the same kind and format."""


def _is_direct(resource: Resource, request: Request) -> bool:
    """Whether kernels use the resource in the form that the driver shares, so that we copy nothing."""
    return request.image or (resource.description.format is None and resource.native is not None)


class _Passage(Passage):
    """`registered` is what the driver shares: the resource, or a buffer of ours that stands for it."""

    def __init__(self, sharing: NativeSharing[Any], resource: Resource, registered: Resource, request: Request) -> None:
        self._sharing = sharing
        self._request = request
        self.registered = registered
        super().__init__(resource, self._register())
        self.handoffs: WeakSet[_Handoff] = WeakSet()
        self.is_stale = None
        if registered is resource:
            self.check_held = resource.check_lent
            self.is_stale = resource.storage_watch()

    def _register(self) -> Memory[Any]:
        if self.registered.native is None:
            raise RouteError("drivers cannot share this kind of object")
        return self._sharing.register(self.registered.native, self.registered.description, self._request.access)

    def renew(self) -> None:
        """A driver goes on sharing the storage that an object had when it was registered."""
        self.follow_storage(self._request, self._register)
        self.is_stale = self.resource.storage_watch()
        for handoff in self.handoffs:
            handoff.prepare()

    def close(self) -> None:
        super().close()
        if self.registered is not self.resource:
            self.registered.close()


class _Handoff(Handoff):
    def __init__(self, graphics: Graphics, sharing: NativeSharing[Any], passages: Sequence[_Passage]) -> None:
        self._graphics = graphics
        self._sharing = sharing
        self._passages = passages
        self._copied = [n for n, passage in enumerate(passages) if passage.registered is not passage.resource]
        pairs = [(passages[n].resource, passages[n].registered) for n in self._copied]
        self._crossing = graphics.mover.crossing(pairs) if graphics.mover and pairs else None
        self.prepare()
        for passage in passages:
            passage.handoffs.add(self)

    def prepare(self) -> None:
        self._turnstile = self._sharing.turnstile([passage.memory for passage in self._passages])

    def acquire(self, queue: Queue, load: bool) -> None:
        for passage in self._passages:
            if passage.is_stale and passage.is_stale():
                passage.renew()
        if self._crossing and load:
            self._crossing.give(load)
        if not self._sharing.orders_itself:
            self._graphics.finish()
        acquired = False
        try:
            self._turnstile.acquire(queue)
            acquired = True
            if self._sharing.calls_graphics_later:
                queue.finish()
        except BaseException as failure:
            # Python raises a Ctrl-C after the driver's call has returned.
            if acquired or isinstance(failure, KeyboardInterrupt):
                with suppress(InteropError):
                    self._turnstile.release(queue)
            raise

    def release(self, queue: Queue, store: Sequence[bool]) -> None:
        try:
            self._turnstile.release(queue)
        except OutOfMemoryError:
            # Graphics would never get its objects back. An empty queue has room.
            queue.finish()
            self._turnstile.release(queue)
        if not self._sharing.orders_itself:
            queue.finish()
        if self._crossing and True in store:
            self._crossing.take([store[n] for n in self._copied])


class Native(Transport[_Passage]):
    name = "native"
    summary = "the driver's own sharing"

    def __init__(self, graphics: Graphics, compute: Compute[Any]) -> None:
        super().__init__(graphics, compute)
        # For each kind of resource that was tried: why the driver failed, or None.
        self._verdicts: dict[Hashable, str | None] = {}

    @cached_property
    def _sharing(self) -> NativeSharing[Any]:
        sharing = self.compute.native_sharing(self.graphics.native)
        if not sharing.vouches_for_device:
            self.require_one_device()
        return sharing

    def copies(self, resource: Resource, request: Request) -> Copies:
        is_direct = _is_direct(resource, request)
        is_registered = is_direct or not self.graphics.mover
        by_driver = self._sharing.copies(resource.native) if resource.native and is_registered else "none"
        return "device" if by_driver == "none" and not is_direct else by_driver

    def open(self, resource: Resource, request: Request) -> _Passage:
        sharing, mover, registered = self._sharing, self.graphics.mover, resource
        with ExitStack() as undo:
            if mover and not _is_direct(resource, request):
                # GL replaces a texture's storage unnoticed, as in glGenerateMipmap, and drivers go on sharing the
                # old one. Packed bytes cost a copy anyway, so GL makes it, into a buffer that never changes.
                registered = self.graphics.create_buffer(mover.buffer_bytes(resource), zeroed=False)
                undo.callback(registered.close)
            if not sharing.is_proven and registered.native:
                self._require_proof(registered)
            passage = _Passage(sharing, resource, registered, request)
            undo.callback(passage.memory.close)
            # Some drivers accept an object and refuse it only when it is acquired.
            trial = self.handoff([passage])
            trial.acquire(self.compute.queue, False)
            trial.release(self.compute.queue, [False])
            undo.pop_all()
        return passage

    def _require_proof(self, resource: Resource) -> None:
        """A driver that has not been seen to work with this code shows it on a resource of our own."""
        key = resource.sample_kind if isinstance(resource, _Sampled) else None
        if key not in self._verdicts:
            sample = resource.sample() if isinstance(resource, _Sampled) else self.graphics.create_buffer(SAMPLE_BYTES)
            with closing(sample):
                self._verdicts[key] = self._fault_in(sample)
        if fault := self._verdicts[key]:
            raise RouteError(fault)

    def _fault_in(self, sample: Resource) -> str | None:
        try:
            with closing(_Passage(self._sharing, sample, sample, Request())) as passage:
                round_trip(self.graphics, self.compute, sample, passage.memory, self.handoff([passage]))
        except RouteError as fault:
            return str(fault)
        return None

    def handoff(self, passages: Sequence[_Passage]) -> Handoff:
        return _Handoff(self.graphics, self._sharing, passages)

    def close(self) -> None:
        if "_sharing" in vars(self):
            self._sharing.close()
