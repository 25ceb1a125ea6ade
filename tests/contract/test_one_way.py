"""Writes and reads that go one way keep every promise on order, however they are mixed."""

import itertools

import numpy as np
import pytest
from support import enums as GL
from support import state
from support.formats import assert_same_bits
from support.slow import draw_slowly, increment_slowly

import gfxbridge as gb

SYNC_GPU_COMMANDS_COMPLETE, TIMEOUT_EXPIRED = 0x9117, 0x911B
on_the_device = pytest.mark.only(lambda case: case.gpu and case.route in ("native", "external"))


@pytest.fixture
def image(objects):
    return objects.image("R32UI", extents=(256, 256))


def test_every_three_steps_in_a_row(side, objects, image, pytestconfig):
    """Each step leaves its work running. Results are looked at only at the end, so that nothing waits in between."""
    shared, busy = side.share(image), side.device_array(np.zeros(1, "u4"))
    other, results = side.share(objects.image("R32UI")), []
    level = 0

    def fill(value):
        array = side.device_array(np.full(image.shape, value, "u4"))
        increment_slowly(side.bridge, busy, 20_000)
        return array

    def write(value):
        shared.write(fill(value))
        return value

    def discard(value):
        with shared.acquire(discard=True) as view:
            side.put(view, np.full(image.shape, value - 1, "u4"))
            increment_slowly(side.bridge, view, 20_000)
        return value

    def read(_):
        increment_slowly(side.bridge, busy, 20_000)
        results.append((shared.read(), level))
        return level

    def read_in_a_batch(_):
        results.append((side.bridge.read(other, shared)[1], level))
        return level

    def acquire(_):
        with shared.acquire() as view:
            increment_slowly(side.bridge, view, 20_000)
        return level + 1

    def draw(value):
        draw_slowly(objects, image, value, gpu=False)
        return value

    level = write(0)
    # Each three of them occur together once in this cycle.
    steps = write, discard, read, read_in_a_batch, acquire, *[draw] * pytestconfig.option.gpu
    for number, index in enumerate(de_bruijn(len(steps), 3), 1):
        level = steps[index](10 * number)
    assert (image.read() == level).all()
    assert [np.unique(side.get(result)).tolist() for result, _ in results] == [[value] for _, value in results]


def de_bruijn(count, length):
    """The greedy construction: always the largest symbol that makes a new window."""
    sequence, seen = [0] * length, {(0,) * length}
    while fresh := [n for n in range(count) if (*sequence[1 - length :], n) not in seen]:
        sequence.append(fresh[-1])
        seen.add(tuple(sequence[-length:]))
    assert seen == set(itertools.product(range(count), repeat=length))
    return sequence


def test_each_write_is_seen_by_the_draw_after_it_and_no_earlier_one(side, objects):
    gl, image, film = objects.gl, objects.image("R32UI"), objects.buffer(np.zeros((8, 7, 13, 1), "u4"))
    shared, busy = side.share(image), side.device_array(np.zeros(1, "u4"))
    arrays = [side.device_array(image.random(n)) for n in range(8)]
    objects.framebuffer(image)
    gl.BindBuffer(GL.PIXEL_PACK_BUFFER, film.name)
    for n, array in enumerate(arrays):
        increment_slowly(side.bridge, busy, 100_000)
        shared.write(array)
        gl.ReadPixels(0, 0, 13, 7, GL.RED_INTEGER, GL.UNSIGNED_INT, n * image.data.nbytes)
    gl.BindBuffer(GL.PIXEL_PACK_BUFFER, 0)
    assert_same_bits(film.read(), np.stack([image.random(n) for n in range(8)]))


def test_each_read_sees_its_own_draw_behind_a_slow_kernel(side, objects, image):
    shared, busy = side.share(image), side.device_array(np.zeros(1, "u4"))
    results = []
    for value in range(6):
        draw_slowly(objects, image, value, gpu=False)
        increment_slowly(side.bridge, busy, 1_000_000)
        results.append(shared.read())
    assert [np.unique(side.get(result)).tolist() for result in results] == [[value] for value in range(6)]


@pytest.mark.parametrize("last", ["write", "read"])
def test_closing_one_of_a_batch_leaves_the_other_usable(side, objects, last):
    images = [objects.image(seed=n) for n in range(2)]
    for closed in range(2):
        shared = [side.share(image) for image in images]
        for _ in range(3):
            if last == "read":
                side.bridge.read(*shared)
                continue
            with side.bridge.acquire(*shared, discard=True) as views:
                for view, image in zip(views, images, strict=True):
                    side.put(view, image.data)
        shared.pop(closed).close()
        for _ in range(3):
            assert_same_bits(side.get(shared[0].read()), images[1 - closed].data)
            shared[0].write(images[1 - closed].data)


@on_the_device
# NVIDIA's OpenCL is ordered by the host, which then waits for the other bridge's kernel itself.
@pytest.mark.only(lambda case: not (case.gpu and case.compute == "opencl"))
def test_a_write_does_not_wait_for_graphics(side, objects, image):
    """Graphics is held up by another bridge's kernel. A slow draw would also keep the GPU from running ours."""
    gl, shared, array = objects.gl, side.share(image), side.device_array(image.data)
    shared.write(array)
    side.get(array)
    with gb.connect(compute=side.bridge.compute) as other:
        obstacle = other.buffer(1, "u4", route=side.route)
        for turns in (1, 200_000_000):
            with side.apart(), obstacle.acquire() as view:
                increment_slowly(other, view, turns)
        drawn = gl.FenceSync(SYNC_GPU_COMMANDS_COMPLETE, 0)
        shared.write(array)
        side.get(array)  # This waits for the write's kernel.
        assert gl.ClientWaitSync(drawn, 0, 0) == TIMEOUT_EXPIRED
        gl.DeleteSync(drawn)
    image.assert_holds(image.data)


@on_the_device
def test_a_read_does_not_make_graphics_wait_for_a_slow_kernel(side, objects, image):
    shared, busy, out = side.share(image), side.device_array(np.zeros(1, "u4")), side.device_array(~image.data)
    increment_slowly(side.bridge, busy, 1)
    for _ in range(2):
        shared.read(out)
    side.get(out)
    increment_slowly(side.bridge, busy, 50_000_000)
    is_done = side.watch()
    shared.read(out)
    image.fill(image.random(1))
    objects.gl.Finish()
    assert not is_done()
    assert_same_bits(side.get(out), image.data)


def test_a_replayed_write_notices_what_the_host_changes(side, objects):
    gl, image = objects.gl, objects.image()
    shared, seeds = side.share(image), itertools.count(1)

    def write_often(check=lambda: None):
        for _ in range(6):
            new = image.random(next(seeds))
            check()
            shared.write(new)
        return new

    image.assert_holds(write_often())
    with state.hostile(objects):
        before = state.snapshot(gl)
        new = write_often()
        assert state.snapshot(gl) == before
    image.assert_holds(new)
    before = state.snapshot(gl)
    new = write_often(lambda: gl.unchecked.Enable(1))
    assert [gl.unchecked.GetError(), gl.unchecked.GetError()] == [GL.INVALID_ENUM, 0]
    assert state.snapshot(gl) == before
    image.assert_holds(new)
    # Image units ignore a texture that lacks the mipmaps which its filter needs.
    image.set(GL.TEXTURE_MIN_FILTER, GL.LINEAR_MIPMAP_LINEAR)
    image.assert_holds(write_often())
    image.define((5, 5))
    with pytest.raises(gb.ResourceError, match="resized"):
        shared.write(new)
