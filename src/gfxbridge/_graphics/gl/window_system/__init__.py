"""EGL, GLX and WGL, a file each. Here is what has to ask them all."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ContextError, UnavailableError
from gfxbridge._graphics.gl.window_system import egl, glx, wgl
from gfxbridge._graphics.gl.window_system.base import Binding, ShareGroup

# By the OpenCL context property that carries the display. Each raises OSError where its library is not loaded.
SHARE_GROUPS: dict[int, type[ShareGroup]] = (
    {CL.WGL_HDC_KHR: wgl.WGLShareGroup}
    if sys.platform == "win32"
    else {CL.EGL_DISPLAY_KHR: egl.EGLShareGroup, CL.GLX_DISPLAY_KHR: glx.GLXShareGroup}
)
_loaded: dict[Callable[[], Binding], Binding] = {}  # The viewer sets a context aside for each frame.


def _find_current(loaded: dict[Callable[[], Binding], Binding]) -> Binding | None:
    for make in (egl.EGL, glx.GLX, wgl.WGL):
        if make not in loaded:
            with suppress(OSError):  # With a context current, its binding's library is loaded.
                loaded[make] = make()
        if make in loaded and loaded[make].current():
            return loaded[make]
    return None


def current_binding() -> Binding:
    if binding := _find_current({}):
        return binding
    raise ContextError(
        "No OpenGL context is current on this thread. Create a window or a context first, "
        "such as moderngl.create_context(standalone=True), and call connect() on its thread. "
        'On Linux with no display, moderngl also needs backend="egl".'
    )


@contextmanager
def context_set_aside() -> Iterator[None]:
    """No context is current as the block starts, and afterwards the one from before is.

    EGL and GLX each refuse to make a context current while the other has one.
    """
    restore = binding.release_current() if (binding := _find_current(_loaded)) else None
    try:
        yield
    finally:
        if binding := _find_current(_loaded):
            binding.release_current()
        if restore:
            restore()


@contextmanager
def _alone(context: AbstractContextManager[None]) -> Iterator[None]:
    with context_set_aside(), context:
        yield


def headless_candidates() -> list[tuple[str, AbstractContextManager[None]]]:
    """Each way to get a desktop GL context, by name, best first. Entering one may raise `UnavailableError`."""
    found: list[tuple[str, AbstractContextManager[None]]] = []
    if sys.platform == "win32":
        found.append(("WGL", wgl.headless_context()))
    else:
        with suppress(UnavailableError):
            devices = sorted(egl.list_egl_devices(egl.load_egl()), key=lambda device: not device.adapter.is_gpu)
            found += [(device.adapter.name, egl.headless_context(device.handle)) for device in devices]
        if os.environ.get("DISPLAY"):
            found.append(("GLX", glx.headless_context()))
    return [(name, _alone(context)) for name, context in found]
