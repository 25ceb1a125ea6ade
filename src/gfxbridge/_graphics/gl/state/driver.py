"""What every part of the back end needs in order to call GL."""

import ctypes
from collections.abc import Callable
from functools import cache, partial

from gfxbridge._core.waiting import wait_until
from gfxbridge._ffi import Call, Functions
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.errors import failure
from gfxbridge._graphics.gl.calls.features import Features, get_integer
from gfxbridge._graphics.gl.calls.queries import Query, Questions
from gfxbridge._graphics.gl.state.scope import Scope

# Waiting in slices keeps Ctrl-C working.
_WAIT_SLICE_NS = 50_000_000


class Driver:
    """One context's functions, features and scope. `when_current` runs a clean-up once that context is current."""

    def __init__(self, gl: Functions, timeout: float, whole_share_group: bool, when_current: Callable[[Call], None]):
        self.gl = gl
        self.features = Features(gl)
        self.scope = Scope(gl, self.features, is_one_context=not whole_share_group)
        self.timeout = timeout
        self.limit = cache(partial(get_integer, gl))  # for the GL_MAX_… parameters
        self._questions: dict[object, Questions] = {}
        self.whole_share_group = whole_share_group
        self.when_current = when_current
        # Shaders' stores reach later commands only across a barrier, which the host may have left out.
        self.barrier: Call = lambda: None
        if self.features.memory_barriers:
            self.barrier = gl.prepare("glMemoryBarrier", GL.ALL_BARRIER_BITS)
        # Zink folds a resolve into an open render pass, so that our next copy overtakes it, and a resolve of a part
        # misses that pass's clears. A flush ends the pass.
        self.before_resolve: list[Call] = [gl.prepare("glFlush")] if self.features.is_zink else []

    def questions(self, queries: tuple[Query, ...], exists: str | None = None) -> Questions:
        """Objects of one kind are asked the same few sets of questions, so each set is prepared once."""
        key = queries, exists
        return self._questions.get(key) or self._questions.setdefault(key, Questions(self.gl, queries, exists))

    def finish(self) -> None:
        with self.scope("waiting for graphics work"):
            sync = self.new_sync()
            try:
                self.wait_for(sync)
            finally:
                self.gl.glDeleteSync(sync)

    def new_sync(self) -> ctypes.c_void_p:
        """Call inside a scope."""
        self.barrier()
        sync = ctypes.c_void_p(self.gl.glFenceSync(GL.SYNC_GPU_COMMANDS_COMPLETE, 0))
        self.scope.raise_errors()
        return sync

    def wait_for(self, sync: ctypes.c_void_p) -> None:
        """Call inside a scope."""
        slice_ns = int(min(_WAIT_SLICE_NS, self.timeout * 1e9))

        def signalled() -> bool:
            status = self.gl.glClientWaitSync(sync, GL.SYNC_FLUSH_COMMANDS_BIT, slice_ns)
            if status == GL.WAIT_FAILED:
                self.scope.raise_errors()
                raise failure(GL.CONTEXT_LOST, "waiting for graphics work")
            return bool(status != GL.TIMEOUT_EXPIRED)

        wait_until(signalled, "Graphics work", self.timeout, spin=self.timeout)


class GLFence:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        with driver.scope("making a fence"):
            self._sync = driver.new_sync()
            try:
                driver.gl.glFlush()
            except BaseException:
                self.close()
                raise

    def wait(self) -> None:
        with self._driver.scope("waiting for graphics work"):
            self._driver.wait_for(self._sync)

    def close(self) -> None:
        self._driver.when_current(partial(self._driver.gl.glDeleteSync, self._sync))
