"""Planning the one pass that turns a caller's array into a resource's bytes, or back."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from gfxbridge._core.elements import ELEMENTS, Element, element_of
from gfxbridge._core.errors import ArgumentError
from gfxbridge._core.formats import Encoding, Format
from gfxbridge._core.video_formats import VIDEO_NAMES
from gfxbridge._core.ycbcr import MATRICES

Layout = Literal["HWC", "CHW"]
Channels = Literal["NV12", "NV21", "P010", "I420", "I010", "I422", "I444", "YUYV", "UYVY"] | str
Matrix = Literal["bt709", "bt601", "bt2020", "smpte240m", "fcc"]
USUAL_MATRIX = "bt709"

# Channels that have no source.
ZERO, OPAQUE = -1, -2


class Geometry(NamedTuple):
    """How an array lies in memory. Strides are in bytes."""

    element: Element
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Options(NamedTuple):
    layout: str = "HWC"
    flip: bool = False
    channels: str | None = None
    # None where the caller did not say, and so a frame's own tags or the usual values hold.
    matrix: str | None = None
    full_range: bool | None = None


class Stored(NamedTuple):
    """A shared resource as conversions see it. Buffers have no format."""

    label: str
    element: Element
    shape: tuple[int, ...]
    format: Format | None
    is_column: bool = False  # a part whose only axis runs down the rows


@dataclass(frozen=True)
class Recipe:
    """What happens to one texel. Kernels are compiled per recipe."""

    writes: bool  # from the array to the resource
    source: Element
    target: Element
    source_channels: int
    picks: tuple[int, ...]  # for each target channel: a source channel, ZERO or OPAQUE
    normalised: bool = False  # integers stand for 0…1 or -1…1


@dataclass(frozen=True)
class Plan:
    """A recipe over a grid of texels. The resource is tightly packed; the array is strided."""

    recipe: Recipe
    extents: tuple[int, ...]  # at least three; the last is the width
    strides: tuple[int, ...]  # the array's, one per extent
    channel_stride: int
    offset: int  # of texel 0 from the array's first element
    is_copy: bool  # both sides hold the same bytes in the same order

    @property
    def stored_bytes(self) -> int:
        recipe = self.recipe
        channels = len(recipe.picks) if recipe.writes else recipe.source_channels
        return math.prod(self.extents) * channels * (recipe.target if recipe.writes else recipe.source).size


def packed(element: Element, shape: tuple[int, ...]) -> Geometry:
    return Geometry(element, shape, tuple(element.size * math.prod(shape[i + 1 :]) for i in range(len(shape))))


def result_geometry(stored: Stored, element: Element | None, options: Options) -> Geometry:
    """The array that `read` makes when it is given none."""
    _check_options(stored, options)
    shape = stored.shape
    if stored.format:
        shape = _arrange(shape[:-1], len(options.channels or stored.format.order), options.layout)
    return packed(element or stored.element, shape)


def plan(stored: Stored, array: Geometry, options: Options, *, writes: bool) -> Plan:
    """Check that `array` fits the resource, and say how to convert between them."""
    _check_options(stored, options)
    source, target = (array.element, stored.element) if writes else (stored.element, array.element)
    normalised = stored.format is not None and stored.format.encoding != Encoding.INTEGER
    _check_elements(stored, source, target, normalised)
    if stored.format is None:
        return _plan_buffer(stored, array, source, target, writes)

    strides, count, channel_stride = _fit_image(stored, array, options)
    own, names = stored.format.order, _channel_names(stored, count, options, writes)
    have, want = (names, own) if writes else (own, names)
    recipe = Recipe(writes, source, target, len(have), _picks(stored, have, want), normalised)
    extents = (1, 1, 1, *stored.shape[:-1], *[1] * stored.is_column)[-3:]
    strides, offset = (0, 0, 0, *strides, *[0] * stored.is_column)[-3:], 0
    if options.flip:
        offset = (extents[1] - 1) * strides[1]
        strides = (strides[0], -strides[1], strides[2])
    return _finish(recipe, extents, strides, channel_stride, offset)


def channel_plan(
    pixels: Format, order: str, extents: tuple[int, int, int], dtype: np.dtype[Any] | None = None, *, widen: bool
) -> Plan:
    """Between a resource and a packed array with the channels in `order`, of its own type or of floats."""
    stored, element = element_of(pixels.dtype), element_of(pixels.dtype if dtype is None else dtype)
    have, want = (pixels.order, order) if widen else (order, pixels.order)
    picks = tuple(have.index(name) if name in have else OPAQUE if name == "A" else ZERO for name in want)
    source, target = (stored, element) if widen else (element, stored)
    recipe = Recipe(not widen, source, target, len(have), picks, normalised=stored != element)
    return _finish(recipe, extents, packed(element, (*extents, len(order))).strides[:-1], element.size, 0)


def _finish(recipe: Recipe, extents: tuple[int, ...], strides: tuple[int, ...], step: int, offset: int) -> Plan:
    shape = (*extents, recipe.source_channels)
    tight = packed(recipe.source, shape).strides
    is_copy = (
        recipe.source == recipe.target
        and recipe.picks == tuple(range(recipe.source_channels))
        and all(n == 1 or a == b for n, a, b in zip(shape, (*strides, step), tight, strict=True))
    )
    return Plan(recipe, extents, strides, step, offset, is_copy)


def check_choices(options: Options) -> None:
    """The options that have a few values to choose from, whatever the resource."""
    if options.layout not in ("HWC", "CHW"):
        raise ArgumentError(f'layout is {options.layout!r}. Pass "HWC" or "CHW".')
    if options.matrix is not None and not (isinstance(options.matrix, str) and options.matrix in MATRICES):
        raise ArgumentError(f"matrix is {options.matrix!r}. Pass one of {', '.join(map(repr, MATRICES))}.")
    # "limited" and "tv" would pass for true.
    if not (isinstance(options.full_range, int | np.bool_ | None) and options.full_range in (None, False, True)):
        raise ArgumentError(f"full_range is {options.full_range!r}. Pass True, or False for video's usual range.")


def _check_options(stored: Stored, options: Options) -> None:
    check_choices(options)
    if options.matrix not in (None, USUAL_MATRIX) or options.full_range:
        raise ArgumentError(
            f"matrix= and full_range= describe video, but channels is {options.channels!r}. "
            f"Drop them, or pass channels={VIDEO_NAMES}."
        )
    if stored.format is None and options[:3] != Options()[:3]:
        raise ArgumentError(
            f"{stored.label} is a buffer, which has no rows or channels. Drop layout=, flip= and channels=."
        )
    names = options.channels
    if names is not None and not (
        isinstance(names, str) and 0 < len(set(names)) == len(names) <= 4 and set(names) <= set("RGBAL")
    ):
        raise ArgumentError(
            f'channels is {names!r}. Name up to four channels, each once, from R, G, B, A and L (grey), as in "BGRA".'
            f" Video is {VIDEO_NAMES}."
        )


def _check_elements(stored: Stored, source: Element, target: Element, normalised: bool) -> None:
    if source == target:
        return
    if "V" in (source.kind, target.kind) or target.kind == "b":
        cause = "there is no conversion between them"
    elif normalised and any(e.kind in "iu" and e.size > 2 for e in (source, target)):
        cause = "wide integers could mean stored values or a scaled range"
    elif not normalised and source.kind == "f" and target.kind != "f":
        cause = "it holds plain integers, so floats would be cut off"
    else:
        return
    otherwise = "" if stored.format else ", or pass the dtype= and shape= of its contents to share()"
    raise ArgumentError(
        f"{stored.label} cannot convert {source.name} to {target.name}: {cause}. "
        f"Use an array of dtype {stored.element.name}{otherwise}."
    )


def _plan_buffer(stored: Stored, array: Geometry, source: Element, target: Element, writes: bool) -> Plan:
    if array.shape == (1, *stored.shape):  # a model's batch of one
        array = Geometry(array.element, array.shape[1:], array.strides[1:])
    if array.shape != stored.shape:
        raise ArgumentError(
            f"{stored.label} is shared with shape {stored.shape}, but the array has shape {array.shape}. "
            "Reshape the array, or pass dtype= and shape= to share()."
        )
    axes = list(zip(array.shape, array.strides, strict=True))
    if source.kind == "V":
        axes.append((source.size, 1))
        source = target = ELEMENTS["uint8"]
    merged = [(1, 0)]
    for extent, stride in axes:
        if merged[-1][0] == 1 or merged[-1][1] == extent * stride:
            merged[-1] = (merged[-1][0] * extent, stride)
        elif extent > 1:
            merged.append((extent, stride))
    extents, strides = zip(*[(1, 0)] * (3 - len(merged)), *merged, strict=True)
    return _finish(Recipe(writes, source, target, 1, (0,)), extents, strides, 0, 0)


def _arrange(extents: tuple[int, ...], channels: int, layout: str) -> tuple[int, ...]:
    axis = _channel_axis(len(extents), layout)
    return (*extents[:axis], channels, *extents[axis:])


def _channel_axis(rank: int, layout: str) -> int:
    return rank if layout == "HWC" else max(0, rank - 2)


def _match(extents: tuple[int, ...], array: Geometry, layout: str) -> tuple[tuple[int, ...], int, int] | None:
    shape, strides = array.shape, array.strides
    if shape == extents:  # grey, with no channel axis
        return strides, 1, 0
    if len(shape) == len(extents) + 2 and shape[0] == 1:  # a model's batch of one
        shape, strides = shape[1:], strides[1:]
    axis = _channel_axis(len(extents), layout)
    if len(shape) != len(extents) + 1 or (*shape[:axis], *shape[axis + 1 :]) != extents:
        return None
    if not 1 <= shape[axis] <= 4:
        return None
    return (*strides[:axis], *strides[axis + 1 :]), shape[axis], strides[axis]


def _fit_image(stored: Stored, array: Geometry, options: Options) -> tuple[tuple[int, ...], int, int]:
    """The array's strides along the image's axes, its channel count and its channel stride."""
    extents, layout = stored.shape[:-1], options.layout
    if found := _match(extents, array, layout):
        return found
    other = "CHW" if layout == "HWC" else "HWC"
    if _match(extents, array, other):
        cure = f'Pass layout="{other}".'
    elif _match((*extents[:-2], *extents[:-3:-1]), array, layout):
        cure = "An array's height comes before its width: swap those two axes."
    elif len(extents) > 1 and array.shape == (*extents[:-2], extents[-2] * 3 // 2, extents[-1]):
        cure = 'If it is a video frame, pass channels="NV12", "I420" or another of its formats.'
    else:
        cure = "Resize the array or the texture."
    raise ArgumentError(
        f"{stored.label} takes shape {result_geometry(stored, None, options).shape} in layout {layout}, "
        f"but the array has shape {array.shape}. {cure}"
    )


def _channel_names(stored: Stored, count: int, options: Options, writes: bool) -> str:
    assert stored.format is not None
    own, named = stored.format.order, options.channels
    if named is not None:
        if len(named) != count:
            raise ArgumentError(
                f'channels="{named}" names {len(named)} channels, but the array has {count}. '
                "Name each of the array's channels."
            )
        return named
    if count == len(own):
        return own
    if count == 3 and len(own) == 4:
        return "RGB"
    if count == 1 and writes and len(own) >= 3:
        return "L"
    raise ArgumentError(
        f"{stored.label} has the channels {own}, but the array of it has {count}. "
        f"Use shape {_arrange(stored.shape[:-1], len(own), options.layout)}, or name its channels with channels=."
    )


def _picks(stored: Stored, have: str, want: str) -> tuple[int, ...]:
    picks = []
    for name in want:
        if name in have:
            picks.append(have.index(name))
        elif name == "A":
            picks.append(OPAQUE)
        elif "L" in have:
            picks.append(have.index("L"))
        elif name == "L" and have == "R":
            picks.append(0)
        else:
            raise ArgumentError(f"{stored.label}: channel {name} of {want} has no source in {have}. Change channels=.")
    return tuple(picks)
