"""Finding which window-system binding has a context current on this thread."""

import ctypes
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

from gfxbridge._core.errors import ContextError
from gfxbridge._ffi import I32, PTR, TEXT, U32, Functions, exports

CL_GL_CONTEXT, CL_EGL_DISPLAY, CL_GLX_DISPLAY = 0x2008, 0x2009, 0x200A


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


def _loaded(*names: str) -> ctypes.CDLL:
    """A library that the process already has: with a context current, its binding is loaded."""
    for name in names if sys.platform != "win32" else ():
        try:
            return ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
        except OSError:
            continue
    raise OSError(f"{names[0]} is not loaded")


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
        exported = exports(library or _loaded("libEGL.so.1"))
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
        if self.has("EGL_EXT_device_query"):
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
        self.glx = Functions(_GLX_SIGNATURES, exports(_loaded("libGLX.so.0", "libGL.so.1")))
        self.current = self.glx.glXGetCurrentContext
        self.display = self.glx.glXGetCurrentDisplay

    def resolve(self, name: str) -> int | None:
        address: int | None = self.glx.glXGetProcAddressARB(name.encode())
        return address


# Each raises OSError where its library is not loaded.
BINDINGS: list[Callable[[], Binding]] = [EGL, GLX]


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
        "such as moderngl.create_context(standalone=True), and call connect() on its thread."
    )
