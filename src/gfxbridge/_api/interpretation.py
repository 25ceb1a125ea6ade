"""The shape and dtype in which compute sees a resource."""

import math
import operator
from collections.abc import Sequence
from typing import Any, Protocol, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gfxbridge._compute.host_arrays import is_instance
from gfxbridge._core.elements import ELEMENTS, Element, element_of, is_native
from gfxbridge._core.errors import ArgumentError, OutOfMemoryError
from gfxbridge._core.formats import BY_NAME
from gfxbridge._core.records import Description, Kind


class _TorchDType(Protocol):
    """`torch.dtype`, for type checkers that have no torch."""

    @property
    def is_floating_point(self) -> bool: ...


DType: TypeAlias = DTypeLike | _TorchDType
Shape = tuple[int, ...]

# GL's sizes are signed, and no machine has the memory for more.
_MOST_BYTES = 1 << 48

# What a new texture's format is called after its channels, by NumPy's name for the type.
_SUFFIXES = {
    "uint8": "8", "uint16": "16", "uint32": "32UI",
    "int8": "8I", "int16": "16I", "int32": "32I",
    "float16": "16F", "float32": "32F",
}  # fmt: skip


def _without_torch(given: Any) -> Any:
    """A torch dtype's name, which is NumPy's name for it too."""
    return str(given).removeprefix("torch.") if is_instance(given, "torch", "dtype") else given


def to_element(given: DType) -> Element:
    """Unlike a dtype, this may be bfloat16."""
    return ELEMENTS.get(str(_without_torch(given))) or element_of(to_dtype(given))


def to_dtype(given: DType) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = np.dtype(_without_torch(given))
    except (TypeError, ValueError) as cause:
        raise ArgumentError(f'dtype is {given!r}. Pass a NumPy dtype, such as "f4".') from cause
    if dtype.hasobject or not dtype.itemsize or not is_native(dtype):
        raise ArgumentError(f"dtype {dtype} is not plain data in the machine's byte order. Pass one that is.")
    return dtype


def for_each(dtype: Any, count: int) -> Sequence[Any]:
    """A sequence gives each resource's type, unless it is NumPy's way to spell a structure or a subarray."""
    is_many = isinstance(dtype, list | tuple) and not any(isinstance(each, int | tuple) for each in dtype)
    return dtype if is_many else [dtype] * count


def _to_shape(given: Any) -> Shape:
    try:
        return tuple(map(operator.index, given)) if np.iterable(given) else (operator.index(given),)
    except TypeError as cause:
        raise ArgumentError(f"shape is {given!r}. Pass a tuple of integers.") from cause


def to_count(given: Any) -> int:
    if isinstance(given, bool) or not isinstance(given, SupportsIndex) or operator.index(given) < 1:
        raise ArgumentError(f"count is {given!r}. Pass a positive integer.")
    return operator.index(given)


def of_new_buffer(dtype: DType, shape: int | Sequence[int]) -> tuple[Shape, np.dtype[Any], int]:
    element, extents = to_dtype(dtype), _to_shape(shape)
    if min(extents, default=1) < 1:
        raise ArgumentError(f"shape is {extents}, but a buffer cannot be empty. Make every extent at least 1.")
    nbytes = math.prod(extents) * element.itemsize
    if nbytes > _MOST_BYTES:
        raise OutOfMemoryError(f"{nbytes} bytes is past the limit of {_MOST_BYTES} for a buffer. Split it.")
    return extents + element.shape, element.base, nbytes


def of_new_texture(dtype: DType, shape: Sequence[int]) -> Description:
    element, extents = to_dtype(dtype), _to_shape(shape)
    if len(extents) not in (2, 3, 4) or min(extents) < 1 or (len(extents) > 2 and extents[-1] > 4):
        raise ArgumentError(
            f"shape is {extents}. Pass (H, W), (H, W, C) or (D, H, W, C), with 1 to 4 channels and no zeros."
        )
    if str(element) not in _SUFFIXES:
        raise ArgumentError(f"No texture holds {element}. Pass one of {', '.join(_SUFFIXES)}.")
    *depth, height, width, channels = extents if len(extents) > 2 else (*extents, 1)
    pixels = BY_NAME["RGBA"[:channels] + _SUFFIXES[str(element)]]
    kind = Kind.IMAGE_3D if depth else Kind.IMAGE_2D
    return Description("The new texture", kind, width, height, math.prod(depth), pixels)


def of_resource(
    description: Description, dtype: DType | None, shape: int | Sequence[int] | None
) -> tuple[Shape, np.dtype[Any]]:
    element = description.dtype if dtype is None else to_dtype(dtype)
    if description.format is not None:
        if element != description.dtype or (shape is not None and _to_shape(shape) != description.shape):
            raise ArgumentError(
                f"{description.label} is {description.dtype} with shape {description.shape}; only buffers "
                "can be reinterpreted. Drop dtype= and shape=; read() and write() convert."
            )
        return description.shape, element

    nbytes, asked = description.nbytes, (-1,) if shape is None else _to_shape(shape)
    known = math.prod(extent for extent in asked if extent != -1) * element.itemsize
    extents = tuple(nbytes // known if extent == -1 and known else extent for extent in asked)
    if asked.count(-1) > 1 or min(extents, default=1) < 1 or math.prod(extents) * element.itemsize != nbytes:
        raise ArgumentError(
            f"{description.label} has {nbytes} bytes, which shape {asked} of {element} does not fill exactly. "
            "Change shape= or dtype=."
        )
    return extents + element.shape, element.base
