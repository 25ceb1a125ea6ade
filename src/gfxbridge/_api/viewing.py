"""All that the viewer needs beyond the public API."""

from collections.abc import Hashable
from typing import Any

from gfxbridge._api import backends
from gfxbridge._compute.host_arrays import is_instance, readable
from gfxbridge._core.conversion import Channels, Layout, Matrix
from gfxbridge._core.video import is_video
from gfxbridge._engine.process import require_unforked
from gfxbridge._graphics.gl.window_system.base import GL_VERSIONS
from gfxbridge._graphics.gl.window_system.current import Switch
from gfxbridge._integrations.moderngl_context import attach_moderngl

__all__ = [
    "GL_VERSIONS",
    "Channels",
    "Layout",
    "Matrix",
    "Switch",
    "attach_moderngl",
    "compute_side",
    "is_instance",
    "is_video",
    "on_host",
    "require_unforked",
]


def compute_side(array: Any) -> Hashable:
    """What `connect` takes for the device on which `array` lies."""
    return next(where for backend in backends.compute() if (where := backend.locate(array)) is not None)


def on_host(array: Any) -> Any:
    """Anything that `write` takes, as a NumPy array."""
    return readable(array)[0]
