"""CUDA's row in the table of back ends."""

import re
from contextlib import suppress
from typing import Any

from gfxbridge._compute.arrays import Arrays
from gfxbridge._compute.backend import ComputeBackend
from gfxbridge._compute.cuda import devices
from gfxbridge._core.backend import Found, Listing, Step
from gfxbridge._core.errors import InteropError, UnavailableError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.identity import Adapter, same_device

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
            with suppress(InteropError):
                if paired := _on_gpu_of(graphics, devices.list_devices()):
                    return _arrays(paired[0], timeout)
            raise UnavailableError("No working CUDA device is the graphics GPU.")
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
        yield Step("starting NVIDIA's driver")
        for device in devices.list_devices():
            name = f"cuda:{device.ordinal}"
            yield Found(name, name, device.adapter)


def _on_gpu_of(graphics: Graphics, listed: list[devices.Device]) -> list[devices.Device]:
    return [device for device in listed if same_device(graphics.adapter, device.adapter)]


def _arrays(device: devices.Device, timeout: float) -> Arrays[Any]:
    from gfxbridge._compute.cuda.arrays import CUDAArrays

    return CUDAArrays(device, timeout)


BACKEND = CUDABackend()
