"""What the viewer needs to know of an array: its size, layout and numbers, and the compute side that it lies on."""

import re
from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

import numpy as np

from gfxbridge._api import backends
from gfxbridge._compute import host_arrays
from gfxbridge._core import video
from gfxbridge._core.conversion import Layout
from gfxbridge._core.errors import ArgumentError
from gfxbridge._viewer.grid import Size

Numbers = Literal["float", "int", "uint"]


class Image(NamedTuple):
    """One image, or a batch."""

    array: Any
    images: int
    size: Size
    is_batch: bool  # perhaps of one
    layout: Layout
    channels: int
    numbers: Numbers
    white: int  # where no range is given
    is_wide: bool  # integers of over 16 bits, whose whole range nobody means
    compute: Hashable  # what `connect` takes


def inspect(array: Any, layout: Layout | None, channels: str | None, *, is_grey: bool) -> Image:
    """With `is_grey`, a short first axis of three counts images and not channels."""
    if layout not in (None, "HWC", "CHW"):
        raise ArgumentError(f'layout is {layout!r}. Pass "HWC" or "CHW".')
    if video.is_video(channels):
        return _video(array)
    array, shape, dtype = _described(array)
    is_grey_batch = len(shape) == 3 and layout is None and shape[2] > 4 and (shape[0] > 4 or is_grey)
    is_batch = is_grey_batch or len(shape) == 4
    if is_grey_batch:
        axes, layout = (shape[0], 1, *shape[1:]), "CHW"
    elif len(shape) == 2:
        axes, layout = (1, *shape, 1), "HWC"
    else:
        axes = (1, *shape) if len(shape) == 3 else shape
    if len(axes) == 4:
        layout = layout or ("HWC" if axes[3] <= 4 else "CHW")
        count, height, width, depth = axes if layout == "HWC" else (axes[0], *axes[2:], axes[1])
        if count and height and width and 1 <= depth <= 4:
            size = width, height
            return Image(array, count, size, is_batch, layout, depth, *_numbers(dtype), _compute_side(array))
    raise ArgumentError(
        f"An array of shape {shape} is not an image or a batch. Pass (H, W), (H, W, C) or (C, H, W), with 1 to 4 "
        "channels and a layout= that fits, if you give one. A batch has one more axis in front."
    )


def _video(frame: Any) -> Image:
    """The size alone is found here. `write` checks the rest against it."""
    is_planar = isinstance(frame, video.PLANES) and len(frame) > 1
    luma, shape, _ = _described(frame[0] if is_planar else frame)
    axes = shape[:-1] if shape[-1:] == (1,) else shape
    if len(axes) not in (2, 3) or 0 in axes or not (is_planar or axes[-2] % 3 == 0):
        raise ArgumentError(f"An array of shape {shape} is not a video frame. Pass (H * 3 // 2, W), or its planes.")
    count, rows, width = (1, *axes)[-3:]
    size = width, rows if is_planar else rows // 3 * 2
    return Image(frame, count, size, len(axes) == 3, "HWC", 3, "float", 1, False, _compute_side(luma))


def _described(array: Any) -> tuple[Any, tuple[int, ...], object]:
    if not (hasattr(array, "shape") and hasattr(array, "dtype")):
        if interface := getattr(array, "__cuda_array_interface__", None):
            return array, tuple(interface["shape"]), np.dtype(interface["typestr"])
        array = host_arrays.readable(array)[0]
    return array, tuple(array.shape), array.dtype


def _numbers(dtype: object) -> tuple[Numbers, int, bool]:
    """Each library has its own types, but their names agree."""
    found = re.search(r"\b(?:(u?)int(\d+)|bool)", dtype.name if isinstance(dtype, np.dtype) else str(dtype))
    if not found or not found[2]:
        return "uint" if found else "float", 1, False
    is_signed, bits = not found[1], int(found[2])
    return "int" if is_signed else "uint", 255 if bits > 16 else (1 << bits - is_signed) - 1, bits > 16


def _compute_side(array: Any) -> Hashable:
    return next(where for backend in backends.compute() if (where := backend.locate(array)) is not None)
