"""Direct3D's row in the table of back ends. `connect` takes versions 9, 10 and 11, and `doctor` tries 11."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from typing import Any

from gfxbridge._core.backend import Found, Listing, Progress, Unavailable
from gfxbridge._core.errors import InteropError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._graphics.backend import GraphicsBackend
from gfxbridge._graphics.d3d import dxgi
from gfxbridge._graphics.d3d.handles import DeviceHandle
from gfxbridge._graphics.trial_resources import TrialResource


def open_device(handle: DeviceHandle, timeout: float) -> Graphics:
    from gfxbridge._graphics.d3d.device import Device10, Device11
    from gfxbridge._graphics.d3d.device9 import Device9

    kinds: dict[str, Callable[[int, float], Graphics]] = {"d3d9": Device9, "d3d10": Device10, "d3d11": Device11}
    return kinds[handle.api](handle.ptr, timeout)


class Direct3DBackend(GraphicsBackend):
    name, title = "d3d11", "Direct3D"
    takes = ("a Direct3D device such as gb.d3d11.Device(ptr)",)

    def recognise(self, given: object) -> bool:
        return isinstance(given, DeviceHandle)

    def open(self, given: DeviceHandle, timeout: float) -> Graphics:
        return open_device(given, timeout)

    def is_installed(self) -> bool:
        return sys.platform == "win32"

    def devices(self) -> Listing:
        yield Progress("listing DXGI's adapters")
        for index, adapter in enumerate(dxgi.list_adapters()):
            name = f"DXGI adapter {index}"
            yield Progress(f"making a device on {adapter.name}")
            try:
                with self.select(index) as device, closing(self.open(device, DEFAULT_TIMEOUT)) as graphics:
                    yield Found(name, index, graphics.adapter, "Direct3D 11")
            except InteropError as failure:
                yield Unavailable(name, str(failure))

    def select(self, key: int) -> AbstractContextManager[DeviceHandle]:
        from gfxbridge._graphics.d3d.trial_resources import new_device

        return new_device(key)

    def trial_resources(self, bridge: Any, selected: Any) -> list[TrialResource]:
        from gfxbridge._graphics.d3d.trial_resources import trial_resources

        return trial_resources(bridge, selected)


BACKEND = Direct3DBackend()
