"""Share OpenGL and Direct3D resources with OpenCL, CUDA and NumPy, on any driver."""

import importlib as _importlib
import typing as _typing

from gfxbridge import d3d9, d3d10, d3d11, gl
from gfxbridge._api.bridge import Bridge
from gfxbridge._api.connect import connect
from gfxbridge._api.egl_devices import egl_device_index
from gfxbridge._api.shared import Shared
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
from gfxbridge._routes.base import Route
from gfxbridge._viewer.viewer import Viewer

__version__ = "0.1.0"
__all__ = [
    "ArgumentError",
    "Bridge",
    "ContextError",
    "DeadlineError",
    "DeviceLostError",
    "DriverError",
    "FormatError",
    "InteropError",
    "OutOfMemoryError",
    "OwnershipError",
    "ResourceError",
    "Route",
    "RouteError",
    "Shared",
    "UnavailableError",
    "Viewer",
    "connect",
    "d3d9",
    "d3d10",
    "d3d11",
    "egl_device_index",
    "gl",
]

if _typing.TYPE_CHECKING:
    from gfxbridge import compat as compat
    from gfxbridge import khr as khr
else:

    def __getattr__(name):
        # These fronts import PyOpenCL, so each waits until it is named.
        if name in ("compat", "khr"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
