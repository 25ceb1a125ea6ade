"""Views and results that are torch's or CuPy's own arrays.

A result comes from the library's allocator, which is quicker than ours and knows the library's streams.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gfxbridge._compute import dlpack, tensors
from gfxbridge._compute.arrays import View
from gfxbridge._compute.cuda import streams
from gfxbridge._compute.cuda.memory import Linear
from gfxbridge._compute.cuda.streams import Stream
from gfxbridge._core.conversion import Geometry
from gfxbridge._core.elements import BFLOAT16, element_of
from gfxbridge._core.errors import ArgumentError, OutOfMemoryError, UnavailableError

_STAGING_BUFFERS = 2


class Library(ABC):
    """One library on one device."""

    @abstractmethod
    def view(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> View: ...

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

    def view(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> View:
        return _TorchView(self._torch, self._ordinal, shape, dtype)

    def empty(self, geometry: Geometry, dtype: np.dtype[Any] | None) -> tuple[Any, int, int]:
        try:
            tensor = self._torch.empty(geometry.shape, dtype=tensors.dtype_of(geometry.element), device=self._device)
        except self._torch.cuda.OutOfMemoryError as cause:
            raise _no_room(geometry, cause) from cause
        return tensor, tensor.data_ptr(), streams.torch_stream(self._ordinal)


class _TorchView(View):
    def __init__(self, torch: Any, ordinal: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._torch, self._ordinal, self._shape, self._element = torch, ordinal, shape, element_of(dtype)
        # Wrapping memory costs as much as a hand-off, so each block gets an alias of a tensor that is kept.
        self._kept: dict[tuple[Linear, int], Any] = {}
        self._tensor: Any = None

    def open(self, memory: Any, queue: Stream) -> Any:
        key = memory, memory.address
        if key not in self._kept:
            if len(self._kept) >= _STAGING_BUFFERS:
                del self._kept[next(iter(self._kept))]
            self._kept[key] = self._wrap(memory)
        queue.admit(streams.torch_stream(self._ordinal))
        self._tensor = self._kept[key].detach()
        return self._tensor

    def _wrap(self, memory: Linear) -> Any:
        tensors.dtype_of(self._element)
        capsule = dlpack.export(memory.address, self._shape, self._element, self._ordinal, memory.owner, None)
        # An inference tensor could not be written in a later block outside that mode.
        with self._torch.inference_mode(False):
            return self._torch.from_dlpack(capsule)

    def revoke(self) -> None:
        tensor, self._tensor = self._tensor, None
        if tensor is not None:
            tensors.revoke(tensor)

    def close(self) -> None:
        self._kept.clear()


class CuPy(Library):
    def __init__(self, ordinal: int) -> None:
        self._cupy = streams.cuda_cupy()
        if not self._cupy:
            raise UnavailableError("This CuPy is built for ROCm, whose memory gfxbridge cannot share. Drop arrays=.")
        self._ordinal = ordinal

    def view(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> View:
        return _CuPyView(self._cupy, self._ordinal, shape, dtype)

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
    def __init__(self, cupy: Any, ordinal: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._cupy, self._ordinal, self._shape, self._dtype = cupy, ordinal, shape, dtype
        self._nbytes = int(np.prod(shape)) * dtype.itemsize

    def open(self, memory: Any, queue: Stream) -> Any:
        cuda = self._cupy.cuda
        queue.admit(streams.cupy_stream(self._ordinal))
        block = cuda.UnownedMemory(memory.address, self._nbytes, memory.owner, self._ordinal)
        return self._cupy.ndarray(self._shape, self._dtype, cuda.MemoryPointer(block, 0))

    def revoke(self) -> None:
        pass  # CuPy has no way to refuse later use.


LIBRARIES: dict[str, type[Torch | CuPy]] = {"torch": Torch, "cupy": CuPy}
