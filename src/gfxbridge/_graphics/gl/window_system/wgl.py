"""WGL: the current context, and contexts of our own."""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property, partial
from queue import SimpleQueue

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ContextError, InteropError, UnavailableError
from gfxbridge._ffi import I32, PTR, SIZE, TEXT, U32, Functions, Signatures, exports
from gfxbridge._graphics.gl.calls.features import Features
from gfxbridge._graphics.gl.window_system.base import (
    Binding,
    Current,
    Native,
    ShareGroup,
    Surface,
    arb_attributes,
    integers,
    library,
    require,
)
from gfxbridge._graphics.libraries import already_loaded

_SIGNATURES: Signatures = {
    "wglGetCurrentContext": (PTR,),
    "wglGetCurrentDC": (PTR,),
    "wglGetProcAddress": (SIZE, TEXT),
    "wglCreateContext": (PTR, PTR),
    "wglDeleteContext": (I32, PTR),
    "wglMakeCurrent": (I32, PTR, PTR),
    "CreateWindowExA": (PTR, U32, TEXT, TEXT, U32, *[I32] * 4, *[PTR] * 4),
    "GetMessageA": (I32, PTR, PTR, U32, U32),
    "DispatchMessageA": (SIZE, PTR),
    "GetDC": (PTR, PTR),
    "WindowFromDC": (PTR, PTR),
    "GetClientRect": (I32, PTR, PTR),
    "ChoosePixelFormat": (I32, PTR, PTR),
    "SetPixelFormat": (I32, PTR, I32, PTR),
    "GetPixelFormat": (I32, PTR),
}
# Drivers answer an unknown name with any of these.
_NOT_FOUND = (0, 1, 2, 3, SIZE(-1).value)
_INVALID_HANDLE = 6  # Drivers may put a facility in the upper half of the code.
# PIXELFORMATDESCRIPTOR as ten words: its size and version, DRAW_TO_WINDOW | SUPPORT_OPENGL, 32-bit RGBA.
_PIXEL_FORMAT = (40 | 1 << 16, 0x24, 32 << 8, *[0] * 7)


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
        raise UnavailableError(
            "OpenGL is not loaded. Create a GL context first.", CL.INVALID_GL_SHAREGROUP_REFERENCE_KHR
        ) from cause
    with ExitStack() as undo:
        if not system.wglGetCurrentContext():
            if temporary := system.wglCreateContext(hdc):
                undo.callback(system.wglDeleteContext, temporary)
            if not (temporary and system.wglMakeCurrent(hdc, temporary)):
                raise ContextError(
                    "No GL context can be made current on this HDC. Pass one that has a pixel format.",
                    CL.INVALID_GL_SHAREGROUP_REFERENCE_KHR,
                )
            undo.callback(system.wglMakeCurrent, None, None)
        yield system


class WGL(Binding):
    name = "WGL"
    display_property = CL.WGL_HDC_KHR

    def __init__(self) -> None:
        self.wgl = functions()
        self.current = self.wgl.wglGetCurrentContext
        self.display = self.wgl.wglGetCurrentDC

    def resolve(self, name: str) -> int | None:
        # OpenGL 1.1 is exported by the library itself, and is all that it exports.
        return self.wgl.resolve(name) or extension_address(self.wgl, name)

    def save_current(self) -> Current:
        return Current(self.name, partial(self.wgl.wglMakeCurrent, self.display(), self.current()))

    def release(self) -> None:
        self.wgl.wglMakeCurrent(None, None)

    @cached_property
    def _user(self) -> Functions:
        return library("user32.dll", _SIGNATURES)

    def surface(self) -> Surface | None:
        window, edges = self._user.WindowFromDC(self.display()), integers(0, 0, 0, 0)
        return Surface(window, *edges[2:]) if window and self._user.GetClientRect(window, edges) else None


class WGLShareGroup(ShareGroup):
    """The hidden context draws nothing, so it borrows the program's device context."""

    def __init__(self, display: int, context: int) -> None:
        super().__init__(display, context)
        self.binding = WGL()
        self._wgl = functions()
        self._gdi = library("gdi32.dll", _SIGNATURES)
        self._hidden = 0
        self._joined = False
        if not self.is_named_context_current() and not (self.is_alive() and self._is_context()):
            raise self._unknown()

    def _is_context(self) -> bool:
        """WGL has no query for this. Sharing with a context fails in one way only if there is no such context."""
        share = ctypes.CFUNCTYPE(I32, PTR, PTR, use_last_error=True)(self._wgl.resolve("wglShareLists") or 0)
        probe = self._wgl.wglCreateContext(self.display)
        if not probe:
            return False
        try:
            shared = bool(share(self.context, probe))
            return shared or (sys.platform == "win32" and ctypes.get_last_error() & 0xFFFF != _INVALID_HANDLE)
        finally:
            self._wgl.wglDeleteContext(probe)

    def prepare(self, like: Features | None) -> None:
        # A driver may refuse to share with a context that is current on another thread. If it refuses
        # even now, only a program that needs the worker hears of it, from `join`.
        with suppress(InteropError):
            self._create(like)

    def _create(self, like: Features | None) -> None:
        if self._hidden:
            return
        with some_context(self.display):
            extension = Functions({"wglCreateContextAttribsARB": (PTR, PTR, PTR, PTR)}, self.binding.resolve)
            for attributes in arb_attributes(like):
                if hidden := extension.wglCreateContextAttribsARB(self.display, self.context, attributes):
                    self._hidden = hidden
                    return
        raise self._refused()

    def join(self, like: Features | None) -> None:
        self._create(like)
        if not self._wgl.wglMakeCurrent(self.display, self._hidden):
            self.discard()
            raise self._refused()
        self._joined = True

    def is_alive(self) -> bool:
        return bool(self._gdi.GetPixelFormat(self.display) > 0)

    def leave(self) -> None:
        if self._joined:
            self._wgl.wglMakeCurrent(None, None)
            self._joined = False
        self.discard()

    def discard(self) -> None:
        if self._hidden and not self._joined:
            self._wgl.wglDeleteContext(self._hidden)
            self._hidden = 0


@cache
def _hidden_surface() -> int:
    """The device context of a window that is never shown. A window ends with its thread, so it has one of its own."""
    user, gdi = library("user32.dll", _SIGNATURES), library("gdi32.dll", _SIGNATURES)
    made: SimpleQueue[int] = SimpleQueue()

    def keep_window() -> None:
        window = user.CreateWindowExA(0, b"STATIC", b"gfxbridge", 0, 0, 0, 1, 1, None, None, None, None)
        made.put(window and user.GetDC(window))
        message = ctypes.create_string_buffer(64)
        while window and user.GetMessageA(message, None, 0, 0) > 0:
            user.DispatchMessageA(message)

    threading.Thread(target=keep_window, name="gfxbridge hidden window", daemon=True).start()
    surface, wanted = made.get(), integers(*_PIXEL_FORMAT)
    require(surface, "no window can be made on this desktop")
    require(gdi.SetPixelFormat(surface, gdi.ChoosePixelFormat(surface, wanted), wanted), "there is no OpenGL")
    return surface


def create_headless() -> Native:
    wgl = library("opengl32.dll", _SIGNATURES)
    surface = _hidden_surface()
    # Naming no version gets the driver's newest compatibility profile.
    context = wgl.wglCreateContext(surface)
    require(context, "the driver made no context")
    current = Current(WGL.name, partial(wgl.wglMakeCurrent, surface, context))
    return Native(current, WGL().resolve, partial(wgl.wglDeleteContext, context))
