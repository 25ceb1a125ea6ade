"""Buffers, in every kind of storage."""

from functools import partial

import numpy as np
import pytest
from support import enums as GL
from support.formats import assert_same_bits, random_array
from support.objects import read_buffer
from support.slow import draw_slowly, increment_slowly
from support.trips import round_trip

import gfxbridge as gb

needs_buffer_storage = pytest.mark.only(lambda case: case.profile != "gl33")
PARTICLE = np.dtype([("position", "f4", 3), ("colour", "u1", 4), ("age", "u2"), ("kind", "u2")])


@pytest.mark.parametrize("nbytes", [1, 3, 4099, (9 << 20) + 1])
def test_a_buffer_is_flat_bytes(side, objects, nbytes):
    buffer = objects.buffer(random_array(nbytes))
    shared = side.share(buffer)
    assert (shared.shape, shared.dtype, shared.name) == ((nbytes,), np.uint8, buffer.name)
    round_trip(side, buffer, shared)


@pytest.mark.parametrize(
    ("dtype", "shape", "seen_as"),
    [("f4", None, (60,)), ("f4", (-1, 4), (15, 4)), ("i2", (2, 3, 20), (2, 3, 20)), ("3f4", 20, (20, 3))],
    ids=str,
)
def test_dtype_and_shape_reinterpret(side, objects, dtype, shape, seen_as):
    buffer = objects.buffer(random_array(240))
    shared = side.share(buffer, dtype=dtype, shape=shape)
    assert (shared.shape, shared.dtype) == (seen_as, np.dtype(dtype).base)
    round_trip(side, buffer, shared)


def test_structured_elements(side, objects):
    buffer = objects.buffer(random_array(12, PARTICLE))
    shared = side.share(buffer, dtype=PARTICLE)
    assert_same_bits(shared.read(np.empty(12, PARTICLE)), buffer.read())
    new = random_array(24, PARTICLE, seed=1)[::-2]
    shared.write(new)
    assert_same_bits(buffer.read(), new)
    with shared.acquire() as view:
        assert (view.shape, view.dtype) == ((12,), PARTICLE)


@needs_buffer_storage
@pytest.mark.parametrize("flags", [0, GL.MAP_READ_BIT, GL.DYNAMIC_STORAGE_BIT, GL.MAP_READ_BIT | GL.MAP_WRITE_BIT])
def test_immutable_storage(side, objects, flags):
    buffer = objects.buffer(random_array(999), flags)
    if side.route == "mapped" and not flags & GL.MAP_WRITE_BIT:
        with pytest.raises(gb.RouteError, match="storage flags"):
            side.share(buffer)
        side.route = None
    round_trip(side, buffer, side.share(buffer))


@needs_buffer_storage
def test_a_persistent_mapping_stays_usable(side, objects):
    flags = GL.MAP_READ_BIT | GL.MAP_WRITE_BIT | GL.MAP_PERSISTENT_BIT | GL.MAP_COHERENT_BIT
    buffer = objects.buffer(random_array(999), flags)
    mapping = buffer.map(flags)
    mapping[:] = 7
    if side.route == "mapped":
        with pytest.raises(gb.RouteError, match="has it mapped"):
            side.share(buffer)
        side.route = None
    round_trip(side, buffer, side.share(buffer, may_decline=side.route == "native"))
    objects.gl.Finish()
    assert_same_bits(mapping, random_array(999, seed=1))


PERSISTENT = GL.MAP_READ_BIT | GL.MAP_WRITE_BIT | GL.MAP_PERSISTENT_BIT | GL.MAP_COHERENT_BIT


@needs_buffer_storage
@pytest.mark.parametrize("frames_before", [0, 1])
def test_a_persistent_mapping_made_after_sharing(side, objects, frames_before):
    buffer = objects.buffer(random_array(999), PERSISTENT)
    shared = side.share(buffer, may_decline=side.route == "native")
    assert shared.route.copies != "none"
    for _ in range(frames_before):
        round_trip(side, buffer, shared)
    objects.gl.Finish()
    mapping = buffer.map(PERSISTENT)
    mapping[:] = 7
    assert (side.get(shared.read()) == 7).all()
    round_trip(side, buffer, shared)
    objects.gl.Finish()
    assert_same_bits(mapping, random_array(999, seed=1))


@needs_buffer_storage
@pytest.mark.only(lambda case: case.route == "mapped")
def test_a_persistent_buffer_that_may_not_be_copied(side, objects):
    buffer = objects.buffer(random_array(999), PERSISTENT)
    shared = side.share(buffer, require="none")
    round_trip(side, buffer, shared)
    buffer.map(PERSISTENT)
    with pytest.raises(gb.ResourceError, match="mapped by the program"):
        shared.read()


def test_orphaning_at_the_same_size_is_followed(side, objects):
    buffer = objects.buffer(random_array(4096))
    shared = side.share(buffer)
    for seed in range(2, 5):
        objects.gl.BindBuffer(GL.ARRAY_BUFFER, buffer.name)
        objects.gl.BufferData(GL.ARRAY_BUFFER, 4096, random_array(4096, seed=seed), GL.DYNAMIC_DRAW)
        round_trip(side, buffer, shared)


@needs_buffer_storage
def test_a_buffer_texture_of_part_of_a_buffer(side, objects):
    image, expected = objects.image("RG16UI", "buffer-texture"), random_array(2048)
    buffer = objects.buffer(expected)
    objects.gl.TexBufferRange(GL.TEXTURE_BUFFER, image.format.internal, buffer.name, 256, 52)
    new = image.random(1)
    with side.share(image).acquire() as view:
        assert side.get(view).tobytes() == expected[256:308].tobytes()
        side.put(view, new)
    expected[256:308] = new.reshape(-1).view("u1")
    assert_same_bits(buffer.read(), expected)


def test_a_large_new_buffer_is_zero_to_its_end(side, objects):
    nbytes = (8 << 20) + 5
    for _ in range(2):  # The second may get the memory of the first.
        with side.buffer(nbytes, "u1") as shared:
            assert not read_buffer(objects.context, shared.name, nbytes, "u1").any()
            shared.write(np.full(nbytes, 255, "u1"))


def test_a_new_buffer(side, objects, pytestconfig):
    shared, gl = side.buffer((33, 3), "f4"), objects.gl
    name, first, second = shared.name, *random_array((2, 33, 3), "f4")
    assert not read_buffer(objects.context, name, (33, 3), "u4").any()
    can_pin = pytestconfig.option.binding == "egl" and not pytestconfig.option.gpu
    is_copied = side.route == "staged" or (side.route == "mapped" and not can_pin)
    assert shared.route.copies == ("host" if is_copied else "none")
    gl.BindBuffer(GL.COPY_READ_BUFFER, objects.buffer(first).name)
    gl.BindBuffer(GL.ARRAY_BUFFER, name)
    gl.CopyBufferSubData(GL.COPY_READ_BUFFER, GL.ARRAY_BUFFER, 0, 0, first.nbytes)
    with shared.acquire() as view:
        assert_same_bits(side.get(view), first)
        side.put(view, second)
    assert_same_bits(read_buffer(objects.context, name, (33, 3), "f4"), second)
    shared.close()
    assert not gl.IsBuffer(name)


def upload(objects, name, data):
    objects.gl.BindBuffer(GL.ARRAY_BUFFER, name)
    objects.gl.BufferSubData(GL.ARRAY_BUFFER, 0, data.nbytes, data)


@pytest.fixture
def keep_gl_busy(objects, pytestconfig):
    return partial(draw_slowly, objects, objects.image("R32UI", extents=(8, 8)), 1, gpu=pytestconfig.option.gpu)


# NVIDIA's glBufferSubData can overtake earlier writes, in a process that has used no device route.
@pytest.mark.parametrize("nbytes", [19, 300_000])
@pytest.mark.parametrize("writer", ["host", "compute"])
def test_the_first_write_to_a_new_buffer_stays(side, objects, keep_gl_busy, nbytes, writer):
    data = random_array(nbytes)
    keep_gl_busy()
    shared = side.buffer(nbytes, "u1")
    if writer == "host":
        upload(objects, shared.name, data)
    else:
        shared.write(data)
    objects.gl.Finish()
    assert_same_bits(read_buffer(objects.context, shared.name, nbytes, "u1"), data)


@pytest.mark.parametrize("nbytes", [19, 300_000])
def test_a_write_lands_after_the_host_s_copy(side, objects, keep_gl_busy, nbytes):
    gl, (old, copied, new) = objects.gl, random_array((3, nbytes))
    buffer, source = objects.buffer(old), objects.buffer(copied)
    shared = side.share(buffer)
    keep_gl_busy()
    gl.BindBuffer(GL.COPY_READ_BUFFER, source.name)
    gl.BindBuffer(GL.ARRAY_BUFFER, buffer.name)
    gl.CopyBufferSubData(GL.COPY_READ_BUFFER, GL.ARRAY_BUFFER, 0, 0, nbytes)
    shared.write(new)
    gl.Finish()
    assert_same_bits(buffer.read(), new)


@pytest.mark.parametrize("words", [5, 75_000, (1 << 18) + 1])
@pytest.mark.parametrize("maker", ["host", "host, orphaning", "bridge"])
def test_the_host_s_upload_lands_after_a_slow_kernel(side, objects, words, maker):
    old, new = random_array(4 * words), random_array(4 * words - 1, seed=1)
    shared = side.buffer(words, "u4") if maker == "bridge" else side.share(objects.buffer(old), dtype="u4")
    for _ in range(2):
        if "orphaning" in maker:
            objects.gl.BindBuffer(GL.ARRAY_BUFFER, shared.name)
            objects.gl.BufferData(GL.ARRAY_BUFFER, old.nbytes, old, GL.DYNAMIC_DRAW)
        with shared.acquire() as view:
            increment_slowly(side.bridge, view, turns=500_000)
        upload(objects, shared.name, new)
        objects.gl.Finish()
        assert_same_bits(read_buffer(objects.context, shared.name, new.size, "u1"), new)
