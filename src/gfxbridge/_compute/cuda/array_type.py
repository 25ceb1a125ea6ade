"""The public type of a CUDA bridge's arrays, which can be named without the bindings."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray


class DeviceArray(ABC):
    """A packed array in CUDA memory: a view or a result of a CUDA bridge.

    Hand it to `torch.from_dlpack`, `cupy.from_dlpack` or `jax.dlpack.from_dlpack`, which do not copy it.
    """

    __slots__ = ("_dtype", "_shape")
    _shape: tuple[int, ...]
    _dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of an element."""
        return self._dtype

    @abstractmethod
    def get(self) -> NDArray[Any]:
        """A copy in host memory. bfloat16 comes as float32."""

    @abstractmethod
    def __dlpack_device__(self) -> tuple[int, int]: ...

    @abstractmethod
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...

    @property
    @abstractmethod
    def __cuda_array_interface__(self) -> dict[str, Any]: ...

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("A CUDA array reaches NumPy only by a copy.")
        return np.asarray(self.get(), dtype)
