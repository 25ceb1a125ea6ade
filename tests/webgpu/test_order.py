"""Neither side overtakes the other, and neither waits when it need not."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.formats import assert_same_bits, random_array
from support.slow import increment_slowly

import gfxbridge as gb

on_the_device = pytest.mark.only(lambda case: case.gpu and case.route == "external")
kinds = pytest.mark.parametrize("kind", ["texture", "copied texture", "buffer", "storage buffer", "new buffer"])
SHAPE = (4, 64, 1)


def words(side, objects, kind):
    """A shared resource of zeros, and wgpu's view of it."""
    if kind == "new buffer":
        shared = side.buffer(SHAPE, "u4")
        return shared, objects.behind(shared)
    if kind.endswith("buffer"):
        made = objects.buffer(np.zeros(SHAPE, "u4"), "COPY_SRC|COPY_DST" + "|STORAGE" * (kind != "buffer"))
        return side.share(made, dtype="u4", shape=SHAPE), made
    made = objects.image("R32UI", "2d" if kind == "texture" else "renderbuffer", SHAPE[:2])
    made.fill(np.zeros(SHAPE, "u4"))
    return side.share(made), made


@kinds
def test_the_program_s_upload_lands_after_a_slow_kernel(side, objects, kind):
    shared, made = words(side, objects, kind)
    for seed in range(3):
        with shared.acquire() as view:
            increment_slowly(side.bridge, view, 500_000)
        made.fill(random_array(SHAPE, "u4", seed))
        assert_same_bits(made.read(), random_array(SHAPE, "u4", seed))


@kinds
def test_an_upload_that_is_not_yet_submitted_comes_before_a_write(side, objects, kind):
    shared, made = words(side, objects, kind)
    for seed in range(1, 5):
        made.fill(np.ones(SHAPE, "u4"))
        shared.write(side.device_array(random_array(SHAPE, "u4", seed)))
        assert_same_bits(made.read(), random_array(SHAPE, "u4", seed))


@kinds
def test_the_program_s_upload_does_not_overtake_a_read(side, objects, kind):
    (shared, made), busy = words(side, objects, kind), side.device_array(np.zeros(1, "u4"))
    results = []
    for value in range(1, 5):
        increment_slowly(side.bridge, busy, 500_000)
        results.append(shared.read())
        made.fill(np.full(SHAPE, value, "u4"))
        objects.submit(lambda _: None)
    assert [np.unique(side.get(result)).tolist() for result in results] == [[0], [1], [2], [3]]


@kinds
def test_each_write_is_seen_by_the_copy_after_it_and_no_earlier_one(side, objects, kind, pytestconfig):
    (shared, made), busy = words(side, objects, kind), side.device_array(np.zeros(1, "u4"))
    pictures, obstacle = random_array((6, *SHAPE), "u4"), objects.image("R32UI", extents=(8, 8))
    film = objects.buffer(np.zeros_like(pictures))

    def copy(encoder, offset):
        if kind.endswith("buffer"):
            encoder.copy_buffer_to_buffer(made.handle, 0, film.handle, offset, pictures[0].nbytes)
        else:
            target = {"buffer": film.handle, "offset": offset, "bytes_per_row": 256}
            encoder.copy_texture_to_buffer(made.place, target, made.texture.size)

    for n, array in enumerate([side.device_array(picture) for picture in pictures]):
        increment_slowly(side.bridge, busy, 100_000)
        shared.write(array)
        obstacle.fill_slowly(n, gpu=pytestconfig.option.gpu)
        objects.submit(lambda encoder, n=n: copy(encoder, n * pictures[0].nbytes))
    assert_same_bits(film.read(), pictures)


def test_both_sides_count_in_one_buffer_with_no_wait_between_frames(side, objects):
    count = """
    @group(0) @binding(0) var<storage, read_write> words: array<u32>;
    @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) { words[id.x] *= 3; }
    """
    shared, expected = side.buffer(16, "u4"), 0
    for _ in range(12):
        with shared.acquire() as view:
            increment_slowly(side.bridge, view, 50_000)
        objects.dispatch(count, [shared.resource], 16)
        expected = (expected + 1) * 3
    assert (objects.behind(shared).read() == expected).all()


@pytest.mark.only(lambda case: case.gpu or case.route != "external")  # The stand-in's own submissions take no lock.
def test_threads_take_turns_beside_one_that_only_uses_wgpu(side, objects):
    images = [objects.image(seed=seed) for seed in range(3)]

    def frames(image, shared):
        for seed in range(10):
            (shared.write if shared else image.fill)(image.random(seed))
            image.assert_holds(image.random(seed))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(frames, images, [None, *map(side.share, images[1:])]))


@on_the_device
# NVIDIA's OpenCL is ordered by the host, which then waits for the other bridge's kernel itself.
@pytest.mark.only(lambda case: not (case.gpu and case.compute == "opencl"))
def test_a_write_does_not_wait_for_graphics(side, objects):
    """wgpu is held up by another bridge's kernel."""
    image = objects.image()
    shared, array = side.share(image), side.device_array(~image.data)
    shared.write(array)
    side.get(array)
    with gb.connect(objects.device, side.bridge.compute) as other:
        obstacle = other.buffer(1, "u4", route=side.route)
        for turns in (1, 100_000_000):
            with side.apart(), obstacle.acquire() as view:
                increment_slowly(other, view, turns)
        is_drawn = side.bridge._engine.graphics._queue.commands.watch_work()
        shared.write(array)
        side.get(array)  # This waits for the write's kernel.
        assert not is_drawn()
    image.assert_holds(~image.data)


@on_the_device
def test_a_read_does_not_make_graphics_wait_for_a_slow_kernel(side, objects):
    image = objects.image()
    shared, busy, out = side.share(image), side.device_array(np.zeros(1, "u4")), side.device_array(~image.data)
    increment_slowly(side.bridge, busy, 1)
    for _ in range(2):
        shared.read(out)
    side.get(out)
    increment_slowly(side.bridge, busy, 50_000_000)
    is_done = side.watch()
    shared.read(out)
    image.fill(image.random(1))
    image.assert_holds(image.random(1))
    assert not is_done()
    assert_same_bits(side.get(out), image.data)
