"""A video plan carried out by NumPy, with the same arithmetic as the generated kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gfxbridge._compute.numpy_conversion import TILE_TEXELS, opaque, strided
from gfxbridge._core import ycbcr
from gfxbridge._core.video import VideoPlan, VideoRecipe

_Array = NDArray[Any]


def convert(plan: VideoPlan, arrays: Sequence[_Array], stored: _Array) -> None:
    """`stored` is the resource's bytes."""
    recipe, (count, height, width) = plan.recipe, plan.extents
    # Each row of chroma goes with two rows of luma and of texels.
    texels: _Array = np.ndarray((count, height // 2, 2, width, len(recipe.order)), recipe.colour.storage, stored)
    texels = texels[:, ::-1, ::-1] if plan.flip else texels
    y, *chroma = plan.components
    luma = strided(arrays[y.array], recipe.sample, y.offset, texels.shape[:-1], (y.image, y.pair, y.row, y.step))
    work = _decode if recipe.writes else _encode
    equations: Any = (ycbcr.decoding if recipe.writes else ycbcr.encoding)(recipe.coding, recipe.colour)
    band = max(1, TILE_TEXELS // width)
    # Only every other row of chroma is sure to be evenly spaced.
    for first in range(min(2, height // 2)):
        shape = count, len(range(first, height // 2, 2)), width // 2
        cb, cr = (
            strided(arrays[c.array], recipe.sample, c.offset + first * c.row, shape, (c.image, c.pair, c.step))
            for c in chroma
        )
        sides = texels[:, first::2], luma[:, first::2], cb, cr
        for image in range(count):
            for top in range(0, shape[1], band):
                work(recipe, equations, *(side[image, top : top + band] for side in sides))


def _clamped(total: _Array, equation: ycbcr.Equation) -> _Array:
    total.clip(0, equation.top << equation.shift, out=total)
    total >>= equation.shift
    return total


def _decode(recipe: VideoRecipe, equations: dict[str, ycbcr.Equation], texels: _Array, *samples: _Array) -> None:
    y, cb, cr = (each.astype(np.int32) >> recipe.spare_bits for each in samples)
    y *= equations["G"].weights[0]
    for channel, name in enumerate(recipe.order):
        if name == "A":
            texels[..., channel] = opaque(recipe.colour)
            continue
        equation = equations[name]
        tint = cb * equation.weights[1] + cr * equation.weights[2] + equation.constant
        value = _clamped(y + tint.repeat(2, -1)[:, None], equation)
        texels[..., channel] = value.astype(np.float32) / equation.top if recipe.colour.kind == "f" else value


def _encode(recipe: VideoRecipe, equations: Sequence[ycbcr.Equation], texels: _Array, *samples: _Array) -> None:
    if recipe.colour.kind == "f":
        texels = np.rint(np.nan_to_num(texels.astype(np.float32)).clip(0, 1) * ycbcr.white_of(recipe.colour))
    colours = [texels[..., recipe.order.index(name)].astype(np.int64) for name in "RGB"]
    sums = [each[:, ::2] + each[:, 1::2] for each in (colour[:, 0] + colour[:, 1] for colour in colours)]
    for target, equation, (r, g, b) in zip(samples, equations, (colours, sums, sums), strict=True):
        total = r * equation.weights[0] + g * equation.weights[1] + b * equation.weights[2] + equation.constant
        target[...] = _clamped(total, equation) << recipe.spare_bits
