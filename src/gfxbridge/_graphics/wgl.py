"""The WGL functions of opengl32.dll."""

from gfxbridge._ffi import I32, PTR, SIZE, TEXT, Functions, exports
from gfxbridge._graphics.libraries import already_loaded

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
