"""CUDA's row in the table of back ends."""

import logging
import re
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from gfxbridge._compute.arrays import Arrays
from gfxbridge._compute.backend import ComputeBackend
from gfxbridge._compute.cuda import devices
from gfxbridge._core.backend import Found, Listing, Progress
from gfxbridge._core.errors import InteropError, UnavailableError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.identity import Adapter, same_device

_log = logging.getLogger("gfxbridge")

_NAME = re.compile(r"cuda(:\d{1,4})?")
_DLPACK_CUDA = (2, 13)  # device and managed memory


class CUDABackend(ComputeBackend):
    name, title = "cuda", "CUDA"
    takes = ('"cuda"', '"cuda:1"')
    is_automatic = True
    offers = ("stream",)
    libraries = ("torch", "cupy")

    def recognise(self, given: object) -> bool:
        return isinstance(given, str) and bool(_NAME.fullmatch(given))

    def open(self, given: str | None, graphics: Graphics, timeout: float) -> Arrays[Any]:
        if given is None:
            try:
                return _arrays(_paired(graphics), timeout)
            except InteropError as cause:
                if _is_wanted():
                    _warn_of_passing_over(str(cause))
                raise UnavailableError(str(cause)) from cause
        listed = devices.list_devices()
        if ordinal := given.partition(":")[2]:
            return _arrays(devices.by_ordinal(listed, int(ordinal)), timeout)
        return _arrays((_on_gpu_of(graphics, listed) or listed)[0], timeout)

    def adapter_of(self, given: str) -> Adapter:
        return devices.by_ordinal(devices.list_devices(), int(given.partition(":")[2] or 0)).adapter

    def locate(self, array: Any) -> str | None:
        # An array that is spread over several devices has no single one.
        with suppress(AttributeError, BufferError, ValueError):
            kind, ordinal = array.__dlpack_device__()
            return f"cuda:{ordinal}" if kind in _DLPACK_CUDA else None
        return "cuda" if hasattr(array, "__cuda_array_interface__") else None

    def devices(self) -> Listing:
        yield Progress("starting NVIDIA's driver")
        for device in devices.list_devices():
            name = f"cuda:{device.ordinal}"
            yield Found(name, name, device.adapter)


def _on_gpu_of(graphics: Graphics, listed: list[devices.Device]) -> list[devices.Device]:
    return [device for device in listed if same_device(graphics.adapter, device.adapter)]


def _paired(graphics: Graphics) -> devices.Device:
    listed = devices.list_devices()
    if paired := _on_gpu_of(graphics, listed):
        return paired[0]
    raise UnavailableError(
        f"Graphics runs on {graphics.adapter.name}, and CUDA on {listed[0].adapter.name}. Make the GL context on that "
        'GPU, as gb.gl.Context(compute="cuda") does, or connect with compute="cuda". `gfxbridge doctor` says more.'
    )


def _is_wanted() -> bool:
    """Whether the program has a torch that can use CUDA, or bindings that only the driver's age defeats."""
    torch: Any = sys.modules.get("torch")
    if torch and not torch.version.hip and torch.cuda.is_available():
        return True
    try:
        from gfxbridge._compute.cuda.driver import cu

        return bool(0 < cu.cuDriverGetVersion()[1] // 1000 < cu.CUDA_VERSION // 1000)
    except (ImportError, OSError, RuntimeError):
        return False


@cache
def _warn_of_passing_over(reason: str) -> None:
    _log.warning("gfxbridge is not using CUDA, so CUDA arrays will pass through host memory, which is slow. %s", reason)


def _arrays(device: devices.Device, timeout: float) -> Arrays[Any]:
    from gfxbridge._compute.cuda.arrays import CUDAArrays

    return CUDAArrays(device, timeout)


BACKEND = CUDABackend()
