"""What a NumPy index selects of an image or a buffer."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gfxbridge._core.errors import ArgumentError
from gfxbridge._core.records import Box

_Z, _Y, _X = range(3)


class _OutOfRangeError(ArgumentError, IndexError):
    pass


class Texels(NamedTuple):
    """A box of an image. Its `axes` are those of z, y and x that no integer has dropped."""

    start: tuple[int, ...]
    extent: tuple[int, ...]
    axes: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def whole(cls, shape: tuple[int, ...], dtype: np.dtype[Any]) -> "Texels":
        return cls((0, 0, 0), (1, 1, *shape[:-1])[-3:], (_Z, _Y, _X)[4 - len(shape) :], shape, dtype)

    @property
    def box(self) -> Box:
        (z, y, x), (depth, height, width) = self.start, self.extent
        return Box(x, y, z, width, height, depth)

    @property
    def is_picture(self) -> bool:
        return self.axes == (_Y, _X)

    @property
    def is_column(self) -> bool:
        return self.axes == (_Y,)

    def select(self, index: object) -> "Texels":
        items = _expanded(index, len(self.shape))
        if len(items) == len(self.shape) and _span(items.pop(), self.shape[-1]) != (0, self.shape[-1], True):
            raise ArgumentError("A part has all of an image's channels. Pick some with channels=, as in read().")
        start, extent, axes = list(self.start), list(self.extent), list(self.axes)
        for axis, item in zip(self.axes, items, strict=False):
            first, extent[axis], is_kept = _span(item, extent[axis])
            start[axis] += first
            if not is_kept:
                axes.remove(axis)
        shape = (*[extent[axis] for axis in axes], self.shape[-1])
        return Texels(tuple(start), tuple(extent), tuple(axes), shape, self.dtype)

    @property
    def spans(self) -> list[tuple[int, int]]:
        """Where it starts and ends on each axis."""
        return [(start, start + extent) for start, extent in zip(self.start, self.extent, strict=True)]

    def overlaps(self, other: "Texels") -> bool:
        return all(a < d and c < b for (a, b), (c, d) in zip(self.spans, other.spans, strict=True))


class Elements(NamedTuple):
    """Some of a buffer's elements, from byte `offset` on. Only a field has gaps between them."""

    offset: int
    strides: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def whole(cls, shape: tuple[int, ...], dtype: np.dtype[Any]) -> "Elements":
        return cls(0, _packed_strides(shape, dtype), shape, dtype)

    @property
    def end(self) -> int:
        last = sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))
        return self.offset + last + self.dtype.itemsize

    @property
    def spans(self) -> list[tuple[int, int]]:
        return [(self.offset, self.end)]

    @property
    def has_gaps(self) -> bool:
        return self.end - self.offset != math.prod(self.shape) * self.dtype.itemsize

    def select(self, index: object) -> "Elements":
        if isinstance(index, str):
            return self._field(index)
        items = _expanded(index, len(self.shape))
        if any(_span(item, n) != (0, n, True) for item, n in zip(items[1:], self.shape[1:], strict=False)):
            raise ArgumentError("A buffer is indexed on its first axis only. Index the rest of what acquire() yields.")
        if not items:
            return self
        first, count, is_kept = _span(items[0], self.shape[0])
        shape, strides = ((count, *self.shape[1:]), self.strides) if is_kept else (self.shape[1:], self.strides[1:])
        return Elements(self.offset + first * self.strides[0], strides, shape, self.dtype)

    def _field(self, name: str) -> "Elements":
        if name not in (self.dtype.fields or ()):
            known = (
                f"It has {', '.join(map(repr, self.dtype.names))}."
                if self.dtype.names
                else "Share it with a structured dtype=."
            )
            raise ArgumentError(f"The buffer has no field {name!r}. {known}")
        assert self.dtype.fields
        field, offset = self.dtype.fields[name][:2]
        strides = self.strides + _packed_strides(field.shape, field.base)
        return Elements(self.offset + offset, strides, self.shape + field.shape, field.base)

    def overlaps(self, other: "Elements") -> bool:
        # NumPy compares addresses alone, so these need no memory behind them.
        bytes_at = as_strided(np.empty(1, np.uint8), (max(self.end, other.end),), (1,))
        ours, theirs = (
            as_strided(bytes_at[each.offset :], (*each.shape, each.dtype.itemsize), (*each.strides, 1))
            for each in (self, other)
        )
        return bool(np.shares_memory(ours, theirs))


Selection = Texels | Elements


def _packed_strides(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, ...]:
    return tuple(dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _expanded(index: object, rank: int) -> list[Any]:
    items: list[Any] = list(index) if isinstance(index, tuple) else [index]
    dots = [position for position, item in enumerate(items) if item is ...]
    if len(dots) > 1 or len(items) - len(dots) > rank:
        raise _OutOfRangeError(f"The index {index!r} has too many parts for {rank} axes.")
    if dots:
        items[dots[0] : dots[0] + 1] = [slice(None)] * (rank - len(items) + 1)
    return items


def _span(item: Any, length: int) -> tuple[int, int, bool]:
    """The first position, the count, and whether the axis is kept."""
    try:
        if isinstance(item, slice):
            start, stop, step = item.indices(length)
        elif isinstance(item, bool) or getattr(item, "ndim", False):
            raise TypeError("not an integer")
        else:
            start, stop, step = operator.index(item), None, 1
    except (TypeError, ValueError) as cause:
        raise ArgumentError(
            f"{item!r} is not an index of a part. Use integers, slices of step 1, or the name of a buffer's field."
        ) from cause
    if step != 1:
        raise ArgumentError(f"A part's slices have step 1, not {step}. To reverse the rows, pass flip=True.")
    if stop is not None:
        return start, max(0, stop - start), True
    if not -length <= start < length:
        raise _OutOfRangeError(f"The index {start} is out of range for an axis of {length}.")
    return start % length, 1, False
