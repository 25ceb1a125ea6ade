"""OpenCL images, and contexts and queues that the caller made."""

from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from support import enums as GL
from support.formats import assert_same_bits
from support.sides import copy_image
from support.slow import increment_slowly
from support.trips import where_it_exists

import gfxbridge as gb

on_opencl = pytest.mark.only(lambda case: case.compute == "opencl" and case.route != "native")


@on_opencl
@where_it_exists
@pytest.mark.parametrize("format", ["R8", "RG16F", "RGB8", "RGBA8", "RGBA32UI", "SRGB8_ALPHA8", "DEPTH16", "DEPTH32F"])
@pytest.mark.parametrize("target", ["1d", "1d-array", "2d", "2d-array", "3d", "renderbuffer"])
def test_an_image_holds_the_same_values(side, objects, target, format):
    """A device that lacks a format gives one with more channels."""
    image, queue = objects.image(format, target), side.bridge.queue
    pixels, count = image.format, image.format.channels
    old, new = pixels.encode(image.data), pixels.encode(image.random(1))
    with side.share(image, image=True).acquire() as view:
        held = np.empty((*image.extents, view.get_image_info(cl.image_info.ELEMENT_SIZE) // old.itemsize), old.dtype)
        copy_image(queue, view, held, inward=False)
        assert_same_bits(held[..., :count], old)
        held[..., :count] = new
        copy_image(queue, view, held, inward=True)
    assert_same_bits(image.read_stored(), new)


@on_opencl
def test_the_image_of_a_buffer_texture_follows_orphaning(side, objects):
    image = objects.image(target="buffer-texture")
    shared, unpack = side.share(image, image=True), cl.Program(side.bridge.context, _UNPACK).build().unpack
    for seed in range(1, 4):
        objects.gl.BindBuffer(GL.ARRAY_BUFFER, image.buffer.name)
        # Mesa keeps the storage unless the usage changes.
        usage = (GL.DYNAMIC_DRAW, GL.STATIC_DRAW)[seed % 2]
        objects.gl.BufferData(GL.ARRAY_BUFFER, image.data.nbytes, image.random(seed), usage)
        with shared.acquire() as view:
            held = cl.array.empty(side.bridge.queue, image.shape, "u1")
            unpack(held.queue, (13,), None, view, held.data)
        assert_same_bits(held.get(), image.random(seed))


_UNPACK = """
kernel void unpack(read_only image1d_buffer_t source, global uchar4 *target) {
    target[get_global_id(0)] = convert_uchar4_rte(255.0f * read_imagef(source, (int)get_global_id(0)));
}
"""
_INVERT = """
kernel void invert(read_only image2d_t source, write_only image2d_t target) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(target, at, 1.0f - read_imagef(source, at));
}
"""


@on_opencl
@pytest.mark.parametrize("format", ["RGB8", "RGBA8"])
def test_a_kernel_reads_one_image_and_writes_another(side, objects, format):
    source, target, bridge = objects.image(format), objects.image(format, seed=1), side.bridge
    invert = cl.Program(bridge.context, _INVERT).build().invert
    batch = side.share(source, image=True, access="r"), side.share(target, image=True, access="w")
    with bridge.acquire(*batch) as views:
        invert(bridge.queue, (13, 7), None, *views)
    target.assert_holds(255 - source.data)
    batch[1].write(batch[0].read())
    target.assert_holds(source.data)


@on_opencl
@pytest.mark.only(lambda case: case.gpu or case.route != "external")
@pytest.mark.parametrize("given", ["device", "context", "queue", "out-of-order queue"])
def test_the_caller_s_own(side, objects, given):
    device = side.bridge.queue.device
    context = cl.Context([device])
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE * (given == "out-of-order queue")
    queue = cl.CommandQueue(context, properties=unordered)
    image = objects.image("R32UI")
    with gb.connect(compute={"device": device, "context": context}.get(given, queue)) as bridge:
        assert (bridge.context == context, bridge.queue == queue) == (given != "device", "queue" in given)
        shared = bridge.share(image.handle, route=side.route)
        for turn in (1, 2):
            with shared.acquire() as view:
                increment_slowly(bridge, view)
            image.assert_holds(image.data + turn)
        shared.write(shared.read(flip=True))
        image.assert_holds(image.data[::-1] + 2)
    assert cl.array.to_device(queue, image.data).get().tobytes() == image.data.tobytes()


@on_opencl
def test_an_array_is_ordered_with_its_own_queue(side, objects):
    image, queue = objects.image("R32UI"), cl.CommandQueue(side.bridge.context)
    array, shared = cl.array.to_device(queue, image.data), side.share(image)
    increment_slowly(SimpleNamespace(compute="opencl", context=queue.context, queue=queue), array)
    shared.write(array)
    image.assert_holds(image.data + 1)
    assert_same_bits(shared.read(array, flip=True).get(), image.data[::-1] + 1)


@on_opencl
def test_an_array_in_the_caller_s_misaligned_host_memory(side, objects):
    image, flags = objects.image("RGBA32UI", extents=(8, 256)), cl.mem_flags
    block = np.zeros(image.data.size + 4, "u4")
    host = block[(4 - block.ctypes.data) % 16 // 4 :][: image.data.size]
    data = cl.Buffer(side.bridge.context, flags.READ_WRITE | flags.USE_HOST_PTR, hostbuf=host)
    array, shared = cl.array.Array(side.bridge.queue, image.shape, "u4", data=data), side.share(image)
    assert_same_bits(shared.read(array, flip=True).get(), image.data[::-1])
    shared.write(array, channels="BGRA")
    image.assert_holds(image.data[::-1, :, [2, 1, 0, 3]])


on_any_opencl = pytest.mark.only(lambda case: case.compute == "opencl")


@on_any_opencl
def test_reversed_rows_that_flip_puts_back_stay_inside_their_array(side, objects):
    image = objects.image("R8", extents=(4, 3))
    shared, rows = side.share(image), np.arange(36, dtype="u1").reshape(12, 3, 1)
    array = side.device_array(rows)
    shared.write(array[4:8][::-1], flip=True)
    image.assert_holds(rows[4:8])
    shared.read(array[:4][::-1], flip=True)
    assert_same_bits(array.get(), np.concatenate([rows[4:8], rows[4:]]))


@on_any_opencl
@pytest.mark.parametrize("given", [False, True])
def test_a_result_can_be_waited_for_from_another_queue(side, objects, given):
    image, bridge = objects.image(), side.bridge
    shared, busy = side.share(image), side.device_array(np.zeros(1, "u4"))
    out = side.device_array(~image.data) if given else None
    increment_slowly(bridge, busy)
    result = shared.read(out, flip=True)
    assert result.events
    assert_same_bits(result.get(queue=cl.CommandQueue(bridge.context)), image.data[::-1])


@on_any_opencl
def test_an_array_s_events_do_not_pile_up(side, objects):
    image = objects.image()
    shared, array = side.share(image), cl.array.to_device(cl.CommandQueue(side.bridge.context), image.data)
    for _ in range(20):
        shared.write(array)
        shared.read(array)
    assert len(array.events) == 1
