"""`pycuda.gl` as PyCUDA's manual describes it. GL's own readback is the oracle."""

import gc

import numpy as np
import pytest
from support import enums as GL
from support import interrupts
from support.contexts import BINDINGS
from support.objects import Objects

pytestmark = pytest.mark.usefixtures("cuda_context")

NON_BLOCKING = 1
BYTES = np.arange(200, dtype="u1")
ARRAY_FORMATS = {
    "R8": "UNSIGNED_INT8", "RGB8": "UNSIGNED_INT8", "RGBA8": "UNSIGNED_INT8", "RG16": "UNSIGNED_INT16",
    "R32UI": "UNSIGNED_INT32", "RG8I": "SIGNED_INT8", "R16I": "SIGNED_INT16", "RGBA32I": "SIGNED_INT32",
    "RGBA16F": "HALF", "R32F": "FLOAT", "RGB32F": "FLOAT", "DEPTH32F": "FLOAT",
}  # fmt: skip


def copy(cuda, array, host, *, inward, stream=None):
    """Between a whole CUDA array and a host array with a channel axis."""
    order = cuda.Memcpy3D()
    (order.set_src_host if inward else order.set_dst_host)(host)
    (order.set_dst_array if inward else order.set_src_array)(array)
    order.depth, order.height, _, _ = (1, *host.shape)[-4:]
    order.width_in_bytes = order.src_pitch = order.dst_pitch = host.strides[-3]
    order.src_height = order.dst_height = order.height
    order(*[stream] * bool(stream))
    return host


def contents(cuda, array, like):
    return copy(cuda, array, np.empty_like(like), inward=False)


def with_alpha(pixels):
    return np.concatenate([pixels, pixels[..., :1]], axis=-1) if pixels.shape[-1] == 3 else pixels


@pytest.mark.parametrize("flags", ["NONE", "WRITE_DISCARD"])
def test_a_buffer_is_read_and_written_in_each_frame(cuda, cuda_gl, objects, flags):
    buffer = objects.buffer(BYTES)
    registered = cuda_gl.RegisteredBuffer(buffer.name, getattr(cuda_gl.graphics_map_flags, flags))
    assert registered.gl_handle() == buffer.name
    for frame in range(5):
        buffer.fill(expected := BYTES + np.uint8(frame))
        mapping = registered.map()
        address, size = mapping.device_ptr_and_size()
        cuda.memcpy_dtoh(seen := np.empty(size, "u1"), address)
        assert np.array_equal(seen, expected)
        cuda.memset_d8_async(address + 8, 77 + frame, 16)
        mapping.unmap()
        expected[8:24] = 77 + frame
        assert np.array_equal(buffer.read(), expected)
    registered.unregister()


def test_the_old_interface_maps_a_buffer(cuda, cuda_gl, objects):
    buffer = objects.buffer(BYTES)
    cuda_gl.init()
    registered = cuda_gl.BufferObject(buffer.name)
    mapping = registered.map()
    cuda.memset_d8_async(mapping.device_ptr(), 9, mapping.size())
    mapping.unmap()
    assert registered.handle() == buffer.name and (buffer.read() == 9).all()
    buffer.delete()  # PyCUDA's own example deletes its buffers first.
    registered.unregister()


@pytest.mark.parametrize(
    ("pixels", "target"),
    [(name, "2d") for name in ARRAY_FORMATS] + [("RGBA8", each) for each in ("rectangle", "3d", "renderbuffer")],
)
def test_an_image_is_read_and_written_in_each_frame(cuda, cuda_gl, objects, pixels, target):
    image = objects.image(pixels, target)
    registered = cuda_gl.RegisteredImage(image.name, getattr(image, "target", GL.RENDERBUFFER))
    *depth, height, width, channels = with_alpha(image.data).shape
    for frame in range(4):
        image.fill(drawn := image.random(frame))
        mapping = registered.map()
        array = mapping.array(0, 0)
        shown = array.get_descriptor_3d()
        assert (shown.width, shown.height, shown.depth, shown.num_channels) == (width, height, sum(depth), channels)
        assert shown.format == getattr(cuda.array_format, ARRAY_FORMATS[pixels])
        image.format.assert_same(contents(cuda, array, with_alpha(drawn))[..., : drawn.shape[-1]], drawn)
        copy(cuda, array, with_alpha(computed := image.random(10 + frame)), inward=True)
        array.free()
        mapping.unmap()
        image.assert_holds(computed)
    registered.unregister()


def test_index_and_level_pick_a_face_of_a_cube(cuda, cuda_gl, objects):
    face = objects.image("RGBA8", "cube-face", level=1)
    mapping = cuda_gl.RegisteredImage(face.name, GL.TEXTURE_CUBE_MAP).map()
    assert np.array_equal(contents(cuda, mapping.array(3, 1), face.data), face.data)
    copy(cuda, mapping.array(5, 1), computed := face.random(1), inward=True)
    mapping.unmap()
    assert np.array_equal(face.read_stored(face.target + 2), computed)
    assert np.array_equal(face.read(), face.data) and not face.read_stored(face.target + 2, 0).any()


def test_index_picks_a_layer_of_an_array(cuda, cuda_gl, objects):
    layers = objects.image("RGBA8", "2d-array")
    registered, expected = cuda_gl.RegisteredImage(layers.name, GL.TEXTURE_2D_ARRAY), layers.data.copy()
    for frame in range(2):
        mapping = registered.map()
        for index in (2, 0):
            assert np.array_equal(contents(cuda, mapping.array(index, 0), expected[0]), expected[index])
            expected[index] = copy(cuda, mapping.array(index, 0), layers.random(frame + 1)[index], inward=True)
        mapping.unmap()
        layers.assert_holds(expected)


def test_the_flags_say_which_way_an_image_is_copied(cuda, cuda_gl, objects):
    source, target, flags = objects.image(), objects.image(seed=1), cuda_gl.graphics_map_flags
    reader = cuda_gl.RegisteredImage(source.name, GL.TEXTURE_2D, flags.READ_ONLY)
    writer = cuda_gl.RegisteredImage(target.name, GL.TEXTURE_2D, flags.WRITE_DISCARD)
    for frame in range(4):
        source.fill(drawn := source.random(frame))
        read, written = reader.map(), writer.map()
        copy(cuda, written.array(0, 0), contents(cuda, read.array(0, 0), drawn), inward=True)
        copy(cuda, read.array(0, 0), ~drawn, inward=True)
        read.unmap(), written.unmap()
        source.assert_holds(drawn), target.assert_holds(drawn)


@pytest.mark.parametrize("streams", ["aa", "ab", "a-", "-b"])
def test_an_unmap_follows_the_work_in_its_stream(cuda, cuda_gl, objects, streams):
    """`streams` names that of the map and that of the unmap, with a dash for none."""
    known = {"a": cuda.Stream(NON_BLOCKING), "b": cuda.Stream(NON_BLOCKING), "-": None}
    first, last = (known[name] for name in streams)
    buffer, image = objects.buffer(BYTES), objects.image()
    registered = cuda_gl.RegisteredBuffer(buffer.name), cuda_gl.RegisteredImage(image.name, GL.TEXTURE_2D)
    for frame in range(3):
        linear, tiled = (each.map(first) for each in registered)
        array, working = tiled.array(0, 0), last or first
        working.wait_for_event(cuda.Event().record(first))
        cuda.memset_d8_async(linear.device_ptr_and_size()[0], frame, BYTES.size, working)
        copy(cuda, array, computed := image.random(frame + 1), inward=True, stream=working)
        tiled.unmap(last), linear.unmap(last)
        assert (buffer.read() == frame).all()
        image.assert_holds(computed)


@pytest.mark.parametrize("ending", ["collection", "unregister", "another context"])
def test_every_end_of_a_mapping_hands_the_pixels_back(cuda, cuda_gl, objects, ending):
    image = objects.image()
    registered = cuda_gl.RegisteredImage(image.name, GL.TEXTURE_2D)
    mapping = registered.map()
    copy(cuda, mapping.array(0, 0), computed := image.random(1), inward=True)
    if ending == "collection":
        del mapping
    elif ending == "unregister":
        registered.unregister()
    else:
        other = cuda.Device(0).make_context()
        mapping.unmap()
        assert cuda.Context.get_current() == other
        other.detach()
    image.assert_holds(computed)


def test_misuse_raises_pycudas_errors(cuda, cuda_gl, objects):
    buffer, image = objects.buffer(BYTES), objects.image()
    registered = cuda_gl.RegisteredBuffer(buffer.name)
    linear, tiled = registered.map(), cuda_gl.RegisteredImage(image.name, GL.TEXTURE_2D).map()

    def refused(words, function, *arguments):
        with pytest.raises(cuda.LogicError, match=words):
            function(*arguments)

    refused("cuGraphicsGLRegisterBuffer failed: There is no GL buffer 999", cuda_gl.RegisteredBuffer, 999)
    refused("graphics_map_flags", cuda_gl.RegisteredBuffer, buffer.name, 8)
    refused("not made with the target", cuda_gl.RegisteredImage, image.name, GL.TEXTURE_3D)
    refused("The target is", cuda_gl.RegisteredImage, image.name, GL.TEXTURE_1D)
    refused("already mapped", registered.map)
    refused("not mapped as an array", linear.array, 0, 0)
    refused("not mapped as a pointer", tiled.device_ptr_and_size)
    refused("no image at index 1", tiled.array, 1, 0)
    refused("level 2", tiled.array, 0, 2)
    linear.unmap(), tiled.unmap()
    refused("already unmapped", linear.unmap)
    refused("has ended", linear.device_ptr_and_size)
    registered.unregister()
    refused("unregistered", registered.map)
    refused("unregistered", registered.unregister)


def test_a_resized_image_is_refused_until_it_is_registered_again(cuda, cuda_gl, objects):
    image, discard = objects.image(), cuda_gl.graphics_map_flags.WRITE_DISCARD
    registered = cuda_gl.RegisteredImage(image.name, GL.TEXTURE_2D, discard)
    registered.map().array(0, 0)
    image.define((4, 5))
    with pytest.raises(cuda.LogicError):
        registered.map().unmap()
    registered.unregister()
    assert cuda_gl.RegisteredImage(image.name, GL.TEXTURE_2D).map().array(0, 0).get_descriptor_3d().width == 5


def test_each_gl_context_gets_its_own_objects(cuda, cuda_gl, objects, pytestconfig):
    first = objects.buffer(BYTES)
    kept = cuda_gl.RegisteredBuffer(first.name)
    levels = cuda_gl.RegisteredImage(objects.image(level=1).name, GL.TEXTURE_2D).map()
    other = BINDINGS[pytestconfig.option.binding]("core")
    other.make_current()
    second = Objects(other).buffer(BYTES)
    registered = cuda_gl.RegisteredBuffer(second.name)
    mapping = registered.map()
    cuda.memset_d8_async(mapping.device_ptr_and_size()[0], 5, BYTES.size)
    mapping.unmap()
    assert (second.read() == 5).all()
    with pytest.raises(cuda.LogicError, match="current"):
        kept.map()
    with pytest.raises(cuda.LogicError, match="Another GL context"):
        levels.array(0, 1)
    registered.unregister()
    objects.context.make_current()
    assert np.array_equal(first.read(), BYTES)


def test_a_context_can_be_destroyed_before_what_was_registered_in_it(cuda, cuda_gl, objects):
    buffer = objects.buffer(BYTES)
    for value in range(2):
        context = cuda_gl.make_context(cuda.Device(0))
        mapping = cuda_gl.RegisteredBuffer(buffer.name).map()
        cuda.memset_d8_async(mapping.device_ptr_and_size()[0], value, BYTES.size)
        context.detach()
        assert (buffer.read() == value).all()
        mapping.unmap()
        del mapping
        gc.collect()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_anywhere_leaves_the_objects_working(cuda, cuda_gl, objects):
    buffer, image = objects.buffer(BYTES), objects.image()
    registered = cuda_gl.RegisteredBuffer(buffer.name), cuda_gl.RegisteredImage(image.name, GL.TEXTURE_2D)

    def frame(value=0):
        linear, tiled = (each.map() for each in registered)
        cuda.memset_d8_async(linear.device_ptr_and_size()[0], value, BYTES.size)
        copy(cuda, tiled.array(0, 0), np.full_like(image.data, value), inward=True)
        linear.unmap(), tiled.unmap()

    for _ in range(8):
        frame()
    for place in interrupts.everywhere(frame, most=100):
        gc.collect(1)  # The mappings of the interrupted frame end as they are collected.
        frame(value := 1 + place % 255)
        assert (buffer.read() == value).all() and (image.read() == value).all(), place
