"""What every part of the back end needs in order to call GL."""

import ctypes
from collections.abc import Callable

from gfxbridge._core.waiting import wait_until
from gfxbridge._ffi import Call, Functions
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl.features import Features
from gfxbridge._graphics.gl.scope import Scope, failure

# Waiting in slices keeps Ctrl-C working.
_WAIT_SLICE_NS = 50_000_000


class Driver:
    """One context's functions, features and scope. `when_current` runs a clean-up once that context is current."""

    def __init__(self, gl: Functions, timeout: float, whole_share_group: bool, when_current: Callable[[Call], None]):
        self.gl = gl
        self.features = Features(gl)
        self.scope = Scope(gl, self.features)
        self.timeout = timeout
        self.whole_share_group = whole_share_group
        self.when_current = when_current
        # Shaders' stores reach later commands only across a barrier, which the host may have left out.
        self.barrier: Call = lambda: None
        if self.features.memory_barriers:
            self.barrier = gl.prepare("glMemoryBarrier", GL.ALL_BARRIER_BITS)

    def finish(self) -> None:
        gl = self.gl
        with self.scope("waiting for graphics work") as scope:
            self.barrier()
            fence = ctypes.c_void_p(gl.glFenceSync(GL.SYNC_GPU_COMMANDS_COMPLETE, 0))
            scope.raise_errors()
            slice_ns = int(min(_WAIT_SLICE_NS, self.timeout * 1e9))

            def signalled() -> bool:
                status = gl.glClientWaitSync(fence, GL.SYNC_FLUSH_COMMANDS_BIT, slice_ns)
                if status == GL.WAIT_FAILED:
                    scope.raise_errors()
                    raise failure(GL.CONTEXT_LOST, "waiting for graphics work")
                return bool(status != GL.TIMEOUT_EXPIRED)

            try:
                wait_until(signalled, "Graphics work", self.timeout, spin=self.timeout)
            finally:
                gl.glDeleteSync(fence)
