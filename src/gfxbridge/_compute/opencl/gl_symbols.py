"""GL as OpenCL drivers reach it: through the process's global symbols."""

import ctypes
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import RouteError
from gfxbridge._core.records import NativeContext
from gfxbridge._ffi import I32, PTR, TEXT, U32, Functions, exports

RENDERBUFFER = 0x8D41
CUBE_FACES = range(0x8515, 0x851B)
_VERSION, _ARRAY_BUFFER, _CUBE_MAP = 0x1F02, 0x8892, 0x8513
# The query for what is bound to each target.
_BINDINGS = {
    _ARRAY_BUFFER: 0x8894,
    RENDERBUFFER: 0x8CA7,
    _CUBE_MAP: 0x8514,
    0x0DE0: 0x8068,  # 1D
    0x0DE1: 0x8069,  # 2D
    0x806F: 0x806A,  # 3D
    0x84F5: 0x84F6,  # rectangle
    0x8C18: 0x8C1C,  # 1D array
    0x8C1A: 0x8C1D,  # 2D array
    0x8C2A: 0x8C2C,  # buffer texture
}
_BINDERS = {_ARRAY_BUFFER: "glBindBuffer", RENDERBUFFER: "glBindRenderbuffer"}
_SIGNATURES = {
    "glGetString": (TEXT, U32),
    "glGetIntegerv": (None, U32, PTR),
    **dict.fromkeys(("glBindTexture", *_BINDERS.values()), (None, U32, U32)),
}

_WINDOW_SYSTEMS = ("libEGL.so.1", "libGLX.so.0", "libGL.so.1")
_MESA = ("libEGL_mesa.so.0", "libGLX_mesa.so.0")
# Any of these calls into the current context. A program that gets GL from eglGetProcAddress has loaded none.
_DISPATCHERS = ("libOpenGL.so.0", "libGL.so.1", "libGLESv2.so.2")


def _gl() -> Functions:
    return Functions(_SIGNATURES, exports(ctypes.CDLL("opengl32" if sys.platform == "win32" else None)))


def _make_global(libraries: Iterable[str]) -> None:
    """Those of them that are loaded."""
    if sys.platform != "win32":
        for library in libraries:
            with suppress(OSError):
                ctypes.CDLL(library, os.RTLD_NOLOAD | os.RTLD_GLOBAL)


def expose(graphics: NativeContext, *, with_mesa: bool) -> None:
    """Make GL's functions global, or raise `RouteError`. Python's GL libraries load them privately.

    Without them Intel's driver calls a null pointer, and rusticl and ROCm refuse to share. ROCm also
    looks for Mesa's own exports, which `with_mesa` adds.
    """
    if sys.platform != "win32":
        find = _gl().resolve
        _make_global(_WINDOW_SYSTEMS)
        for library in _DISPATCHERS:
            if not find("glGetString"):
                with suppress(OSError):
                    ctypes.CDLL(library, os.RTLD_GLOBAL)
        look_up = "eglGetProcAddress" if CL.EGL_DISPLAY_KHR in dict(graphics.properties) else "glXGetProcAddress"
        if missing := [name for name in (look_up, *_SIGNATURES) if not find(name)]:
            raise RouteError(
                f"the OpenCL driver looks for {missing[0]} among the process's global symbols, and no library "
                "could put it there; install libglvnd's libOpenGL (Debian's libopengl0)"
            )
        if with_mesa:
            # Last, because they may export GL's functions too, which serve no other maker's contexts.
            _make_global(_MESA)


def has_current_context() -> bool:
    """Whether the exposed functions reach a context from this thread."""
    return bool(_gl().glGetString(_VERSION))


@contextmanager
def bindings_kept(target: int) -> Iterator[None]:
    """Put back what is bound to GL_ARRAY_BUFFER, and to an image's `target` unless that is 0."""
    gl = _gl()

    def bound(target: int) -> int:
        name = I32()
        gl.glGetIntegerv(_BINDINGS[target], ctypes.byref(name))
        return name.value

    targets = _BINDINGS.keys() & {_ARRAY_BUFFER, _CUBE_MAP if target in CUBE_FACES else target}
    before = {each: bound(each) for each in targets}
    try:
        yield
    finally:
        for each, name in before.items():
            if bound(each) != name:
                getattr(gl, _BINDERS.get(each, "glBindTexture"))(each, name)
