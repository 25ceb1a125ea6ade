"""Share OpenGL, Direct3D and wgpu resources with OpenCL, CUDA and NumPy, on any driver."""

import importlib as _importlib
import typing as _typing

from gfxbridge._core.errors import (
    ArgumentError,
    ContextError,
    DeadlineError,
    DeviceLostError,
    DriverError,
    FormatError,
    InteropError,
    OutOfMemoryError,
    OwnershipError,
    ResourceError,
    RouteError,
    UnavailableError,
)

__version__ = "0.1.0"
__all__ = [
    "ArgumentError",
    "Bridge",
    "ContextError",
    "DeadlineError",
    "DeviceArray",
    "DeviceLostError",
    "DriverError",
    "FormatError",
    "Frames",
    "InteropError",
    "Mouse",
    "OutOfMemoryError",
    "OwnershipError",
    "Panel",
    "Part",
    "ResourceError",
    "Route",
    "RouteError",
    "Shader",
    "Shared",
    "UnavailableError",
    "Viewer",
    "connect",
    "d3d9",
    "d3d10",
    "d3d11",
    "egl_device_index",
    "gl",
    "wgpu",
]

# Each is imported when it is first named, so that `gfxbridge run` and the OpenCL layer start quickly.
_MODULES = ("amd", "compat", "d3d9", "d3d10", "d3d11", "gl", "khr", "mujoco", "wgpu")
_HOMES = {
    "Bridge": "_api.bridge",
    "connect": "_api.connect",
    "DeviceArray": "_compute.cuda.array_type",
    "egl_device_index": "_api.egl_devices",
    "Frames": "_api.shared",
    "Mouse": "_viewer.controls",
    "Panel": "_viewer.panels",
    "Part": "_api.access",
    "Shader": "_shader.shader",
    "Shared": "_api.shared",
    "Route": "_routes.base",
    "Viewer": "_viewer.viewer",
}

if _typing.TYPE_CHECKING:
    from gfxbridge import amd as amd
    from gfxbridge import compat as compat
    from gfxbridge import d3d9, d3d10, d3d11, gl, wgpu
    from gfxbridge import khr as khr
    from gfxbridge import mujoco as mujoco
    from gfxbridge._api.access import Part
    from gfxbridge._api.bridge import Bridge
    from gfxbridge._api.connect import connect
    from gfxbridge._api.egl_devices import egl_device_index
    from gfxbridge._api.shared import Frames, Shared
    from gfxbridge._compute.cuda.array_type import DeviceArray
    from gfxbridge._routes.base import Route
    from gfxbridge._shader.shader import Shader
    from gfxbridge._viewer.controls import Mouse
    from gfxbridge._viewer.panels import Panel
    from gfxbridge._viewer.viewer import Viewer
else:

    def __getattr__(name):
        if name in _MODULES:
            return _importlib.import_module(f"{__name__}.{name}")
        if name in _HOMES:
            globals()[name] = getattr(_importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
            return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
