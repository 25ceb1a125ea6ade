"""Making memory objects of GL's, and asking about them."""

import ctypes

import numpy as np
import pyopencl as cl
import pytest
from support import enums as GL
from support.formats import FORMATS, assert_same_bits
from support.objects import MultisampledTexture
from support.sides import copy_image

from gfxbridge import khr
from khr.helpers import ON_CPU, READ_ONLY, READ_WRITE, WRITE_ONLY, elsewhere, fails

WORDS = np.arange(64, dtype="u4")
# The object type, and the memory object's type.
KINDS = {
    "1d": (0x200F, 0x10F4),
    "1d-array": (0x2010, 0x10F5),
    "2d": (0x2001, 0x10F1),
    "rectangle": (0x2001, 0x10F1),
    "cube-face": (0x2001, 0x10F1),
    "2d-array": (0x200E, 0x10F3),
    "3d": (0x2002, 0x10F2),
    "buffer-texture": (0x2011, 0x10F6),
    "renderbuffer": (0x2003, 0x10F1),
}
ORDERS = {"R": 0x10B0, "RG": 0x10B2, "RGBA": 0x10B5}
TYPES = {
    "8": 0x10D2,
    "16": 0x10D3,
    "8_SNORM": 0x10D0,
    "16_SNORM": 0x10D1,
    "16F": 0x10DD,
    "32F": 0x10DE,
    "8I": 0x10D7,
    "16I": 0x10D8,
    "32I": 0x10D9,
    "8UI": 0x10DA,
    "16UI": 0x10DB,
    "32UI": 0x10DC,
}


def exchange(sharing, source, flags=READ_WRITE):
    """Check what OpenCL gets, then that GL gets what OpenCL writes. Returns the image."""
    image, fresh, channels = sharing.share(source, flags), source.random(1), source.format.channels
    seen = np.empty((*source.extents, image.element_size // source.dtype.itemsize), source.dtype)
    with sharing.holding(image):
        copy_image(sharing.queue, image, seen, inward=False)
        source.format.assert_same(seen[..., :channels], source.data)
        seen[..., :channels] = fresh
        copy_image(sharing.queue, image, seen, inward=True)
    source.assert_holds(fresh)
    return image


@pytest.mark.parametrize("target", KINDS)
def test_each_target_is_shared_and_described(routed, objects, target):
    source = objects.image("RGBA8", target)
    image = exchange(routed, source)
    assert khr.get_gl_object_info(image) == (KINDS[target][0], source.name)
    assert (image.type, image.width) == (KINDS[target][1], source.extents[-1])
    if target != "renderbuffer":
        answers = [khr.get_gl_texture_info(image, parameter) for parameter in (0x2004, 0x2005, 0x2012)]
        assert answers == [source.handle.target, 0, 1]


@pytest.mark.parametrize("suffix", [suffix for suffix in TYPES if suffix != "8_SNORM"])
@pytest.mark.parametrize("order", ORDERS)
def test_each_format_is_the_specified_one_or_a_wider_one(sharing, objects, order, suffix):
    image = exchange(sharing, objects.image(order + suffix))
    specified = cl.ImageFormat(ORDERS[order], TYPES[suffix])
    supported = cl.get_supported_image_formats(sharing.context, READ_WRITE, cl.mem_object_type.IMAGE2D)
    assert image.format == (specified if specified in supported else cl.ImageFormat(ORDERS["RGBA"], TYPES[suffix]))


@pytest.mark.parametrize("lacking", [False, True])
@pytest.mark.parametrize("order", ORDERS)
def test_signed_normalised_bytes_are_floats_where_the_driver_lacks_them(
    sharing, objects, api, monkeypatch, order, lacking
):
    listed, source = api.listed, objects.image(f"{order}8_SNORM")
    if lacking:
        monkeypatch.setattr(api, "listed", lambda *call: [pair for pair in listed(*call) if pair >> 32 != 0x10D0])
    image = sharing.share(source)
    assert image.format.channel_data_type in ([0x10DE] if lacking else [0x10D0, 0x10DE])
    with sharing.holding(image):
        texels = sharing.sample(image)[..., : len(order)]
        sharing.kernels["dot_at"](sharing.queue, (1,), None, image, np.int32(5), np.int32(2))
    np.testing.assert_allclose(texels, np.maximum(source.data / 127, -1), atol=1e-6)
    source.data[2, 5] = 127
    source.assert_holds(source.data)


@pytest.mark.parametrize(("name", "defaults"), [("R8", [0, 0, 1]), ("RG8", [0, 1]), ("RGB8", [1]), ("RGBA8", [])])
def test_a_kernel_reads_the_usual_values_in_channels_that_the_format_lacks(routed, objects, name, defaults):
    source = objects.image(name)
    image = routed.share(source, READ_ONLY)
    with routed.holding(image):
        texels = routed.sample(image)
    np.testing.assert_allclose(texels[..., : source.format.channels], source.data / 255, atol=1e-6)
    assert (texels[..., source.format.channels :] == defaults).all()


def test_srgb_keeps_its_stored_bytes(sharing, objects):
    exchange(sharing, objects.image("SRGB8_ALPHA8"))


@pytest.mark.needs("intel")
def test_srgb_is_decoded_for_kernels_where_the_driver_has_the_format(sharing, objects):
    source = objects.image("SRGB8_ALPHA8")
    image, encoded = sharing.share(source, READ_ONLY), source.data[..., :3] / 255
    assert image.format == cl.ImageFormat(0x10C1, 0x10D2)
    with sharing.holding(image):
        linear = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
        np.testing.assert_allclose(sharing.sample(image)[..., :3], linear, atol=2e-3)
    source.assert_holds(source.data)


@pytest.mark.parametrize("name", ["DEPTH16", "DEPTH32F", "DEPTH24_STENCIL8", "DEPTH32F_STENCIL8"])
def test_depth_arrives_and_survives_with_its_stencil(sharing, objects, name):
    source = objects.image(name)
    source.fill(source.data, stencil=0x5A)
    before, image = source.read_stored(), sharing.share(source)
    order = 0x10BD if "cl_khr_depth_images" in sharing.queue.device.extensions else ORDERS["R"]
    assert image.format == cl.ImageFormat(order, TYPES["16" if name == "DEPTH16" else "32F"])
    seen = np.empty(source.shape, "u2" if name == "DEPTH16" else "f4")
    with sharing.holding(image):
        copy_image(sharing.queue, image, seen, inward=False)
    np.testing.assert_allclose(seen / (65535 if name == "DEPTH16" else 1), source.data, atol=2**-23)
    assert_same_bits(source.read_stored(), before)


@pytest.mark.parametrize("immutable", [False, True])
@pytest.mark.parametrize("target", ["1d", "2d", "cube-face", "2d-array", "3d"])
def test_one_mip_level_of_one_face_is_shared_and_no_other(routed, objects, target, immutable):
    source = objects.image("RGBA8", target, level=2, immutable=immutable)
    others = [{"level": 0}, {"level": 1}, *[{"face": source.target - 1}] * (target == "cube-face")]
    before = [source.read_stored(**other) for other in others]
    assert khr.get_gl_texture_info(exchange(routed, source), khr.GL_MIPMAP_LEVEL) == 2
    for other, pixels in zip(others, before, strict=True):
        assert_same_bits(source.read_stored(**other), pixels)


def test_a_write_only_image_keeps_the_texels_that_kernels_leave_alone(routed, objects):
    source = objects.image()
    image = routed.share(source, WRITE_ONLY)
    with routed.holding(image):
        routed.kernels["dot_at"](routed.queue, (1,), None, image, np.int32(5), np.int32(2))
    source.data[2, 5] = 255
    source.assert_holds(source.data)


@pytest.mark.parametrize("flags", [READ_WRITE, WRITE_ONLY, READ_ONLY, 0])
def test_flags_bind_kernels_only_and_are_echoed(sharing, objects, flags):
    for memory in (exchange(sharing, objects.image(), flags), sharing.share(objects.buffer(WORDS), flags)):
        assert khr.get_mem_object_info(memory, cl.mem_info.FLAGS) == (flags or READ_WRITE)
        assert khr.get_mem_object_info(memory, cl.mem_info.ASSOCIATED_MEMOBJECT) is None
        assert khr.get_mem_object_info(memory, cl.mem_info.CONTEXT) == sharing.context


def test_a_buffer_is_described(sharing, objects):
    source = objects.buffer(np.zeros(13, "u1"))
    buffer = khr.create_from_gl_buffer(sharing.context, READ_WRITE, ctypes.c_uint(source.name))
    assert (buffer.size, buffer.type, khr.get_gl_object_info(buffer)) == (13, 0x10F0, (0x2000, source.name))


@pytest.mark.parametrize("flags", [3, 5, 6, 8, 1 | 8, 1 | 32, 1 << 40, 1 | 1 << 64, -1, "rw"])
def test_conflicting_or_foreign_flags_are_refused(sharing, objects, flags):
    for source in (objects.buffer(WORDS), objects.image(), objects.image(target="renderbuffer")):
        with fails(-30):
            sharing.share(source, flags)


def test_a_context_that_was_not_made_for_gl_is_refused(plain, objects):
    for context in (plain, None, plain.devices[0]):
        with fails(-34):
            khr.create_from_gl_buffer(context, READ_WRITE, objects.buffer(WORDS).name)
        with fails(-34):
            khr.create_from_gl_texture(context, READ_WRITE, GL.TEXTURE_2D, 0, objects.image().name)
        with fails(-34):
            khr.create_from_gl_renderbuffer(context, READ_WRITE, objects.image(target="renderbuffer").name)


@pytest.mark.parametrize("where", [lambda action: action(), elsewhere], ids=["current", "elsewhere"])
def test_a_name_with_no_object_or_no_storage_is_refused(sharing, objects, where):
    gl = objects.gl
    for kind, target, create, extra in (
        ("Buffer", GL.ARRAY_BUFFER, khr.create_from_gl_buffer, ()),
        ("Renderbuffer", GL.RENDERBUFFER, khr.create_from_gl_renderbuffer, ()),
        ("Texture", GL.TEXTURE_2D, khr.create_from_gl_texture, (GL.TEXTURE_2D, 0)),
    ):
        empty = objects.new(f"{kind}s")
        getattr(gl, f"Bind{kind}")(target, empty)
        gl.Finish()
        for name in (0, 987654, objects.new(f"{kind}s"), empty, empty + (1 << 32), -1):
            with fails(-60):
                where(lambda: create(sharing.context, READ_WRITE, *extra, name))  # noqa: B023


def test_each_texture_call_takes_its_own_targets(sharing, objects):
    flat, face, solid, layers = (objects.image(target=each) for each in ("2d", "cube-face", "3d", "2d-array"))
    multisampled = MultisampledTexture(objects, FORMATS["RGBA8"], (4, 4))
    for create, taken, refused in (
        (khr.create_from_gl_texture_2d, [flat, face], [solid, layers]),
        (khr.create_from_gl_texture_3d, [solid], [flat, layers]),
        (khr.create_from_gl_texture, [layers], [multisampled]),
    ):
        for source in taken:
            assert create(sharing.context, READ_ONLY, source.target, 0, source.name).width == source.extents[-1]
        for target, name in [*((each.target, each.name) for each in refused), (0x8513, face.name), (7, flat.name)]:
            with fails(-30):
                create(sharing.context, READ_ONLY, target, 0, name)
    with fails(-60):
        khr.create_from_gl_texture(sharing.context, READ_ONLY, GL.TEXTURE_3D, 0, flat.name)


def test_a_level_outside_the_texture_is_refused(sharing, objects):
    source, texels = objects.image(level=2), objects.image(target="buffer-texture")
    source.set(0x813C, 1)  # TEXTURE_BASE_LEVEL
    for handle, level in [*((source.handle, n) for n in (-1, 0, 3, 99, 1 << 40)), (texels.handle, 1)]:
        with fails(-62):
            khr.create_from_gl_texture(sharing.context, READ_ONLY, handle.target, level, handle.name)


def test_an_incomplete_texture_and_an_undefined_level_are_refused(sharing, objects):
    source = objects.image()
    with fails(-60):
        khr.create_from_gl_texture(sharing.context, READ_ONLY, GL.TEXTURE_2D, 1, source.name)
    source.set(GL.TEXTURE_MIN_FILTER, 0x2703)  # LINEAR_MIPMAP_LINEAR
    with fails(-60, "incomplete"):
        sharing.share(source)


def test_a_format_that_opencl_cannot_hold_is_refused(sharing, objects):
    source = objects.image()
    objects.gl.TexImage2D(GL.TEXTURE_2D, 0, 0x8DBB, 8, 8, 0, GL.RED, GL.UNSIGNED_BYTE, None)  # COMPRESSED_RED_RGTC1
    with fails(-39):
        sharing.share(source)


def test_a_multisampled_renderbuffer_is_refused(sharing, objects):
    with fails(-59, "multisampled"):
        sharing.share(objects.image(target="renderbuffer", samples=4))


def test_queries_refuse_other_objects(sharing, objects):
    own, image = cl.Buffer(sharing.context, READ_WRITE, 4), sharing.share(objects.image())
    for memory, code in ((own, -60), (None, -38), (sharing.queue, -38)):
        with fails(code):
            khr.get_gl_object_info(memory)
    for memory in (own, sharing.share(objects.buffer(WORDS)), sharing.share(objects.image(target="renderbuffer"))):
        with fails(-60):
            khr.get_gl_texture_info(memory, khr.GL_TEXTURE_TARGET)
    for query in (khr.get_gl_texture_info, khr.get_mem_object_info, khr.get_image_info):
        with fails(-30):
            query(image, 0x7777)


def test_a_released_object_is_refused_and_its_gl_object_lives_on(sharing, objects):
    source = objects.buffer(WORDS)
    buffer = sharing.share(source)
    buffer.release()
    with fails(-38, "released"):
        sharing.acquire(buffer)
    assert (source.read() == WORDS).all()


@ON_CPU
def test_a_shared_buffer_can_back_an_image(routed, objects):
    source = objects.buffer(WORDS)
    buffer, seen = routed.share(source), np.empty((WORDS.size, 1), "u4")
    pixels = cl.ImageFormat(ORDERS["R"], TYPES["32UI"])
    image = cl.create_image(routed.context, READ_WRITE, pixels, WORDS.shape, buffer=buffer)
    with routed.holding(buffer):
        copy_image(routed.queue, image, seen, inward=False)
        copy_image(routed.queue, image, ~seen, inward=True)
    assert (source.read() == ~WORDS).all()
