"""Context property lists: every key, and the rules on combining them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gfxbridge._compute.opencl.devices import Device
from gfxbridge._core.errors import ArgumentError
from gfxbridge._khronos import codes
from gfxbridge._khronos.calls import Calls

PLATFORM, USER_SYNC = 0x1084, 0x1085
GL_CONTEXT, EGL_DISPLAY, GLX_DISPLAY, WGL_HDC, CGL_SHAREGROUP = range(0x2008, 0x200D)
ADAPTER_D3D9, ADAPTER_D3D9EX, ADAPTER_DXVA = range(0x2025, 0x2028)
D3D10_DEVICE, D3D11_DEVICE = 0x4014, 0x401D
MEMORY_INITIALIZE, TERMINATE, OFFLINE_DEVICES_AMD = 0x2030, 0x2032, 0x403F
USE_CGL_SHAREGROUP_APPLE = 0x10000000

DISPLAYS = (EGL_DISPLAY, GLX_DISPLAY, WGL_HDC, CGL_SHAREGROUP, USE_CGL_SHAREGROUP_APPLE)


class GraphicsKey(NamedTuple):
    api: str
    unusable: int  # the error code for a value that cannot be bound


GRAPHICS_KEYS = {
    **dict.fromkeys((GL_CONTEXT, *DISPLAYS), GraphicsKey("gl", codes.INVALID_GL_SHAREGROUP_REFERENCE)),
    **dict.fromkeys((ADAPTER_D3D9, ADAPTER_D3D9EX, ADAPTER_DXVA), GraphicsKey("d3d9", codes.INVALID_DX9_MEDIA_ADAPTER)),
    D3D10_DEVICE: GraphicsKey("d3d10", codes.INVALID_D3D10_DEVICE),
    D3D11_DEVICE: GraphicsKey("d3d11", codes.INVALID_D3D11_DEVICE),
}


class _Option(NamedTuple):
    name: str
    values: range
    extension: str | None = None  # what the driver needs for any value but 0
    illegal: int = codes.INVALID_PROPERTY


_OPTIONS = {
    USER_SYNC: _Option("CL_CONTEXT_INTEROP_USER_SYNC", range(2)),
    MEMORY_INITIALIZE: _Option("CL_CONTEXT_MEMORY_INITIALIZE_KHR", range(4), "cl_khr_initialize_memory"),
    TERMINATE: _Option("CL_CONTEXT_TERMINATE_KHR", range(2), "cl_khr_terminate_context"),
    OFFLINE_DEVICES_AMD: _Option(
        "CL_CONTEXT_OFFLINE_DEVICES_AMD", range(1, 2), "cl_amd_offline_devices", codes.INVALID_VALUE
    ),
}


@dataclass(frozen=True)
class Properties:
    given: dict[int, int]  # in the caller's order
    graphics: dict[int, int]  # the graphics keys whose handles are not null

    @property
    def key(self) -> GraphicsKey | None:
        """Of the one graphics API that is asked for."""
        return next((GRAPHICS_KEYS[key] for key in self.graphics), None)

    @property
    def user_sync(self) -> bool:
        return bool(self.given.get(USER_SYNC))

    def words(self, *, without: Sequence[int] = ()) -> list[int]:
        return [*(word for pair in self.given.items() if pair[0] not in without for word in pair), 0]

    def for_plain_context(self) -> list[int]:
        """What a driver that shares nothing should see."""
        defaults = [key for key in _OPTIONS if not self.given.get(key)]
        return self.words(without=[*GRAPHICS_KEYS, USER_SYNC, *defaults])

    def require_options(self, api: Calls, devices: Sequence[Device]) -> None:
        for key, (name, _, extension, _) in _OPTIONS.items():
            for device in devices if extension and self.given.get(key) else ():
                assert extension
                # AMD lists its extension on the platform alone.
                on_platform = key == OFFLINE_DEVICES_AMD and api.platform_has(device.platform, extension)
                if extension not in device.extensions and not on_platform:
                    raise ArgumentError(
                        f"{name} needs {extension}, which {device.adapter.name} lacks. Leave it out.",
                        codes.INVALID_PROPERTY,
                    )


def parse(api: Calls, pairs: Sequence[tuple[int, int]], *, unknown: int | None = codes.INVALID_PROPERTY) -> Properties:
    """`unknown` is the code for a key that we do not know, or None to leave such keys to the driver."""
    given: dict[int, int] = {}
    for key, value in pairs:
        if key in given:
            raise ArgumentError(
                f"The property {key:#x} is given twice. Give it once.", unknown or codes.INVALID_PROPERTY
            )
        given[key] = value
        if option := _OPTIONS.get(key):
            if value not in option.values:
                raise ArgumentError(f"{option.name} is {value}. Pass one of {list(option.values)}.", option.illegal)
        elif key == PLATFORM:
            if value not in api.listed("clGetPlatformIDs"):
                raise ArgumentError(f"{value:#x} is not an OpenCL platform. Pass a listed one.", codes.INVALID_PLATFORM)
        elif key not in GRAPHICS_KEYS and unknown:
            raise ArgumentError(f"{key:#x} is not a context property. Leave it out.", unknown)
    graphics = {key: value for key, value in given.items() if key in GRAPHICS_KEYS and value}
    _check_combination(graphics, USER_SYNC in given)
    return Properties(given, graphics)


def _check_combination(graphics: dict[int, int], has_user_sync: bool) -> None:
    apis = {GRAPHICS_KEYS[key].api for key in graphics}
    if len(apis) > 1:
        raise ArgumentError(
            f"The properties name {' and '.join(sorted(apis))}. Make one context for each graphics API.",
            codes.INVALID_OPERATION,
        )
    if sum(key in graphics for key in DISPLAYS) > 1:
        raise ArgumentError(
            "The properties name several of EGL, GLX, WGL and CGL. Keep the one that made the GL context.",
            codes.INVALID_OPERATION,
        )
    if has_user_sync and "gl" in apis:
        raise ArgumentError(
            "CL_CONTEXT_INTEROP_USER_SYNC is for Direct3D, not GL. Leave it out.", codes.INVALID_PROPERTY
        )
