"""What the viewer needs to know of an array: its size, layout and numbers, and the compute side that it lies on."""

import re
import sys
from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

import numpy as np

from gfxbridge._api.viewing import Layout, compute_side, is_instance, is_video, on_host, picture_extents, unpacked
from gfxbridge._core.errors import ArgumentError
from gfxbridge._viewer.grid import Size

Numbers = Literal["float", "int", "uint"]

_LIBRARIES = (
    ("numpy", "ndarray", "numpy"),
    ("torch", "Tensor", "torch"),
    ("cupy", "ndarray", "cupy"),
    ("jax", "Array", "jax.numpy"),
)


class Image(NamedTuple):
    """One image, or a batch."""

    array: Any
    images: int
    size: Size
    is_batch: bool  # perhaps of one
    layout: Layout
    channels: int
    order: str | None  # as `write` takes it
    numbers: Numbers
    bits: int
    compute: Hashable  # what `connect` takes

    @property
    def is_wide_integer(self) -> bool:
        """Nobody means the whole range of such a type."""
        return self.numbers != "float" and self.bits > 16

    @property
    def white(self) -> int:
        """Where no range is given."""
        if self.numbers == "float":
            return 1
        return 255 if self.is_wide_integer else (1 << self.bits - (self.numbers == "int")) - 1


def inspect_all(given: Any, layout: Layout | None, channels: str | None, *, is_grey: bool) -> list[Image]:
    """One image or batch, or the members of a list that cannot be stacked where they lie."""
    if not (isinstance(given, list | tuple) and not is_video(channels) and any(map(_is_picture, given))):
        return [inspect(given, layout, channels, is_grey=is_grey)]
    members = [inspect(each, layout, channels, is_grey=is_grey) for each in given]
    first = members[0]
    for number, member in enumerate(members):
        if member.images > 1:
            raise ArgumentError(f"Item {number} of the list is a batch. Pass single images, or a dict of batches.")
        if member.size != first.size:
            raise ArgumentError(
                "The list has images of {}×{} and {}×{}. ".format(*first.size, *member.size)
                + "A batch has one size, so show them as panels, in a dict."
            )
    # One hand-off for all is much quicker than one for each.
    library = library_of(first.array)
    if library and len(members) > 1 and not first.is_batch and all(_are_alike(first, each) for each in members):
        layout = first.layout if first.array.ndim == 3 else "CHW"
        stacked = library.stack([member.array for member in members])
        return [first._replace(array=stacked, images=len(members), is_batch=True, layout=layout)]
    return [member._replace(is_batch=True) for member in members]


def _is_picture(item: Any) -> bool:
    """As against a row of one."""
    if hasattr(item, "shape"):
        return len(item.shape) > 1
    return not isinstance(item, list | tuple | int | float | str)


def _are_alike(first: Image, other: Image) -> bool:
    one, two = first.array, other.array
    if type(one) is not type(two) or (one.shape, one.dtype, first.order) != (two.shape, two.dtype, other.order):
        return False
    return bool(getattr(one, "device", None) == getattr(two, "device", None))


def inspect(given: Any, layout: Layout | None, channels: str | None, *, is_grey: bool) -> Image:
    """With `is_grey`, a short first axis of three counts images and not channels."""
    if layout not in (None, "HWC", "CHW"):
        raise ArgumentError(f'layout is {layout!r}. Pass "HWC" or "CHW".')
    array, channels = unpacked(given, channels)
    if channels is not None and is_video(channels):
        return _video(given, array, channels)
    if array is not given or is_instance(given, "PIL.Image", "Image"):
        layout = "HWC"  # A decoder's frame and a Pillow image have no other.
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
            size, order = (width, height), "LA" if channels is None and depth == 2 else channels
            return Image(array, count, size, is_batch, layout, depth, order, *_numbers(dtype), compute_side(array))
    raise ArgumentError(
        f"An array of shape {shape} is not an image or a batch. Pass (H, W), (H, W, C) or (C, H, W), with 1 to 4 "
        "channels and a layout= that fits, if you give one. A batch has one more axis in front."
    )


def _video(given: Any, frame: Any, channels: str) -> Image:
    """The size alone is found here. `write` checks the rest against it, and reads a decoder's tags from `given`."""
    is_planar = isinstance(frame, list | tuple) and len(frame) > 1
    luma, shape, _ = _described(frame[0] if is_planar else frame)
    *batch, height, width = picture_extents(channels, shape, is_luma=is_planar)
    count = batch[0] if batch else 1
    return Image(given, count, (width, height), bool(batch), "HWC", 3, channels, "float", 32, compute_side(luma))


def _described(array: Any) -> tuple[Any, tuple[int, ...], object]:
    if not (hasattr(array, "shape") and hasattr(array, "dtype")):
        if interface := getattr(array, "__cuda_array_interface__", None):
            return array, tuple(interface["shape"]), np.dtype(interface["typestr"])
        array = on_host(array)
    return array, tuple(array.shape), array.dtype


def _numbers(dtype: object) -> tuple[Numbers, int]:
    """Their kind and their bits. Each library has its own types, but their names agree."""
    found = re.search(r"(u?int|float|bool)(\d*)", dtype.name if isinstance(dtype, np.dtype) else str(dtype))
    kind, bits = found.groups() if found else ("float", "")
    return ("float" if kind == "float" else "int" if kind == "int" else "uint"), int(bits or 1)


def library_of(array: Any) -> Any:
    """The module that computes on `array` where it lies, if it is one of those that work as NumPy does."""
    for module, name, functions in _LIBRARIES:
        if is_instance(array, module, name):
            return sys.modules[functions]
    return None
