"""The promises, on every Direct3D version."""

import ctypes
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import comtypes
import numpy as np
import pyopencl as cl
import pytest

import gfxbridge as gb
from windows.cases import TESTS, assert_round_trip, on, python
from windows.direct3d import noise, references, release, same


def test_bytes_cross_both_ways(device, side):
    assert_round_trip(side, device.texture((33, 61)))


def test_each_frame_sees_the_last_ones_work(device, side):
    texture = device.texture()
    shared = side.share(texture)
    for frame in range(3):
        drawn, computed = noise(shared.shape, seed=frame), noise(shared.shape, seed=frame + 10)
        texture.fill(drawn)
        with shared.acquire() as view:
            assert same(side.get(view), drawn)
            side.put(view, computed)
        assert same(texture.read(), computed)


def test_a_slice_keeps_its_frame(device, side):
    texture, history = device.texture((8, 64)), []  # Rows with no padding can be worked on in Direct3D's own memory.
    shared = side.share(texture)
    for frame in range(3):
        texture.fill(noise(shared.shape, seed=frame))
        with shared.acquire() as view:
            history.append(view[1:])
            side.put(view, row := noise((1, *shared.shape[1:]), seed=9))
        assert same(texture.read(), np.concatenate([row, noise(shared.shape, seed=frame)[1:]]))
    shared.close()
    for frame, kept in enumerate(history):
        assert same(side.get(kept), noise(shared.shape, seed=frame)[1:])


@on("d3d9", "d3d10", "d3d11")
def test_access_says_what_comes_back(device, side):
    texture = device.texture()
    with side.share(texture, access="w").acquire() as view:
        side.put(view, np.zeros((2, 7, 4), "u1"))
    texture.data[:2] = 0
    assert same(texture.read(), texture.data)
    with pytest.raises(gb.OwnershipError):
        side.share(texture, access="r").write(noise((5, 7, 4), seed=1))
    with side.share(texture).acquire(discard=True) as view:
        side.put(view, noise((5, 7, 4), seed=2))
    assert same(texture.read(), noise((5, 7, 4), seed=2))


@on("d3d9", "d3d11")
def test_a_kernel_needs_no_finish(device):
    texture = device.texture((64, 33))
    with gb.connect(device.handle, "opencl") as bridge:
        source = "kernel void invert(global uchar *p) { p[get_global_id(0)] ^= 255; }"
        invert = cl.Program(bridge.context, source).build().invert
        with bridge.share(texture.handle).acquire() as view:
            invert(bridge.queue, (view.size,), None, view.data)
        assert same(texture.read(), ~texture.data)


def test_a_texture_can_be_an_opencl_image(device):
    texture, seen, fresh = device.texture(), np.empty((5, 7, 4), "u1"), noise((5, 7, 4), seed=3)
    with gb.connect(device.handle, "opencl") as bridge, bridge.share(texture.handle, image=True).acquire() as image:
        cl.enqueue_copy(bridge.queue, seen, image, origin=(0, 0), region=(7, 5))
        cl.enqueue_copy(bridge.queue, image, fresh, origin=(0, 0), region=(7, 5))
    assert same(seen, texture.data)
    assert same(texture.read(), fresh)


def test_a_callers_own_queue_works(device):
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue, texture = cl.CommandQueue(context), device.texture()
    with gb.connect(device.handle, queue) as bridge, bridge.share(texture.handle).acquire() as view:
        assert view.context == context
        assert same(view.get(), texture.data)


def test_a_list_is_one_array(device, bridge):
    first, second = device.texture(), device.texture()
    second.fill(~first.data)
    assert same(bridge.share([first.handle, second.handle]).read(), np.stack([first.data, ~first.data]))


def test_an_exception_hands_the_resource_back(device, bridge):
    texture = device.texture()
    shared = bridge.share(texture.handle)
    with pytest.raises(KeyError), shared.acquire():
        with pytest.raises(gb.OwnershipError, match="already acquired"):
            shared.acquire().__enter__()
        raise KeyError
    assert same(shared.read(), texture.data)


def test_sharing_holds_exactly_one_reference(device, bridge):
    texture = device.texture()
    shared = bridge.share(texture.handle)
    counts = references(texture.pointer), references(device.pointer)
    assert counts[0] == 2
    for _ in range(3):
        shared.write(shared.read())
    assert references(texture.pointer) == 2
    shared.close()
    shared.close()
    assert references(texture.pointer) == 1


def test_a_resource_outlives_its_owners_reference(device, bridge):
    texture = device.texture()
    shared = bridge.share(texture.handle)
    release(device.made.pop())
    assert same(shared.read(), texture.data)


def test_collection_releases_everything(device):
    texture = device.texture()
    gb.connect(device.handle, "opencl").share(texture.handle).read()
    gc.collect()
    assert references(texture.pointer) == 1


@pytest.mark.parametrize("wrap", [np.uint64, ctypes.c_void_p, lambda p: ctypes.cast(p, ctypes.POINTER(ctypes.c_int))])
@on("d3d11")
def test_pointers_of_any_type(device, wrap):
    texture = device.texture()
    with gb.connect(gb.d3d11.Device(wrap(device.pointer)), "cpu") as bridge:
        assert same(bridge.share(gb.d3d11.Texture2D(wrap(texture.pointer))).read(), texture.data)


@on("d3d11")
def test_a_comtypes_pointer_lives_as_long_as_its_handle(device, bridge):
    texture = device.texture()
    pointer = ctypes.POINTER(comtypes.IUnknown).from_buffer_copy(ctypes.c_void_p(texture.pointer))
    pointer.AddRef()
    handle = gb.d3d11.Texture2D(pointer)
    del pointer
    assert references(texture.pointer) == 2
    with bridge.share(handle) as shared:
        assert same(shared.read(), texture.data)


def test_bridges_on_several_threads_take_turns_with_one_device(device):
    textures = [device.texture() for _ in range(3)]

    def count_up(texture):
        with gb.connect(device.handle, "cpu") as bridge:
            shared = bridge.share(texture.handle)
            for _ in range(10):
                with shared.acquire() as view:
                    view += 1

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(count_up, textures))
    assert all(same(texture.read(), texture.data + 10) for texture in textures)


@on("d3d9")
def test_a_single_threaded_device_is_released_only_by_its_thread(device):
    lone = type(device)(flags=0)
    texture = lone.texture()
    with gb.connect(lone.handle, "cpu") as bridge:
        closer = threading.Thread(target=bridge.share(texture.handle).close)
        closer.start()
        closer.join()
        assert references(texture.pointer) == 2
    lone.close()


def test_a_program_that_closes_nothing_keeps_its_exit_status():
    script = (
        "import gfxbridge as gb, sys; from windows.direct3d import Direct3D11; device = Direct3D11()\n"
        "block = gb.connect(device.handle, 'opencl').share(device.texture().handle).acquire()\n"
        "block.__enter__(); sys.exit(7)"
    )
    python("-c", script, status=7)


def test_the_example():
    output = python(TESTS.parent / "examples" / "d3d11_frame.py")
    assert "(3, 360, 641) float32" in output
    assert "[1.0, 0.4, 0.2]" in output


def test_the_benchmark_gets_right_pixels_and_creates_nothing_per_frame():
    output = python(TESTS.parent / "benchmarks" / "direct3d.py", "--seconds", "0.01", "--size", "61", "33")
    assert "created during the frames: 0 Direct3D and 0 OpenCL objects" in output
