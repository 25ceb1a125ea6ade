"""A desktop GL context of our own, with no window on screen and no package beyond the base install."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from gfxbridge._api.egl_devices import list_egl_devices, load_egl
from gfxbridge._core.errors import UnavailableError
from gfxbridge._ffi import I32, PTR, U32, Functions

_EGL_SIGNATURES = {
    "eglGetPlatformDisplayEXT": (PTR, U32, PTR, PTR),
    "eglInitialize": (U32, PTR, PTR, PTR),
    "eglBindAPI": (U32, U32),
    "eglChooseConfig": (U32, PTR, PTR, PTR, I32, PTR),
    "eglCreateContext": (PTR, PTR, PTR, PTR, PTR),
    "eglDestroyContext": (U32, PTR, PTR),
    "eglMakeCurrent": (U32, PTR, PTR, PTR, PTR),
    "eglGetError": (I32,),
}
_PLATFORM_DEVICE, _OPENGL_API, _NONE = 0x313F, 0x30A2, 0x3038
_SURFACE_TYPE, _PBUFFER_BIT, _RENDERABLE_TYPE, _OPENGL_BIT = 0x3033, 1, 0x3040, 8
_MAJOR_VERSION, _MINOR_VERSION, _PROFILE_MASK, _CORE_PROFILE = 0x3098, 0x30FB, 0x30FD, 1
# NVIDIA gives exactly the version asked for, and the fastest routes need a recent one.
GL_VERSIONS = ((4, 6), (4, 5), (4, 3), (3, 3))


def integers(*values: int) -> ctypes.Array[ctypes.c_int32]:
    return (I32 * len(values))(*values)


@contextmanager
def egl_context(device: int) -> Iterator[None]:
    """Make a core context current on one EGL device."""
    egl = Functions(_EGL_SIGNATURES, load_egl().egl.resolve)

    def require(succeeded: object, step: str) -> None:
        if not succeeded:
            raise UnavailableError(f"{step} (EGL error {egl.eglGetError():#x})")

    # The display is never terminated: the whole process shares it.
    display = egl.eglGetPlatformDisplayEXT(_PLATFORM_DEVICE, device, None)
    require(display and egl.eglInitialize(display, None, None), "its driver does not start")
    config, count = PTR(), I32()
    wanted = integers(_SURFACE_TYPE, _PBUFFER_BIT, _RENDERABLE_TYPE, _OPENGL_BIT, _NONE)
    egl.eglChooseConfig(display, wanted, ctypes.byref(config), 1, ctypes.byref(count))
    require(count.value and egl.eglBindAPI(_OPENGL_API), "it has no desktop OpenGL")
    for major, minor in GL_VERSIONS:
        attributes = integers(_MAJOR_VERSION, major, _MINOR_VERSION, minor, _PROFILE_MASK, _CORE_PROFILE, _NONE)
        if context := egl.eglCreateContext(display, config, None, attributes):
            break
    require(context, "it has no OpenGL 3.3")
    try:
        require(egl.eglMakeCurrent(display, None, None, context), "its context cannot be made current")
        yield
    finally:
        egl.eglMakeCurrent(display, None, None, None)
        egl.eglDestroyContext(display, context)


def candidates() -> list[tuple[str, AbstractContextManager[None]]]:
    """Each way to get a context, by name, best first. Entering one may raise `UnavailableError`."""
    found: list[tuple[str, AbstractContextManager[None]]] = []
    if sys.platform != "win32":
        try:
            devices = list_egl_devices(load_egl())
        except UnavailableError:
            devices = []
        devices.sort(key=lambda device: not device.adapter.is_gpu)
        found += [(device.adapter.name, egl_context(device.handle)) for device in devices]
    return found


INSTALL_HINT = (
    "Install your GPU's OpenGL driver."
    if sys.platform == "win32"
    else "Install your GPU's OpenGL driver, or a software one. On Debian or Ubuntu: "
    "apt install libegl1 libgl1 libgl1-mesa-dri"
)


@contextmanager
def headless_context() -> Iterator[None]:
    """Make a context current: on the first GPU's EGL device, else in software, else in a hidden window."""
    failures = []
    with ExitStack() as stack:
        for name, candidate in candidates():
            try:
                stack.enter_context(candidate)
                break
            except UnavailableError as failure:
                failures.append(f"{name}: {failure}. ")
        else:
            raise UnavailableError(f"No OpenGL context can be made. {''.join(failures)}{INSTALL_HINT}")
        yield
