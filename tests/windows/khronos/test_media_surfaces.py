"""Surfaces of Direct3D 9, 9Ex and DXVA-HD adapters."""

import ctypes
from types import SimpleNamespace

import pytest
from khr.helpers import fails

from gfxbridge import khr
from windows import direct3d as d3d
from windows.cases import on, on_d3d9
from windows.direct3d import NV12, TEXELS, YV12
from windows.khronos.helpers import NAMES, READ_WRITE, platform

R, RG, RGBA, BGRA = 0x10B0, 0x10B2, 0x10B5, 0x10B6
TYPES = {"u1": 0x10D2, "u2": 0x10D3, "f2": 0x10DD, "f4": 0x10DE}
FORMATS = {
    R: [(50, "u1", 1), (81, "u2", 1), (111, "f2", 1), (114, "f4", 1)],
    RG: [(51, "u1", 2), (34, "u2", 2), (112, "f2", 2), (115, "f4", 2)],
    RGBA: [(32, "u1", 4), (33, "u1", 4), (36, "u2", 4), (113, "f2", 4), (116, "f4", 4)],
    BGRA: [(21, "u1", 4), (22, "u1", 4)],
}
SYSTEM_MEMORY = 2


def format_of(image):
    return image.format.channel_order, image.format.channel_data_type


@on("d3d9")
def test_every_format_crosses_unchanged_as_the_listed_image_format(device, sharing):
    for order, texels in FORMATS.items():
        for texel in texels:
            assert format_of(sharing.assert_round_trip(device.texture(texel=texel))) == (order, TYPES[texel[1]])


@on_d3d9
@pytest.mark.parametrize(("number", "orders"), [(NV12, [R, RG]), (YV12, [R, R, R])], ids=["NV12", "YV12"])
def test_each_plane_is_an_image_with_a_reference_of_its_own(device, sharing, number, orders):
    surface = device.texture((18, 38), TEXELS[number])
    planes = [sharing.assert_round_trip(surface, plane) for plane in range(len(orders))]
    assert [format_of(plane) for plane in planes] == [(order, TYPES["u1"]) for order in orders]
    assert [plane.shape for plane in planes] == [(38, 18), (19, 9), (19, 9)][: len(orders)]
    assert [khr.get_image_info(plane, 0x202A) for plane in planes] == list(range(len(orders)))
    assert d3d.references(surface.pointer) == 1 + len(orders)
    with fails(-30, "no plane"):
        sharing.share(surface, len(orders))


@on_d3d9
def test_a_render_target_can_be_shared_twice(device, sharing):
    target = device.render_target().filled()
    first = sharing.share(target)
    sharing.assert_round_trip(target)
    sharing.assert_round_trip(target, memory=first)


@on("d3d9ex")
def test_queries_echo_the_arguments(device, sharing):
    surface = device.texture()
    image = khr.create_from_dx9_media_surface(sharing.context, READ_WRITE, 0x2021, (surface.handle, 0x4002), 0)
    assert khr.get_mem_object_info(image, 0x2029) == [surface.pointer, 0x4002]
    assert khr.get_mem_object_info(image, 0x2028) == 0x2021
    with fails(-1007):
        khr.get_mem_object_info(image, 0x401E)


@on("d3d9")
def test_refusals(device, devices, sharing):
    surface, stranger = device.texture().pointer, devices["d3d9ex"]
    for code, flags, adapter_type, info, plane in [
        (-30, READ_WRITE, 0x2020, surface, 1),
        (-30, 6, 0x2020, surface, 0),
        (-59, READ_WRITE, 0x2021, surface, 0),
        (-59, READ_WRITE, 5, surface, 0),
        (-39, READ_WRITE, 0x2020, device.texture(texel=(23, "u2", 1)).pointer, 0),
        (-1011, READ_WRITE, 0x2020, None, 0),
        (-1011, READ_WRITE, 0x2020, device.pointer, 0),
        (-1011, READ_WRITE, 0x2020, (surface, 0x4002), 0),
        (-1011, READ_WRITE, 0x2020, (surface, None, None), 0),
        (-1011, READ_WRITE, 0x2020, device.texture(pool=SYSTEM_MEMORY).pointer, 0),
        (-1011, READ_WRITE, 0x2020, device.render_target(samples=4).pointer, 0),
        (-1011, READ_WRITE, 0x2020, stranger.texture().pointer, 0),
    ]:
        with fails(code):
            khr.create_from_dx9_media_surface(sharing.context, flags, adapter_type, info, plane)
    stranger.release_all()


@on("d3d9")
def test_one_context_serves_adapters_of_two_types(device, devices, connect):
    other = devices["d3d9ex"]
    sharing, plain, extended = connect((0x2026, other.pointer)), device.texture(), other.texture()
    images = [
        sharing.share(plain),
        khr.create_from_dx9_media_surface(sharing.context, READ_WRITE, 0x2021, extended.pointer, 0),
    ]
    with sharing.holding(*images):
        for image in images:
            sharing.whiten(image)
    assert plain.read().min() == extended.read().min() == 255
    with fails(-1011, "another device"):
        sharing.share(extended)
    images[1].release()
    other.release_all()


@on("d3d9ex")
def test_a_dxva_adapter_shares_surfaces_of_any_pool(device, standin, connect):
    """Wine has no DXVA-HD, so the adapter is a stand-in over a real device."""
    create = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(("create_video_device", standin("dxvahd_standin")))
    video = SimpleNamespace(pointer=create(device.pointer))
    assert khr.get_device_ids_from_dx9_media_adapter(platform(), [0x2022], [video.pointer], 0x2023)
    sharing = connect(to=video, names=NAMES[type(device)]._replace(key=0x2027, source=0x2022))
    sharing.assert_round_trip(device.texture((18, 38), TEXELS[NV12]), 1)
    sharing.assert_round_trip(device.texture(pool=SYSTEM_MEMORY))
    sharing.close()
    assert d3d.release(video.pointer) == 0
