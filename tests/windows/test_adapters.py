"""Which compute device is on a Direct3D device's GPU."""

from contextlib import closing
from dataclasses import replace

import pytest

import gfxbridge as gb
from gfxbridge._cli.doctor import survey
from gfxbridge._cli.doctor.isolation import Outcome, Progress
from gfxbridge._compute.opencl.devices import list_devices
from gfxbridge._core.identity import same_device
from gfxbridge._graphics.d3d import dxgi
from gfxbridge._graphics.d3d.backend import open_device
from windows import direct3d as d3d
from windows.cases import on
from windows.standins.amd import install_direct3d_driver
from windows.standins.opencl import Driver


def graphics_adapter(device):
    with closing(open_device(device.handle, 1)) as graphics:
        return graphics.adapter


@pytest.fixture
def opencl(device, standin):
    return Driver(standin("opencl_standin"), device, "")


def test_every_version_names_the_default_adapter(device, devices):
    default = dxgi.list_adapters()[0]
    assert replace(graphics_adapter(device), node_mask=None) == default
    assert default.luid == devices["d3d11"].luid()


@on("d3d11")
def test_an_adapter_pointer(device):
    dxgi_device = d3d.make(device.pointer, 0, dxgi.IDXGIDevice.iid)
    adapter = d3d.make(dxgi_device, 7)
    before = d3d.references(adapter)
    assert dxgi.adapter_at(adapter).luid == device.luid()
    assert d3d.references(adapter) == before
    d3d.release(adapter)
    d3d.release(dxgi_device)
    with pytest.raises(gb.ContextError, match="not an IDXGIAdapter"):
        dxgi.adapter_at(device.pointer)


@on("d3d11")
@pytest.mark.parametrize(
    ("differing_byte", "mask", "chain_bit", "matches"),
    [
        *[(None, 0b110, 0b010, True), (None, 0b110, 0b100, True), (None, 0b110, 0b001, False), (None, 0, 1, False)],
        # A hybrid laptop, where no mask can be had.
        *[(None, None, 1, True), (None, None, 2, False)],
        # The low half, then the high half.
        *[(0, 1, 1, False), (4, 1, 1, False), (7, None, 1, False)],
    ],
)
def test_luid_and_chain_mask(device, opencl, standin, monkeypatch, differing_byte, mask, chain_bit, matches):
    amd = install_direct3d_driver(standin("amd_standin"), device, monkeypatch, mask or 0)
    amd.failing = b"QueryInteropGpuMask" if mask is None else b""
    opencl.state.luid[:] = [byte ^ (place == differing_byte) for place, byte in enumerate(device.luid())]
    opencl.state.node_mask = chain_bit
    assert same_device(graphics_adapter(device), list_devices(opencl.api)[0].adapter) == matches


@on("d3d11")
def test_a_luid_that_is_not_valid_matches_nothing(device, opencl):
    opencl.state.luid[:] = device.luid()
    assert not same_device(graphics_adapter(device), list_devices(opencl.api)[0].adapter)


@on("d3d11")
def test_doctor_lists_the_adapters_with_their_compute_devices(device, opencl, monkeypatch):
    opencl.state.luid[:], opencl.state.node_mask = device.luid(), 1
    monkeypatch.setattr("gfxbridge._compute.opencl.backend.loader", lambda: opencl.api)
    # The stand-in lives in this process, so the probes must too. The round trips have tests of their own.
    monkeypatch.setattr(
        survey, "isolated", lambda probe, _: Outcome([r for r in probe() if type(r) is not Progress], None)
    )
    monkeypatch.setattr(survey, "side_by_side", lambda probes, _: [survey.isolated(probe, {}) for probe in probes])
    monkeypatch.setattr(survey.backends, "graphics", tuple)
    first = survey.examine().dxgi[0]
    assert first["luid"] == device.luid()[::-1].hex()
    assert "OpenCL device 0" in first["compute"]
    assert "cpu" not in first["compute"]
