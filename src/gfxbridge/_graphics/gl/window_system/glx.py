"""GLX: the current context, and contexts of our own."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial

from gfxbridge._core import cl as CL
from gfxbridge._ffi import I32, PTR, SIZE, TEXT, Functions, Signatures, exports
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
    "glXGetCurrentContext": (PTR,),
    "glXGetCurrentDisplay": (PTR,),
    "glXGetProcAddressARB": (PTR, TEXT),
    "glXGetCurrentDrawable": (SIZE,),
    "glXGetCurrentReadDrawable": (SIZE,),
    "glXQueryContext": (I32, PTR, PTR, I32, PTR),
    "glXQueryDrawable": (None, PTR, SIZE, I32, PTR),
    "glXChooseFBConfig": (ctypes.POINTER(PTR), PTR, I32, PTR, PTR),
    "glXCreateContextAttribsARB": (PTR, PTR, PTR, PTR, I32, PTR),
    "glXCreatePbuffer": (SIZE, PTR, PTR, PTR),
    "glXMakeContextCurrent": (I32, PTR, SIZE, SIZE, PTR),
    "glXDestroyPbuffer": (None, PTR, SIZE),
    "glXDestroyContext": (None, PTR, PTR),
    "glXCreateNewContext": (PTR, PTR, PTR, I32, PTR, I32),
}
_XLIB_SIGNATURES: Signatures = {
    "XSetErrorHandler": (PTR, PTR),
    "XSync": (I32, PTR, I32),
    "XFree": (I32, PTR),
    "XOpenDisplay": (PTR, TEXT),
    "XCloseDisplay": (I32, PTR),
    "XDefaultScreen": (I32, PTR),
}
_GLX_SCREEN, _GLX_DRAWABLE_TYPE, _GLX_PBUFFER_BIT, _GLX_WIDTH, _GLX_HEIGHT = 0x800C, 0x8010, 4, 0x801D, 0x801E
_GLX_PBUFFER_HEIGHT, _GLX_PBUFFER_WIDTH = 0x8040, 0x8041
_GLX_RGBA_TYPE = 0x8014
_X_PROTOCOL_OFFSET = 2 * ctypes.sizeof(PTR) + 8  # of `proto_major_version` in a Display

_ignore_x_error = ctypes.CFUNCTYPE(I32, PTR, PTR)(lambda display, event: 0)
_x_handler_lock = threading.RLock()


@cache
def _xlib() -> Functions:
    return Functions(_XLIB_SIGNATURES, exports(ctypes.CDLL("libX11.so.6")))


@contextmanager
def surviving_errors(display: int) -> Iterator[None]:
    """Xlib's default answer to a refused request is to end the process."""
    xlib = _xlib()
    with _x_handler_lock:
        xlib.XSync(display, False)
        previous = xlib.XSetErrorHandler(_ignore_x_error)
        try:
            yield
        finally:
            xlib.XSync(display, False)
            xlib.XSetErrorHandler(previous)


class GLX(Binding):
    name = "GLX"
    display_property = CL.GLX_DISPLAY_KHR

    def __init__(self) -> None:
        exported = exports(already_loaded("libGLX.so.0", "libGL.so.1"))
        self.glx = Functions(_SIGNATURES, lambda name: exported(name) or self.resolve(name))
        self.current = self.glx.glXGetCurrentContext
        self.display = self.glx.glXGetCurrentDisplay

    def resolve(self, name: str) -> int | None:
        address: int | None = self.glx.glXGetProcAddressARB(name.encode())
        return address

    def save_current(self) -> Current:
        glx = self.glx
        draw, read = glx.glXGetCurrentDrawable(), glx.glXGetCurrentReadDrawable()
        return Current(self.name, partial(glx.glXMakeContextCurrent, self.display(), draw, read, self.current()))

    def release(self) -> None:
        self.glx.glXMakeContextCurrent(self.display(), 0, 0, None)

    def surface(self) -> Surface | None:
        display, drawable = self.display(), self.glx.glXGetCurrentReadDrawable()
        if not drawable:
            return None
        width, height = I32(), I32()
        with surviving_errors(display):
            self.glx.glXQueryDrawable(display, drawable, _GLX_WIDTH, ctypes.byref(width))
            self.glx.glXQueryDrawable(display, drawable, _GLX_HEIGHT, ctypes.byref(height))
        return Surface(drawable, width.value, height.value) if width.value else None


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


class GLXShareGroup(ShareGroup):
    def __init__(self, display: int, context: int) -> None:
        super().__init__(display, context)
        self.binding = binding = GLX()
        self._glx = binding.glx
        self._xlib = _xlib()
        self._hidden = self._pbuffer = 0
        if not self.is_named_context_current():
            if not _is_x_display(display):
                raise self._unknown()
            self._screen()

    def _screen(self) -> int:
        screen = I32(-1)
        with surviving_errors(self.display):
            self._glx.glXQueryContext(self.display, self.context, _GLX_SCREEN, ctypes.byref(screen))
        if screen.value < 0:
            raise self._unknown()
        return screen.value

    def join(self, like: Features | None) -> None:
        glx, display = self._glx, self.display
        wanted = integers(_GLX_DRAWABLE_TYPE, _GLX_PBUFFER_BIT, 0)
        configs = glx.glXChooseFBConfig(display, self._screen(), wanted, ctypes.byref(I32()))
        if not configs:
            raise self._refused()
        config = configs[0]
        self._xlib.XFree(configs)
        with surviving_errors(self.display):
            for attributes in arb_attributes(like):
                self._hidden = glx.glXCreateContextAttribsARB(display, config, self.context, True, attributes)
                if self._hidden:
                    break
            else:
                raise self._refused()
            self._pbuffer = glx.glXCreatePbuffer(
                display, config, integers(_GLX_PBUFFER_WIDTH, 1, _GLX_PBUFFER_HEIGHT, 1, 0)
            )
            if not glx.glXMakeContextCurrent(display, self._pbuffer, self._pbuffer, self._hidden):
                self._destroy()
                raise self._refused()

    def is_alive(self) -> bool:
        # libglvnd forgets every thread's current display when that display is closed.
        return self.binding.display() == self.display

    def leave(self) -> None:
        if self._hidden and self.is_alive():
            with surviving_errors(self.display):
                self._glx.glXMakeContextCurrent(self.display, 0, 0, None)
                self._destroy()

    def _destroy(self) -> None:
        self._glx.glXDestroyPbuffer(self.display, self._pbuffer)
        self._glx.glXDestroyContext(self.display, self._hidden)
        self._hidden = self._pbuffer = 0


def create_headless() -> Native:
    x11, glx = library("libX11.so.6", _XLIB_SIGNATURES), library("libGL.so.1", _SIGNATURES)
    with ExitStack() as undo:
        display = x11.XOpenDisplay(None)
        require(display, f"no X server answers at DISPLAY={os.environ.get('DISPLAY')}")
        undo.callback(x11.XCloseDisplay, display)
        wanted, count = integers(_GLX_DRAWABLE_TYPE, _GLX_PBUFFER_BIT, 0), I32()
        configs = glx.glXChooseFBConfig(display, x11.XDefaultScreen(display), wanted, ctypes.byref(count))
        require(configs and count.value, "the X server has no OpenGL")
        undo.callback(x11.XFree, configs)
        config = configs[0]
        surface = glx.glXCreatePbuffer(display, config, integers(_GLX_PBUFFER_WIDTH, 1, _GLX_PBUFFER_HEIGHT, 1, 0))
        undo.callback(glx.glXDestroyPbuffer, display, surface)
        # Naming no version gets the driver's newest, where a refused one would be a fatal X error.
        context = glx.glXCreateNewContext(display, config, _GLX_RGBA_TYPE, None, True)
        require(context, "the driver made no context")
        undo.callback(glx.glXDestroyContext, display, context)
        current = Current(GLX.name, partial(glx.glXMakeContextCurrent, display, surface, surface, context))
        return Native(current, GLX().resolve, undo.pop_all().close)
