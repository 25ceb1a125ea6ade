"""Values that the shaders' float32 cannot tell apart, moved beforehand to where it can.

Times in nanoseconds and heights above the Earth's centre differ only in their last digits. The array's own library
does the arithmetic, on the array's device. The arrays of other libraries come to NumPy for it.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from gfxbridge._api.viewing import on_host
from gfxbridge._core.errors import ArgumentError
from gfxbridge._viewer.colours import Limits
from gfxbridge._viewer.glsl import LARGEST
from gfxbridge._viewer.images import Image, library_of

# A range this many times further from zero than it is wide still has 2 ** 14 steps in float32.
_FURTHEST = 1 << 10
# GPUs take a smaller difference for zero.
_LEAST_SPAN = float(np.finfo(np.float32).smallest_normal)


def narrowed(parts: list[Image], limits: Limits) -> tuple[list[Image], Limits]:
    """Arrays and limits that look in float32 as `parts` and `limits` should."""
    if not any(part.is_wide_integer or part.bits > 32 for part in parts):
        if limits != "auto":
            _require_float32(*limits)
        return parts, limits
    if limits == "auto":
        lows, highs = zip(*(found for part in parts for found in _extremes(part)), strict=True)
        low, high = min(lows), max(highs)
        limits = (0, 1) if low > high else (low, high if high > low else low + max(1, abs(low)))
    low, high = limits
    span, reach = abs(high - low), max(abs(low), abs(high))
    is_clamped = any(part.is_wide_integer and part.bits > 32 for part in parts)  # to 32 bits, by `write`
    if span >= _LEAST_SPAN and reach <= min(1 << 30 if is_clamped else LARGEST, _FURTHEST * span):
        return parts, limits
    return [_scaled(part, low, high) for part in parts], (0.0, 1.0)


def _require_float32(low: float, high: float) -> None:
    if max(abs(low), abs(high)) > LARGEST or abs(float(np.float32(high)) - float(np.float32(low))) < _LEAST_SPAN:
        raise ArgumentError(
            f"range is {(low, high)}. For an array of this type, pass two numbers within ±{LARGEST} that differ as "
            'float32, or "auto".'
        )


def _computable(image: Image) -> tuple[Any, Any]:
    library = library_of(image.array)
    name = library and library.__name__
    # torch computes little on its wider unsigned types.
    if library in (None, np) or (name == "torch" and image.numbers == "uint" and image.bits > 8):
        return np, on_host(image.array)
    return library, image.array.detach() if name == "torch" else image.array


def _planes(image: Image, array: Any) -> tuple[list[Any], int | None]:
    """The whole array; or, if it has alpha, each channel and which of them that is."""
    names = image.order if isinstance(image.order, str) else "RGBA"[: image.channels]
    if "A" not in names or len(names) != image.channels or len(names) == 1:
        return [array], None
    planes = [array[..., n] if image.layout == "HWC" else array[..., n, :, :] for n in range(image.channels)]
    return planes, names.index("A")


def _extremes(image: Image) -> list[tuple[float, float]]:
    """The least and greatest finite values of each plane of colour."""
    library, array = _computable(image)
    planes, alpha = _planes(image, array)
    found = []
    for plane in (each for number, each in enumerate(planes) if number != alpha):
        low, high = plane.min().item(), plane.max().item()
        if not (abs(low) <= LARGEST and abs(high) <= LARGEST):
            is_finite = abs(plane) <= LARGEST
            low = library.where(is_finite, plane, math.inf).min().item()
            high = library.where(is_finite, plane, -math.inf).max().item()
        found.append((low, high))
    return found


def _scaled(image: Image, low: float, high: float) -> Image:
    """Floats that run from 0 at `low` to 1 at `high`."""
    library, array = _computable(image)
    if library.__name__ == "jax.numpy" and image.bits < 64:  # Its float64 is usually turned off.
        library, array = np, on_host(array)
    is_torch = library.__name__ == "torch"

    def as_float(plane: Any) -> Any:
        return plane.double() if is_torch else plane.astype(np.float64, copy=False)

    def scale(plane: Any) -> Any:
        origin = low
        if image.numbers != "float" and image.bits > 32 and abs(high - low) < 1 << 53:
            # float64 would round such integers too, so they are first brought near zero.
            kind = np.iinfo(f"{image.numbers}64")
            ends = math.floor(min(low, high)) - 1, math.ceil(max(low, high)) + 1
            start, end = (min(max(each, kind.min), kind.max) for each in ends)
            own = int if is_torch else kind.dtype.type
            plane, origin = library.clip(plane, own(start), own(end)) - own(start), float(Fraction(low) - start)
        with np.errstate(over="ignore"):
            return library.clip((as_float(plane) - float(origin)) / float(high - low), -1, 2)

    planes, alpha = _planes(image, array)
    planes = [as_float(each) / image.white if n == alpha else scale(each) for n, each in enumerate(planes)]
    array = planes[0] if alpha is None else library.stack(planes, -1 if image.layout == "HWC" else -3)
    return image._replace(array=array, numbers="float", bits=64)
