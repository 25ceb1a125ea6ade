"""Planning the one pass between a 4:2:0 video frame and a colour image."""

from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from gfxbridge._core.conversion import Geometry, Options, Stored, check_choices, packed
from gfxbridge._core.elements import ELEMENTS, Element
from gfxbridge._core.errors import ArgumentError
from gfxbridge._core.ycbcr import Coding


class _Format(NamedTuple):
    types: tuple[str, ...]  # that may hold its samples, the usual one first
    bits: int  # at the top of each sample
    interleaved: bool  # Cb and Cr take turns in one plane


# Many libraries have no unsigned 16-bit type, or had none, so P010's bits often come as int16.
_FORMATS = {
    "NV12": _Format(("uint8",), 8, True),
    "P010": _Format(("uint16", "int16"), 10, True),
    "I420": _Format(("uint8",), 8, False),
}
# What holds a frame's planes.
PLANES = (tuple, list)
_COLOUR_TYPES = ("uint8", "uint16", "float16", "float32")


class VideoRecipe(NamedTuple):
    """What happens to each 2×2 block of texels. Kernels are compiled per recipe."""

    writes: bool  # from the frame to the resource
    coding: Coding
    sample: Element
    interleaved: bool
    colour: Element
    order: str  # the resource's channels

    @property
    def spare_bits(self) -> int:
        """How many bits lie unused at the bottom of a sample."""
        return 8 * self.sample.size - self.coding.bits


class Component(NamedTuple):
    """Where Y, Cb or Cr lies. Row `r` starts at `offset + r // 2 * pair + r % 2 * row`, in bytes.

    Rows go in pairs because I420 folds two rows of chroma into each row of an array, which may have a pitch.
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
    components: tuple[Component, Component, Component]
    flip: bool


def is_video(channels: object) -> bool:
    return isinstance(channels, str) and channels in _FORMATS


def usual_sample(channels: object) -> Element:
    return ELEMENTS[_FORMATS[str(channels)].types[0]]


def result_geometry(stored: Stored, element: Element | None, options: Options) -> Geometry:
    """The array that `read` makes when it is given none."""
    form = _checked_format(stored, options)
    element = element or usual_sample(options.channels)
    _check_sample(element, form, options)
    *leading, height, width, _ = stored.shape
    return packed(element, (*leading, height * 3 // 2, width))


def plan(stored: Stored, arrays: Sequence[Geometry], options: Options, *, writes: bool) -> VideoPlan:
    """Check that `arrays`, a whole frame or its planes, fit the resource, and say how to convert between them."""
    form = _checked_format(stored, options)
    assert stored.format is not None
    for array in arrays:
        _check_sample(array.element, form, options)
    locate = _in_one_array if len(arrays) == 1 else _in_planes
    coding = Coding(options.matrix, bool(options.full_range), form.bits)
    recipe = VideoRecipe(
        writes, coding, usual_sample(options.channels), form.interleaved, stored.element, stored.format.order
    )
    count, height, width = (1, *stored.shape[:-1])[-3:]
    return VideoPlan(recipe, (count, height, width), locate(stored, arrays, str(options.channels)), options.flip)


def _checked_format(stored: Stored, options: Options) -> _Format:
    check_choices(options)
    name, pixels = str(options.channels), stored.format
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
    height, width = stored.shape[-3:-1]
    if height % 2 or width % 2:
        raise ArgumentError(
            f"{stored.label} is {width} wide and {height} high here, but {name} is 4:2:0, which has no odd sizes. "
            f"Use an even part of it, such as [{':, ' * (len(stored.shape) - 3)}:{height & ~1}, :{width & ~1}]."
        )
    return _FORMATS[name]


def _check_sample(element: Element, form: _Format, options: Options) -> None:
    if element.name not in form.types:
        raise ArgumentError(
            f"{options.channels} has {form.bits}-bit samples in {' or '.join(form.types)}, not in {element.name}. "
            "Change the array's type, or channels=."
        )


def _strides(array: Geometry, leading: tuple[int, ...], plane: tuple[int, ...]) -> tuple[int, ...] | None:
    """Between images, then along each axis of `plane`. A batch of one and a last axis of one are let pass."""
    for before, after in (leading, ()), (leading, (1,)), (leading or (1,), ()), (leading or (1,), (1,)):
        if array.shape == (*before, *plane, *after):
            return array.strides[0] if leading else 0, *array.strides[len(before) :][: len(plane)]
    return None


def _rows(array: int, offset: int, image: int, row: int, step: int) -> Component:
    return Component(array, offset, image, 2 * row, row, step)


def _in_one_array(stored: Stored, arrays: Sequence[Geometry], name: str) -> tuple[Component, Component, Component]:
    leading, (height, width, _) = stored.shape[:-3], stored.shape[-3:]
    strides = _strides(arrays[0], leading, (height * 3 // 2, width))
    if strides is None:
        raise ArgumentError(
            f"{stored.label} takes {name} of shape {(*leading, height * 3 // 2, width)}, which is (H * 3 // 2, W), "
            f"but the array has shape {arrays[0].shape}. Reshape it, or slice a decoder's padding off each plane "
            "and write a tuple of them."
        )
    image, row, step = strides
    luma = _rows(0, 0, image, row, step)
    if _FORMATS[name].interleaved:
        cb = _rows(0, height * row, image, row, 2 * step)
        return luma, cb, cb._replace(offset=cb.offset + step)

    def start(chroma_row: int) -> int:
        return (height + chroma_row // 2) * row + chroma_row % 2 * (width // 2) * step

    cb, cr = (Component(0, start(top), image, row, start(top + 1) - start(top), step) for top in (0, height // 2))
    return luma, cb, cr


def _in_planes(stored: Stored, arrays: Sequence[Geometry], name: str) -> tuple[Component, Component, Component]:
    leading, (height, width, _) = stored.shape[:-3], stored.shape[-3:]
    interleaved, half = _FORMATS[name].interleaved, (height // 2, width // 2)
    shapes = [(height, width), (*half, 2)] if interleaved else [(height, width), half, half]

    def refuse() -> NoReturn:
        wanted = ", ".join(str((*leading, *shape)) for shape in shapes)
        raise ArgumentError(
            f"{stored.label} takes {name} as {len(shapes)} planes of shapes {wanted}, but the planes given have "
            f"shapes {[array.shape for array in arrays]}. Pass {'Y and UV' if interleaved else 'Y, U and V'}."
        )

    if len(arrays) != len(shapes):
        refuse()
    found = [_strides(array, leading, shape) for array, shape in zip(arrays, shapes, strict=True)]
    if interleaved and (flat := _strides(arrays[1], leading, (height // 2, width))):
        found[1] = found[1] or (*flat[:2], 2 * flat[2], flat[2])
    planes = [strides or refuse() for strides in found]
    luma, cb = _rows(0, 0, *planes[0]), _rows(1, 0, *planes[1][:3])
    return luma, cb, cb._replace(offset=planes[1][3]) if interleaved else _rows(2, 0, *planes[2])
