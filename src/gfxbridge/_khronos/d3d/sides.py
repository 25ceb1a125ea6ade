"""The Direct3D devices that a property list names."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing

from gfxbridge._core import cl as CL
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.records import NativeContext
from gfxbridge._core.resource import Resource
from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._graphics.d3d.base import Direct3DDevice
from gfxbridge._graphics.d3d.device import Device10, Device11, DXGIDevice
from gfxbridge._graphics.d3d.device9 import AdapterType, Device9
from gfxbridge._khronos.extension import Side
from gfxbridge._khronos.properties import Properties

_ADAPTER_TYPES = {each.context_property: each for each in AdapterType}
_DXGI_DEVICES = {CL.CONTEXT_D3D10_DEVICE_KHR: Device10, CL.CONTEXT_D3D11_DEVICE_KHR: Device11}


def open_device(key: int, pointer: int, timeout: float = DEFAULT_TIMEOUT) -> Direct3DDevice:
    """The device that is the value of the context property `key`."""
    if key in _ADAPTER_TYPES:
        return Device9(pointer, timeout, _ADAPTER_TYPES[key])
    return _DXGI_DEVICES[key](pointer, timeout)


class Direct3DSide(Side):
    """Every OpenCL device matches: one on another adapter is served through host memory."""

    def __init__(self, properties: Properties) -> None:
        self._pointers = properties.graphics
        self.devices: Mapping[int, Direct3DDevice] = {}  # by context property, once connected

    def connect(self, timeout: float) -> Graphics:
        with ExitStack() as undo:
            self.devices = {
                key: undo.enter_context(closing(open_device(key, pointer, timeout)))
                for key, pointer in self._pointers.items()
            }
            devices = list(self.devices.values())
            self.allows_worker = all(map(_make_thread_safe, devices))
            undo.pop_all()
        return devices[0] if len(devices) == 1 else _SeveralAdapters(devices)

    def fence(self) -> Callable[[], bool]:
        # A device runs the calls of all threads in one order, and an acquire waits for those before it.
        return lambda: True


def _make_thread_safe(device: Direct3DDevice) -> bool:
    return device.protect() if isinstance(device, DXGIDevice) else not device.single_threaded


class _SeveralAdapters(Graphics):
    """A media context may name one adapter of each type. Each surface is opened on its own."""

    def __init__(self, devices: list[Direct3DDevice]) -> None:
        self._devices = devices
        self.adapter = devices[0].adapter
        self.native = NativeContext("d3d9", tuple(pair for device in devices for pair in device.native.properties))

    def is_current(self) -> bool:
        return True

    def require_current(self) -> None:
        for device in self._devices:
            device.require_current()

    def open(self, handle: object, *, image: bool = False) -> Resource:
        return self._devices[0].open(handle, image=image)

    def finish(self) -> None:
        for device in self._devices:
            device.finish()

    def close(self) -> None:
        for device in self._devices:
            device.close()
