"""What torch's views and results have in common, on any device. The program has imported torch."""

import sys
from functools import cache
from typing import Any, NoReturn

from gfxbridge._compute.arrays import expired
from gfxbridge._core.elements import Element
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


def revoke(view: Any) -> None:
    """Make any later use of a block's tensor raise, as well as a backward pass that saved it or a slice of it."""
    sys.modules["torch"].autograd.graph.increment_version(view)
    view.__class__ = _expired_type()


@cache
def _expired_type() -> type:
    def refuse(kind: type, function: object, types: object, arguments: Any = (), keywords: Any = None) -> NoReturn:
        raise expired("a shared resource")

    members = {"__torch_function__": classmethod(refuse), "__repr__": lambda _: "<an expired gfxbridge view>"}
    return type("ExpiredView", (sys.modules["torch"].Tensor,), members)
