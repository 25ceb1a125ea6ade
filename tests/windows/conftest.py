"""Direct3D devices whose reference counts are checked after every test."""

import ctypes

import pytest
from support import sides

import gfxbridge as gb
from gfxbridge._graphics import com
from gfxbridge._graphics.d3d import device9

pytest.register_assert_rewrite("windows.cases", "windows.direct3d")

from windows import direct3d  # noqa: E402
from windows.standins.build import built  # noqa: E402


class _Devices(dict):
    def __missing__(self, version):
        return self.setdefault(version, direct3d.DEVICES[version]())


@pytest.fixture(scope="session")
def devices():
    """Making a device is slow, so tests share one of each version, and the IDirect3D9Ex that tells LUIDs."""

    def another_reference():
        direct3d.call(extended.pointer, 1)
        return com.Reference(extended.pointer, extended.interface)

    with device9._create_extended() as extended, pytest.MonkeyPatch.context() as patch:
        patch.setattr(device9, "_create_extended", another_reference)
        yield _Devices()


@pytest.fixture(params=direct3d.DEVICES)
def device(request, devices):
    """A resource that leaks keeps its device too, so one count shows them all."""
    device = devices[request.param]
    before = direct3d.references(device.pointer)
    yield device
    device.release_all()
    assert direct3d.references(device.pointer) == before


@pytest.fixture
def bridge(device):
    with gb.connect(device.handle, "cpu") as bridge:
        yield bridge


@pytest.fixture(params=["opencl", "opencl-staged", "cpu-mapped", "cpu-staged"])
def side(request, device):
    """Left to choose, OpenCL takes `mapped` under Wine, and `native` on a GPU whose driver can share."""
    compute, _, route = request.param.partition("-")
    with gb.connect(device.handle, compute) as bridge:
        yield sides.SIDES[compute](bridge, route or None)


@pytest.fixture
def standin():
    """Loads stand-in drivers by name, and unloads them after the test so that each starts afresh."""
    loaded = []

    def load(name):
        loaded.append(ctypes.CDLL(str(built(name))))
        return loaded[-1]

    yield load
    for library in loaded:
        assert ctypes.windll.kernel32.FreeLibrary(ctypes.c_void_p(library._handle))
