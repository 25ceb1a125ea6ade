"""Context property lists: every key, and the rules on combining them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gfxbridge._compute.opencl.devices import Device
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError
from gfxbridge._khronos.calls import Calls

USE_CGL_SHAREGROUP_APPLE = 0x10000000  # Only Apple's own headers have it.

DISPLAYS = (CL.EGL_DISPLAY_KHR, CL.GLX_DISPLAY_KHR, CL.WGL_HDC_KHR, CL.CGL_SHAREGROUP_KHR, USE_CGL_SHAREGROUP_APPLE)


class GraphicsKey(NamedTuple):
    api: str
    unusable: int  # the error code for a value that cannot be bound


GRAPHICS_KEYS = {
    **dict.fromkeys((CL.GL_CONTEXT_KHR, *DISPLAYS), GraphicsKey("gl", CL.INVALID_GL_SHAREGROUP_REFERENCE_KHR)),
    **dict.fromkeys(
        (CL.CONTEXT_ADAPTER_D3D9_KHR, CL.CONTEXT_ADAPTER_D3D9EX_KHR, CL.CONTEXT_ADAPTER_DXVA_KHR),
        GraphicsKey("d3d9", CL.INVALID_DX9_MEDIA_ADAPTER_KHR),
    ),
    CL.CONTEXT_D3D10_DEVICE_KHR: GraphicsKey("d3d10", CL.INVALID_D3D10_DEVICE_KHR),
    CL.CONTEXT_D3D11_DEVICE_KHR: GraphicsKey("d3d11", CL.INVALID_D3D11_DEVICE_KHR),
}


class _Option(NamedTuple):
    name: str
    values: range
    extension: str | None = None  # what the driver needs for any value but 0
    illegal: int = CL.INVALID_PROPERTY


_OPTIONS = {
    CL.CONTEXT_INTEROP_USER_SYNC: _Option("CL_CONTEXT_INTEROP_USER_SYNC", range(2)),
    CL.CONTEXT_MEMORY_INITIALIZE_KHR: _Option("CL_CONTEXT_MEMORY_INITIALIZE_KHR", range(4), "cl_khr_initialize_memory"),
    CL.CONTEXT_TERMINATE_KHR: _Option("CL_CONTEXT_TERMINATE_KHR", range(2), "cl_khr_terminate_context"),
    CL.CONTEXT_OFFLINE_DEVICES_AMD: _Option(
        "CL_CONTEXT_OFFLINE_DEVICES_AMD", range(1, 2), "cl_amd_offline_devices", CL.INVALID_VALUE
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
        """The specification gives it no meaning with GL, so there we go on ordering both sides."""
        return bool(self.given.get(CL.CONTEXT_INTEROP_USER_SYNC)) and CL.GL_CONTEXT_KHR not in self.graphics

    def words(self, *, without: Sequence[int] = ()) -> list[int]:
        return [*(word for pair in self.given.items() if pair[0] not in without for word in pair), 0]

    def for_plain_context(self) -> list[int]:
        """What a driver that shares nothing should see."""
        defaults = [key for key in _OPTIONS if not self.given.get(key)]
        return self.words(without=[*GRAPHICS_KEYS, CL.CONTEXT_INTEROP_USER_SYNC, *defaults])

    def require_options(self, api: Calls, devices: Sequence[Device]) -> None:
        for key, (name, _, extension, _) in _OPTIONS.items():
            for device in devices if extension and self.given.get(key) else ():
                assert extension
                # AMD lists its extension on the platform alone.
                on_platform = key == CL.CONTEXT_OFFLINE_DEVICES_AMD and api.platform_has(device.platform, extension)
                if extension not in device.extensions and not on_platform:
                    raise ArgumentError(
                        f"{name} needs {extension}, which {device.adapter.name} lacks. Leave it out.",
                        CL.INVALID_PROPERTY,
                    )


def parse(api: Calls, pairs: Sequence[tuple[int, int]], *, unknown: int | None = CL.INVALID_PROPERTY) -> Properties:
    """`unknown` is the code for a key that we do not know, or None to leave such keys to the driver."""
    given: dict[int, int] = {}
    for key, value in pairs:
        if key in given:
            raise ArgumentError(f"The property {key:#x} is given twice. Give it once.", unknown or CL.INVALID_PROPERTY)
        given[key] = value
        if option := _OPTIONS.get(key):
            if value not in option.values:
                raise ArgumentError(f"{option.name} is {value}. Pass one of {list(option.values)}.", option.illegal)
        elif key == CL.CONTEXT_PLATFORM:
            if value not in api.listed("clGetPlatformIDs"):
                raise ArgumentError(f"{value:#x} is not an OpenCL platform. Pass a listed one.", CL.INVALID_PLATFORM)
        elif key not in GRAPHICS_KEYS and unknown:
            raise ArgumentError(f"{key:#x} is not a context property. Leave it out.", unknown)
    graphics = {key: value for key, value in given.items() if key in GRAPHICS_KEYS and value}
    _check_combination(graphics)
    return Properties(given, graphics)


def _check_combination(graphics: dict[int, int]) -> None:
    apis = {GRAPHICS_KEYS[key].api for key in graphics}
    if len(apis) > 1:
        raise ArgumentError(
            f"The properties name {' and '.join(sorted(apis))}. Make one context for each graphics API.",
            CL.INVALID_OPERATION,
        )
    if sum(key in graphics for key in DISPLAYS) > 1:
        raise ArgumentError(
            "The properties name several of EGL, GLX, WGL and CGL. Keep the one that made the GL context.",
            CL.INVALID_OPERATION,
        )
