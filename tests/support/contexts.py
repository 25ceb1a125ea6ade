"""GL contexts with no window. A binding is one small subclass of `Context`."""

import ctypes
import os
import re
from contextlib import contextmanager
from ctypes import byref, c_int, c_ulong, c_void_p
from functools import cache, cached_property

from support import enums as GL
from support.calls import Calls

_NEWER_THAN_33 = (
    "buffer_storage clear_buffer_object compute_shader copy_image get_texture_sub_image shader_image_load_store "
    "shader_storage_buffer_object texture_buffer_range texture_view viewport_array"
)
# What makes Mesa imitate each profile. It reads these once in a process.
PROFILES = {
    "core": {},
    "compat": {},
    "gl33": {
        "MESA_GL_VERSION_OVERRIDE": "3.3",
        "MESA_EXTENSION_OVERRIDE": " ".join(f"-GL_ARB_{name}" for name in _NEWER_THAN_33.split()),
    },
    # As NVIDIA makes it: the version that was asked for, with the later features as extensions.
    "gl33+": {"MESA_GL_VERSION_OVERRIDE": "3.3", "MESA_GLSL_VERSION_OVERRIDE": "330"},
    "es": {},
}


def _integers(*values):
    return (c_int * len(values))(*values)


def _library(name, *pointer_results):
    library = ctypes.CDLL(name)
    for function in pointer_results:
        getattr(library, function).restype = type("Handle", (c_void_p,), {})
    return library


class Context:
    """A context of `profile`, in the share group of `share`. A new one is not current."""

    debug = False  # whether EGL makes debug contexts
    config = None  # of the surfaces that it will draw to

    def __init__(self, profile="core", share=None):
        self.profile = profile
        self.es = profile == "es"
        self.handle = self._create(share and share.handle)
        assert self.handle, f"The driver made no {profile} context."
        self.gl = Calls(self._resolve)

    def _create(self, share):
        raise NotImplementedError

    def _resolve(self, name):
        raise NotImplementedError

    def make_current(self):
        raise NotImplementedError

    def release(self):
        """Leave this thread with no context."""
        raise NotImplementedError

    def destroy(self):
        raise NotImplementedError

    def another(self, *, shared=False, profile=None):
        return type(self)(profile or self.profile, self if shared else None)

    def __enter__(self):
        self.make_current()
        return self

    def __exit__(self, *_):
        self.release()
        self.destroy()

    @cached_property
    def version(self):
        return tuple(map(int, re.search(r"(\d+)\.(\d+)", self.gl.text("GetString", GL.VERSION)).groups()))

    @cached_property
    def extensions(self):
        count = self.gl.ask("GetIntegerv", GL.NUM_EXTENSIONS)
        return {self.gl.text("GetStringi", GL.EXTENSIONS, index) for index in range(count)}

    @cached_property
    def _desktop_sibling(self):
        return self.another(shared=True, profile="core")

    @contextmanager
    def desktop(self):
        """Calls that can read any texture back. ES has none, so a desktop context in its share group does."""
        if not self.es:
            yield self.gl
            return
        self.gl.Finish()
        self._desktop_sibling.make_current()
        try:
            yield self._desktop_sibling.gl
            self._desktop_sibling.gl.Finish()
        finally:
            self.make_current()


@cache
def _egl():
    return _library("libEGL.so.1", "eglGetProcAddress", "eglGetPlatformDisplay", "eglCreateContext")


class EGLContext(Context):
    """On Mesa's surfaceless platform."""

    @staticmethod
    def _platform():
        return 0x31DD, None  # EGL_PLATFORM_SURFACELESS_MESA

    @classmethod
    @cache
    def display(cls):
        display = _egl().eglGetPlatformDisplay(*cls._platform(), None)
        assert _egl().eglInitialize(display, None, None), "EGL has no display. `make test` installs Mesa."
        return display

    def _bind_api(self):
        assert _egl().eglBindAPI(0x30A0 if self.es else 0x30A2)

    def _create(self, share):
        major, minor, profile_mask, debug, end = 0x3098, 0x30FB, 0x30FD, 0x31B0, 0x3038
        # NVIDIA gives exactly the version that is asked for. Mesa gives its newest.
        version = (3, 3) if self.profile.startswith("gl33") else (4, 5)
        desktop = (major, version[0], minor, version[1], profile_mask, 2 if self.profile == "compat" else 1)
        attributes = _integers(*(major, 3) if self.es else desktop, debug, self.debug, end)
        self._bind_api()
        return _egl().eglCreateContext(self.display(), self.config, share, attributes)

    def _resolve(self, name):
        return _egl().eglGetProcAddress(name.encode()).value

    def make_current(self):
        self._bind_api()
        assert _egl().eglMakeCurrent(self.display(), None, None, self.handle)

    def release(self):
        assert _egl().eglMakeCurrent(self.display(), None, None, None)

    def destroy(self):
        assert _egl().eglDestroyContext(self.display(), self.handle)


class NvidiaEGLContext(EGLContext):
    """On the first NVIDIA GPU, with no display server."""

    @staticmethod
    def _platform():
        def extension(name, *types):
            return ctypes.CFUNCTYPE(*types)(_egl().eglGetProcAddress(name).value)

        devices, count = (c_void_p * 32)(), c_int()
        extension(b"eglQueryDevicesEXT", c_int, c_int, c_void_p, c_void_p)(32, devices, byref(count))
        describe = extension(b"eglQueryDeviceStringEXT", ctypes.c_char_p, c_void_p, c_int)
        found = [device for device in devices[: count.value] if b"EGL_NV_device_cuda" in describe(device, 0x3055)]
        assert found, "EGL lists no NVIDIA device."
        return 0x313F, c_void_p(found[0])  # EGL_PLATFORM_DEVICE_EXT


@cache
def _glx():
    """The library, the display and a framebuffer configuration."""
    x11 = _library("libX11.so.6", "XOpenDisplay")
    glx = _library("libGL.so.1", "glXGetProcAddressARB", "glXChooseFBConfig")
    x11.XInitThreads()
    display = x11.XOpenDisplay(None)
    assert display, f"No X server at DISPLAY={os.environ.get('DISPLAY')}. Run under xvfb-run."
    configs = glx.glXChooseFBConfig(display, x11.XDefaultScreen(display), _integers(0), byref(c_int()))
    return glx, display, c_void_p.from_address(configs.value)


class GLXContext(Context):
    def _create(self, share):
        _, display, config = _glx()
        major, minor, profile_mask = 0x2091, 0x2092, 0x9126
        mask = {"compat": 2, "es": 4}.get(self.profile, 1)
        attributes = _integers(major, 3, minor, 0 if self.es else 3, profile_mask, mask, 0)
        create = ctypes.CFUNCTYPE(c_void_p)(self._resolve("glXCreateContextAttribsARB"))
        return c_void_p(create(display, self.config or config, share, 1, attributes))

    def _resolve(self, name):
        return _glx()[0].glXGetProcAddressARB(name.encode()).value

    def make_current(self):
        glx, display, _ = _glx()
        assert glx.glXMakeContextCurrent(display, c_ulong(0), c_ulong(0), self.handle)

    def release(self):
        glx, display, _ = _glx()
        assert glx.glXMakeContextCurrent(display, c_ulong(0), c_ulong(0), None)

    def destroy(self):
        glx, display, _ = _glx()
        glx.glXDestroyContext(display, self.handle)


def _wgl_context(profile):
    from support.wgl import WGLContext

    return WGLContext(profile)


BINDINGS = {"egl": EGLContext, "glx": GLXContext, "nvidia": NvidiaEGLContext, "wgl": _wgl_context}
