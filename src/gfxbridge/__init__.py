"""Share OpenGL and Direct3D resources with OpenCL, CUDA and NumPy, on any driver."""

from gfxbridge import gl
from gfxbridge._api.bridge import Bridge
from gfxbridge._api.connect import connect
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
    "connect",
    "gl",
]
