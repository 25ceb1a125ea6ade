"""Order, access modes, batches, and the host program's state."""

import numpy as np
import pytest
from support import enums as GL
from support import state
from support.formats import assert_same_bits, random_array
from support.objects import read_buffer
from support.slow import draw_slowly, increment_slowly
from support.trips import where_it_exists

import gfxbridge as gb


@pytest.fixture(params=["texture", "buffer"])
def words(request, objects):
    """A resource of 32-bit words, with its first contents in `data`."""
    if request.param == "texture":
        return objects.image("R32UI")
    buffer = objects.buffer(random_array((7, 13, 1), "u4"))
    buffer.data = buffer.read()
    return buffer


def share(side, words, **options):
    return side.share(words, dtype="u4", shape=(7, 13, 1), **options)


@pytest.mark.parametrize("target", ["2d", "renderbuffer"])
def test_compute_sees_a_slow_shader_s_result(side, objects, target, pytestconfig):
    image = objects.image("R32UI", target, (256, 256))
    shared = side.share(image)
    for value in (11, 22):
        draw_slowly(objects, image, value, gpu=pytestconfig.option.gpu)
        with shared.acquire() as view:
            assert (side.get(view) == value).all()


def test_graphics_sees_a_slow_kernel_s_result(side, words):
    shared = share(side, words)
    for turn in (1, 2):
        with shared.acquire() as view:
            increment_slowly(side.bridge, view)
        assert_same_bits(words.read(), words.data + turn)


def test_a_slow_shader_does_not_overwrite_a_later_write(side, objects, pytestconfig):
    image = objects.image("R32UI", extents=(256, 256))
    shared = side.share(image)
    shared.write(image.data)
    draw_slowly(objects, image, 11, gpu=pytestconfig.option.gpu)
    shared.write(image.data)
    image.assert_holds(image.data)


def test_many_frames_with_no_wait_between_them(side, objects):
    """Each frame goes from an aliased buffer to a texture and back on the graphics side."""
    gl, image = objects.gl, objects.image("R32UI")
    shared, aliased = side.share(image), side.buffer(image.shape, "u4")
    objects.framebuffer(image)
    gl.BindBuffer(GL.PIXEL_PACK_BUFFER, aliased.name)
    gl.BindBuffer(GL.PIXEL_UNPACK_BUFFER, aliased.name)
    gl.BindTexture(GL.TEXTURE_2D, image.name)
    region = (0, 0, 13, 7, GL.RED_INTEGER, GL.UNSIGNED_INT, 0)
    for _ in range(20):
        with shared.acquire() as view:
            increment_slowly(side.bridge, view, 20_000)
        gl.ReadPixels(*region)
        with aliased.acquire() as view:
            increment_slowly(side.bridge, view, 20_000)
        gl.TexSubImage2D(GL.TEXTURE_2D, 0, *region)
    gl.BindBuffer(GL.PIXEL_PACK_BUFFER, 0)
    gl.BindBuffer(GL.PIXEL_UNPACK_BUFFER, 0)
    image.assert_holds(image.data + 40)
    assert_same_bits(read_buffer(objects.context, aliased.name, image.shape, "u4"), image.data + 40)


def test_closing_under_a_running_kernel_keeps_its_result(side, words):
    shared = share(side, words)
    with shared.acquire() as view:
        increment_slowly(side.bridge, view)
        shared.close()
    assert_same_bits(words.read(), words.data + 1)


@pytest.mark.parametrize("access", ["w", "rw"])
def test_what_compute_leaves_alone_keeps_its_value(side, words, access):
    shared = share(side, words, access=access)
    for seed in (1, 2):
        expected = random_array(words.shape, "u4", seed)
        words.fill(expected)
        expected[:3] = seed
        with shared.acquire() as view:
            side.put(view, expected[:3])
        assert_same_bits(words.read(), expected)


def test_read_access_sees_each_frame_and_refuses_writes(side, words):
    shared = share(side, words, access="r")
    for seed in (1, 2):
        expected = random_array(words.shape, "u4", seed)
        words.fill(expected)
        with shared.acquire() as view:
            assert_same_bits(side.get(view), expected)
    with pytest.raises(gb.OwnershipError, match='access="r"'):
        shared.write(words.data)
    with pytest.raises(gb.OwnershipError, match='access="r"'), shared.acquire(discard=True):
        pass
    assert_same_bits(words.read(), expected)


def test_discard(side, words):
    with share(side, words).acquire(discard=True) as view:
        side.put(view, ~words.data)
    assert_same_bits(words.read(), ~words.data)


def test_an_exception_hands_the_resource_back(side, words):
    shared = share(side, words)
    with pytest.raises(KeyError), shared.acquire() as view:
        side.put(view, ~words.data)
        raise KeyError
    assert_same_bits(words.read(), ~words.data)
    assert_same_bits(side.get(shared.read()), ~words.data)


def test_an_exception_under_discard_stores_nothing(side, objects):
    image = objects.image()
    with pytest.raises(KeyError), side.share(image).acquire(discard=True) as view:
        side.put(view, ~image.data[:1])
        raise KeyError
    image.assert_holds(image.data)


def test_a_batch_of_mixed_kinds_routes_and_access(side, objects):
    images = [objects.image(), objects.image("R32F", "renderbuffer"), objects.image("RG8", "3d")]
    source, buffer = objects.image(seed=5), objects.buffer(random_array(99))
    with side.bridge.share(images[2].handle, route="staged") as staged:
        batch = [side.share(source, access="r"), side.share(buffer), *map(side.share, images[:2]), staged]
        with side.bridge.acquire(*batch) as (read_only, flat, *views):
            assert_same_bits(side.get(read_only), source.data)
            side.put(flat, ~side.get(flat))
            for image, view in zip(images, views, strict=True):
                assert_same_bits(side.get(view), image.data)
                side.put(view, image.random(1))
        for image, result in zip(images, side.bridge.read(*batch[2:]), strict=True):
            image.assert_holds(image.random(1))
            assert_same_bits(side.get(result), image.random(1))
    assert_same_bits(buffer.read(), ~random_array(99))


def test_blocks_may_overlap_in_any_order(side, objects):
    images = [objects.image("R32UI", seed=seed) for seed in range(3)]
    a, b, c = map(side.share, images)
    for first, second in [((a, b), (c,)), ((b,), (c, a)), ((c, b), (a,))]:
        blocks = side.bridge.acquire(*first), side.bridge.acquire(*second)
        for view in (*blocks[0].__enter__(), *blocks[1].__enter__()):
            increment_slowly(side.bridge, view, 1)
        for block in blocks:
            block.__exit__(None, None, None)
    for image in images:
        image.assert_holds(image.data + 3)


@where_it_exists
@pytest.mark.parametrize(
    ("target", "format"),
    [
        *[("2d", name) for name in ("RGBA8", "RGB8", "RGB32F", "RG8_SNORM", "SRGB8_ALPHA8", "LUMINANCE", "DEPTH24")],
        *[("renderbuffer", name) for name in ("RGBA16F", "SRGB8_ALPHA8", "RGB", "DEPTH24_STENCIL8")],
        ("3d", "RG16"),
        ("cube-face", "RGBA8"),
        ("1d-array", "DEPTH32F_STENCIL8"),
        ("buffer-texture", "RGBA8"),
    ],
)
def test_host_state_neither_changes_nor_matters(side, objects, target, format):
    gl, image = objects.gl, objects.image(format, target)
    with state.hostile(objects):
        before = state.snapshot(gl)
        shared = side.share(image)
        assert state.snapshot(gl) == before
        with shared.acquire() as view:
            assert state.snapshot(gl) == before
            image.format.assert_same(side.get(view), image.data)
            side.put(view, image.random(1))
        assert state.snapshot(gl) == before
        side.buffer(5, "u1")
        side.close_shared()
        assert state.snapshot(gl) == before
    image.assert_holds(image.random(1))


@pytest.mark.parametrize(
    ("call", "arguments", "code"),
    [
        ("Enable", (1,), GL.INVALID_ENUM),
        ("Viewport", (0, 0, -1, -1), GL.INVALID_VALUE),
        ("UseProgram", (None,), GL.INVALID_OPERATION),
        ("Clear", (GL.COLOR_BUFFER_BIT,), GL.INVALID_FRAMEBUFFER_OPERATION),
    ],
    ids=["enum", "value", "operation", "framebuffer"],
)
def test_the_host_s_pending_error_is_kept_for_it(side, objects, words, call, arguments, code):
    gl = objects.gl
    gl.BindFramebuffer(GL.FRAMEBUFFER, objects.new("Framebuffers"))
    shader = gl.CreateShader(GL.VERTEX_SHADER)
    getattr(gl.unchecked, call)(*(shader if argument is None else argument for argument in arguments))
    with share(side, words) as shared:
        shared.write(~side.get(shared.read()))
    assert [gl.unchecked.GetError(), gl.unchecked.GetError()] == [code, 0]
    gl.DeleteShader(shader)
    assert_same_bits(words.read(), np.invert(words.data))


@pytest.mark.only(lambda case: case.kind != "buffer-texture" or case.profile != "es")
@pytest.mark.parametrize("kind", ["buffer", "new buffer", "buffer-texture", "2d"])
def test_the_program_s_upload_lands_after_a_slow_kernel(side, objects, kind):
    """NVIDIA's glBufferSubData overtakes CUDA's unmap, in a process that has never imported memory."""
    gl, shape = objects.gl, (13, 1)
    if kind == "new buffer":
        shared = side.buffer(shape, "u4")
    elif kind == "buffer":
        shared = side.share(objects.buffer(np.zeros(shape, "u4")), dtype="u4", shape=shape)
    else:
        image = objects.image("R32UI", kind)
        shared, shape = side.share(image), image.shape
    for seed in range(4):
        with shared.acquire() as view:
            increment_slowly(side.bridge, view, 500_000)
        new = random_array(shape, "u4", seed)
        if kind == "2d":
            image.fill(new)
            image.assert_holds(new)
            continue
        name = image.buffer.name if kind == "buffer-texture" else shared.name
        gl.BindBuffer(GL.ARRAY_BUFFER, name)
        gl.BufferSubData(GL.ARRAY_BUFFER, 0, new.nbytes, new)
        gl.Finish()
        assert_same_bits(read_buffer(objects.context, name, shape, "u4"), new)


def test_the_program_s_upload_does_not_overtake_a_read(side, objects):
    gl, buffer = objects.gl, objects.buffer(random_array(1024, "u4"))
    shared, busy = side.share(buffer, dtype="u4"), side.device_array(np.zeros(1, "u4"))
    for seed in range(1, 4):
        old, new = buffer.read(), random_array(1024, "u4", seed)
        increment_slowly(side.bridge, busy, 500_000)
        result = shared.read()
        gl.BindBuffer(GL.ARRAY_BUFFER, buffer.name)
        gl.BufferSubData(GL.ARRAY_BUFFER, 0, new.nbytes, new)
        assert side.get(result).tobytes() == old.tobytes()
