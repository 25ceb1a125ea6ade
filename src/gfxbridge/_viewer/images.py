"""What the viewer needs to know of an array: its size, its layout, and the compute side that it lies on."""

import re
from collections.abc import Hashable
from typing import Any, NamedTuple

from gfxbridge._api import backends
from gfxbridge._compute import host_arrays
from gfxbridge._core.conversion import Layout
from gfxbridge._core.errors import ArgumentError
from gfxbridge._viewer.window import Size


class Image(NamedTuple):
    array: Any
    size: Size
    layout: Layout
    channels: int
    compute: Hashable  # what `connect` takes


def inspect(array: Any, layout: Layout | None) -> Image:
    if hasattr(array, "shape"):
        shape = tuple(array.shape)
    elif hasattr(array, "__cuda_array_interface__"):
        shape = tuple(array.__cuda_array_interface__["shape"])
    else:
        array = host_arrays.readable(array)[0]
        shape = array.shape
    axes = shape[1:] if len(shape) == 4 and shape[0] == 1 else shape
    if layout not in (None, "HWC", "CHW"):
        raise ArgumentError(f'layout is {layout!r}. Pass "HWC" or "CHW".')
    if len(axes) == 2:
        axes, layout = (*axes, 1), "HWC"
    if len(axes) == 3:
        layout = layout or ("HWC" if axes[2] <= 4 else "CHW")
        height, width, channels = axes if layout == "HWC" else (*axes[1:], axes[0])
        if height and width and 1 <= channels <= 4:
            return Image(_narrowed(array), (width, height), layout, channels, _compute_side(array))
    raise ArgumentError(
        f"An array of shape {shape} is not one image. Pass (H, W), (H, W, C) or (C, H, W), with 1 to 4 "
        "channels and a layout= that fits, if you give one."
    )


def _narrowed(array: Any) -> Any:
    """Nobody means the whole range of a 32 or 64-bit integer. The array's own library divides, on its device."""
    return array / 255 if re.search(r"int(32|64)$", str(getattr(array, "dtype", ""))) else array


def _compute_side(array: Any) -> Hashable:
    return next(where for backend in backends.compute() if (where := backend.locate(array)) is not None)
