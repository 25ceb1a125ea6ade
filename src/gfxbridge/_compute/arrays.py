"""What a compute API must offer the Python API: its own kind of array, and conversions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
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
    owner: Any = None  # keeps the memory alive


Converter = Callable[[Operand, Memory[Any], Any], None]
# Takes a whole frame, or each of its planes.
VideoConverter = Callable[[Sequence[Operand], Memory[Any], Any], None]
# Gives an array as an operand of the same geometry, on the same queue, with no need of `begin`, `used` or `end`.
# It gives None for any other array, or if the caller's queues have changed.
Recogniser = Callable[[Any], Operand | None]


class View(ABC):
    """What one resource's `with` blocks yield."""

    @abstractmethod
    def open(self, memory: Memory[Any], queue: Any) -> Any: ...

    @abstractmethod
    def revoke(self) -> None: ...

    def close(self) -> None:  # noqa: B027
        """Let go of the memory, which a driver might otherwise hand out again for another object."""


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

    def begin(self, stream: object) -> Q:
        """The queue for one hand-off, ordered after the caller's work."""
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

    def recogniser(self, array: Any, operand: Operand, queue: Q) -> Recogniser | None:
        """After `array` was read on `queue` as `operand`: a short cut for more arrays like it, if there is one."""
        return None

    @abstractmethod
    def empty(self, geometry: Geometry, dtype: np.dtype[Any] | None, queue: Q) -> tuple[Any, Operand]:
        """A new packed array that the caller will own. Without `dtype`, the geometry's element decides."""

    def operand_in(self, memory: Memory[Q], geometry: Geometry, offset: int) -> Operand:
        """An array laid out in linear memory of our own."""
        raise NotImplementedError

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
