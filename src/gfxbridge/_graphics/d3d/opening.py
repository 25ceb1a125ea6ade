"""From a public device handle to its back end."""

from collections.abc import Callable

from gfxbridge._graphics.d3d.base import Direct3DDevice
from gfxbridge._graphics.d3d.device import Device10, Device11
from gfxbridge._graphics.d3d.device9 import Device9
from gfxbridge._graphics.d3d.handles import DeviceHandle

_DEVICES: dict[str, Callable[[int, float], Direct3DDevice]] = {"d3d9": Device9, "d3d10": Device10, "d3d11": Device11}


def open_device(handle: DeviceHandle, timeout: float) -> Direct3DDevice:
    return _DEVICES[handle.api](handle.ptr, timeout)
