"""What a bridge makes and closes: shared resources, and frames."""

import operator
import weakref
from functools import partial
from types import TracebackType
from typing import Any, SupportsIndex

from typing_extensions import Self

from gfxbridge._api.access import ArrayT, Part, Readable, Writable
from gfxbridge._api.linked_array import LinkedArray
from gfxbridge._api.placement import Parts
from gfxbridge._api.transfer import Transfers
from gfxbridge._core.errors import ArgumentError
from gfxbridge._core.frames import FrameArray
from gfxbridge._integrations.torch_compile import graph_break
from gfxbridge._routes.base import Route


class _Linked(Readable[ArrayT]):
    def __init__(self, parent: object, transfers: Transfers, array: LinkedArray) -> None:
        super().__init__(parent, transfers, Parts(transfers.engine, transfers.arrays, array))
        self._array = array
        weakref.finalize(self, transfers.engine.close, array.link, wait=False).atexit = False

    @property
    def route(self) -> Route:
        """Which route the resource takes, what that copies, and why."""
        return self._array.link.choice

    def close(self) -> None:
        """Wait for compute work, then free what sharing allocated. Repeatable, on any thread."""
        self._transfers.engine.close(self._array.link)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._array.label}: {self.dtype} {self.shape}, {self.route.name}>"


class Shared(_Linked[ArrayT], Writable[ArrayT]):
    """A resource that passes between graphics and compute. `Bridge.share` and `Bridge.buffer` make it.

    Its hand-offs raise:
        ContextError: The bridge's graphics context is not current on this thread.
        ResourceError: The object was deleted or resized after it was shared.
        OwnershipError: It is closed, already acquired, or used against its `access`.
        DriverError: A driver call failed, or a wait outlasted the bridge's `timeout`.
    """

    @property
    def name(self) -> int | None:
        """The GL name, or the Direct3D pointer; None for a list, a multisampled image or one layer."""
        native = self._array.link.resource.native
        return native.handle if native else None

    @property
    def resource(self) -> Any:
        """The graphics library's own object, where the API has objects and not names, as wgpu does; else None.

        For a `Bridge.texture` on Direct3D, it is the texture's pointer.
        """
        return self._array.link.resource.owner


class Frames(_Linked[ArrayT]):
    """Pictures of one image, kept on the graphics side and read together. `Bridge.frames` makes it."""

    def __init__(self, source: Writable[Any], transfers: Transfers, array: LinkedArray) -> None:
        super().__init__(source, transfers, array)
        assert isinstance(array.link.resource, FrameArray)
        self._source, self._capture = source._parts.whole, array.link.resource.capture
        self._capture_again = array.link.resource.capture_again
        self._links = self._source.link, array.link

    def _capture_in_turn(self, slot: int) -> None:
        """`capture`, for a renderer that owns its context and draws slots from 0 on. Only the first is checked."""
        if slot:
            self._capture_again(slot)
        else:
            self.capture(0)

    def _first(self, count: int) -> "Self | Part[ArrayT]":
        """What `Bridge.read` takes for the first `count` slots alone."""
        if count == self.shape[0]:
            return self
        return Part(self, self._transfers, self._parts, self._parts.everything.select(slice(count)))

    @graph_break
    def capture(self, slot: SupportsIndex) -> None:
        """Copy the source, as it is after the graphics work so far, into one slot. Nothing is handed over.

        Raises:
            ArgumentError: There is no such slot. A negative one counts from the end.
            InteropError: As `Shared` lists, for the source or the frames.

        Example:
            for n, world in enumerate(worlds):
                draw(world)
                frames.capture(n)
        """
        count = self._array.shape[0]
        try:
            number = operator.index(slot)
        except TypeError:
            number = count
        if not -count <= number < count or isinstance(slot, bool):
            raise ArgumentError(f"There is no slot {slot!r}. Pass an integer from 0 to {count - 1}.")
        self._source.check_alive()
        engine = self._transfers.engine
        engine.call(engine.on_graphics_side, self._links, partial(self._capture, number % count))
