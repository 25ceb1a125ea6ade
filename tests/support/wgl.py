"""GL contexts on Windows."""

import ctypes
import struct
from ctypes import c_int, c_void_p
from functools import cache

from support.contexts import Context, _integers, _library


@cache
def _wgl():
    return _library("opengl32", "wglCreateContext", "wglGetProcAddress", "wglGetCurrentContext", "wglGetCurrentDC")


def hidden_dc():
    """The device context of a new hidden window, with a pixel format."""
    user32 = _library("user32", "CreateWindowExW", "GetDC")
    dc = user32.GetDC(user32.CreateWindowExW(0, "STATIC", None, 0, 0, 0, 16, 16, None, None, None, None))
    window_with_opengl = 0x24
    wanted = struct.pack("HHIBB30x", 40, 1, window_with_opengl, 0, 32)
    _wgl()  # gdi32 passes pixel formats on to it.
    gdi32 = ctypes.CDLL("gdi32")
    assert gdi32.SetPixelFormat(dc, gdi32.ChoosePixelFormat(dc, wanted), wanted)
    return dc


@cache
def _bootstrap():
    """A device context, and an old-style context through which WGL resolves names."""
    dc = hidden_dc()
    return dc, _wgl().wglCreateContext(dc)


@cache
def _address(name):
    wgl = _wgl()
    if hasattr(wgl, name):
        return ctypes.cast(getattr(wgl, name), c_void_p).value
    if wgl.wglGetCurrentContext():
        return wgl.wglGetProcAddress(name.encode()).value
    assert wgl.wglMakeCurrent(*_bootstrap())
    address = wgl.wglGetProcAddress(name.encode()).value
    wgl.wglMakeCurrent(None, None)
    return address


class WGLContext(Context):
    dc = None

    def _create(self, share):
        major, minor, profile_mask = 0x2091, 0x2092, 0x9126
        attributes = _integers(major, 3, minor, 3, profile_mask, 2 if self.profile == "compat" else 1, 0)
        prototype = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_void_p, ctypes.POINTER(c_int))
        self.dc = self.dc or _bootstrap()[0]
        return c_void_p(prototype(_address("wglCreateContextAttribsARB"))(self.dc, share, attributes))

    def _resolve(self, name):
        return _address(name)

    def make_current(self):
        assert _wgl().wglMakeCurrent(self.dc, self.handle)

    def release(self):
        # With no context current this reports a failure, and has the wanted effect.
        _wgl().wglMakeCurrent(None, None)

    def destroy(self):
        assert _wgl().wglDeleteContext(self.handle)
