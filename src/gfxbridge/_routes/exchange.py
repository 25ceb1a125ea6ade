"""Passing buffers that both sides know from one to the other, in order.

A hand-off has four steps. Graphics lends the buffers, compute claims them, compute leaves them, and graphics
reclaims them. A one-way hand-off moves a step to where it holds nobody up: after a write, graphics lends the buffers
again at once, ahead of its later work; after a read, it reclaims them only when it next needs them.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Literal

from gfxbridge._core.compute import AcquireList, Memory, Queue
from gfxbridge._core.errors import DriverError, InteropError, OutOfMemoryError
from gfxbridge._core.graphics import GraphicsFence
from gfxbridge._core.keeping import Keeper
from gfxbridge._core.resource import Resource
from gfxbridge._routes.base import BaseRoute

# Between hand-offs: lent and not yet claimed, left and not yet reclaimed, or simply with graphics.
Pending = Literal["lent", "left"] | None


class SharedBuffer:
    """One object as each side knows it: a staging buffer, which it closes, or the resource itself."""

    def __init__(self, resource: Resource, memory: Memory[Any], *, is_staging: bool) -> None:
        self.resource = resource
        self.memory = memory
        self.is_staging = is_staging
        self.exchange: Exchange | None = None  # the last that it took part in, unless another has broken that up
        self.is_acquired = False  # whether the compute API may have it on an `AcquireList`

    def keeper(self) -> Keeper | None:
        return self.memory.keeper()

    def close(self) -> None:
        """Compute must be idle."""
        if self.exchange:
            self.exchange.abandon(then=self.free)
        else:
            self.free()

    def free(self) -> None:
        self.memory.close()
        if self.is_staging:
            self.resource.close()


class Exchange:
    """One buffer for each resource of a batch. Here the host does the waiting; subclasses leave it to the device.

    `pending` is set only once `_wait` is right for it. So while it is set, an exception leaves nothing to repair.
    """

    def __init__(
        self,
        route: BaseRoute[Any],
        resources: Sequence[Resource],
        buffers: Sequence[SharedBuffer],
        objects: AcquireList[Any] | None,
    ) -> None:
        self.pending: Pending = None
        self.buffers = buffers
        self._graphics = graphics = route.graphics
        self._own_queue, self._objects = route.compute.queue, objects
        pairs = [(resource, buffer.resource) for resource, buffer in zip(resources, buffers, strict=True)]
        self._copy: Callable[..., None] = graphics.staging_copy(pairs).run if graphics.has_staging_buffers else _no_copy
        self._is_staged = any(buffer.is_staging for buffer in buffers)
        self.has_buffers = False  # whether it is the `exchange` of them all
        self._one_way = False
        self._fence: GraphicsFence | None = None
        self._wait: Callable[[], None] = graphics.finish  # for the step that is pending

    def acquire(self, queue: Queue, load: bool, one_way: bool) -> None:
        if not self.has_buffers:
            self._take_over(queue)
        if load or self.pending != "lent":
            self._lend(queue, load, False)
        self._claim(queue)
        self._one_way = one_way

    def release(self, queue: Queue, store: tuple[bool, ...]) -> None:
        if not self.has_buffers:
            self._take_over(queue)
        one_way, self._one_way = self._one_way, False
        if one_way and True not in store:
            self._leave(queue)
        else:
            self._return(queue, store, one_way)

    def lend_early(self, queue: Queue) -> None:
        self._take_over(queue)
        if self.pending != "lent":
            self._lend(queue, False, True)

    def recover(self, queue: Queue) -> None:
        """Compute may have the buffers, and work of its own on them, or graphics may."""
        self._take_over(queue)
        self._one_way = False
        if self.pending:
            return
        try:
            self._release_objects(queue)
        finally:
            self._mark_acquired(False)  # The driver refuses to release what it had not yet acquired.
            self._note_left(queue)
        if not all(buffer.is_staging for buffer in self.buffers):
            # The program's next use of its own object must not overtake that work.
            self._reclaim(queue)
            self._copy(None, (False,) * len(self.buffers), False, None)

    def abandon(self, then: Callable[[], None]) -> None:
        """Give up what is pending, since a buffer is closing. Compute is idle, and graphics may be out of reach."""
        with ExitStack() as afterwards:
            afterwards.callback(then)
            self.pending = None
            self._break_up()
            self._drop_fence()
            with suppress(InteropError):
                self._release_objects(self._own_queue)

    def _take_over(self, queue: Queue) -> None:
        for buffer in self.buffers:
            if (earlier := buffer.exchange) and earlier is not self:
                if earlier.pending:
                    earlier._reclaim(queue)
                earlier._break_up()
            buffer.exchange = self
        self.has_buffers = True

    def _break_up(self) -> None:
        self.has_buffers = False
        for buffer in self.buffers:
            if buffer.exchange is self:
                buffer.exchange = None

    def _lend(self, queue: Queue, load: bool, early: bool) -> None:
        self._reclaim(queue)
        if load and self._is_staged:
            self._copy(None, (), True, None)
        self._fence = self._graphics.fence() if early else None
        self._wait, self.pending = self._fence.wait if self._fence else self._graphics.finish, "lent"

    def _claim(self, queue: Queue) -> None:
        self._wait()
        self.pending = None
        self._drop_fence()
        self._acquire_objects(queue)

    def _leave(self, queue: Queue) -> None:
        if self._objects:
            self._release_objects(queue)
        self._note_left(queue)

    def _reclaim(self, queue: Queue) -> None:
        """Bring the buffers back to graphics from wherever they are pending."""
        if self.pending == "left":
            self._wait()
        self.pending = None
        self._drop_fence()

    def _return(self, queue: Queue, store: tuple[bool, ...], lends: bool) -> None:
        """Leave and reclaim, copy back what `store` marks, and lend again if `lends`."""
        self._leave(queue)
        self._reclaim(queue)
        self._copy(None, store, False, None)
        if lends:
            self._lend(queue, False, True)
        else:
            self._graphics.submit()

    def _note_left(self, queue: Queue) -> None:
        # Should the fence fail, the work is under way all the same.
        self._wait, self.pending = queue.finish, "left"
        self._wait = queue.fence().wait

    def _drop_fence(self) -> None:
        if fence := self._fence:
            self._fence = None
            fence.close()

    def _mark_acquired(self, is_acquired: bool) -> None:
        for buffer in self.buffers:
            buffer.is_acquired = is_acquired

    def _acquire_objects(self, queue: Queue) -> None:
        if not self._objects:
            return
        self._mark_acquired(True)  # First, since Python raises a Ctrl-C after the driver's call has returned.
        try:
            self._objects.acquire(queue)
        except DriverError:
            self._mark_acquired(False)
            raise

    def _release_objects(self, queue: Queue) -> None:
        if not (self._objects and self.buffers[-1].is_acquired):
            return
        try:
            self._objects.release(queue)
        except OutOfMemoryError:
            # Graphics would never get its objects back. An empty queue has room.
            queue.finish()
            self._objects.release(queue)
        self._mark_acquired(False)


def _no_copy(*_: object) -> None:
    pass
