"""A desktop GL context of our own, with no window on screen and no package beyond the base install."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from gfxbridge._core.errors import UnavailableError
from gfxbridge._graphics.gl.window_system import headless_candidates

INSTALL_HINT = (
    "Install your GPU's OpenGL driver."
    if sys.platform == "win32"
    else "Install your GPU's OpenGL driver, or a software one. On Debian or Ubuntu: "
    "apt install libegl1 libgl1 libgl1-mesa-dri"
)


@contextmanager
def headless_context() -> Iterator[None]:
    """Make a context current: on the first GPU's EGL device, else on EGL's software one, else by GLX or WGL."""
    failures = []
    with ExitStack() as stack:
        for name, candidate in headless_candidates():
            try:
                stack.enter_context(candidate)
                break
            except UnavailableError as failure:
                failures.append(f"{name}: {failure}. ")
        else:
            raise UnavailableError(f"No OpenGL context can be made. {''.join(failures)}{INSTALL_HINT}")
        yield
