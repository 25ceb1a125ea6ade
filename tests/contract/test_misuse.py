"""Misuse raises and loses nothing. Objects may be closed in any order, anywhere, or never."""

import gc
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import enums as GL
from support.formats import FORMATS, assert_same_bits, random_array
from support.objects import Objects
from support.slow import draw_slowly, increment_slowly
from support.trips import assert_every_use_raises, round_trip

import gfxbridge as gb

KINDS = ["2d", "renderbuffer", "buffer-texture", "buffer"]


def make(objects, kind):
    return objects.buffer(random_array(64)) if kind == "buffer" else objects.image(target=kind)


def on_another_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def test_double_acquire(side, objects):
    image = objects.image()
    shared = side.share(image)
    with shared.acquire() as view:
        assert_every_use_raises(shared, gb.OwnershipError, "already acquired")
        side.put(view, ~image.data)
    image.assert_holds(~image.data)


@pytest.mark.parametrize("fault", ["twice", "held", "closed", "deleted"])
def test_a_batch_is_acquired_whole_or_not_at_all(side, objects, fault):
    image, other = objects.image(), objects.image()
    good, bad = side.share(image), side.share(other)
    block = bad.acquire()
    {"held": block.__enter__, "closed": bad.close, "deleted": other.delete, "twice": int}[fault]()
    with pytest.raises(gb.InteropError, match=fault if fault != "held" else "already"):
        side.bridge.acquire(good, good if fault == "twice" else bad).__enter__()
    round_trip(side, image, good)


@pytest.mark.parametrize("kind", KINDS)
def test_a_deleted_resource(side, objects, kind):
    resource = make(objects, kind)
    shared = side.share(resource)
    shared.read()
    resource.delete()
    assert_every_use_raises(shared, gb.ResourceError, "deleted")


@pytest.mark.only(lambda case: case.route != "native" or case.kind != "buffer")
@pytest.mark.parametrize("kind", KINDS)
def test_a_resource_deleted_under_a_running_kernel(side, objects, kind):
    resource = objects.buffer(random_array(1 << 20)) if kind == "buffer" else objects.image("R32UI", kind)
    with pytest.raises(gb.ResourceError, match="deleted"), side.share(resource, dtype="u4").acquire() as view:
        increment_slowly(side.bridge, view)
        resource.delete()


@pytest.mark.parametrize("change", ["texture", "format", "renderbuffer", "buffer"])
def test_a_resized_resource(side, objects, change):
    resource = make(objects, {"texture": "2d", "format": "2d"}.get(change, change))
    shared = side.share(resource)
    if change == "buffer":
        objects.gl.BufferData(GL.ARRAY_BUFFER, 32, None, GL.DYNAMIC_DRAW)
    elif change == "format":
        resource.define(resource.extents, pixels=FORMATS["R32F"])
    else:
        resource.define(resource.extents[::-1])
    assert_every_use_raises(shared, gb.ResourceError, "resized.*Share it again")


def test_a_buffer_that_the_host_has_mapped(side, objects):
    buffer = make(objects, "buffer")
    shared = side.share(buffer)
    buffer.map(GL.MAP_READ_BIT)
    assert_every_use_raises(shared, gb.ResourceError, "glUnmapBuffer")
    objects.gl.UnmapBuffer(GL.ARRAY_BUFFER)
    assert_same_bits(side.get(shared.read()), buffer.read())


def test_the_wrong_thread(side, objects):
    image = objects.image()
    shared = side.share(image)
    on_another_thread(lambda: assert_every_use_raises(shared, gb.ContextError, "No GL context"))
    round_trip(side, image, shared)


@pytest.mark.parametrize("same_share_group", [False, True])
def test_the_wrong_context(side, objects, context, same_share_group):
    image = objects.image()
    shared = side.share(image)
    with context.another(shared=same_share_group):
        assert_every_use_raises(shared, gb.ContextError, "Another GL context")
    context.make_current()
    round_trip(side, image, shared)


def test_a_block_that_ends_with_no_context_is_handed_back_later(side, objects, context):
    image = objects.image()
    shared = side.share(image)
    with pytest.raises(gb.ContextError), shared.acquire() as view:
        side.put(view, ~image.data)
        context.release()
    context.make_current()
    assert_same_bits(side.get(shared.read()), ~image.data)
    image.assert_holds(~image.data)


def test_an_abandoned_block_that_ends_with_no_context_stores_nothing(side, objects, context):
    image = objects.image()
    shared = side.share(image)
    with pytest.raises(KeyError), shared.acquire(discard=True) as view:
        side.put(view, ~image.data[:1])
        context.release()
        raise KeyError
    context.make_current()
    assert_same_bits(side.get(shared.read()), image.data)


def test_a_destroyed_context_is_not_mistaken_for_its_successor(context):
    with context.another() as first:
        shared = gb.connect(compute="cpu").share(Objects(first).image().handle)
    with context.another() as second:
        image = Objects(second).image()
        assert_every_use_raises(shared, gb.ContextError, "context")
        shared.close()
        image.assert_holds(image.data)


def test_a_view_kept_past_its_block(side, objects):
    image = objects.image()
    with side.share(image).acquire() as view:
        pass
    with pytest.raises(ValueError if side.bridge.compute == "cpu" else gb.OwnershipError):
        side.put(view, ~image.data)
    image.assert_holds(image.data)


def test_closing_on_another_thread(side, objects):
    earlier, shared = side.share(objects.image()), side.buffer(16, "u1")
    name = shared.name
    on_another_thread(shared.close)
    assert_every_use_raises(shared, gb.OwnershipError, "closed")
    with earlier.acquire():
        assert not objects.gl.IsBuffer(name)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
@pytest.mark.parametrize("how", ["close", "collect"])
def test_everything_is_freed_in_any_order(objects, order, how):
    image, bridge = objects.image(target="renderbuffer"), gb.connect(compute="opencl")
    parts = dict(enumerate([bridge, bridge.buffer(16, "u1"), bridge.share(image.handle)]))
    name = parts[1].name
    parts[2].write(~image.data)
    del bridge
    for index in order:
        if how == "close":
            parts[index].close()
            parts[index].close()
        del parts[index]
    assert not objects.gl.IsBuffer(name) or (gc.collect() and not objects.gl.IsBuffer(name))
    image.assert_holds(~image.data)


def test_a_kernel_that_never_ends_meets_the_deadline(objects):
    import pyopencl as cl

    image = objects.image()
    with gb.connect(compute="opencl", timeout=0.5) as bridge:
        shared, gate = bridge.share(image.handle, route="staged"), cl.UserEvent(bridge.context)
        try:
            with pytest.raises(gb.DeadlineError, match="timeout="), shared.acquire():
                cl.enqueue_barrier(bridge.queue, wait_for=[gate])
        finally:
            gate.set_status(cl.command_execution_status.COMPLETE)
        bridge.queue.finish()
        image.assert_holds(image.data)
        assert_same_bits(shared.read().get(), image.data)


@pytest.mark.only(lambda case: case.gpu)
def test_a_slow_shader_meets_the_deadline(objects):
    image = objects.image("R32UI", extents=(512, 512))
    with gb.connect(compute="cpu", timeout=1e-4) as bridge:
        shared = bridge.share(image.handle)
        draw_slowly(objects, image, 1, gpu=True)
        with pytest.raises(gb.DeadlineError, match="Graphics work"):
            shared.read()
