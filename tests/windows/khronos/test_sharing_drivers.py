"""Drivers that have the extensions themselves, or NVIDIA's twins of them. A stand-in plays both."""

import pytest
from khr.helpers import route_of

from gfxbridge._khronos.calls import Calls
from gfxbridge._khronos.registry import Registry
from gfxbridge.khr import _edge
from windows import direct3d as d3d
from windows.cases import on, on_dxgi
from windows.khronos.helpers import NAMES, list_devices
from windows.standins.opencl import Driver


@pytest.fixture
def install(device, standin, monkeypatch):
    def install(vendor):
        name = NAMES[type(device)].objects.rpartition("_")[0]
        driver = Driver(standin("opencl_standin"), device, f"cl_{vendor}_{name}_sharing")
        monkeypatch.setattr(_edge, "_registry", Registry(Calls(driver.api.resolve)))
        return driver

    return install


@on("d3d9", "d3d10", "d3d11")
def test_a_driver_that_shares_gets_every_call(device, install, connect):
    driver = install("khr")
    assert list_devices(device)
    sharing, is_media = connect(), isinstance(device, d3d.Direct3D9)
    resources = [device.texture((18, 38), d3d.TEXELS[d3d.NV12])] if is_media else [device.texture(mips=2)]
    resources += [] if is_media else [device.buffer(), device.texture((2, 3, 4))]
    for resource in resources:
        memory = sharing.assert_round_trip(resource, len(resource.parts) - 1)
        # PyOpenCL's own release would go past the stand-in.
        driver.api.clRetainMemObject(memory.int_ptr)
        driver.api.clReleaseMemObject(memory.int_ptr)
    assert driver.given == [resource.pointer for resource in resources]
    assert (driver.state.acquires, driver.state.live) == (len(resources), 0)
    assert not _edge.registry().records


@on_dxgi
def test_nvidias_extension_serves_the_khronos_calls(device, install, connect):
    driver, sharing = install("nv"), connect()
    for resource in device.buffer(), device.texture():
        assert route_of(sharing.assert_round_trip(resource)) == "native"
        assert resource.pointer in driver.given
    sharing.close()
    assert (driver.state.live, driver.state.held) == (0, 0)


@on("d3d11")
def test_a_driver_that_cannot_reach_the_adapter_is_served_by_copies(device, install, connect):
    driver = install("khr")
    driver.state.lists_devices = False
    assert list_devices(device)
    sharing = connect()
    sharing.assert_round_trip(device.texture())
    sharing.close()
    assert not driver.given
