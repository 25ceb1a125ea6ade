"""Making a desktop GL context current with nothing on screen, by each window-system binding."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from gfxbridge._api.egl_devices import load_egl
from gfxbridge._core.errors import UnavailableError
from gfxbridge._ffi import I32, PTR, TEXT, U32, Functions, exports
from gfxbridge._graphics.gl.current import GL_VERSIONS, context_set_aside

_SIGNATURES = {
    "eglGetPlatformDisplayEXT": (PTR, U32, PTR, PTR),
    "eglInitialize": (U32, PTR, PTR, PTR),
    "eglBindAPI": (U32, U32),
    "eglChooseConfig": (U32, PTR, PTR, PTR, I32, PTR),
    "eglCreateContext": (PTR, PTR, PTR, PTR, PTR),
    "eglDestroyContext": (U32, PTR, PTR),
    "eglMakeCurrent": (U32, PTR, PTR, PTR, PTR),
    "eglGetError": (I32,),
    "XOpenDisplay": (PTR, TEXT),
    "XCloseDisplay": (I32, PTR),
    "XDefaultScreen": (I32, PTR),
    "XFree": (I32, PTR),
    "glXChooseFBConfig": (PTR, PTR, I32, PTR, PTR),
    "glXCreatePbuffer": (PTR, PTR, PTR, PTR),
    "glXDestroyPbuffer": (None, PTR, PTR),
    "glXCreateNewContext": (PTR, PTR, PTR, I32, PTR, I32),
    "glXDestroyContext": (None, PTR, PTR),
    "glXMakeContextCurrent": (I32, PTR, PTR, PTR, PTR),
    "CreateWindowExA": (PTR, U32, TEXT, TEXT, U32, *[I32] * 4, *[PTR] * 4),
    "DestroyWindow": (I32, PTR),
    "GetDC": (PTR, PTR),
    "ReleaseDC": (I32, PTR, PTR),
    "ChoosePixelFormat": (I32, PTR, PTR),
    "SetPixelFormat": (I32, PTR, I32, PTR),
    "wglCreateContext": (PTR, PTR),
    "wglDeleteContext": (I32, PTR),
    "wglMakeCurrent": (I32, PTR, PTR),
}
_EGL_PLATFORM_DEVICE, _EGL_OPENGL_API, _EGL_NONE = 0x313F, 0x30A2, 0x3038
_EGL_SURFACE_TYPE, _EGL_PBUFFER_BIT, _EGL_RENDERABLE_TYPE, _EGL_OPENGL_BIT = 0x3033, 1, 0x3040, 8
_EGL_MAJOR_VERSION, _EGL_MINOR_VERSION, _EGL_CORE_PROFILE = 0x3098, 0x30FB, (0x30FD, 1)
_GLX_DRAWABLE_TYPE, _GLX_PBUFFER_BIT, _GLX_RGBA_TYPE = 0x8010, 4, 0x8014
_GLX_PBUFFER_HEIGHT, _GLX_PBUFFER_WIDTH = 0x8040, 0x8041
# PIXELFORMATDESCRIPTOR as ten words: its size and version, DRAW_TO_WINDOW | SUPPORT_OPENGL, 32-bit RGBA.
_PIXEL_FORMAT = (40 | 1 << 16, 0x24, 32 << 8, *[0] * 7)


def _integers(*values: int) -> ctypes.Array[ctypes.c_int32]:
    return (I32 * len(values))(*values)


def _require(succeeded: object, otherwise: str) -> None:
    if not succeeded:
        raise UnavailableError(otherwise)


def _library(name: str) -> Functions:
    try:
        return Functions(_SIGNATURES, exports(ctypes.CDLL(name)))
    except OSError as cause:
        raise UnavailableError(f"{name} is not installed") from cause


@contextmanager
def egl_context(device: int) -> Iterator[None]:
    egl = Functions(_SIGNATURES, load_egl().egl.resolve)
    # The display is never terminated: the whole process shares it.
    display = egl.eglGetPlatformDisplayEXT(_EGL_PLATFORM_DEVICE, device, None)
    started = display and egl.eglInitialize(display, None, None)
    _require(started, f"its driver does not start (EGL error {egl.eglGetError():#x})")
    config, count = PTR(), I32()
    wanted = _integers(_EGL_SURFACE_TYPE, _EGL_PBUFFER_BIT, _EGL_RENDERABLE_TYPE, _EGL_OPENGL_BIT, _EGL_NONE)
    egl.eglChooseConfig(display, wanted, ctypes.byref(config), 1, ctypes.byref(count))
    with context_set_aside(), ExitStack() as undo:
        _require(count.value and egl.eglBindAPI(_EGL_OPENGL_API), "it has no desktop OpenGL")
        for major, minor in GL_VERSIONS:
            version = _integers(_EGL_MAJOR_VERSION, major, _EGL_MINOR_VERSION, minor, *_EGL_CORE_PROFILE, _EGL_NONE)
            if context := egl.eglCreateContext(display, config, None, version):
                break
        _require(context, "it has no OpenGL 3.3")
        undo.callback(egl.eglDestroyContext, display, context)
        _require(egl.eglMakeCurrent(display, None, None, context), "its context cannot be made current")
        undo.callback(egl.eglMakeCurrent, display, None, None, None)
        yield


@contextmanager
def glx_context() -> Iterator[None]:
    x11, glx = _library("libX11.so.6"), _library("libGL.so.1")
    with context_set_aside(), ExitStack() as undo:
        display = x11.XOpenDisplay(None)
        _require(display, f"no X server answers at DISPLAY={os.environ.get('DISPLAY')}")
        undo.callback(x11.XCloseDisplay, display)
        wanted, count = _integers(_GLX_DRAWABLE_TYPE, _GLX_PBUFFER_BIT, 0), I32()
        configs = glx.glXChooseFBConfig(display, x11.XDefaultScreen(display), wanted, ctypes.byref(count))
        _require(configs and count.value, "the X server has no OpenGL")
        undo.callback(x11.XFree, configs)
        config = PTR.from_address(configs)
        surface = glx.glXCreatePbuffer(display, config, _integers(_GLX_PBUFFER_WIDTH, 1, _GLX_PBUFFER_HEIGHT, 1, 0))
        undo.callback(glx.glXDestroyPbuffer, display, surface)
        # Naming no version gets the driver's newest, where a refused one would be a fatal X error.
        context = glx.glXCreateNewContext(display, config, _GLX_RGBA_TYPE, None, True)
        _require(context, "the driver made no context")
        undo.callback(glx.glXDestroyContext, display, context)
        _require(glx.glXMakeContextCurrent(display, surface, surface, context), "its context cannot be made current")
        undo.callback(glx.glXMakeContextCurrent, display, None, None, None)
        yield


@contextmanager
def wgl_context() -> Iterator[None]:
    wgl, user, gdi = _library("opengl32.dll"), _library("user32.dll"), _library("gdi32.dll")
    with context_set_aside(), ExitStack() as undo:
        window = user.CreateWindowExA(0, b"STATIC", b"gfxbridge", 0, 0, 0, 1, 1, None, None, None, None)
        _require(window, "no window can be made on this desktop")
        undo.callback(user.DestroyWindow, window)
        surface, wanted = user.GetDC(window), _integers(*_PIXEL_FORMAT)
        undo.callback(user.ReleaseDC, window, surface)
        _require(gdi.SetPixelFormat(surface, gdi.ChoosePixelFormat(surface, wanted), wanted), "there is no OpenGL")
        context = wgl.wglCreateContext(surface)
        _require(context, "the driver made no context")
        undo.callback(wgl.wglDeleteContext, context)
        _require(wgl.wglMakeCurrent(surface, context), "its context cannot be made current")
        undo.callback(wgl.wglMakeCurrent, None, None)
        yield
