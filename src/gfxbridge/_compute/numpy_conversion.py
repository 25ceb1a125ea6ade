"""A conversion recipe carried out by NumPy, with the same arithmetic as the generated kernels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from gfxbridge._core.conversion import OPAQUE, ZERO, Recipe
from gfxbridge._core.elements import BFLOAT16, Element

# Temporaries of this many texels stay in the cache.
TILE_TEXELS = 1 << 15


def strided(
    array: NDArray[Any], element: Element, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]
) -> NDArray[Any]:
    """Another view of `array`'s memory, which starts `offset` bytes from its first element."""
    first = array[(*[slice(1)] * array.ndim, None)].reshape(1).view(element.storage)
    if offset:
        first = as_strided(first, (2,), (offset,))[1:]
    return as_strided(first, shape, strides)


def convert(recipe: Recipe, source: NDArray[Any], target: NDArray[Any]) -> None:
    """Both arrays end in the channel axis."""
    in_order = recipe.picks == tuple(range(recipe.source_channels))
    if in_order and recipe.source == recipe.target:
        target[...] = source
        return
    with np.errstate(over="ignore", invalid="ignore"):
        for tile in _tiles(source.shape[:-1]):
            values = _values(recipe, source[tile])
            if in_order:
                target[tile] = values
                continue
            for channel, pick in enumerate(recipe.picks):
                constant = 0 if pick == ZERO else opaque(recipe.target)
                target[tile][..., channel] = constant if pick in (ZERO, OPAQUE) else values[..., pick]


def opaque(element: Element) -> Any:
    return _from_float(np.ones(1, np.float32), element)[0] if element.kind == "f" else element.limits[1]


def _tiles(extents: tuple[int, ...]) -> Iterator[tuple[int | slice, ...]]:
    *outer, height, width = extents
    rows = max(1, TILE_TEXELS // width)
    for index in np.ndindex(*outer):
        for y in range(0, height, rows):
            for x in range(0, width, TILE_TEXELS):
                yield (*index, slice(y, y + rows), slice(x, x + TILE_TEXELS))


def _values(recipe: Recipe, values: NDArray[Any]) -> NDArray[Any]:
    source, target = recipe.source, recipe.target
    if source == target:
        return values
    if not recipe.normalised and target.kind != "f":
        if source.kind == "b":
            return values
        return values.clip(max(source.limits[0], target.limits[0]), min(source.limits[1], target.limits[1]))

    work: Any = np.float64 if "float64" in (source.name, target.name) else np.float32
    real: NDArray[Any] = (values.astype(np.uint32) << 16).view(np.float32) if source == BFLOAT16 else values
    real = real.astype(work)
    if recipe.normalised and source.kind != "f":
        real /= work(source.limits[1])
        if source.kind == "i":
            np.maximum(real, -1, out=real)
    if target.kind == "f":
        return _from_float(real, target)
    real[np.isnan(real)] = 0
    real.clip(-1 if target.kind == "i" else 0, 1, out=real)
    real *= work(target.limits[1])
    np.rint(real, out=real)
    return real


def _from_float(real: NDArray[Any], element: Element) -> NDArray[Any]:
    if element != BFLOAT16:
        return real.astype(element.storage, copy=False)
    bits = real.astype(np.float32).view(np.uint32)
    nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(real), 0x7FC0, nearest_even).astype(np.uint16)
