"""Contexts of our own in a program's share group, for threads where the program has none current."""

import ctypes
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gfxbridge._core.errors import ContextError
from gfxbridge._ffi import I32, PTR, SIZE, TEXT, U32, Functions, exports
from gfxbridge._graphics.gl.bindings import CL_EGL_DISPLAY, CL_GLX_DISPLAY, EGL, GLX, Binding
from gfxbridge._graphics.gl.features import Features

_DESKTOP_VERSIONS = ((4, 6), (4, 5), (4, 3), (3, 3))
_ES_VERSIONS = ((3, 2), (3, 1), (3, 0))
_CORE, _COMPATIBILITY, _ES = 1, 2, 4
_ARB_MAJOR, _ARB_MINOR, _ARB_PROFILE, _ARB_ON_RESET, _ARB_LOSE_CONTEXT = 0x2091, 0x2092, 0x9126, 0x8256, 0x8252
_NO_ERROR = 0x31B3  # in EGL, GLX and WGL alike


def _attributes(*values: int) -> ctypes.Array[ctypes.c_int32]:
    return (I32 * len(values))(*values)


def _candidates(like: Features | None, es: bool) -> Iterator[tuple[int, int, int, bool, bool]]:
    """(major, minor, profile, robust, no_error) to try in turn. Contexts share only if they agree on the last two."""
    profile = _ES if es else _COMPATIBILITY if like and like.compatibility else _CORE
    for version in [like.version] if like else _ES_VERSIONS if es else _DESKTOP_VERSIONS:
        for robust, no_error in ((False, False), (True, False), (False, True)):
            yield *version, profile, robust, no_error


def arb_attributes(like: Features | None) -> Iterator[ctypes.Array[ctypes.c_int32]]:
    """The lists to try in turn with GLX's or WGL's CreateContextAttribsARB, which use the same numbers."""
    for major, minor, profile, robust, no_error in _candidates(like, bool(like and like.es)):
        asked = [_ARB_MAJOR, major, _ARB_MINOR, minor, _ARB_PROFILE, profile]
        yield _attributes(*asked, *[_ARB_ON_RESET, _ARB_LOSE_CONTEXT] * robust, *[_NO_ERROR, 1] * no_error, 0)


class ShareGroup(ABC):
    """The contexts that share objects with `context`. Making one checks the handles and creates nothing."""

    binding: Binding

    def __init__(self, display: int, context: int) -> None:
        self.display = display
        self.context = context

    def is_named_context_current(self) -> bool:
        return (self.binding.current(), self.binding.display()) == (self.context, self.display)

    def prepare(self, like: Features | None) -> None:  # noqa: B027
        """Where the program's context is current: do what `join` could not do on another thread."""

    def discard(self) -> None:  # noqa: B027
        """Undo a `prepare` that no `join` followed."""

    @abstractmethod
    def join(self, like: Features | None) -> None:
        """Make a hidden context current on this thread, of the version and profile of `like` if known."""

    @abstractmethod
    def is_alive(self) -> bool:
        """On the thread that joined: whether the program still has the display open."""

    @abstractmethod
    def leave(self) -> None:
        """On the thread that joined: destroy the hidden context."""

    def _unknown(self) -> ContextError:
        return ContextError(
            f"{self.context:#x} is not a live {self.binding.name} context of the display {self.display:#x}. "
            "Pass the handles of a context that still exists."
        )

    def _refused(self) -> ContextError:
        return ContextError(
            f"{self.binding.name} refused a context that shares objects with {self.context:#x}. "
            "Make this call where the program's own GL context is current."
        )


_EGL_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "eglQueryContext": (U32, PTR, PTR, I32, PTR),
    "eglQueryString": (TEXT, PTR, I32),
    "eglChooseConfig": (U32, PTR, PTR, PTR, I32, PTR),
    "eglBindAPI": (U32, U32),
    "eglCreateContext": (PTR, PTR, PTR, PTR, PTR),
    "eglMakeCurrent": (U32, PTR, PTR, PTR, PTR),
    "eglDestroyContext": (U32, PTR, PTR),
    "eglReleaseThread": (U32,),
}
_EGL_CONFIG_ID, _EGL_NONE, _EGL_VERSION, _EGL_CLIENT_TYPE, _EGL_ES_API = 0x3028, 0x3038, 0x3054, 0x3097, 0x30A0
_EGL_MAJOR, _EGL_MINOR, _EGL_PROFILE = 0x3098, 0x30FB, 0x30FD
_EGL_ON_RESET, _EGL_ES_ON_RESET, _EGL_LOSE_CONTEXT = 0x31BD, 0x3138, 0x31BF


class _EGLGroup(ShareGroup):
    def __init__(self, display: int, context: int) -> None:
        super().__init__(display, context)
        self.binding = EGL()
        self._egl = Functions(_EGL_SIGNATURES, self.binding.resolve)
        self._hidden = None
        self._api = self._query(_EGL_CLIENT_TYPE)

    def _query(self, attribute: int) -> int:
        value = I32()
        if not self._egl.eglQueryContext(self.display, self.context, attribute, ctypes.byref(value)):
            raise self._unknown()
        return value.value

    def join(self, like: Features | None) -> None:
        egl, es, config = self._egl, self._api == _EGL_ES_API, PTR()
        if identifier := self._query(_EGL_CONFIG_ID):
            wanted = _attributes(_EGL_CONFIG_ID, identifier, _EGL_NONE)
            egl.eglChooseConfig(self.display, wanted, ctypes.byref(config), 1, ctypes.byref(I32()))
        egl.eglBindAPI(self._api)
        for major, minor, profile, robust, no_error in _candidates(like, es):
            asked = [_EGL_MAJOR, major, _EGL_MINOR, minor, *(() if es else (_EGL_PROFILE, profile))]
            asked += [_EGL_ES_ON_RESET if es else _EGL_ON_RESET, _EGL_LOSE_CONTEXT] * robust
            asked += [_NO_ERROR, 1] * no_error
            self._hidden = egl.eglCreateContext(self.display, config, self.context, _attributes(*asked, _EGL_NONE))
            if self._hidden:
                break
        if not (self._hidden and egl.eglMakeCurrent(self.display, None, None, self._hidden)):
            self.leave()
            raise self._refused()

    def is_alive(self) -> bool:
        return bool(self._egl.eglQueryString(self.display, _EGL_VERSION))

    def leave(self) -> None:
        if self._hidden and self.is_alive():
            self._egl.eglMakeCurrent(self.display, None, None, None)
            self._egl.eglDestroyContext(self.display, self._hidden)
            self._egl.eglReleaseThread()
        self._hidden = None


_GLX_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "glXQueryContext": (I32, PTR, PTR, I32, PTR),
    "glXChooseFBConfig": (ctypes.POINTER(PTR), PTR, I32, PTR, PTR),
    "glXCreateContextAttribsARB": (PTR, PTR, PTR, PTR, I32, PTR),
    "glXCreatePbuffer": (SIZE, PTR, PTR, PTR),
    "glXMakeContextCurrent": (I32, PTR, SIZE, SIZE, PTR),
    "glXDestroyPbuffer": (None, PTR, SIZE),
    "glXDestroyContext": (None, PTR, PTR),
}
_XLIB_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "XSetErrorHandler": (PTR, PTR),
    "XSync": (I32, PTR, I32),
    "XFree": (I32, PTR),
}
_GLX_SCREEN, _GLX_DRAWABLE_TYPE, _GLX_PBUFFER_BIT, _GLX_HEIGHT, _GLX_WIDTH = 0x800C, 0x8010, 4, 0x8040, 0x8041
_X_PROTOCOL_OFFSET = 2 * ctypes.sizeof(PTR) + 8  # of `proto_major_version` in a Display

_ignore_x_error = ctypes.CFUNCTYPE(I32, PTR, PTR)(lambda display, event: 0)
_x_handler_lock = threading.RLock()


def _is_x_display(address: int) -> bool:
    """Xlib trusts its pointers. The kernel reads this one for us, and fails where we would crash."""
    reader, writer = os.pipe()
    try:
        os.write(writer, (ctypes.c_char * 4).from_address(address + _X_PROTOCOL_OFFSET))
        return int.from_bytes(os.read(reader, 4), sys.byteorder) == 11
    except OSError:
        return False
    finally:
        os.close(reader)
        os.close(writer)


class _GLXGroup(ShareGroup):
    def __init__(self, display: int, context: int) -> None:
        super().__init__(display, context)
        self.binding = GLX()
        self._glx = Functions(_GLX_SIGNATURES, self.binding.resolve)
        self._xlib = Functions(_XLIB_SIGNATURES, exports(ctypes.CDLL("libX11.so.6")))
        self._hidden = self._pbuffer = 0
        if not self.is_named_context_current():
            if not _is_x_display(display):
                raise self._unknown()
            self._screen()

    @contextmanager
    def _surviving_errors(self) -> Iterator[None]:
        """Xlib's default answer to a refused request is to end the process."""
        with _x_handler_lock:
            self._xlib.XSync(self.display, False)
            previous = self._xlib.XSetErrorHandler(_ignore_x_error)
            try:
                yield
            finally:
                self._xlib.XSync(self.display, False)
                self._xlib.XSetErrorHandler(previous)

    def _screen(self) -> int:
        screen = I32(-1)
        with self._surviving_errors():
            self._glx.glXQueryContext(self.display, self.context, _GLX_SCREEN, ctypes.byref(screen))
        if screen.value < 0:
            raise self._unknown()
        return screen.value

    def join(self, like: Features | None) -> None:
        glx, display = self._glx, self.display
        wanted = _attributes(_GLX_DRAWABLE_TYPE, _GLX_PBUFFER_BIT, 0)
        configs = glx.glXChooseFBConfig(display, self._screen(), wanted, ctypes.byref(I32()))
        if not configs:
            raise self._refused()
        config = configs[0]
        self._xlib.XFree(configs)
        with self._surviving_errors():
            for attributes in arb_attributes(like):
                self._hidden = glx.glXCreateContextAttribsARB(display, config, self.context, True, attributes)
                if self._hidden:
                    break
            else:
                raise self._refused()
            self._pbuffer = glx.glXCreatePbuffer(display, config, _attributes(_GLX_WIDTH, 1, _GLX_HEIGHT, 1, 0))
            if not glx.glXMakeContextCurrent(display, self._pbuffer, self._pbuffer, self._hidden):
                self._destroy()
                raise self._refused()

    def is_alive(self) -> bool:
        # libglvnd forgets every thread's current display when that display is closed.
        return self.binding.display() == self.display

    def leave(self) -> None:
        if self._hidden and self.is_alive():
            with self._surviving_errors():
                self._glx.glXMakeContextCurrent(self.display, 0, 0, None)
                self._destroy()

    def _destroy(self) -> None:
        self._glx.glXDestroyPbuffer(self.display, self._pbuffer)
        self._glx.glXDestroyContext(self.display, self._hidden)
        self._hidden = self._pbuffer = 0


# By the OpenCL context property that carries the display. Each raises OSError where its library is not loaded.
SHARE_GROUPS: dict[int, type[ShareGroup]] = {CL_EGL_DISPLAY: _EGLGroup, CL_GLX_DISPLAY: _GLXGroup}
