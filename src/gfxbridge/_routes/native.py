"""The driver's own sharing."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from typing import Any

from gfxbridge._core.compute import Compute, NativeSharing, Queue
from gfxbridge._core.errors import InteropError, RouteError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.records import Copies
from gfxbridge._core.resource import Resource, Sampled
from gfxbridge._routes.base import Request
from gfxbridge._routes.device import DeviceLink, DeviceRoute
from gfxbridge._routes.exchange import Exchange, SharedBuffer
from gfxbridge._routes.proof import SAMPLE_BYTES, round_trip


def _is_direct(resource: Resource, request: Request) -> bool:
    """Whether kernels use the resource in the form that the driver shares, so that we copy nothing."""
    return request.image or (resource.description.format is None and resource.native is not None)


class _DirectLink(DeviceLink):
    """The driver shares the resource itself."""

    route: "Native"

    def __init__(self, route: "Native", resource: Resource, request: Request) -> None:
        self._is_stale = resource.storage_watch()
        super().__init__(route, resource, request, route.register(resource, request, is_staging=False))
        self.check_held = resource.check_lent

    def choose_buffer(self, load: bool, one_way: bool) -> bool:
        if self._is_stale and self._is_stale():
            # A driver goes on sharing the storage that an object had when it was registered.
            self.require_replaceable_memory()
            stale, self.buffers[0] = self.buffers[0], self.route.register(self.resource, self.request, is_staging=False)
            stale.close()
            self._is_stale = self.resource.storage_watch()
        self.memory = self.buffers[0].memory
        return False


class _HostOrdered(Exchange):
    def __init__(self, route: "Native", resources: Sequence[Resource], buffers: Sequence[SharedBuffer]) -> None:
        self._sharing = route.sharing
        super().__init__(route, resources, buffers, self._sharing.acquire_list([buffer.memory for buffer in buffers]))

    def _acquire_objects(self, queue: Queue) -> None:
        super()._acquire_objects(queue)
        if self._sharing.calls_graphics_later:
            queue.finish()


class _DriverOrdered(_HostOrdered):
    """The driver's acquire waits for all graphics work so far, and its release holds up all that follows.

    So a one-way hand-off makes its early acquire, or its late release, on a side queue. The host joins that queue
    to the caller's, a frame or two later: a wait between two queues would make an NVIDIA GPU spin out its time slice.
    """

    def recover(self, queue: Queue) -> None:
        if not self.pending and self._is_staged:
            with suppress(InteropError):  # Or the buffers would stay acquired for good.
                self._sharing.side_queue().finish()  # It may have an acquire that the release must not overtake.
        super().recover(queue)

    def abandon(self, then: Callable[[], None]) -> None:
        def release() -> None:
            with ExitStack() as afterwards:  # Even after a Ctrl-C in the wait, or the buffer would leak.
                afterwards.callback(Exchange.abandon, self, then)
                if self.pending:
                    with suppress(InteropError):
                        self._wait()

        if self.pending and self._sharing.needs_graphics_current and not self._graphics.is_current():
            if len(self.buffers) > 1 and not self._graphics.is_gone():
                self._graphics.when_current(release)  # The other buffers are still in use.
                return
            self._mark_acquired(False)  # Closing the memory releases it.
        release()

    def _lend(self, queue: Queue, load: bool, early: bool) -> None:
        if self.pending:
            self._reclaim(queue)
        if load and self._is_staged:
            self._copy(None, (), True, None)
        if early:
            side = self._sharing.side_queue()
            self._acquire_objects(side)
            self._wait, self.pending = side.finish, "lent"
            self._wait = side.fence().wait

    def _claim(self, queue: Queue) -> None:
        if self.pending:
            self._wait()
            self.pending = None
        else:
            self._acquire_objects(queue)

    def _leave(self, queue: Queue) -> None:
        self._note_left(queue)

    def _reclaim(self, queue: Queue) -> None:
        self._wait()
        self.pending = None
        self._release_objects(self._sharing.side_queue())

    def _return(self, queue: Queue, store: tuple[bool, ...], lends: bool) -> None:
        self._release_objects(queue)
        self._copy(None, store, False, None)
        if lends:
            self._lend(queue, False, True)


class Native(DeviceRoute):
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

    def why_second(self, resource: Resource, request: Request) -> str | None:
        with suppress(InteropError):  # `link` will report it.
            if self._is_staged(resource, request) and self.sharing.prefers_semaphores:
                return "it copies as much as external, and lets frames overlap less"
        return None

    def copies(self, resource: Resource, request: Request) -> Copies:
        sharing = self.sharing
        name = None if self._is_staged(resource, request) else resource.native
        by_driver = sharing.copies(name) if name else "none"
        return "device" if by_driver == "none" and not _is_direct(resource, request) else by_driver

    def link(self, resource: Resource, request: Request) -> DeviceLink:
        if self._is_staged(resource, request):
            link = DeviceLink(self, resource, request, self.staging_buffer(resource, request))
            link.releases_late = self.sharing.orders_itself
        else:
            self._require_proof(resource)
            link = _DirectLink(self, resource, request)
        try:
            # Some drivers accept an object and refuse it only when it is acquired.
            trial = self.handoff([link])
            trial.acquire(self.compute.queue, False, False)
            trial.release(self.compute.queue, (False,))
        except BaseException:
            link.free()
            raise
        return link

    def staging_buffer(self, resource: Resource, request: Request) -> SharedBuffer:
        with ExitStack() as undo:
            buffer = self.graphics.create_buffer(self.graphics.staging_bytes(resource), zeroed=False)
            undo.callback(buffer.close)
            self._require_proof(buffer)
            shared = self.register(buffer, request, is_staging=True)
            undo.pop_all()
        return shared

    def register(self, resource: Resource, request: Request, *, is_staging: bool) -> SharedBuffer:
        if resource.native is None:
            raise RouteError("drivers cannot share this kind of object")
        memory = self.sharing.register(resource.native, resource.description, request.access)
        return SharedBuffer(resource, memory, is_staging=is_staging)

    def exchange(self, resources: Sequence[Resource], buffers: Sequence[SharedBuffer]) -> Exchange:
        return (_DriverOrdered if self.sharing.orders_itself else _HostOrdered)(self, resources, buffers)

    def _require_proof(self, resource: Resource) -> None:
        """A driver that has not been seen to work with this code shows it on a resource of our own."""
        if self.sharing.is_proven or not resource.native:
            return
        key = resource.sample_kind if isinstance(resource, Sampled) else None
        if key not in self._verdicts:
            sample = resource.sample() if isinstance(resource, Sampled) else self.graphics.create_buffer(SAMPLE_BYTES)
            with closing(sample):
                self._verdicts[key] = self._fault_in(sample)
        if fault := self._verdicts[key]:
            raise RouteError(fault)

    def _fault_in(self, sample: Resource) -> str | None:
        try:
            round_trip(_DirectLink(self, sample, Request()))
        except RouteError as fault:
            return str(fault)
        return None

    def close(self) -> None:
        if "sharing" in vars(self):
            self.sharing.close()
