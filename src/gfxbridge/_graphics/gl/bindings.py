"""Finding which window-system binding has a context current on this thread."""

import ctypes
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gfxbridge._core.errors import ContextError, InteropError
from gfxbridge._core.identity import Adapter
from gfxbridge._ffi import I32, PTR, TEXT, U32, Functions, exports
from gfxbridge._graphics import amd, wgl
from gfxbridge._graphics.libraries import already_loaded

CL_GL_CONTEXT, CL_EGL_DISPLAY, CL_GLX_DISPLAY, CL_WGL_HDC = 0x2008, 0x2009, 0x200A, 0x200B


class Binding(ABC):
    name: str
    display_property: int  # the OpenCL context property that carries `display()`
    current: Callable[[], int | None]  # this thread's context
    display: Callable[[], int]

    @abstractmethod
    def resolve(self, name: str) -> int | None:
        """A GL function's address."""

    def pci_address(self) -> str | None:
        """Of the GPU behind the current context, where the binding can tell."""
        return None

    def complete(self, adapter: Adapter) -> Adapter:
        """Add what only the binding knows of the current context's GPU."""
        return adapter


_EGL_SIGNATURES = {
    "eglGetCurrentContext": (PTR,),
    "eglGetCurrentDisplay": (PTR,),
    "eglGetProcAddress": (PTR, TEXT),
    "eglQueryString": (TEXT, PTR, I32),
    "eglQueryDevicesEXT": (U32, I32, PTR, PTR),
    "eglQueryDisplayAttribEXT": (U32, PTR, I32, PTR),
    "eglQueryDeviceStringEXT": (TEXT, PTR, I32),
    "eglQueryDeviceBinaryEXT": (U32, PTR, I32, I32, PTR, PTR),
}
_EGL_EXTENSIONS, _EGL_DEVICE, _EGL_DRM_DEVICE_FILE = 0x3055, 0x322C, 0x3233


class EGL(Binding):
    name = "EGL"
    display_property = CL_EGL_DISPLAY

    def __init__(self, library: ctypes.CDLL | None = None) -> None:
        exported = exports(library or already_loaded("libEGL.so.1", "libEGL.dll"))
        self.egl = Functions(_EGL_SIGNATURES, lambda name: exported(name) or self.resolve(name))
        self.current = self.egl.eglGetCurrentContext
        self.display = self.egl.eglGetCurrentDisplay

    def resolve(self, name: str) -> int | None:
        address: int | None = self.egl.eglGetProcAddress(name.encode())
        return address

    def has(self, client_extension: str) -> bool:
        return client_extension.encode() in (self.egl.eglQueryString(None, _EGL_EXTENSIONS) or b"").split()

    def device_has(self, device: int, extension: str) -> bool:
        return extension.encode() in (self.egl.eglQueryDeviceStringEXT(device, _EGL_EXTENSIONS) or b"").split()

    def pci_address(self) -> str | None:
        device = PTR()
        if self.has("EGL_EXT_device_query") or self.has("EGL_EXT_device_base"):
            self.egl.eglQueryDisplayAttribEXT(self.display(), _EGL_DEVICE, ctypes.byref(device))
        return self.device_pci_address(device.value) if device.value else None

    def device_pci_address(self, device: int) -> str | None:
        if not self.device_has(device, "EGL_EXT_device_drm"):
            return None
        node = self.egl.eglQueryDeviceStringEXT(device, _EGL_DRM_DEVICE_FILE)
        link = Path("/sys/class/drm", Path(os.fsdecode(node or b"none")).name, "device")
        return link.resolve().name if link.exists() else None


_GLX_SIGNATURES = {
    "glXGetCurrentContext": (PTR,),
    "glXGetCurrentDisplay": (PTR,),
    "glXGetProcAddressARB": (PTR, TEXT),
}


class GLX(Binding):
    name = "GLX"
    display_property = CL_GLX_DISPLAY

    def __init__(self) -> None:
        self.glx = Functions(_GLX_SIGNATURES, exports(already_loaded("libGLX.so.0", "libGL.so.1")))
        self.current = self.glx.glXGetCurrentContext
        self.display = self.glx.glXGetCurrentDisplay

    def resolve(self, name: str) -> int | None:
        address: int | None = self.glx.glXGetProcAddressARB(name.encode())
        return address


class WGL(Binding):
    name = "WGL"
    display_property = CL_WGL_HDC

    def __init__(self) -> None:
        self.wgl = wgl.functions()
        self.current = self.wgl.wglGetCurrentContext
        self.display = self.wgl.wglGetCurrentDC

    def resolve(self, name: str) -> int | None:
        # OpenGL 1.1 is exported by the library itself, and is all that it exports.
        return self.wgl.resolve(name) or wgl.extension_address(self.wgl, name)

    def complete(self, adapter: Adapter) -> Adapter:
        if adapter.luid is None:
            with suppress(InteropError):
                luid, node_mask = amd.WGLInterop(self.display(), self.current() or 0).gpu()
                return replace(adapter, luid=luid, node_mask=node_mask)
        return adapter


# Each raises OSError where its library is not loaded: with a context current, its binding is.
BINDINGS: list[Callable[[], Binding]] = [EGL, GLX, WGL]


def current_binding() -> Binding:
    for make in BINDINGS:
        try:
            binding = make()
        except OSError:
            continue
        if binding.current():
            return binding
    raise ContextError(
        "No OpenGL context is current on this thread. Create a window or a context first, "
        "such as moderngl.create_context(standalone=True), and call connect() on its thread. "
        'On Linux with no display, moderngl also needs backend="egl".'
    )
