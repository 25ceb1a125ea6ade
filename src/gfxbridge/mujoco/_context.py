"""MuJoCo's GL context, which is current only while we use it."""

import atexit
import os
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import RLock
from typing import Any

from gfxbridge._core.errors import ContextError, OwnershipError, UnavailableError
from gfxbridge._graphics.gl.window_system import context_set_aside, current_binding
from gfxbridge.mujoco._library import mujoco

_CURE = "On Linux with no display, set MUJOCO_GL=egl before MuJoCo is imported."


class Context:
    """What is put in `owned` is freed inside the context: by `close`, when `owner` is collected, or at exit.

    MuJoCo would otherwise delete its GL names in whichever context was current.
    """

    def __init__(self, owner: object, height: int, width: int) -> None:
        self.owned = ExitStack()
        self._lock, self._process = RLock(), os.getpid()
        with context_set_aside():
            self._gl = _made(height, width)
        self._finalizer = weakref.finalize(owner, self.close)
        # After the context was made, so that it runs before MuJoCo's own exit handler ends EGL.
        atexit.register(self.close)

    @contextmanager
    def current(self) -> Iterator[None]:
        if os.getpid() != self._process:
            raise ContextError("This renderer was made before a fork. Make one in each process that renders.")
        with self._lock:
            if self._gl is None:
                raise OwnershipError("This BatchRenderer is closed. Make a new one.")
            with context_set_aside(), self._gl.as_current():
                yield

    def close(self) -> None:
        if os.getpid() != self._process:
            return
        with self._lock:
            if self._gl is None:
                return
            self._finalizer.detach()
            atexit.unregister(self.close)
            try:
                with self.current():
                    self.owned.close()
            finally:
                gl, self._gl = self._gl, None
                with context_set_aside():
                    gl.free()


def _made(height: int, width: int) -> Any:
    kind = getattr(mujoco, "GLContext", None)
    if kind is None:
        raise UnavailableError(f"MuJoCo's rendering is switched off, or its GL library did not load. {_CURE}")
    try:
        gl = kind(width, height)
        if not hasattr(gl, "as_current"):
            raise UnavailableError(f"MuJoCo {mujoco.__version__} is too old. Run: pip install 'mujoco>=4.2'")
        with gl.as_current():
            current_binding()
    except ContextError as cause:
        raise UnavailableError(f"MuJoCo made no EGL, GLX or WGL context. {_CURE}") from cause
    except (ImportError, RuntimeError) as cause:
        raise UnavailableError(f"MuJoCo made no GL context: {cause} {_CURE}") from cause
    return gl
