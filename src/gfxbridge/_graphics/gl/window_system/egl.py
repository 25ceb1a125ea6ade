"""EGL: the current context, the devices, and contexts of our own."""

import ctypes
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import UnavailableError
from gfxbridge._core.identity import Adapter
from gfxbridge._ffi import I32, PTR, TEXT, U32, Functions, Signatures, exports
from gfxbridge._graphics.gl.calls.features import Features
from gfxbridge._graphics.gl.window_system.base import (
    COMPATIBILITY,
    CORE,
    ES,
    GL_VERSIONS,
    NO_ERROR,
    Binding,
    Current,
    Native,
    Request,
    ShareGroup,
    Surface,
    context_requests,
    integers,
    require,
)
from gfxbridge._graphics.libraries import already_loaded

_SIGNATURES: Signatures = {
    "eglGetCurrentContext": (PTR,),
    "eglGetCurrentDisplay": (PTR,),
    "eglGetProcAddress": (PTR, TEXT),
    "eglQueryString": (TEXT, PTR, I32),
    "eglQueryDevicesEXT": (U32, I32, PTR, PTR),
    "eglQueryDisplayAttribEXT": (U32, PTR, I32, PTR),
    "eglQueryDeviceStringEXT": (TEXT, PTR, I32),
    "eglQueryDeviceBinaryEXT": (U32, PTR, I32, I32, PTR, PTR),
    "eglGetCurrentSurface": (PTR, I32),
    "eglQuerySurface": (U32, PTR, PTR, I32, PTR),
    "eglQueryAPI": (U32,),
    "eglBindAPI": (U32, U32),
    "eglMakeCurrent": (U32, PTR, PTR, PTR, PTR),
    "eglQueryContext": (U32, PTR, PTR, I32, PTR),
    "eglChooseConfig": (U32, PTR, PTR, PTR, I32, PTR),
    "eglCreateContext": (PTR, PTR, PTR, PTR, PTR),
    "eglDestroyContext": (U32, PTR, PTR),
    "eglReleaseThread": (U32,),
    "eglGetPlatformDisplayEXT": (PTR, U32, PTR, PTR),
    "eglInitialize": (U32, PTR, PTR, PTR),
    "eglGetError": (I32,),
}
_EGL_EXTENSIONS, _EGL_DEVICE, _EGL_DRM_DEVICE_FILE, _EGL_DEVICE_UUID = 0x3055, 0x322C, 0x3233, 0x335C
_EGL_PLATFORM_DEVICE, _EGL_OPENGL_API, _EGL_DRAW, _EGL_READ = 0x313F, 0x30A2, 0x3059, 0x305A
_EGL_SURFACE_TYPE, _EGL_PBUFFER_BIT, _EGL_RENDERABLE_TYPE, _EGL_OPENGL_BIT = 0x3033, 1, 0x3040, 8
_EGL_CONFIG_ID, _EGL_NONE, _EGL_VERSION, _EGL_CLIENT_TYPE, _EGL_ES_API = 0x3028, 0x3038, 0x3054, 0x3097, 0x30A0
_EGL_MAJOR, _EGL_MINOR, _EGL_PROFILE = 0x3098, 0x30FB, 0x30FD
_EGL_WIDTH, _EGL_HEIGHT, _EGL_PLATFORM_SURFACELESS = 0x3057, 0x3056, 0x31DD
_EGL_ON_RESET, _EGL_ES_ON_RESET, _EGL_LOSE_CONTEXT = 0x31BD, 0x3138, 0x31BF


class EGL(Binding):
    name = "EGL"
    display_property = CL.EGL_DISPLAY_KHR

    def __init__(self, library: ctypes.CDLL | None = None) -> None:
        exported = exports(library or already_loaded("libEGL.so.1", "libEGL.dll"))
        self.egl = Functions(_SIGNATURES, lambda name: exported(name) or self.resolve(name))
        self.current = self.egl.eglGetCurrentContext
        self.display = self.egl.eglGetCurrentDisplay

    def resolve(self, name: str) -> int | None:
        address: int | None = self.egl.eglGetProcAddress(name.encode())
        return address

    def save_current(self) -> Current:
        draw, read = self.egl.eglGetCurrentSurface(_EGL_DRAW), self.egl.eglGetCurrentSurface(_EGL_READ)
        return Current(self.name, partial(self.egl.eglMakeCurrent, self.display(), draw, read, self.current()))

    def release(self) -> None:
        self.egl.eglMakeCurrent(self.display(), None, None, None)

    def surface(self) -> Surface | None:
        handle, size = self.egl.eglGetCurrentSurface(_EGL_READ), {_EGL_WIDTH: I32(), _EGL_HEIGHT: I32()}
        if handle and all(self.egl.eglQuerySurface(self.display(), handle, at, ctypes.byref(size[at])) for at in size):
            return Surface(handle, *(each.value for each in size.values()))
        return None

    def has(self, client_extension: str) -> bool:
        return client_extension.encode() in (self.egl.eglQueryString(None, _EGL_EXTENSIONS) or b"").split()

    def device_has(self, device: int, extension: str) -> bool:
        return extension.encode() in (self.egl.eglQueryDeviceStringEXT(device, _EGL_EXTENSIONS) or b"").split()

    def _device(self) -> int | None:
        device = PTR()
        if self.has("EGL_EXT_device_query") or self.has("EGL_EXT_device_base"):
            self.egl.eglQueryDisplayAttribEXT(self.display(), _EGL_DEVICE, ctypes.byref(device))
        return device.value

    def pci_address(self) -> str | None:
        return self.device_pci_address(device) if (device := self._device()) else None

    def is_windowless(self) -> bool:
        # EGL does not tell a display's platform, but the same request gives the same display, and starts nothing.
        display, get = self.display(), self.egl.eglGetPlatformDisplayEXT
        if self.has("EGL_MESA_platform_surfaceless") and display == get(_EGL_PLATFORM_SURFACELESS, None, None):
            return True
        device = self.has("EGL_EXT_platform_device") and self._device()
        return bool(device and display == get(_EGL_PLATFORM_DEVICE, device, None))

    def device_pci_address(self, device: int) -> str | None:
        if not self.device_has(device, "EGL_EXT_device_drm"):
            return None
        node = self.egl.eglQueryDeviceStringEXT(device, _EGL_DRM_DEVICE_FILE)
        link = Path("/sys/class/drm", Path(os.fsdecode(node or b"none")).name, "device")
        return link.resolve().name if link.exists() else None


class EGLDevice(NamedTuple):
    handle: int
    adapter: Adapter


def load_egl() -> EGL:
    try:
        return EGL(ctypes.CDLL("libEGL.so.1"))
    except OSError as cause:
        raise UnavailableError(
            "EGL (libEGL.so.1) is not installed. On Debian or Ubuntu: apt install libegl1"
        ) from cause


def list_egl_devices(egl: EGL) -> list[EGLDevice]:
    """In the order of eglQueryDevicesEXT. No display is initialised."""
    if not (egl.has("EGL_EXT_device_enumeration") or egl.has("EGL_EXT_device_base")):
        return []
    count = I32()
    egl.egl.eglQueryDevicesEXT(0, None, ctypes.byref(count))
    handles = (PTR * count.value)()
    if not (count.value and egl.egl.eglQueryDevicesEXT(count.value, handles, ctypes.byref(count))):
        return []
    return [EGLDevice(handle, _identify(egl, index, handle)) for index, handle in enumerate(handles) if handle]


def _identify(egl: EGL, index: int, device: int) -> Adapter:
    uuid, size = ctypes.create_string_buffer(16), I32()
    has_uuid = egl.device_has(device, "EGL_EXT_device_persistent_id") and egl.egl.eglQueryDeviceBinaryEXT(
        device, _EGL_DEVICE_UUID, len(uuid), uuid, ctypes.byref(size)
    )
    is_gpu = not egl.device_has(device, "EGL_MESA_device_software")
    return Adapter(f"EGL device {index}", is_gpu, uuid.raw if has_uuid else None, egl.device_pci_address(device))


def _create_context(
    egl: Functions, display: int, config: object, share: int | None, requests: Iterable[Request]
) -> int:
    """Of the bound API, for the first request that the driver meets; else 0."""
    for (major, minor), profile, robust, no_error in requests:
        asked = [_EGL_MAJOR, major, _EGL_MINOR, minor, *(() if profile == ES else (_EGL_PROFILE, profile))]
        asked += [_EGL_ES_ON_RESET if profile == ES else _EGL_ON_RESET, _EGL_LOSE_CONTEXT] * robust
        asked += [NO_ERROR, 1] * no_error
        if context := egl.eglCreateContext(display, config, share, integers(*asked, _EGL_NONE)):
            return int(context)
    return 0


class EGLShareGroup(ShareGroup):
    def __init__(self, display: int, context: int) -> None:
        super().__init__(display, context)
        self.binding = binding = EGL()
        self._egl = binding.egl
        self._hidden = 0
        self._api = self._query(_EGL_CLIENT_TYPE)

    def _query(self, attribute: int) -> int:
        value = I32()
        if not self._egl.eglQueryContext(self.display, self.context, attribute, ctypes.byref(value)):
            raise self._unknown()
        return value.value

    def join(self, like: Features | None) -> None:
        egl, es, config = self._egl, self._api == _EGL_ES_API, PTR()
        if identifier := self._query(_EGL_CONFIG_ID):
            wanted = integers(_EGL_CONFIG_ID, identifier, _EGL_NONE)
            egl.eglChooseConfig(self.display, wanted, ctypes.byref(config), 1, ctypes.byref(I32()))
        egl.eglBindAPI(self._api)
        self._hidden = _create_context(egl, self.display, config, self.context, context_requests(like, es))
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
        self._hidden = 0


def create_headless(device: int) -> Native:
    binding = load_egl()
    egl = binding.egl
    # The display is never terminated: the whole process shares it.
    display = egl.eglGetPlatformDisplayEXT(_EGL_PLATFORM_DEVICE, device, None)
    started = display and egl.eglInitialize(display, None, None)
    require(started, f"its driver does not start (EGL error {egl.eglGetError():#x})")
    config, count, api = PTR(), I32(), egl.eglQueryAPI()
    wanted = integers(_EGL_SURFACE_TYPE, _EGL_PBUFFER_BIT, _EGL_RENDERABLE_TYPE, _EGL_OPENGL_BIT, _EGL_NONE)
    egl.eglChooseConfig(display, wanted, ctypes.byref(config), 1, ctypes.byref(count))
    try:
        require(count.value and egl.eglBindAPI(_EGL_OPENGL_API), "it has no desktop OpenGL")
        # Some of Mesa's drivers reach 3.3 only in the core profile.
        requests = (Request(version, profile) for profile in (COMPATIBILITY, CORE) for version in GL_VERSIONS)
        context = _create_context(egl, display, config, None, requests)
    finally:
        egl.eglBindAPI(api)
    require(context, "it has no OpenGL 3.3")
    current = Current(binding.name, egl.prepare("eglMakeCurrent", display, None, None, context))
    return Native(current, binding.resolve, partial(egl.eglDestroyContext, display, context))
