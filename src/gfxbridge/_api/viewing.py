"""All that the viewer needs beyond the public API."""

from collections.abc import Hashable
from typing import Any

from gfxbridge._api import backends
from gfxbridge._compute.host_arrays import is_instance, readable
from gfxbridge._core.conversion import Channels, Layout, Matrix, Options
from gfxbridge._core.video import is_video, picture_extents
from gfxbridge._integrations.decoded_frames import unpack
from gfxbridge._integrations.moderngl_context import attach_moderngl
from gfxbridge._integrations.window_contexts import GL_VERSIONS, WindowContext

__all__ = [
    "GL_VERSIONS",
    "Channels",
    "Layout",
    "Matrix",
    "WindowContext",
    "attach_moderngl",
    "compute_side",
    "is_instance",
    "is_video",
    "on_host",
    "picture_extents",
    "unpacked",
]


def compute_side(array: Any) -> Hashable:
    """What `connect` takes for the device on which `array` lies."""
    return next(where for backend in backends.compute() if (where := backend.locate(array)) is not None)


def unpacked(given: Any, channels: str | None) -> tuple[Any, str | None]:
    """A decoder's frame as an array or a tuple of planes, and its channels. Anything else passes through."""
    array, options, _ = unpack(given, Options(channels=channels))
    return array, options.channels


def on_host(array: Any) -> Any:
    """Anything that `write` takes, as a NumPy array."""
    return readable(array)[0]
