"""What is made from a view outlives its block. GL's own readback is the oracle."""

import gc
import threading
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
from support import enums as GL
from support import standins
from support.formats import assert_same_bits, random_array
from support.objects import Objects
from support.sides import copy_image

import gfxbridge as gb
from gfxbridge._graphics.gl.resources import pins

# The stand-in takes a buffer's memory away at each unmap. NVIDIA's driver keeps it while it is registered.
pytestmark = pytest.mark.only(lambda case: case.gpu or case.side_name != "cuda-native")
LARGE = 1 << 24  # words, so that the C library gives freed memory back to the system


def keep(side, view):
    """All of the view's elements, in an array of the compute library's own."""
    if side.bridge.compute != "cuda":
        return view[:]
    if hasattr(side, "watch"):
        import cupy

        return cupy.from_dlpack(view)
    return SimpleNamespace(__cuda_array_interface__=view.__cuda_array_interface__, owner=view)


@pytest.mark.parametrize("access", ["r", "rw"])
@pytest.mark.parametrize("index", [np.s_[:], np.s_[1:4]], ids=["whole", "part"])
def test_each_keeps_its_own_frame(side, objects, access, index):
    image, history = objects.image(), []
    shared = side.share(image, access=access)
    for frame in range(22):
        image.fill(image.random(frame))
        with (shared if index == np.s_[:] else shared[index]).acquire() as view:
            history.append(keep(side, view))
        if frame % 3 == 0:
            assert_same_bits(side.get(shared.read()), image.random(frame))
        if frame % 4 == 0 and access == "rw":
            shared.write(side.device_array(image.random(99)))
    shared.close()
    for frame, kept in enumerate(history):
        assert_same_bits(side.get(kept), image.random(frame)[index])


@pytest.mark.parametrize("discard", [False, True])
def test_a_later_write_to_it_changes_no_frame(side, objects, discard):
    image = objects.image()
    shared = side.share(image)
    for frame in range(9):
        with shared.acquire(discard) as view:
            if frame and not discard:
                assert_same_bits(side.get(view), image.random(frame - 1))
            side.put(view, image.random(frame))
            if frame % 5 < 3:
                kept = keep(side, view)
        side.put(kept, image.random(99))
        image.assert_holds(image.random(frame))


def test_a_sliding_window_allocates_nothing(side, objects):
    image, window, kept_at = objects.image(), deque(maxlen=4), set()
    shared = side.share(image, access="r")
    for frame in range(30):
        image.fill(image.random(frame))
        with shared.acquire() as view:
            window.append(keep(side, view))
            kept_at.add(shared._array.link.memory)
    assert len(kept_at) <= 6
    assert_same_bits(np.stack([side.get(each) for each in window]), np.stack([image.random(n) for n in range(26, 30)]))


def test_a_field_does_not_turn_into_another(side, objects):
    buffer = objects.buffer(np.arange(12, dtype="f4"))
    points = side.share(buffer, dtype=[("x", "f4"), ("y", "f4")])
    with points["x"].acquire() as view:
        x = keep(side, view)
    with points["y"].acquire():
        assert side.get(x).tolist() == [0, 2, 4, 6, 8, 10]


@pytest.mark.only(lambda case: case.compute == "opencl" and case.route != "native")
def test_opencl_s_images_and_sub_buffers(side, objects):
    import pyopencl as cl

    image, queue, images, rows = objects.image(), side.bridge.queue, [], []
    as_image, as_array = side.share(image, image=True), side.share(image)
    for frame in range(3):
        image.fill(image.random(frame))
        with as_image.acquire() as view:
            images.append(view)
        with as_array.acquire() as view:
            rows.append(view.data.get_sub_region(0, image.data[0].nbytes))
    for frame in range(3):
        seen = np.empty_like(image.data)
        cl.enqueue_copy(queue, seen[0], rows[frame])
        assert_same_bits(seen[0], image.random(frame)[0])
        copy_image(queue, images[frame], seen, inward=False)
        assert_same_bits(seen, image.random(frame))


@pytest.mark.only(lambda case: case.compute != "cpu")
def test_an_expired_view_stays_expired(side, objects):
    shared = side.share(objects.image())
    with shared.acquire() as earlier:
        pass
    for _ in range(3):
        with shared.acquire(), pytest.raises(gb.OwnershipError, match="after its `with` block"):
            side.get(earlier)


@pytest.mark.only(lambda case: case.side_name != "opencl-native")  # Its stand-in has one context for life.
@pytest.mark.parametrize("end", ["closed inside", "collected", "new storage", "context destroyed"])
@pytest.mark.parametrize("own", [False, True], ids=["the program's", "the bridge's"])
def test_a_buffer_s_memory_outlives_everything(side, context, pytestconfig, end, own):
    with context.another() as other:
        objects, data = Objects(other), random_array(64, "u4")
        bridge = standins.connect(side.name, other.gl, gpu=pytestconfig.option.gpu)
        buffer = None if own else objects.buffer(np.zeros(LARGE, "u4"))
        shared = (
            bridge.buffer(LARGE, "u4", route=side.route)
            if own
            else bridge.share(buffer.handle, dtype="u4", route=side.route)
        )
        with shared.acquire() as view:
            side.put(kept := keep(side, view), data)
            if end == "closed inside":
                shared.close()
                side.put(kept, data)
        if end == "new storage" and not own:
            other.gl.BindBuffer(GL.ARRAY_BUFFER, buffer.name)
            other.gl.BufferData(GL.ARRAY_BUFFER, 16, None, GL.DYNAMIC_DRAW)
        if end != "context destroyed":
            objects.close()
            del bridge, shared, view
            gc.collect(1)
            other.gl.Finish()
    context.make_current()
    assert_same_bits(side.get(kept)[:64], data)
    side.put(kept, ~data)
    assert_same_bits(side.get(kept)[:64], ~data)


@pytest.mark.only(lambda case: case.side_name == "cpu-mapped" and case.binding == "egl" and not case.gpu)
def test_what_keeps_a_buffer_goes_with_the_last_array(side):
    gc.collect()
    before = set(threading.enumerate())
    with gb.connect(compute="cpu") as bridge, bridge.buffer(16, "u1").acquire() as view:
        kept = view[1:]
    (thread,) = set(threading.enumerate()) - before
    del view, kept
    thread.join(10)
    assert not thread.is_alive()


@pytest.mark.only(lambda case: case.compute == "opencl")
def test_a_read_only_opencl_view_refuses_writes(side, objects):
    buffer = objects.buffer(np.ones(8, "f4"))
    with side.share(buffer, dtype="f4", access="r").acquire() as view:
        for write in lambda: view.__imul__(3), lambda: view[2:].fill(0), lambda: view.set(np.zeros(8, "f4")):
            with pytest.raises(gb.OwnershipError, match="read-only"):
                write()
        double = view * 2
        double += 1
        assert double.get().tolist() == [3] * 8
    assert buffer.read().tolist() == [1] * 8


@pytest.mark.only(lambda case: case.route == "mapped" and case.binding != "egl")
@pytest.mark.parametrize("require", [None, "none"])
def test_no_hidden_context_stands_on_a_display_that_may_close(side, objects, require):
    before = set(threading.enumerate())
    shared = side.share(objects.buffer(np.ones(8, "f4")), require=require)
    with shared.acquire() as view:
        kept = keep(side, view)
    assert shared.route.copies == (require or "host")
    assert set(threading.enumerate()) <= before
    del kept


@pytest.mark.only(lambda case: case.route == "mapped" and case.binding == "egl" and not case.gpu)
@pytest.mark.parametrize("end", ["interrupted", "in another context"])
def test_a_buffer_is_kept_however_its_block_ends(side, context, monkeypatch, end):
    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    objects = Objects(context)
    shared = side.share(objects.buffer(np.ones(LARGE, "u4")), dtype="u4")
    assert shared.route.copies == "none"
    with context.another() as other:
        context.make_current()
        with pytest.raises((KeyboardInterrupt, gb.ContextError)), shared.acquire() as view:
            kept = keep(side, view)
            monkeypatch.setattr(pins, "pin", interrupt) if end == "interrupted" else other.make_current()
    context.make_current()
    shared.close()
    objects.close()
    context.gl.Finish()
    assert side.get(kept).all()


@pytest.mark.only(lambda case: case.compute == "opencl" and case.route in ("mapped", "staged"))
@pytest.mark.parametrize("is_blocking", [True, False])
def test_opencl_s_host_mappings(side, objects, is_blocking):
    image, rows = objects.image(), []
    shared = side.share(image)
    for frame in range(3):
        image.fill(image.random(frame))
        with shared.acquire() as view:
            mapped = view[1:].map_to_host(is_blocking=is_blocking)
            rows.append((mapped if is_blocking else mapped[0])[0])
            del mapped
    for frame, row in enumerate(rows):
        assert_same_bits(row, image.random(frame)[1])


@pytest.mark.parametrize("writes", [True, False], ids=["write", "read"])
@pytest.mark.parametrize("count", [1 << 16, 60000], ids=["whole", "part"])
@pytest.mark.parametrize("source", ["itself", "another share", "a read-only share", "a closed share"])
def test_a_buffer_is_copied_to_and_from_what_was_kept_of_it(side, objects, writes, count, source):
    data = np.arange(1 << 16, dtype="f4")
    if source == "itself":
        shared = other = side.buffer(len(data), "f4")
        shared.write(data)
    else:
        buffer, access = objects.buffer(data), "r" if writes and source == "a read-only share" else "rw"
        shared, other = side.share(buffer, dtype="f4"), side.share(buffer, dtype="f4", access=access)
    with other.acquire() as view:
        kept = keep(side, view)
    if source == "a closed share":
        other.close()
    if isinstance(kept, SimpleNamespace):
        whole = kept.__cuda_array_interface__
        last = {"data": (whole["data"][0] + data.nbytes - 4, False), "strides": (-4,), "shape": (count,)}
        backwards = SimpleNamespace(__cuda_array_interface__=whole | last)
    else:
        backwards = kept[::-1][:count]
    part = shared if count == len(data) else shared[:count]
    if writes:
        part.write(backwards)
        assert_same_bits(side.get(shared.read())[:count], data[::-1][:count])
    else:
        part.read(out=backwards)
        assert_same_bits(side.get(kept)[::-1][:count], data[:count])


def test_a_buffer_is_written_from_a_host_array_that_another_bridge_kept(side, objects):
    data = np.arange(1 << 16, dtype="f4")
    buffer, count = objects.buffer(data), len(data) - 64
    with gb.connect(compute="cpu") as other, other.share(buffer.handle, dtype="f4").acquire() as view:
        kept = view[64:]
    shared, expected = side.share(buffer, dtype="f4"), kept.copy()
    shared[:count].write(kept)
    assert_same_bits(side.get(shared.read())[:count], expected)


@pytest.mark.parametrize("access", ["r", "rw"])
def test_the_memory_of_dropped_pictures_is_freed(side, objects, access):
    image, history = objects.image(), []
    shared = side.share(image, access=access)
    for frame in range(32):
        image.fill(image.random(frame))
        with shared.acquire() as view:
            assert_same_bits(side.get(view), image.random(frame))
            if frame < 8:
                history.append(keep(side, view))
        if frame == 8:
            del history[1:]
    link = shared._array.link
    assert len(getattr(link, "turns", None) or link.buffers) <= 3
    assert_same_bits(side.get(history[0]), image.random(0))


def test_only_a_part_at_the_start_goes_on_being_the_buffer(side):
    shared, kept = side.buffer(8, "f4"), []
    for part in shared[:4], shared[4:]:
        with part.acquire() as view:
            kept.append(keep(side, view))
    shared.write(np.ones(8, "f4"))
    assert [side.get(each).tolist() for each in kept] == [[shared.route.copies == "none"] * 4, [0] * 4]
