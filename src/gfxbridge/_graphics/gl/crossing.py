"""GL's half of a hand-off in which compute sees buffers that stand for the resources."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gfxbridge._core.errors import RouteError
from gfxbridge._core.graphics import Crossing, Mover, Resource
from gfxbridge._core.stack import layers_of
from gfxbridge._ffi import U32, Call
from gfxbridge._graphics.gl.buffers import GLBuffer
from gfxbridge._graphics.gl.images import GLImage
from gfxbridge._graphics.gl.moves import Moves

if TYPE_CHECKING:
    from gfxbridge._graphics.gl.context import GLContext


class _Crossing(Crossing):
    def __init__(self, context: "GLContext", pairs: Sequence[tuple[Resource, GLBuffer]]) -> None:
        self._context = context
        self._pairs = pairs
        self._buffers = (U32 * len(pairs))(*(buffer.name for _, buffer in pairs))
        # Planned at first use, when the resources have just been checked.
        self._outward: Moves | None = None
        self._inward: dict[tuple[bool, ...], Moves] = {}
        self._semaphore_calls: dict[tuple[str, int], Call] = {}
        self._flush = context.gl.prepare("glFlush")

    def _semaphore(self, call: str, semaphore: int) -> None:
        if (call, semaphore) not in self._semaphore_calls:
            barriers = (len(self._buffers), self._buffers, 0, None, None)
            self._semaphore_calls[call, semaphore] = self._context.gl.prepare(call, semaphore, *barriers)
        self._semaphore_calls[call, semaphore]()

    def give(self, load: bool, semaphore: int | None = None) -> None:
        context = self._context
        with context.scope("handing resources to compute") as scope:
            context.barrier()
            if load:
                self._outward = self._outward or Moves(context, self._pairs, outward=True)
                self._outward.run()
            if semaphore is not None:
                # A signal that nothing waits for would put the semaphore out of step for good.
                scope.raise_errors()
                self._semaphore("glSignalSemaphoreEXT", semaphore)
                self._flush()

    def take(self, store: Sequence[bool], semaphore: int | None = None) -> None:
        key = tuple(store)
        with self._context.scope("taking resources back from compute"):
            if semaphore is not None:
                self._semaphore("glWaitSemaphoreEXT", semaphore)
            else:
                # There may have been no `give`, and a shader's stores can overtake the host's last draw.
                self._context.barrier()
            if key not in self._inward:
                wanted = [pair for pair, keep in zip(self._pairs, store, strict=True) if keep]
                self._inward[key] = Moves(self._context, wanted, outward=False)
            self._inward[key].run()


class GLMover(Mover):
    def __init__(self, context: "GLContext") -> None:
        self._context = context

    def buffer_bytes(self, resource: Resource) -> int:
        for member in layers_of(resource):
            if not isinstance(member, GLImage | GLBuffer):
                raise RouteError("a region of a texture is copied only through the host")
            if isinstance(member, GLImage) and not member.stays_on_device:
                raise RouteError(f"this GL driver cannot move {member.description.pixels.name} exactly on the device")
        # Shaders move whole 32-bit words.
        return -(-resource.description.nbytes // 4) * 4

    def crossing(self, pairs: Sequence[tuple[Resource, Resource]]) -> Crossing:
        buffers = [(resource, buffer) for resource, buffer in pairs if isinstance(buffer, GLBuffer)]
        assert len(buffers) == len(pairs)
        return _Crossing(self._context, buffers)
