"""What a compute API must offer the Python API: its own kind of array, and conversions."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Generic, NamedTuple

import numpy as np

from gfxbridge._compute.decoder import Decoder
from gfxbridge._core.compute import Compute, Memory, Q
from gfxbridge._core.conversion import Geometry, Plan
from gfxbridge._core.elements import BFLOAT16
from gfxbridge._core.errors import ArgumentError, OwnershipError
from gfxbridge._core.video import VideoPlan


class Operand(NamedTuple):
    """An array on the compute device."""

    geometry: Geometry
    location: Any  # of its first element, in the API's own terms
    owner: Any = None  # keeps the memory alive, and is what `used` needs; None if that has nothing to do


Converter = Callable[[Operand, Memory[Any], Any], None]
# Takes a whole frame, or each of its planes.
VideoConverter = Callable[[Sequence[Operand], Memory[Any], Any], None]


class View(ABC):
    """Makes what one resource's `with` blocks yield."""

    @abstractmethod
    def open(self, memory: Memory[Any], queue: Any) -> Any:
        """A new array. It, and whatever is made from it, must refer to `memory.keep()`."""

    @abstractmethod
    def expire(self, view: Any) -> bool:
        """Make the view refuse later writes, and if it can, reads. Returns whether anything else may still write."""

    def was_written(self, view: Any) -> bool:
        """For a library that has no read-only arrays, but counts writes."""
        return False


def is_referred_to(view: object) -> bool:
    """In `expire`: whether more than the `with` statement's own variable has the view."""
    return sys.getrefcount(view) > _passing_references() + 1


@cache
def _passing_references() -> int:
    """How many references an object gains on its way through those two calls, which differs between Pythons."""

    def count(view: object) -> int:
        return sys.getrefcount(view)

    def expire(view: object) -> int:
        return count(view)

    return expire(object())


# What writes to an array of PyOpenCL or CuPy in place, short of a kernel of the program's own.
_IN_PLACE = ("setitem", "iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow", "iand", "ior", "ixor")


@cache
def write_protected(array_type: type, is_protected: Callable[[Any], bool]) -> type:
    """A subclass that refuses writes. The results of its arithmetic inherit it, so `is_protected` tells them apart."""

    def guarded(write: Callable[..., Any]) -> Callable[..., Any]:
        def guard(array: Any, *arguments: Any, **options: Any) -> Any:
            if is_protected(array):
                raise OwnershipError(
                    'This view is read-only: it has access="r", or its `with` block has ended. Write to a copy of it.'
                )
            return write(array, *arguments, **options)

        return guard

    names = [name for name in ("fill", "set", *(f"__{each}__" for each in _IN_PLACE)) if hasattr(array_type, name)]
    guards = {name: guarded(getattr(array_type, name)) for name in names}
    return type(array_type.__name__, (array_type,), {"__slots__": (), **guards})


def expired(label: str) -> OwnershipError:
    return OwnershipError(
        f"This view of {label} was used after its `with` block ended. "
        "Acquire again, or use read() for an array that you own."
    )


def numpy_dtype(geometry: Geometry, dtype: np.dtype[Any] | None) -> np.dtype[Any]:
    if dtype is None and geometry.element == BFLOAT16:
        raise ArgumentError("Only CUDA results can be bfloat16. Pass a bfloat16 tensor as out=, or use float16.")
    return geometry.element.storage if dtype is None else dtype


class Arrays(ABC, Generic[Q]):
    compute: Compute[Q]
    # Whether conversions can address the driver's images, and not only linear memory.
    converts_images = False
    # Whether a copy with ordinary host memory waits, with no deadline, for the work before it.
    host_copies_block = False

    def give_arrays_of(self, library: str) -> None:
        """Before any use: make views and results those of one of the back end's `libraries`, which is imported."""
        raise NotImplementedError

    def begin(self, stream: object, gives_arrays: bool = False) -> Q:
        """The queue for one hand-off, ordered after the caller's work, which will use our memory if `gives_arrays`."""
        if stream is not None:
            raise ArgumentError('stream= is for CUDA. Drop it, or connect with compute="cuda".')
        return self.compute.queue

    def opened(self, queue: Q) -> None:
        """Order the caller's later work after the acquire."""

    def closing(self, queue: Q) -> None:
        """Order the release after the caller's work."""

    def end(self, queue: Q) -> None:
        """Order the caller's later work after the whole hand-off."""

    @abstractmethod
    def view(self, label: str, shape: tuple[int, ...], dtype: np.dtype[Any], writable: bool) -> View: ...

    @abstractmethod
    def adopt(self, array: Any, queue: Q, *, writable: bool) -> Operand | None:
        """`array` where it lies, or None if it is not on this device."""

    def used(self, operand: Operand, queue: Q) -> None:
        """Note that work just enqueued uses an adopted or new array."""

    @abstractmethod
    def empty(self, geometry: Geometry, dtype: np.dtype[Any] | None, queue: Q) -> tuple[Any, Operand]:
        """A new packed array that the caller will own. Without `dtype`, the geometry's element decides."""

    def operand_in(self, memory: Memory[Q], geometry: Geometry, offset: int) -> Operand:
        """An array laid out in linear memory of our own."""
        raise NotImplementedError

    def lies_in(self, operand: Operand, memory: Memory[Q], nbytes: int) -> bool:
        """Whether an adopted array is part of linear `memory`. This serves where a location is an address."""
        return bool(0 <= operand.location - self.operand_in(memory, operand.geometry, 0).location < nbytes)

    def supports(self, element_name: str) -> bool:
        return True

    @abstractmethod
    def converter(self, plan: Plan, memory: Memory[Q]) -> Converter:
        """Compile `plan` for memory like `memory`."""

    def video_converter(self, plan: VideoPlan, memory: Memory[Q]) -> VideoConverter:
        """The same for video, which a back end may leave out."""
        raise ArgumentError("This compute back end does not convert video. Convert the frame to RGB first.")

    def decode(self, decoder: Decoder, results: Operand, pixels: Operand, tables: Operand, queue: Q) -> None:
        """Enqueue `decoder` over packed arrays, each of which starts its own memory."""
        raise NotImplementedError

    def close(self) -> None:
        """Never raises."""
