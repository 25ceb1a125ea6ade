"""EGL, GLX and WGL, a file each; which of them is current; and contexts of our own."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from gfxbridge._core import cl as CL
from gfxbridge._graphics.gl.window_system import egl, glx, wgl
from gfxbridge._graphics.gl.window_system.base import ShareGroup
from gfxbridge._graphics.gl.window_system.current import context_set_aside, current_binding
from gfxbridge._graphics.gl.window_system.headless import Device, HeadlessContext, list_devices

__all__ = ["SHARE_GROUPS", "context_set_aside", "current_binding", "headless_candidates"]

# By the OpenCL context property that carries the display. Each raises OSError where its library is not loaded.
SHARE_GROUPS: dict[int, type[ShareGroup]] = (
    {CL.WGL_HDC_KHR: wgl.WGLShareGroup}
    if sys.platform == "win32"
    else {CL.EGL_DISPLAY_KHR: egl.EGLShareGroup, CL.GLX_DISPLAY_KHR: glx.GLXShareGroup}
)


@contextmanager
def _on(device: Device) -> Iterator[None]:
    with closing(HeadlessContext([device])) as context, context:
        yield


def headless_candidates() -> list[tuple[str, AbstractContextManager[None]]]:
    """Each way to get a desktop GL context, by name, best first. Entering one may raise `UnavailableError`."""
    return [(device.adapter.name, _on(device)) for device in list_devices()]
