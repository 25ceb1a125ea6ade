"""Planning the one pass between a video frame and an image."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gfxbridge._core.conversion import USUAL_MATRIX, Geometry, Options, Stored, check_choices, packed
from gfxbridge._core.elements import Element
from gfxbridge._core.errors import ArgumentError
from gfxbridge._core.video_formats import FORMATS, VideoFormat, YuvTexture
from gfxbridge._core.ycbcr import Coding

# What holds a frame's planes.
PLANES = (tuple, list)
COMPONENTS = "YUV"
_COLOUR_TYPES = ("uint8", "uint16", "float16", "float32")
_ROWS = {3: "H * 3 // 2", 4: "H * 2", 6: "H * 3"}


class VideoRecipe(NamedTuple):
    """What happens to each block of texels. Kernels are compiled per recipe."""

    writes: bool  # from the frame to the resource
    coding: Coding
    frame: VideoFormat
    colour: Element
    order: str  # the resource's channels
    # The coding and the block of a resource that is a `YuvTexture`.
    stored_coding: Coding | None = None
    stored_block: tuple[int, int] = (1, 1)

    @property
    def block(self) -> tuple[int, int]:
        """The fewest rows and columns that hold whole samples of chroma on both sides."""
        return max(self.frame.block, self.stored_block)


class Component(NamedTuple):
    """Where Y, Cb or Cr lies. Row `r` starts at `offset + r // 2 * pair + r % 2 * row`, in bytes.

    Rows go in pairs because I420 folds two rows of chroma into each row of an array, which may have any strides.
    """

    array: int  # which of the caller's
    offset: int  # from that array's first element
    image: int
    pair: int
    row: int
    step: int

    @property
    def strides(self) -> tuple[int, ...]:
        return self[2:]


class VideoPlan(NamedTuple):
    """A recipe over a stack of images. The resource is tightly packed; the frame is strided."""

    recipe: VideoRecipe
    extents: tuple[int, int, int]  # images, height and width
    components: tuple[Component, ...]  # in the order of `COMPONENTS`
    flip: bool


# Where a plane's first samples lie, and the stride of its last axis if it mixes components.
_Plane = tuple[Component, int]


def is_video(channels: object) -> bool:
    return isinstance(channels, str) and channels in FORMATS


def usual_sample(channels: object) -> Element:
    return FORMATS[str(channels)].sample


def picture_extents(channels: str, shape: tuple[int, ...], *, is_luma: bool) -> tuple[int, ...]:
    """(H, W) or (N, H, W), from the shape of a frame or of its first plane. `plan` checks the rest."""
    form = FORMATS[channels]
    is_mixed = len(form.planes) == 1
    axes = shape[:-1] if shape[-1:] == (1 + is_mixed,) else () if is_mixed else shape
    halves = 2 if is_luma else form.half_heights
    if len(axes) not in (2, 3) or 0 in axes or 2 * axes[-2] % halves:
        planes = "" if is_mixed else ", or its planes"
        raise ArgumentError(f"An array of shape {shape} is not a video frame. Pass {_formula(form)}{planes}.")
    return *axes[:-2], 2 * axes[-2] // halves, axes[-1]


def result_geometry(stored: Stored, element: Element | None, options: Options) -> Geometry:
    """The array that `read` makes when it is given none."""
    extents = _checked_extents(stored, options, writes=False)
    element = element or usual_sample(options.channels)
    _check_sample(element, str(options.channels))
    return packed(element, (*extents[:-2], *_frame_shape(stored.label, extents, str(options.channels))))


def plan(stored: Stored, arrays: Sequence[Geometry], options: Options, *, writes: bool) -> VideoPlan:
    """Check that `arrays`, a whole frame or its planes, fit the resource, and say how to convert between them."""
    extents, name, pixels = _checked_extents(stored, options, writes), str(options.channels), stored.format
    assert pixels is not None
    for array in arrays:
        _check_sample(array.element, name)
    form = FORMATS[name]
    # A frame that is not said to be otherwise goes into a YUV texture as it is.
    usual = Coding("bt601", pixels.full_range, 8) if isinstance(pixels, YuvTexture) else Coding(USUAL_MATRIX, False, 8)
    is_full = usual.full_range if options.full_range is None else bool(options.full_range)
    coding = Coding(options.matrix or usual.matrix, is_full, form.bits)
    recipe = VideoRecipe(writes, coding, form, stored.element, pixels.order)
    if isinstance(pixels, YuvTexture):
        recipe = recipe._replace(stored_coding=usual, stored_block=pixels.block)
    planes = (_in_one_array if len(arrays) == 1 else _in_planes)(stored.label, extents, arrays, name)
    count, height, width = (1, *extents)[-3:]
    return VideoPlan(recipe, (count, height, width), tuple(_components(form, planes)), options.flip)


def _checked_extents(stored: Stored, options: Options, writes: bool) -> tuple[int, ...]:
    check_choices(options)
    name, pixels = options.channels, stored.format
    if isinstance(pixels, YuvTexture):
        _, height, width, _ = pixels.shape
        if not writes or stored.shape != pixels.shape or (height | width) % pixels.block[0]:
            raise ArgumentError(
                f"{stored.label} holds YUV. A frame can only be written to the whole of it, and 4:2:0 needs an even "
                "size. Drop channels= to move its layers as they are."
            )
        return height, width
    if pixels is None or len(stored.shape) < 3:
        raise ArgumentError(
            f"{stored.label} has shape {stored.shape} and is no picture, so it cannot be converted to or from {name}. "
            "Share a 2D image, or drop channels=."
        )
    if pixels.channels < 3 or stored.element.name not in _COLOUR_TYPES:
        raise ArgumentError(
            f"{stored.label} is {pixels.name}, but {name} needs red, green and blue in one of "
            f"{', '.join(_COLOUR_TYPES)}. Use a format such as RGBA8."
        )
    return stored.shape[:-1]


def _check_sample(element: Element, name: str) -> None:
    form = FORMATS[name]
    if element.name not in form.types:
        raise ArgumentError(
            f"{name} has {form.bits}-bit samples in {' or '.join(form.types)}, not in {element.name}. "
            "Change the array's type, or channels=."
        )


def _formula(form: VideoFormat) -> str:
    return "(H, W, 2)" if len(form.planes) == 1 else f"({_ROWS[form.half_heights]}, W)"


def _frame_shape(label: str, extents: tuple[int, ...], name: str) -> tuple[int, ...]:
    """Of one picture in one array."""
    form, (*leading, height, width) = FORMATS[name], extents
    down, across = form.block
    if height % down or width % across:
        raise ArgumentError(
            f"{label} is {width} wide and {height} high here, but {name} in one array has no odd "
            f"{'sizes' if down > 1 else 'widths'}. Use an even part of it, such as "
            f"[{':, ' * len(leading)}:{height - height % down}, :{width - width % across}]."
        )
    return (height, width, 2) if len(form.planes) == 1 else (height * form.half_heights // 2, width)


def _strides(array: Geometry, leading: tuple[int, ...], plane: tuple[int, ...]) -> tuple[int, ...] | None:
    """Between images, then along each axis of `plane`. A batch of one and a last axis of one are let pass."""
    for before, after in (leading, ()), (leading, (1,)), (leading or (1,), ()), (leading or (1,), (1,)):
        if array.shape == (*before, *plane, *after):
            return array.strides[0] if leading else 0, *array.strides[len(before) :][: len(plane)]
    return None


def _plane_in(number: int, array: Geometry, leading: tuple[int, ...], shape: tuple[int, ...]) -> _Plane | None:
    """A last axis of two may also come merged with the width."""
    strides = _strides(array, leading, shape)
    if not strides and len(shape) == 3 and (flat := _strides(array, leading, (shape[0], 2 * shape[1]))):
        strides = *flat[:2], 2 * flat[2], flat[2]
    if not strides:
        return None
    image, row, step, inner = (*strides, 0)[:4]
    return Component(number, 0, image, 2 * row, row, step), inner


def _in_one_array(label: str, extents: tuple[int, ...], arrays: Sequence[Geometry], name: str) -> list[_Plane]:
    form, (array,), (height, width) = FORMATS[name], arrays, extents[-2:]
    shape = _frame_shape(label, extents, name)
    first = _plane_in(0, array, extents[:-2], shape)
    if first is None:
        padding = ", or slice a decoder's padding off each plane and write a tuple of them" * (len(form.planes) > 1)
        raise ArgumentError(
            f"{label} takes {name} of shape {(*extents[:-2], *shape)}, which is {_formula(form)}, "
            f"but the array has shape {array.shape}. Reshape it{padding}."
        )
    luma, (down, across) = first[0], form.block
    if len(form.planes) == 1:
        return [first]
    if len(form.planes) == 2:
        return [first, (luma._replace(offset=height * luma.row, step=2 * luma.step), luma.step)]
    if across > 1 and luma.step == array.element.size and abs(luma.row) > width * luma.step:
        raise ArgumentError(
            f"This {name} array has padded rows, which does not tell where each row of chroma starts: decoders give "
            "chroma half the pitch. Write a tuple of the Y, U and V planes, each with its padding sliced off. "
            "If the array's values are right as they stand, pass a contiguous copy."
        )

    def start(chroma_row: int) -> int:
        return (height + chroma_row // across) * luma.row + chroma_row % across * (width // across) * luma.step

    def chroma(top: int) -> _Plane:
        return luma._replace(offset=start(top), pair=start(top + 2) - start(top), row=start(top + 1) - start(top)), 0

    return [first, chroma(0), chroma(height // down)]


def _in_planes(label: str, extents: tuple[int, ...], arrays: Sequence[Geometry], name: str) -> list[_Plane]:
    form, leading = FORMATS[name], extents[:-2]
    shapes = form.plane_shapes(*extents[-2:])
    pairs = enumerate(zip(arrays, shapes, strict=False))
    planes = [plane for number, (array, shape) in pairs if (plane := _plane_in(number, array, leading, shape))]
    if not len(arrays) == len(planes) == len(shapes):
        *others, last = form.planes
        raise ArgumentError(
            f"{label} takes {name} as {len(shapes)} plane{'s' * bool(others)} of shapes "
            f"{', '.join(str((*leading, *shape)) for shape in shapes)}, but the planes given have shapes "
            f"{[array.shape for array in arrays]}. Pass {', '.join(others)}{f' and {last}' if others else 'one array'}."
        )
    return planes


def _components(form: VideoFormat, planes: Sequence[_Plane]) -> Iterator[Component]:
    for name in COMPONENTS:
        for samples, (first, inner) in zip(form.planes, planes, strict=True):
            if name in samples:
                elements, position = divmod(samples.index(name), 2)
                step = first.step * max(1, len(samples) // 2) // samples.count(name)
                yield first._replace(offset=first.offset + elements * first.step + position * inner, step=step)
