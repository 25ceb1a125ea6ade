"""Device enumeration and contexts."""

import re
from dataclasses import replace

import pyopencl as cl
import pytest
from khr.helpers import fails

from gfxbridge import khr
from gfxbridge._khronos.d3d import devices as d3d_devices
from gfxbridge.khr import _d3d_constants
from windows import direct3d as d3d
from windows.cases import on, on_d3d9, on_dxgi
from windows.khronos.build import khronos_macros
from windows.khronos.helpers import NAMES, USER_SYNC, list_devices, platform

IDXGIDevice = d3d.guid("54ec77fa-1377-44e6-8c32-88fd5f44c84c")


def test_constants_are_those_of_khronos_headers():
    macros = {name: int(value, 16) for name, value in re.findall(r"#define CL_(\w+)_KHR (0x\w+)", khronos_macros())}
    theirs = {name: value for name, value in macros.items() if re.search("D3D|DX9|DXVA", name)}
    assert {name: getattr(khr, name) for name in vars(_d3d_constants) if name.isupper()} == theirs


@pytest.mark.parametrize("everything", [0, 1])
def test_both_sets_list_the_devices_and_leave_no_trace(device, everything):
    before = d3d.references(device.pointer)
    assert list_devices(device, device_set=NAMES[type(device)].preferred + everything) == platform().get_devices()
    assert d3d.references(device.pointer) == before


@on_dxgi
def test_a_dxgi_adapter_is_a_source(device):
    dxgi_device = d3d.make(device.pointer, 0, IDXGIDevice)
    adapter, source = d3d.make(dxgi_device, 7), NAMES[type(device)].source
    before = d3d.references(adapter)
    assert list_devices(device, pointer=adapter, source=source + 1) == platform().get_devices()
    for wrong in {"pointer": adapter}, {"source": source + 1}:
        with fails(-30, "is not an I"):
            list_devices(device, **wrong)
    assert d3d.references(adapter) == before
    d3d.release(adapter)
    d3d.release(dxgi_device)


@pytest.mark.parametrize("wrong", [{"pointer": 0}, {"pointer": 0x1234}, {"source": 7}, {"device_set": 7}])
@on("d3d9", "d3d10", "d3d11")
def test_enumeration_refuses_bad_values(device, wrong):
    with fails(-30):
        list_devices(device, **wrong)


@on("d3d9")
def test_media_adapters_come_as_parallel_lists(device, devices):
    def listed(types, adapters, where=None):
        return khr.get_device_ids_from_dx9_media_adapter(where or platform(), types, adapters, 0x2024)

    assert listed([0x2020, 0x2021], [device.handle, devices["d3d9ex"].pointer]) == platform().get_devices()
    for types, adapters in ([], []), ([0x2020], []), (0x2020, device.pointer), ([0x2021], [device.pointer]):
        with fails(-30):
            listed(types, adapters)
    with fails(-32):
        listed([0x2020], [device.pointer], "no platform")


@on("d3d11")
def test_a_device_on_the_same_gpu_is_preferred_over_those_of_other_platforms(device, monkeypatch):
    def with_a_gpu_elsewhere(api):
        [gpu, *_], usual = real(api), real(api)
        gpu.adapter, gpu.platform = replace(gpu.adapter, luid=device.luid()), 1
        return [gpu, *usual]

    real = d3d_devices.list_devices
    monkeypatch.setattr(d3d_devices, "list_devices", with_a_gpu_elsewhere)
    with fails(-1, "no preferred device"):
        list_devices(device)
    assert list_devices(device, device_set=0x401C) == platform().get_devices()


def test_a_context_echoes_its_properties_and_holds_the_device_until_it_dies(device, connect):
    before = d3d.references(device.pointer)
    sharing = connect((USER_SYNC, True))
    assert khr.get_context_info(sharing.context, cl.context_info.PROPERTIES) == sharing.properties
    assert d3d.references(device.pointer) > before
    sharing.close()
    assert d3d.references(device.pointer) == before


def test_a_context_can_be_made_from_a_device_type(device):
    properties = [(0x1084, platform()), (NAMES[type(device)].key, device.handle)]
    assert khr.create_context_from_type(properties, cl.device_type.ALL).devices == platform().get_devices()


def test_an_object_that_is_not_the_keys_device_gives_the_keys_error(device, devices):
    names = NAMES[type(device)]
    other = devices["d3d9" if isinstance(device, d3d.DXGIDevice) else "d3d11"]
    for pointer in 0x1234, device.texture().pointer, other.pointer:
        with fails(names.invalid_device):
            khr.create_context([(names.key, pointer)], platform().get_devices())


@on("d3d11")
@pytest.mark.parametrize("key", [0x4014, 0x2025, 0x2008])
def test_two_graphics_apis_cannot_be_mixed(device, connect, key):
    with fails(-59):
        connect((key, device.pointer))


def test_a_null_device_asks_for_no_sharing(device, sharing):
    sharing.context = khr.create_context([(sharing.names.key, None)], platform().get_devices())
    with fails(-34 if isinstance(device, d3d.Direct3D9) else sharing.names.invalid_resource):
        sharing.share(device.texture())


@on_dxgi
def test_no_context_prefers_shared_resources(device, sharing):
    own, other = (0x402C, 0x402D)[:: 1 if isinstance(device, d3d.Direct3D10) else -1]
    assert khr.get_context_info(sharing.context, own) == 0
    for context, parameter in (sharing.context, other), (cl.Context(sharing.context.devices), own):
        assert khr.get_context_info(context, parameter) == 0


@on_d3d9
def test_a_refused_adapter_leaves_the_others_untouched(device, connect):
    before = d3d.references(device.pointer)
    with fails(-1010, "IDXVAHD_Device"):
        connect((0x2027, device.pointer))
    assert d3d.references(device.pointer) == before
