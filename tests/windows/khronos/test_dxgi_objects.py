"""Buffers and textures of Direct3D 10 and 11."""

import pyopencl as cl
import pytest
from khr.helpers import fails

from gfxbridge import khr
from windows import direct3d as d3d
from windows.cases import on, on_dxgi
from windows.direct3d import same
from windows.khronos.helpers import READ_ONLY, READ_WRITE, WRITE_ONLY

R, RG, RGBA, BGRA, SRGBA = 0x10B0, 0x10B2, 0x10B5, 0x10B6, 0x10C1
# The channel type, its dtype, and the DXGI formats of R, RG and RGBA.
TABLE = [
    (0x10D2, "u1", 61, 49, 28),
    (0x10D3, "u2", 56, 35, 11),
    (0x10D0, "i1", 63, 51, 31),
    (0x10D1, "i2", 58, 37, 13),
    (0x10D7, "i1", 64, 52, 32),
    (0x10D8, "i2", 59, 38, 14),
    (0x10D9, "i4", 43, 18, 4),
    (0x10DA, "u1", 62, 50, 30),
    (0x10DB, "u2", 57, 36, 12),
    (0x10DC, "u4", 42, 17, 3),
    (0x10DD, "f2", 54, 34, 10),
    (0x10DE, "f4", 41, 16, 2),
]
FORMATS = [
    *(
        ((number, dtype, channels), order, kind)
        for kind, dtype, *numbers in TABLE
        for number, channels, order in zip(numbers, (1, 2, 4), (R, RG, RGBA), strict=True)
    ),
    ((87, "u1", 4), BGRA, 0x10D2),
    ((27, "u1", 4), RGBA, 0x10D2),  # typeless
]


def queries(device):
    """Of the resource, and of the subresource."""
    return (0x4015, 0x4016) if isinstance(device, d3d.Direct3D10) else (0x401E, 0x401F)


@on("d3d11")
def test_every_format_crosses_unchanged_as_the_listed_image_format(device, sharing):
    for texel, order, kind in FORMATS:
        image = sharing.assert_round_trip(device.texture(texel=texel))
        assert (image.format.channel_order, image.format.channel_data_type) == (order, kind)


@on("d3d11")
def test_srgb_keeps_its_bits(device, sharing):
    texture = device.texture(texel=(29, "u1", 4))
    assert sharing.share(texture, flags=READ_ONLY).format.channel_order == SRGBA
    sharing.assert_round_trip(texture)


@on_dxgi
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"usage": d3d.DYNAMIC, "cpu": d3d.CPU_WRITE},
        {"usage": d3d.STAGING, "cpu": d3d.CPU_READ | d3d.CPU_WRITE, "bind": 0},
    ],
    ids=["default", "dynamic", "staging"],
)
def test_a_buffer_keeps_its_size_and_crosses_on_every_frame(device, sharing, options):
    buffer = device.buffer(1001, **options)
    memory = sharing.assert_round_trip(buffer)
    sharing.assert_round_trip(buffer, memory=memory)
    assert memory.size == 1001


@on_dxgi
def test_subresources_coexist_each_with_its_own_extent(device, sharing):
    texture, volume = device.texture((5, 19), mips=4, slices=2), device.texture((3, 6, 9), mips=3)
    images = [sharing.assert_round_trip(texture, index) for index in (0, 3, 5)]
    assert [image.shape for image in images] == [(19, 5), (2, 1), (9, 2)]
    level = sharing.assert_round_trip(volume, 2)
    assert (level.type, level.width, level.height, level.depth) == (cl.mem_object_type.IMAGE3D, 2, 1, 1)


@on_dxgi
def test_queries_echo_the_arguments_and_refuse_other_objects(device, sharing):
    (of_resource, of_subresource), texture, buffer = queries(device), device.texture(mips=2), device.buffer()
    image = sharing.share(texture, 1, WRITE_ONLY)
    assert khr.get_mem_object_info(image, of_resource) == texture.pointer
    assert khr.get_mem_object_info(sharing.share(buffer), of_resource) == buffer.pointer
    assert khr.get_image_info(image, of_subresource) == 1
    assert khr.get_mem_object_info(image, cl.mem_info.FLAGS) == WRITE_ONLY
    plain = cl.create_image(sharing.context, READ_WRITE, image.format, (2, 2))
    with fails(sharing.names.invalid_resource):
        khr.get_mem_object_info(plain, of_resource)
    with fails(sharing.names.invalid_resource):
        khr.get_image_info(plain, of_subresource)
    with fails(-1011):
        khr.get_image_info(image, 0x202A)


@on_dxgi
def test_a_duplicate_is_refused_in_any_context_until_the_first_is_released(device, connect):
    first, second = connect(), connect()
    for resource in device.buffer(), device.texture(), device.texture((2, 3, 4)):
        memory = first.share(resource)
        for sharing in first, second:
            with fails(sharing.names.invalid_resource, "already has"):
                sharing.share(resource)
        assert d3d.references(resource.pointer) == 2
        memory.release()
        assert d3d.references(resource.pointer) == 1
        second.assert_round_trip(resource)


@on_dxgi
def test_resources_that_cannot_be_shared_are_invalid(device, sharing):
    stranger = type(device)()
    refused = {
        "immutable": device.texture(usage=d3d.IMMUTABLE),
        "is immutable": device.buffer(usage=d3d.IMMUTABLE),
        "multisampled": device.texture(samples=4, bind=d3d.RENDER_TARGET),
        "another device": stranger.buffer(),
    }
    for cause, resource in refused.items():
        with fails(sharing.names.invalid_resource, cause):
            sharing.share(resource, flags=READ_ONLY)
    stranger.close()
    for pointer in None, 0x1234, "text", device.buffer().pointer, device.texture((2, 2, 2)).pointer, device.pointer:
        with fails(sharing.names.invalid_resource):
            sharing.creator("texture_2d")(sharing.context, READ_WRITE, pointer, 0)


@on_dxgi
def test_bad_flags_and_subresources_are_invalid_values(device, sharing):
    texture = device.texture(mips=2, slices=3)
    for index, flags in (6, READ_WRITE), (-1, READ_WRITE), (1 << 32, READ_WRITE), (0, 3), (0, READ_WRITE | 8):
        with fails(-30):
            sharing.share(texture, index, flags)
    with fails(-30):
        sharing.share(device.texture((4, 4, 4), mips=2), 2)


@on_dxgi
@pytest.mark.parametrize("texel", [(6, "f4", 3), (65, "u1", 1), (24, "u4", 1)], ids=["RGB32F", "A8", "RGB10A2"])
def test_an_unlisted_format_is_refused(device, sharing, texel):
    with fails(-39):
        sharing.share(device.texture(texel=texel))


@on("d3d10")
def test_a_depth_buffer_that_cannot_be_written_must_be_shared_read_only(device, sharing):
    depth = device.texture(texel=(39, "f4", 1), bind=d3d.DEPTH_STENCIL)
    with fails(-1003, "Pass READ_ONLY"):
        sharing.share(depth)
    assert sharing.share(depth, flags=READ_ONLY).shape == (7, 5)


@on("d3d11")
def test_a_context_of_another_api_lacks_the_resources_device(device, sharing):
    for context, code in (cl.Context(sharing.context.devices), -1007), (None, -34):
        with fails(code):
            khr.create_from_d3d11_buffer(context, READ_WRITE, device.buffer().pointer)
    with fails(-1003):
        khr.create_from_d3d10_buffer(sharing.context, READ_WRITE, device.buffer().pointer)


@on_dxgi
def test_texels_that_opencl_leaves_alone_survive_write_only_access(device, sharing):
    texture = device.texture()
    image = sharing.share(texture, flags=WRITE_ONLY)
    with sharing.holding(image):
        sharing.put(image, texture.data[:1, :1] * 0)
    texture.data[0, 0] = 0
    assert same(texture.read(), texture.data)
