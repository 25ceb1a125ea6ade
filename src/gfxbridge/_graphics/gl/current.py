"""Setting aside the thread's GL context while one of our own is in use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from gfxbridge._ffi import I32, PTR, U32, Functions, exports
from gfxbridge._graphics.libraries import already_loaded

_SIGNATURES = {
    **dict.fromkeys(
        ("eglGetCurrentContext", "eglGetCurrentDisplay", "wglGetCurrentContext", "wglGetCurrentDC"), (PTR,)
    ),
    **{f"glXGetCurrent{what}": (PTR,) for what in ("Context", "Display", "Drawable", "ReadDrawable")},
    "eglGetCurrentSurface": (PTR, I32),
    "eglQueryAPI": (U32,),
    "eglBindAPI": (U32, U32),
    "eglMakeCurrent": (U32, PTR, PTR, PTR, PTR),
    "glXMakeContextCurrent": (I32, PTR, PTR, PTR, PTR),
    "wglMakeCurrent": (I32, PTR, PTR),
}
_EGL_DRAW, _EGL_READ = 0x3059, 0x305A

# What to ask for, in turn. NVIDIA gives exactly that version, and the fastest routes need a recent one.
GL_VERSIONS = ((4, 6), (4, 5), (4, 3), (3, 3))

# Each releases its binding's current context, and returns what makes it current again.
_Restore = Callable[[], object]


def _release_egl(egl: Functions) -> _Restore | None:
    if not (context := egl.eglGetCurrentContext()):
        return None
    display, api = egl.eglGetCurrentDisplay(), egl.eglQueryAPI()
    draw, read = egl.eglGetCurrentSurface(_EGL_DRAW), egl.eglGetCurrentSurface(_EGL_READ)
    egl.eglMakeCurrent(display, None, None, None)
    return lambda: egl.eglBindAPI(api) and egl.eglMakeCurrent(display, draw, read, context)


def _release_glx(glx: Functions) -> _Restore | None:
    if not (context := glx.glXGetCurrentContext()):
        return None
    display, draw, read = glx.glXGetCurrentDisplay(), glx.glXGetCurrentDrawable(), glx.glXGetCurrentReadDrawable()
    glx.glXMakeContextCurrent(display, None, None, None)
    return lambda: glx.glXMakeContextCurrent(display, draw, read, context)


def _release_wgl(wgl: Functions) -> _Restore | None:
    if not (context := wgl.wglGetCurrentContext()):
        return None
    surface = wgl.wglGetCurrentDC()
    wgl.wglMakeCurrent(None, None)
    return lambda: wgl.wglMakeCurrent(surface, context)


_RELEASES = {
    "libEGL.so.1": _release_egl,
    "libGLX.so.0": _release_glx,
    "libGL.so.1": _release_glx,
    "opengl32.dll": _release_wgl,
}
_libraries: dict[str, Functions] = {}


def _release() -> _Restore | None:
    for name, release in _RELEASES.items():
        if name not in _libraries:
            with suppress(OSError):
                _libraries[name] = Functions(_SIGNATURES, exports(already_loaded(name)))
        if name in _libraries and (restore := release(_libraries[name])):
            return restore
    return None


@contextmanager
def context_set_aside() -> Iterator[None]:
    """No context is current as the block starts, and afterwards the one from before is.

    EGL and GLX each refuse to make a context current while the other has one.
    """
    restore = _release()
    try:
        yield
    finally:
        _release()
        if restore:
            restore()
