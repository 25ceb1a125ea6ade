"""DXGI adapters and their identities."""

import ctypes
import itertools

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ContextError
from gfxbridge._core.identity import Adapter
from gfxbridge._ffi import BYTE, I32, PTR, SIZE, U32, Functions, exports
from gfxbridge._graphics import com
from gfxbridge._graphics.d3d.handles import require_windows

IDXGIDevice = com.Interface("IDXGIDevice", "54ec77fa-1377-44e6-8c32-88fd5f44c84c", GetAdapter=(7, I32, PTR))
IDXGIAdapter = com.Interface("IDXGIAdapter", "2411e7e1-12ac-4ccf-bd14-9798e8534dc0", GetDesc=(8, I32, PTR))
IDXGIFactory1 = com.Interface("IDXGIFactory1", "770aae78-f26f-4dba-a829-253c83d1b387", EnumAdapters=(7, I32, U32, PTR))

SOFTWARE_VENDOR = 0x1414  # Microsoft, whose adapter is WARP
_NOT_FOUND = 0x887A0002


class AdapterDesc(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_wchar * 128),
        *((name, U32) for name in ("vendor", "device", "subsystem", "revision")),
        ("memory", SIZE * 3),
        ("luid", BYTE * 8),
    )


def _identify(adapter: com.Reference) -> Adapter:
    desc = AdapterDesc()
    adapter.call("GetDesc", ctypes.byref(desc))
    return Adapter(desc.name, is_gpu=desc.vendor != SOFTWARE_VENDOR, luid=bytes(desc.luid))


def adapter_of_device(device: com.Reference) -> Adapter:
    """The adapter of a Direct3D 10 or 11 device. DXGI does not know its chain mask."""
    with (
        device.get(IDXGIDevice, "QueryInterface", IDXGIDevice.iid) as dxgi_device,
        dxgi_device.get(IDXGIAdapter, "GetAdapter") as adapter,
    ):
        return _identify(adapter)


def adapter_at(pointer: int) -> Adapter:
    """The identity of a caller's IDXGIAdapter. No device is made, and no reference is kept."""
    adapter = com.acquire(pointer, IDXGIAdapter)
    if adapter is None:
        raise ContextError(f"{pointer:#x} is not an IDXGIAdapter. Pass what EnumAdapters gave.", CL.INVALID_VALUE)
    with adapter:
        return _identify(adapter)


def list_adapters() -> list[Adapter]:
    """In DXGI's order, which puts the default adapter first."""
    require_windows()
    library, out = Functions({"CreateDXGIFactory1": (I32, PTR, PTR)}, exports(ctypes.CDLL("dxgi"))), PTR()
    result = library.CreateDXGIFactory1(IDXGIFactory1.iid, ctypes.byref(out))
    adapters = []
    with com.received("CreateDXGIFactory1", result, out, IDXGIFactory1) as factory:
        for index in itertools.count():
            result = factory.EnumAdapters(index, ctypes.byref(out))
            if com.unsigned(result) == _NOT_FOUND:
                break
            with com.received("IDXGIFactory1::EnumAdapters", result, out, IDXGIAdapter) as adapter:
                adapters.append(_identify(adapter))
    return adapters
