"""The libraries whose arrays a bridge can give out in place of its compute API's own."""

import sys
from importlib import import_module
from typing import Any, Literal, get_args

from gfxbridge._compute.fallback import why_torch_needs_the_host
from gfxbridge._core.errors import ArgumentError, UnavailableError

LibraryName = Literal["torch", "cupy"]


def load(name: object) -> None:
    """Import the library that `arrays=` names."""
    if not (isinstance(name, str) and name in get_args(LibraryName)):
        raise ArgumentError(f'arrays is {name!r}. Pass "torch", "cupy" or "numpy".')
    try:
        import_module(name)
    except ImportError as cause:
        raise UnavailableError(f'arrays="{name}" needs {name}, which does not import ({cause}). Install it.') from cause


def why_not_on_a_device(name: LibraryName) -> str | None:
    """None if the loaded library has a GPU that can be shared with, or cannot work without one."""
    if name != "torch":
        return None
    torch: Any = sys.modules["torch"]
    if torch.cuda.is_available():
        return why_torch_needs_the_host("cuda")
    if torch.xpu.is_available():
        return why_torch_needs_the_host("xpu")
    return "This torch has no CUDA device, so its tensors lie in host memory."
