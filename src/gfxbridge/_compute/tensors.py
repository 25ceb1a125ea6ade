"""What torch's views and results have in common, on any device. The program has imported torch."""

import sys
from abc import abstractmethod
from functools import cache
from typing import Any, NoReturn

import numpy as np

from gfxbridge._compute.arrays import View, expired, is_referred_to
from gfxbridge._core.compute import Memory
from gfxbridge._core.elements import Element, element_of
from gfxbridge._core.errors import ArgumentError


@cache
def dtype_of(element: Element) -> Any:
    torch = sys.modules["torch"]
    dtype = getattr(torch, element.name, None)
    if not isinstance(dtype, torch.dtype):
        raise ArgumentError(
            f'torch has no type {element.name}. Take one field of a structure, as in shared["position"], '
            "or share the buffer with a plain dtype."
        )
    return dtype


class TensorView(View):
    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._torch = sys.modules["torch"]
        self._shape, self._dtype, self._element = shape, dtype, element_of(dtype)

    @abstractmethod
    def _wrap(self, memory: Memory[Any], queue: Any) -> Any: ...

    def open(self, memory: Memory[Any], queue: Any) -> Any:
        dtype_of(self._element)
        if not self._torch.is_inference_mode_enabled():
            return self._wrap(memory, queue)
        with self._torch.inference_mode(False):  # An inference tensor does not count its writes.
            return self._wrap(memory, queue)

    def was_written(self, view: Any) -> bool:
        """torch also counts a change of shape or strides, as by `unsqueeze_`. After one, the count proves nothing."""
        return bool(view._version) and view.shape == self._shape and view.is_contiguous()

    def expire(self, view: Any) -> bool:
        """Any later use raises, and so does a backward pass that saved the view or a slice of it."""
        self._torch.autograd.graph.increment_version(view)
        # The view has its storage, and so has the object through which we ask.
        has_aliases = self._torch._C._storage_Use_Count(view.untyped_storage()._cdata) > 2 or view._use_count() > 1
        view.__class__ = _expired_type()
        return has_aliases or is_referred_to(view)


@cache
def _expired_type() -> type:
    def refuse(kind: type, function: object, types: object, arguments: Any = (), keywords: Any = None) -> NoReturn:
        raise expired("a shared resource")

    members = {"__torch_function__": classmethod(refuse), "__repr__": lambda _: "<an expired gfxbridge view>"}
    return type("ExpiredView", (sys.modules["torch"].Tensor,), members)
