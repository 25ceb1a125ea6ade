"""Contexts that have a framebuffer 0: an EGL pbuffer, or a window of X or of Windows."""

import ctypes
import struct
from contextlib import contextmanager
from ctypes import byref, c_int, c_ulong, c_void_p
from types import SimpleNamespace

from support.contexts import EGLContext, _egl, _glx, _integers, _library
from support.wgl import WGLContext, _address


@contextmanager
def window(like, width, height, *, bits=(8, 8, 8, 8), depth=24, stencil=8, samples=0):
    """A current context of the kind of `like`, whose framebuffer 0 has at least these. Its `surface` can be changed."""
    on_a_window = _on_windows if isinstance(like, WGLContext) else _on_an_x_window
    make = _on_a_pbuffer if isinstance(like, EGLContext) else on_a_window
    with make(like, width, height, bits, depth, stencil, samples) as context:
        yield context
    like.make_current()


@contextmanager
def _on_a_pbuffer(like, width, height, bits, depth, stencil, samples):
    egl, display, end = _egl(), like.display(), 0x3038
    egl.eglCreatePbufferSurface.restype = egl.eglCreateContext.restype
    wanted = dict(
        zip((0x3024, 0x3023, 0x3022, 0x3021, 0x3025, 0x3026, 0x3031), (*bits, depth, stencil, samples), strict=True)
    )
    configs, count, value = (c_void_p * 1024)(), c_int(), c_int()
    egl.eglChooseConfig(display, _integers(0x3033, 1, 0x3040, 0x40 if like.es else 8, end), configs, 1024, byref(count))

    def fits(config):
        return all(
            egl.eglGetConfigAttrib(display, config, name, byref(value)) and value.value == wanted[name]
            for name in wanted
        )

    config = next(filter(fits, map(c_void_p, configs[: count.value])))
    surfaces = []

    def replace(width, height):
        surfaces.append(egl.eglCreatePbufferSurface(display, config, _integers(0x3057, width, 0x3056, height, end)))
        assert egl.eglMakeCurrent(display, surfaces[-1], surfaces[-1], context.handle)

    with type("WithConfig", (type(like),), {"config": config})(like.profile) as context:
        context.make_current = lambda: egl.eglMakeCurrent(display, surfaces[-1], surfaces[-1], context.handle)
        context.surface = SimpleNamespace(resize=replace)
        replace(width, height)
        yield context
    for surface in surfaces:
        egl.eglDestroySurface(display, surface)


@contextmanager
def _on_an_x_window(like, width, height, bits, depth, stencil, samples):
    (glx, display, _), x11 = _glx(), _library("libX11.so.6")
    glx.glXGetVisualFromFBConfig.restype = ctypes.POINTER(c_ulong)
    double_buffer, count = 5, c_int()
    wanted = zip((8, 9, 10, 11, 12, 13, 100001, double_buffer), (*bits, depth, stencil, samples, 1), strict=True)
    configs = glx.glXChooseFBConfig(display, 0, _integers(*(each for pair in wanted for each in pair), 0), byref(count))
    config = c_void_p.from_address(configs.value)
    visual = glx.glXGetVisualFromFBConfig(display, config)
    root, attributes = c_ulong(x11.XDefaultRootWindow(display)), (c_ulong * 14)()
    attributes[12] = x11.XCreateColormap(display, root, c_void_p(visual[0]), 0)
    x_depth, border_and_colour_map = visual[2] >> 32, c_ulong(1 << 3 | 1 << 13)
    place = 0, 0, width, height, 0, x_depth, 1, c_void_p(visual[0])
    drawable = c_ulong(x11.XCreateWindow(display, root, *place, border_and_colour_map, attributes))
    x11.XMapWindow(display, drawable)
    with type("WithConfig", (type(like),), {"config": config})(like.profile) as context:
        context.make_current = lambda: glx.glXMakeContextCurrent(display, drawable, drawable, context.handle)
        context.surface = SimpleNamespace(resize=lambda *size: x11.XResizeWindow(display, drawable, *size))
        assert context.make_current()
        yield context
    x11.XDestroyWindow(display, drawable)


@contextmanager
def _on_windows(like, width, height, bits, depth, stencil, samples):
    user32, pop_up_and_visible = _library("user32", "CreateWindowExW", "GetDC"), 0x90000000
    handle = user32.CreateWindowExW(0, "STATIC", None, pop_up_and_visible, 0, 0, width, height, None, None, None, None)
    dc, chosen, count = user32.GetDC(handle), c_int(), c_int()
    to_a_window, double_buffer = 0x2001, 0x2011
    names = (0x2015, 0x2017, 0x2019, 0x201B, 0x2022, 0x2023, 0x2042, to_a_window, double_buffer)
    wanted = zip(names, (*bits, depth, stencil, samples, 1, 1), strict=True)
    choose = ctypes.CFUNCTYPE(c_int)(_address("wglChoosePixelFormatARB"))
    choose(dc, _integers(*(each for pair in wanted for each in pair), 0), None, 1, byref(chosen), byref(count))
    assert count.value and ctypes.CDLL("gdi32").SetPixelFormat(dc, chosen, struct.pack("HH36x", 40, 1))
    with type("OnThisWindow", (WGLContext,), {"dc": dc})(like.profile) as context:
        context.surface = SimpleNamespace(resize=lambda *size: user32.MoveWindow(handle, 0, 0, *size, False))
        yield context
    user32.DestroyWindow(handle)
