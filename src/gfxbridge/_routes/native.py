"""The driver's own sharing."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

from gfxbridge._core.compute import Compute, Memory, NativeSharing, Queue
from gfxbridge._core.errors import InteropError, OutOfMemoryError, RouteError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.records import Copies
from gfxbridge._core.resource import Resource
from gfxbridge._routes.base import BaseRoute, Handoff, Link, Request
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


class _Link(Link):
    """`registered` is what the driver shares: the resource, or a staging buffer."""

    def __init__(self, route: "Native", resource: Resource, request: Request, registered: Resource) -> None:
        super().__init__(route, resource, request)
        self._sharing = route.sharing
        self.registered = registered
        self.is_stale = None
        if registered is resource:
            self.check_held = resource.check_lent
            self.is_stale = resource.storage_watch()
        self.memory = self._register()

    def _register(self) -> Memory[Any]:
        if self.registered.native is None:
            raise RouteError("drivers cannot share this kind of object")
        return self._sharing.register(self.registered.native, self.registered.description, self.request.access)

    def renew(self) -> None:
        """A driver goes on sharing the storage that an object had when it was registered."""
        self.follow_storage(self._register)
        self.is_stale = self.resource.storage_watch()

    def free(self) -> None:
        super().free()
        if self.registered is not self.resource:
            self.registered.close()


class _Handoff(Handoff):
    def __init__(self, graphics: Graphics, sharing: NativeSharing[Any], links: Sequence[_Link]) -> None:
        self._graphics = graphics
        self._sharing = sharing
        self._links = links
        pairs = [(link.resource, link.registered) for link in links]
        self._copy = graphics.staging_copy(pairs) if graphics.has_staging_buffers else None
        self._is_staged = any(link.registered is not link.resource for link in links)
        self._memories: list[Memory[Any]] = []

    def _follow_memories(self) -> None:
        if (memories := [link.memory for link in self._links]) != self._memories:
            self._objects, self._memories = self._sharing.acquire_list(memories), memories

    def acquire(self, queue: Queue, load: bool) -> None:
        for link in self._links:
            if link.is_stale and link.is_stale():
                link.renew()
        self._follow_memories()
        if self._copy and self._is_staged and load:
            self._copy.run(None, (), True, None)
        if not self._sharing.orders_itself:
            self._graphics.finish()
        acquired = False
        try:
            self._objects.acquire(queue)
            acquired = True
            if self._sharing.calls_graphics_later:
                queue.finish()
        except BaseException as failure:
            # Python raises a Ctrl-C after the driver's call has returned.
            if acquired or isinstance(failure, KeyboardInterrupt):
                with suppress(InteropError):
                    self._objects.release(queue)
            raise

    def release(self, queue: Queue, store: tuple[bool, ...]) -> None:
        self._follow_memories()
        try:
            self._objects.release(queue)
        except OutOfMemoryError:
            # Graphics would never get its objects back. An empty queue has room.
            queue.finish()
            self._objects.release(queue)
        if not self._sharing.orders_itself:
            queue.finish()
        if self._copy:
            self._copy.run(None, store, False, None)


class Native(BaseRoute[_Link]):
    name = "native"
    summary = "the driver's own sharing"

    def __init__(self, graphics: Graphics, compute: Compute[Any]) -> None:
        super().__init__(graphics, compute)
        # For each kind of resource that was tried: why the driver failed, or None.
        self._verdicts: dict[Hashable, str | None] = {}

    @cached_property
    def sharing(self) -> NativeSharing[Any]:
        sharing = self.compute.native_sharing(self.graphics.native)
        if not sharing.vouches_for_device:
            self.require_one_device()
        return sharing

    def _is_staged(self, resource: Resource, request: Request) -> bool:
        # GL replaces a texture's storage unnoticed, as in glGenerateMipmap, and drivers go on sharing the old one.
        # Packed bytes cost a copy anyway, so graphics makes it, into a buffer that never changes.
        return self.graphics.has_staging_buffers and not _is_direct(resource, request)

    def copies(self, resource: Resource, request: Request) -> Copies:
        name = None if self._is_staged(resource, request) else resource.native
        by_driver = self.sharing.copies(name) if name else "none"
        return "device" if by_driver == "none" and not _is_direct(resource, request) else by_driver

    def link(self, resource: Resource, request: Request) -> _Link:
        sharing, registered = self.sharing, resource
        with ExitStack() as undo:
            if self._is_staged(resource, request):
                registered = self.graphics.create_buffer(self.graphics.staging_bytes(resource), zeroed=False)
                undo.callback(registered.close)
            if not sharing.is_proven and registered.native:
                self._require_proof(registered)
            link = _Link(self, resource, request, registered)
            undo.callback(link.memory.close)
            # Some drivers accept an object and refuse it only when it is acquired.
            trial = self.handoff([link])
            trial.acquire(self.compute.queue, False)
            trial.release(self.compute.queue, (False,))
            undo.pop_all()
        return link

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
            round_trip(_Link(self, sample, Request(), sample))
        except RouteError as fault:
            return str(fault)
        return None

    def handoff(self, links: Sequence[_Link]) -> Handoff:
        return _Handoff(self.graphics, self.sharing, links)

    def close(self) -> None:
        if "sharing" in vars(self):
            self.sharing.close()
