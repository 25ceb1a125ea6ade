"""NumPy in place of a device that cannot be shared with."""

import sys
from typing import Any, NoReturn

from gfxbridge._compute.cpu import CPU, NumPyArrays, NumPyBackend
from gfxbridge._core.errors import RouteError
from gfxbridge._core.records import NativeContext

_TORCH_BACK_ENDS = {"xpu": "Intel's XPU", "mps": "Apple's MPS"}


class _FallbackCPU(CPU):
    def __init__(self, reason: str) -> None:
        self._reason = reason

    def native_sharing(self, graphics: NativeContext) -> NoReturn:
        raise RouteError(self._reason)


class FallbackArrays(NumPyArrays):
    """Each route gives `reason` for not being a device's."""

    libraries = NumPyBackend.libraries

    def __init__(self, reason: str) -> None:
        self.compute = _FallbackCPU(reason)


def why_torch_needs_the_host(device_type: str) -> str | None:
    """None, unless the torch that the program has imported runs `device_type` on a GPU that is not CUDA's."""
    torch: Any = sys.modules.get("torch")
    # ROCm builds call their devices "cuda".
    is_rocm = device_type == "cuda" and getattr(getattr(torch, "version", None), "hip", None)
    back_end = "AMD's ROCm" if is_rocm else _TORCH_BACK_ENDS.get(device_type)
    return back_end and (
        f'This torch runs "{device_type}" devices on {back_end}, whose memory gfxbridge cannot share, '
        "so their tensors pass through the host."
    )
