"""GL's half of a hand-off on the device."""

from collections.abc import Sequence

from gfxbridge._core.graphics import GraphicsSemaphore, StagingCopy
from gfxbridge._core.resource import Resource
from gfxbridge._ffi import U32, Call
from gfxbridge._graphics.gl.buffers import GLBuffer
from gfxbridge._graphics.gl.copies import BufferCopies
from gfxbridge._graphics.gl.driver import Driver
from gfxbridge._graphics.gl.external import GLSemaphore
from gfxbridge._graphics.gl.shaders import Shaders


class GLStagingCopy(StagingCopy):
    """`spare` is any buffer of ours that a byte can be copied to."""

    def __init__(self, driver: Driver, shaders: Shaders, spare: GLBuffer, pairs: Sequence[tuple[Resource, Resource]]):
        self._driver, self._shaders, self._spare = driver, shaders, spare
        self._pairs = {n: (resource, each) for n, (resource, each) in enumerate(pairs) if isinstance(each, GLBuffer)}
        self._buffers = (U32 * len(self._pairs))(*(buffer.name for _, buffer in self._pairs.values()))
        # Planned at first use, when the resources have just been checked.
        self._copies: dict[tuple[bool, ...] | None, BufferCopies] = {}
        self._semaphore_calls: dict[tuple[str, GraphicsSemaphore], Call] = {}
        self._flush = driver.gl.prepare("glFlush")

    def run(
        self, wait: GraphicsSemaphore | None, store: tuple[bool, ...], load: bool, signal: GraphicsSemaphore | None
    ) -> None:
        with self._driver.scope("handing resources over") as scope:
            if wait:
                self._semaphore("glWaitSemaphoreEXT", wait)
            # A shader's loads and stores can overtake the host's last draw.
            self._driver.barrier()
            for position, (resource, buffer) in self._pairs.items() if store else ():
                # One that compute could not keep may have been deleted, and binding its name could make a new one.
                if resource is buffer and (store[position] or self._driver.gl.glIsBuffer(buffer.name)):
                    buffer.note_foreign_use(self._spare, written=store[position])
            if True in store:
                self._copy(store)
            if load:
                self._copy(None)
            if signal:
                # A signal that nothing waits for would put the semaphore out of step for good.
                scope.raise_errors()
                self._semaphore("glSignalSemaphoreEXT", signal)
                self._flush()

    def _copy(self, store: tuple[bool, ...] | None) -> None:
        if store not in self._copies:
            pairs = [pair for position, pair in self._pairs.items() if not store or store[position]]
            self._copies[store] = BufferCopies(self._driver, self._shaders, self._spare, pairs, outward=not store)
        self._copies[store].run()

    def _semaphore(self, call: str, semaphore: GraphicsSemaphore) -> None:
        if (call, semaphore) not in self._semaphore_calls:
            assert isinstance(semaphore, GLSemaphore)
            barriers = (len(self._buffers), self._buffers, 0, None, None)
            self._semaphore_calls[call, semaphore] = self._driver.gl.prepare(call, semaphore.name, *barriers)
        self._semaphore_calls[call, semaphore]()
