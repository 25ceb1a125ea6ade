"""GL's half of a hand-off in which compute sees buffers that stand for the resources."""

from collections.abc import Sequence

from gfxbridge._core.errors import RouteError
from gfxbridge._core.graphics import Crossing, Mover, Resource
from gfxbridge._core.stack import layers_of
from gfxbridge._ffi import U32, Call
from gfxbridge._graphics.gl.buffers import GLBuffer
from gfxbridge._graphics.gl.copies import BufferCopies
from gfxbridge._graphics.gl.driver import Driver
from gfxbridge._graphics.gl.images import GLImage
from gfxbridge._graphics.gl.shaders import Shaders


class _Crossing(Crossing):
    def __init__(self, driver: Driver, shaders: Shaders, pairs: Sequence[tuple[Resource, GLBuffer]]) -> None:
        self._driver, self._shaders = driver, shaders
        self._pairs = pairs
        self._buffers = (U32 * len(pairs))(*(buffer.name for _, buffer in pairs))
        # Planned at first use, when the resources have just been checked.
        self._outward: BufferCopies | None = None
        self._inward: dict[tuple[bool, ...], BufferCopies] = {}
        self._semaphore_calls: dict[tuple[str, int], Call] = {}
        self._flush = driver.gl.prepare("glFlush")

    def _semaphore(self, call: str, semaphore: int) -> None:
        if (call, semaphore) not in self._semaphore_calls:
            barriers = (len(self._buffers), self._buffers, 0, None, None)
            self._semaphore_calls[call, semaphore] = self._driver.gl.prepare(call, semaphore, *barriers)
        self._semaphore_calls[call, semaphore]()

    def give(self, load: bool, semaphore: int | None = None) -> None:
        driver = self._driver
        with driver.scope("handing resources to compute") as scope:
            driver.barrier()
            if load:
                self._outward = self._outward or BufferCopies(driver, self._shaders, self._pairs, outward=True)
                self._outward.run()
            if semaphore is not None:
                # A signal that nothing waits for would put the semaphore out of step for good.
                scope.raise_errors()
                self._semaphore("glSignalSemaphoreEXT", semaphore)
                self._flush()

    def take(self, store: Sequence[bool], semaphore: int | None = None) -> None:
        key = tuple(store)
        with self._driver.scope("taking resources back from compute"):
            if semaphore is not None:
                self._semaphore("glWaitSemaphoreEXT", semaphore)
            else:
                # There may have been no `give`, and a shader's stores can overtake the host's last draw.
                self._driver.barrier()
            if key not in self._inward:
                wanted = [pair for pair, keep in zip(self._pairs, store, strict=True) if keep]
                self._inward[key] = BufferCopies(self._driver, self._shaders, wanted, outward=False)
            self._inward[key].run()


class GLMover(Mover):
    def __init__(self, driver: Driver, shaders: Shaders) -> None:
        self._driver, self._shaders = driver, shaders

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
        return _Crossing(self._driver, self._shaders, buffers)
