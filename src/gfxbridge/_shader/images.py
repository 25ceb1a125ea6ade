"""What a shader needs to know of an array, and giving the result back in that array's library."""

import sys
from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

import numpy as np

from gfxbridge._api.viewing import Layout, compute_side, is_video, unpacked
from gfxbridge._compute.host_arrays import is_instance, readable
from gfxbridge._core.errors import ArgumentError


class Form(NamedTuple):
    """What decides a texture's storage."""

    members: int | None  # None for one image that is no batch
    width: int
    height: int
    channels: int
    is_uint8: bool


class Image(NamedTuple):
    array: Any
    form: Form
    dtype: str
    has_channel_axis: bool
    layout: Layout
    memory: Any  # `array`, or a frame's first plane


class Home(NamedTuple):
    """What `connect` takes."""

    compute: Hashable
    arrays: Literal["torch", "cupy"] | None


def require_no_gradient(value: Any, what: str) -> None:
    if is_instance(value, "torch", "Tensor") and value.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise ArgumentError(
            f"{what} needs a gradient, but a shader is not differentiable. "
            "Pass its .detach(), or call the shader under torch.no_grad()."
        )


def inspect(array: Any, layout: Layout, name: str) -> Image:
    require_no_gradient(array, name)
    if isinstance(array, list | tuple) and not _is_plain(array):
        raise ArgumentError(
            f"{name} is of type {type(array).__name__}, and holds more than numbers. "
            "Stack a batch into one array, as with torch.stack or np.stack."
        )
    planes, order = unpacked(array, None)
    if order:  # Only PyAV's frames name their own channels.
        first, count = planes[0] if isinstance(planes, tuple) else planes, 3 if is_video(order) else len(order)
        form = Form(None, array.width, array.height, count, first.dtype == np.uint8)
        return Image(array, form, first.dtype.name, count > 1, "HWC", first)
    if is_instance(array, "PIL.Image", "Image"):
        layout = "HWC"
    if is_instance(array, "torch", "Tensor"):
        shape, dtype = tuple(array.shape), str(array.dtype).removeprefix("torch.")
    elif isinstance(getattr(array, "dtype", None), np.dtype):
        shape, dtype = array.shape, array.dtype.name
    elif interface := getattr(array, "__cuda_array_interface__", None):
        shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"]).name
    else:
        host, element = readable(array)
        shape, dtype = host.shape, element.name
    if len(shape) not in (2, 3, 4):
        raise ArgumentError(f"{name} has shape {shape}. Pass (H, W), an image in layout {layout}, or a batch of those.")
    if len(shape) == 2:
        (height, width), channels = shape, 1
    else:
        height, width, channels = shape[-3:] if layout == "HWC" else (*shape[-2:], shape[-3])
    if not (height and width and 1 <= channels <= 4):
        raise ArgumentError(
            f"{name} has shape {shape}, which in layout {layout} is {width}×{height} pixels of {channels} channels. "
            "Pass at least one pixel of 1 to 4 channels, and the layout= that fits. A grey batch needs a channel axis."
        )
    form = Form(shape[0] if len(shape) == 4 else None, width, height, channels, dtype == "uint8")
    return Image(array, form, dtype, len(shape) > 2, layout, array)


def _is_plain(item: Any) -> bool:
    """NumPy would stack a list's arrays on the host, and the result would not be of their library."""
    return all(map(_is_plain, item)) if isinstance(item, list | tuple) else np.isscalar(item)


def home_of(array: Any) -> Home:
    if is_instance(array, "torch", "Tensor"):
        return Home(array.device, "torch")
    return Home(compute_side(array), "cupy" if is_instance(array, "cupy", "ndarray") else None)


def like(original: Any, result: Any) -> Any:
    """`result`, which a bridge to `home_of(original)` gave, as one of `original`'s kind."""
    if is_instance(original, "torch", "Tensor"):
        return result.to(original.device)
    if is_instance(original, "pyopencl.array", "Array"):
        return result.with_queue(original.queue or result.queue)
    if is_instance(original, "jax", "Array"):
        return sys.modules["jax"].numpy.from_dlpack(result)
    if is_instance(original, "warp", "array"):
        return sys.modules["warp"].from_dlpack(result)
    return result
