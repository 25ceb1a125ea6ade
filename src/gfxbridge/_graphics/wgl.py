"""The WGL functions of opengl32.dll."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from gfxbridge._core.errors import ContextError, UnavailableError
from gfxbridge._ffi import I32, PTR, SIZE, TEXT, Functions, exports
from gfxbridge._graphics.libraries import already_loaded

INVALID_SHAREGROUP = -1000  # OpenCL's code for a GL context that it cannot use

_SIGNATURES = {
    "wglGetCurrentContext": (PTR,),
    "wglGetCurrentDC": (PTR,),
    "wglGetProcAddress": (SIZE, TEXT),
    "wglCreateContext": (PTR, PTR),
    "wglDeleteContext": (I32, PTR),
    "wglMakeCurrent": (I32, PTR, PTR),
}
# Drivers answer an unknown name with any of these.
_NOT_FOUND = (0, 1, 2, 3, SIZE(-1).value)


def functions() -> Functions:
    """Raises `OSError` if the program has not loaded OpenGL."""
    return Functions(_SIGNATURES, exports(already_loaded("opengl32.dll")))


def extension_address(wgl: Functions, name: str) -> int | None:
    """A function that came after OpenGL 1.1, from the driver of the current context."""
    address: int = wgl.wglGetProcAddress(name.encode())
    return None if address in _NOT_FOUND else address


@contextmanager
def some_context(hdc: int) -> Iterator[Functions]:
    """WGL resolves names only while a context is current. Use the caller's, else a temporary one."""
    try:
        system = functions()
    except OSError as cause:
        raise UnavailableError("OpenGL is not loaded. Create a GL context first.", INVALID_SHAREGROUP) from cause
    with ExitStack() as undo:
        if not system.wglGetCurrentContext():
            if temporary := system.wglCreateContext(hdc):
                undo.callback(system.wglDeleteContext, temporary)
            if not (temporary and system.wglMakeCurrent(hdc, temporary)):
                raise ContextError(
                    "No GL context can be made current on this HDC. Pass one that has a pixel format.",
                    INVALID_SHAREGROUP,
                )
            undo.callback(system.wglMakeCurrent, None, None)
        yield system
