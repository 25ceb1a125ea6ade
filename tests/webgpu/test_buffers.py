"""The program's buffers, with each usage, and those that the bridge makes."""

import numpy as np
import pytest
from support.formats import assert_same_bits, random_array

import gfxbridge as gb

usages = pytest.mark.parametrize("usage", ["COPY_SRC|COPY_DST|VERTEX", "COPY_SRC|STORAGE"], ids=["copies", "storage"])


@usages
@pytest.mark.parametrize("nbytes", [4, 1028, 300_004])
def test_a_buffer_is_flat_bytes(side, objects, nbytes, usage):
    old, new = random_array((2, nbytes))
    buffer = objects.buffer(old, usage)
    with side.share(buffer).acquire() as view:
        assert_same_bits(side.get(view), old)
        side.put(view, new)
    assert_same_bits(buffer.read(), new)


@usages
def test_a_buffer_that_takes_several_dispatches(side, objects, usage, monkeypatch, pytestconfig):
    nbytes = 100 << 20 if pytestconfig.option.gpu else 1000
    if not pytestconfig.option.gpu:
        monkeypatch.setattr("gfxbridge._graphics.wgpu.buffers.PIECE_BYTES", 256)
    contents = random_array(nbytes).copy()
    buffer = objects.buffer(contents, usage)
    shared = side.share(buffer)
    assert_same_bits(side.get(shared.read()), contents)
    contents[3:-2] = ~contents[3:-2]
    shared[3:-2].write(contents[3:-2])
    assert_same_bits(buffer.read(), contents)


def test_a_buffer_that_only_shaders_may_use(side, objects):
    copy = """
    @group(0) @binding(0) var<storage> source: array<u32>;
    @group(0) @binding(1) var<storage, read_write> sink: array<u32>;
    @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) { sink[id.x] = source[id.x]; }
    """
    old, new = random_array((2, 40))
    hidden, witness = objects.buffer(old, "STORAGE"), objects.buffer(old, "STORAGE|COPY_SRC")
    with side.share(hidden).acquire() as view:
        assert_same_bits(side.get(view), old)
        side.put(view, new)
    objects.dispatch(copy, [hidden.handle, witness.handle], 10)
    assert_same_bits(witness.read(), new)


def test_a_buffer_that_can_only_be_written(side, objects):
    buffer, new = objects.device.create_buffer(size=40, usage="COPY_DST|MAP_READ"), random_array(40)
    side.share(buffer).write(new)
    buffer.map_sync("READ")
    assert buffer.read_mapped().tobytes() == new.tobytes()


@pytest.mark.parametrize("nbytes", [1, 19, 400])
def test_a_new_buffer(side, objects, nbytes):
    shared, queue = side.buffer(nbytes, "u1"), objects.device.queue
    first, second = random_array((2, shared.resource.size))
    assert shared.route.copies == ("none" if side.route == "external" else "host")
    assert not any(queue.read_buffer(shared.resource))
    queue.write_buffer(shared.resource, 0, first)
    with shared.acquire() as view:
        assert_same_bits(side.get(view), first[:nbytes])
        side.put(view, second[:nbytes])
    assert queue.read_buffer(shared.resource)[:nbytes] == second[:nbytes].tobytes()


def test_wgpu_does_not_zero_a_new_buffer_on_top_of_the_first_write(side, objects):
    shared, data = side.buffer(1024, "u1"), random_array(1024)
    shared.write(data)
    assert_same_bits(objects.behind(shared).read(), data)


def test_a_new_buffer_is_zero_where_an_earlier_one_was_not(side, objects):
    for _ in range(2):
        with side.buffer(1 << 20, "u1") as shared:
            assert not side.get(shared.read()).any()
            shared.write(np.full(1 << 20, 255, "u1"))


def test_a_new_buffer_outlives_its_sharing_while_the_program_has_it(side, objects):
    data = random_array(64)
    with side.buffer(64, "u1") as shared:
        shared.write(data)
        kept = objects.behind(shared)
    assert shared.resource is None
    assert_same_bits(kept.read(), data)
    kept.fill(~data)
    assert_same_bits(kept.read(), ~data)


def test_a_new_buffer_that_is_too_large(side, objects):
    with pytest.raises(gb.OutOfMemoryError, match="past"):
        side.buffer(objects.device.limits["max-buffer-size"] + 4, "u1")
