"""A desktop GL context of our own, with no window on screen and no package beyond the base install."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from gfxbridge._api.egl_devices import list_egl_devices, load_egl
from gfxbridge._cli import offscreen
from gfxbridge._core.errors import UnavailableError

INSTALL_HINT = (
    "Install your GPU's OpenGL driver."
    if sys.platform == "win32"
    else "Install your GPU's OpenGL driver, or a software one. On Debian or Ubuntu: "
    "apt install libegl1 libgl1 libgl1-mesa-dri"
)


def candidates() -> list[tuple[str, AbstractContextManager[None]]]:
    """Each way to get a context, by name, best first. Entering one may raise `UnavailableError`."""
    found: list[tuple[str, AbstractContextManager[None]]] = []
    if sys.platform == "win32":
        found.append(("WGL", offscreen.wgl_context()))
    else:
        with suppress(UnavailableError):
            devices = sorted(list_egl_devices(load_egl()), key=lambda device: not device.adapter.is_gpu)
            found += [(device.adapter.name, offscreen.egl_context(device.handle)) for device in devices]
        if os.environ.get("DISPLAY"):
            found.append(("GLX", offscreen.glx_context()))
    return found


@contextmanager
def headless_context() -> Iterator[None]:
    """Make a context current: on the first GPU's EGL device, else on EGL's software one, else by GLX or WGL."""
    failures = []
    with ExitStack() as stack:
        for name, candidate in candidates():
            try:
                stack.enter_context(candidate)
                break
            except UnavailableError as failure:
                failures.append(f"{name}: {failure}. ")
        else:
            raise UnavailableError(f"No OpenGL context can be made. {''.join(failures)}{INSTALL_HINT}")
        yield
