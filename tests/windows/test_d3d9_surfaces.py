"""Direct3D 9, 9Ex and DXVA: every format, plane and kind of surface."""

import ctypes

import pytest
from support.sides import Side

import gfxbridge as gb
from windows import direct3d as d3d
from windows.cases import D3D9_TEXELS, KINDS, assert_round_trip, on, on_d3d9


@on_d3d9
@pytest.mark.parametrize("texel", D3D9_TEXELS, ids=lambda texel: str(texel[0]))
def test_every_format(device, bridge, texel):
    assert_round_trip(Side(bridge, None), device.texture((5, 7), texel))


@on_d3d9
@pytest.mark.parametrize("number", [d3d.NV12, d3d.YV12], ids=["NV12", "YV12"])
def test_every_plane_alone_in_small_bands(device, side, number, monkeypatch):
    monkeypatch.setattr("gfxbridge._routes.staged.BAND_BYTES", 100)
    surface = device.texture((18, 38), (number, "u1", 1))
    for plane in range(len(surface.parts)):
        assert_round_trip(side, surface, plane)


@on("d3d9")
def test_planes_change_hands_together(device, bridge):
    surface = device.texture((18, 38), (d3d.YV12, "u1", 1))
    with bridge.acquire(*(bridge.share(surface.part(plane)) for plane in range(3))) as views:
        for view in views:
            view ^= 255
    assert all(d3d.same(surface.read(plane), ~part) for plane, part in enumerate(surface.parts))


@on_d3d9
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_surface(device, bridge, kind):
    assert_round_trip(Side(bridge, None), KINDS[kind](device))


@on_d3d9
@pytest.mark.parametrize("samples", [0, 4])
def test_rendering_is_seen(device, bridge, samples):
    target = device.render_target(samples=samples)
    shared = bridge.share(target.handle, access="r")
    for level in 0, 51:
        device.clear(target, 1, level / 255, 0, 1)
        assert (shared.read(channels="RGBA") == (255, level, 0, 255)).all()


@on("d3d9ex")
def test_a_dxva2_surface(device, bridge):
    service, processor_service = ctypes.c_void_p(), d3d.guid("fc51a552-d5e7-11d9-af55-00054e43ff02")
    create = ctypes.windll.dxva2.DXVA2CreateVideoService
    d3d.must(create(ctypes.c_void_p(device.pointer), processor_service, ctypes.byref(service)))
    pointer = device.keep(d3d.make(service.value, 3, 64, 32, 0, d3d.NV12, 0, 0, 1, after=[None]))
    d3d.release(service.value)
    surface = d3d.Surface(device, pointer, d3d.NV12, [d3d.noise((32, 64, 1)), d3d.noise((16, 32, 2), seed=1)])
    assert_round_trip(Side(bridge, None), surface.filled(), 1)


@on("d3d9ex")
def test_a_dxva_hd_device(device, standin):
    create = standin("dxvahd_standin").create_video_device
    create.restype = ctypes.c_void_p
    video = device.keep(create(ctypes.c_void_p(device.pointer)))
    with gb.connect(gb.d3d9.Device(video), "cpu") as bridge:
        assert_round_trip(Side(bridge, None), device.texture((18, 38), (d3d.NV12, "u1", 1)), 1)
        assert d3d.references(video) == 2
    device.release_all()


@on("d3d9")
def test_the_device_can_be_reset_once_its_surfaces_are_no_longer_shared(device):
    own = type(device)()
    with gb.connect(own.handle, "cpu") as bridge:
        assert_round_trip(Side(bridge, None), own.texture_level()).close()
        own.release_all()
        d3d.must(d3d.call(own.pointer, 16, own.presentation))
        assert_round_trip(Side(bridge, None), own.texture())
    own.close()
