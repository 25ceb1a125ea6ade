"""A video plan carried out by NumPy, with the same arithmetic as the generated kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gfxbridge._compute.numpy_conversion import TILE_TEXELS, opaque, strided
from gfxbridge._core import ycbcr
from gfxbridge._core.video import COMPONENTS, Component, VideoPlan, VideoRecipe

_Array = NDArray[Any]


class _Samples:
    """One component of a frame. Only every other row of it is sure to be evenly spaced."""

    def __init__(self, plan: VideoPlan, name: str, where: Component, array: _Array) -> None:
        self._recipe, (count, height, width) = plan.recipe, plan.extents
        self._down, across = plan.recipe.frame.block_of(name)
        rows, columns = -(-height // self._down), -(-width // across)
        self._even, self._odd = (
            strided(
                array,
                plan.recipe.frame.sample,
                where.offset + first * where.row,
                (count, len(range(first, rows, 2)), columns),
                (where.image, where.pair, where.step),
            )
            for first in range(2)
        )

    def _halves(self, image: int, lines: slice) -> tuple[_Array, _Array]:
        pairs = slice(lines.start // self._down // 2, lines.stop // self._down // 2)
        return self._even[image, pairs], self._odd[image, pairs]

    def get(self, image: int, lines: slice) -> _Array:
        even, odd = self._halves(image, lines)
        values = np.empty((len(even) + len(odd), even.shape[1]), np.int32)
        values[::2], values[1::2] = even, odd
        if self._recipe.coding.bits > 8:
            values >>= self._recipe.frame.spare_bits
            values &= self._recipe.coding.top
        return values

    def set(self, image: int, lines: slice, values: _Array) -> None:
        if self._recipe.frame.spare_bits:
            values <<= self._recipe.frame.spare_bits
        for first, half in enumerate(self._halves(image, lines)):
            half[...] = values[first::2]


def convert(plan: VideoPlan, arrays: Sequence[_Array], stored: _Array) -> None:
    """`stored` is the resource's bytes."""
    recipe, (count, height, width) = plan.recipe, plan.extents
    components = [
        _Samples(plan, name, where, arrays[where.array])
        for name, where in zip(COMPONENTS, plan.components, strict=True)
    ]
    # Each starts at an even row of every component.
    band = 4 * max(1, TILE_TEXELS // (2 * width))
    bands = [(image, slice(top, top + band)) for image in range(count) for top in range(0, height, band)]
    if recipe.stored_coding:
        recoding, planes = ycbcr.recoding(recipe.coding, recipe.stored_coding), _planes_of_texture(plan, stored)
        for _, lines in bands:
            _recode(recipe, recoding, planes, lines, *(each.get(0, lines) for each in components))
        return
    texels: _Array = np.ndarray((*plan.extents, len(recipe.order)), recipe.colour.storage, stored)
    texels = texels[:, ::-1] if plan.flip else texels
    if recipe.writes:
        decoding = ycbcr.decoding(recipe.coding, recipe.colour)
        for place in bands:
            _decode(recipe, decoding, texels[place], *(each.get(*place) for each in components))
    else:
        encoding = ycbcr.encoding(recipe.coding, recipe.colour)
        for place in bands:
            for each, values in zip(components, _encoded(recipe, encoding, texels[place]), strict=True):
                each.set(*place, values)


def _clamped(total: _Array, equation: ycbcr.Equation) -> _Array:
    total.clip(0, equation.top << equation.shift, out=total)
    total >>= equation.shift
    return total


def _applied(equation: ycbcr.Equation, inputs: Sequence[_Array]) -> _Array:
    total = inputs[0] * equation.weights[0]
    total += inputs[1] * equation.weights[1]
    total += inputs[2] * equation.weights[2]
    total += equation.constant
    return _clamped(total, equation)


def _repeated(chroma: _Array, block: tuple[int, int], shape: tuple[int, ...]) -> _Array:
    """A value for each pixel."""
    return chroma.repeat(block[1], 1).repeat(block[0], 0)[: shape[0], : shape[1]]


def _sums_of_four(values: _Array, block: tuple[int, int]) -> _Array:
    """For each block. A smaller block's pixels count more than once."""
    down, across = block
    rows = values[::down] + values[down - 1 :: down]
    sums: _Array = rows[:, ::across] + rows[:, across - 1 :: across]
    return sums


def _decode(recipe: VideoRecipe, equations: dict[str, ycbcr.Equation], texels: _Array, *samples: _Array) -> None:
    y, cb, cr = samples
    y *= equations["G"].weights[0]
    for channel, name in enumerate(recipe.order):
        if name == "A":
            texels[..., channel] = opaque(recipe.colour)
            continue
        equation = equations[name]
        tint = cb * equation.weights[1] + cr * equation.weights[2] + equation.constant
        value = _clamped(y + _repeated(tint, recipe.frame.block, y.shape), equation)
        texels[..., channel] = value.astype(np.float32) / equation.top if recipe.colour.kind == "f" else value


def _encoded(recipe: VideoRecipe, equations: Sequence[ycbcr.Equation], texels: _Array) -> list[_Array]:
    if recipe.colour.kind == "f":
        texels = np.rint(np.nan_to_num(texels.astype(np.float32)).clip(0, 1) * ycbcr.white_of(recipe.colour))
    colours = [texels[..., recipe.order.index(name)].astype(np.int64) for name in "RGB"]
    sums = [_sums_of_four(each, recipe.frame.block) for each in colours]
    return list(map(_applied, equations, (colours, sums, sums)))


def _planes_of_texture(plan: VideoPlan, stored: _Array) -> list[_Array]:
    """Y, Cb and Cr in a `YuvTexture`, whose other texels become zero."""
    (_, height, width), is_halved = plan.extents, plan.recipe.stored_block != (1, 1)
    layers: _Array = np.ndarray((3 - is_halved, height, width), np.uint8, stored)
    planes = list(layers)
    if is_halved:
        layers[1, height // 2 :] = 0
        planes[1:] = np.hsplit(layers[1, : height // 2], 2)
    return [plane[::-1] for plane in planes] if plan.flip else planes


def _recode(
    recipe: VideoRecipe, equations: Sequence[ycbcr.Equation], planes: Sequence[_Array], lines: slice, *samples: _Array
) -> None:
    y, down = samples[0], recipe.stored_block[0]
    pixels = [y, *(_repeated(each, recipe.frame.block, y.shape) for each in samples[1:])]
    planes[0][lines] = _applied(equations[0], pixels)
    sums = [_sums_of_four(each, recipe.stored_block) for each in pixels]
    for plane, equation in zip(planes[1:], equations[1:], strict=True):
        plane[lines.start // down : lines.stop // down] = _applied(equation, sums)
