"""Views and results that are torch's or CuPy's own arrays.

A result comes from the library's allocator, which is quicker than ours and knows the library's streams.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gfxbridge._compute import dlpack, tensors
from gfxbridge._compute.arrays import View, is_referred_to, write_protected
from gfxbridge._compute.cuda import streams
from gfxbridge._compute.cuda.streams import Stream
from gfxbridge._core.conversion import Geometry
from gfxbridge._core.elements import BFLOAT16
from gfxbridge._core.errors import ArgumentError, OutOfMemoryError, UnavailableError


class Library(ABC):
    """One library on one device."""

    @abstractmethod
    def view(self, shape: tuple[int, ...], dtype: np.dtype[Any], writable: bool) -> View: ...

    @abstractmethod
    def empty(self, geometry: Geometry, dtype: np.dtype[Any] | None) -> tuple[Any, int, int]:
        """A new array, its address, and the stream in whose order the library reuses its memory."""


def _no_room(geometry: Geometry, cause: Exception) -> OutOfMemoryError:
    return OutOfMemoryError(f"No room for a result of shape {geometry.shape}: {cause}")


class Torch(Library):
    def __init__(self, ordinal: int) -> None:
        self._torch = torch = streams.cuda_torch()
        if not (torch and torch.cuda.is_available()):
            raise UnavailableError('This torch cannot use CUDA. Install a CUDA build, or connect with compute="cpu".')
        torch.cuda.init()  # Hand-offs follow its streams only once it has started.
        self._ordinal, self._device = ordinal, torch.device("cuda", ordinal)

    def view(self, shape: tuple[int, ...], dtype: np.dtype[Any], writable: bool) -> View:
        return _TorchView(shape, dtype)

    def empty(self, geometry: Geometry, dtype: np.dtype[Any] | None) -> tuple[Any, int, int]:
        try:
            tensor = self._torch.empty(geometry.shape, dtype=tensors.dtype_of(geometry.element), device=self._device)
        except self._torch.cuda.OutOfMemoryError as cause:
            raise _no_room(geometry, cause) from cause
        return tensor, tensor.data_ptr(), streams.torch_stream(self._ordinal)


class _TorchView(tensors.TensorView):
    def _wrap(self, memory: Any, queue: Stream) -> Any:
        ordinal = queue.device.ordinal
        queue.admit(streams.torch_stream(ordinal))
        capsule = dlpack.export(memory.address, self._shape, self._element, ordinal, memory.keep(), None)
        return self._torch.from_dlpack(capsule)


class CuPy(Library):
    def __init__(self, ordinal: int) -> None:
        self._cupy = streams.cuda_cupy()
        if not self._cupy:
            raise UnavailableError("This CuPy is built for ROCm, whose memory gfxbridge cannot share. Drop arrays=.")
        self._ordinal = ordinal

    def view(self, shape: tuple[int, ...], dtype: np.dtype[Any], writable: bool) -> View:
        return _CuPyView(self._cupy, shape, dtype, writable)

    def empty(self, geometry: Geometry, dtype: np.dtype[Any] | None) -> tuple[Any, int, int]:
        cupy = self._cupy
        if dtype is None and geometry.element == BFLOAT16:
            raise ArgumentError("CuPy's results cannot be bfloat16. Use float16 or float32.")
        try:
            with cupy.cuda.Device(self._ordinal):
                array = cupy.empty(geometry.shape, geometry.element.storage if dtype is None else dtype)
        except cupy.cuda.memory.OutOfMemoryError as cause:
            raise _no_room(geometry, cause) from cause
        return array, array.data.ptr, streams.cupy_stream(self._ordinal)


class _CuPyView(View):
    def __init__(self, cupy: Any, shape: tuple[int, ...], dtype: np.dtype[Any], writable: bool) -> None:
        self._cupy, self._shape, self._dtype = cupy, shape, dtype
        self._nbytes = int(np.prod(shape)) * dtype.itemsize
        self._read_only = write_protected(cupy.ndarray, _is_shared)
        self._kind = cupy.ndarray if writable else self._read_only

    def open(self, memory: Any, queue: Stream) -> Any:
        cuda, ordinal = self._cupy.cuda, queue.device.ordinal
        queue.admit(streams.cupy_stream(ordinal))
        block = cuda.UnownedMemory(memory.address, self._nbytes, memory.keep(), ordinal)
        return self._kind(self._shape, self._dtype, cuda.MemoryPointer(block, 0))

    def expire(self, view: Any) -> bool:
        view.__class__ = self._read_only  # CuPy cannot be made to refuse reads.
        return is_referred_to(view)  # A slice has the view as its base.


def _is_shared(array: Any) -> bool:
    return type(array.data.mem).__name__ == "UnownedMemory"


LIBRARIES: dict[str, type[Torch | CuPy]] = {"torch": Torch, "cupy": CuPy}
