"""Failures that people report of other libraries, each under the report's number."""

import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from support import enums as GL
from support.desktop import the_desktop
from support.formats import assert_same_bits, random_array
from support.objects import Objects
from support.slow import draw_slowly, increment_slowly
from support.standins import OnAnotherGPU, SharesWithGL

import gfxbridge as gb
from gfxbridge._compute.opencl.api import loader
from reliability import spy
from reliability.ledger import descriptors
from reliability.test_life_cycle import run

without_a_gpu = pytest.mark.only(lambda case: not case.gpu)


def write_and_read(image, shared):
    assert_same_bits(shared.read(np.empty(image.shape, image.dtype)), image.data)
    shared.write(image.random(1))
    image.assert_holds(image.random(1))


def test_pyopencl_117_the_loader_exports_a_call_that_the_driver_lacks(objects):
    assert loader().resolve("clCreateFromGLBuffer")
    image, called = objects.image(), []

    def note(call):
        called.append(call.name)
        return call.proceed()

    with spy.spying(cuda=False), spy.watching(note), gb.connect(compute="opencl") as bridge:
        shared = bridge.share(image.handle)
        write_and_read(image, shared)
    assert "lacks cl_khr_gl_sharing" in shared.route.reason
    assert "clCreateContext" in called and not [name for name in called if "GL" in name]


@without_a_gpu
def test_opencl_sdk_116_graphics_and_compute_are_on_different_gpus(objects):
    image = objects.image()
    with OnAnotherGPU(objects.gl).connect() as bridge:
        shared = bridge.share(image.handle)
        write_and_read(image, shared)
    assert shared.route.name == "staged"
    for part in (objects.gl.text("GetString", GL.RENDERER), OnAnotherGPU.NAME, "put both on one GPU"):
        assert part in shared.route.reason


@without_a_gpu
def test_opencv_26304_the_driver_refuses_one_format(objects):
    images = objects.image("RGBA8"), objects.image("R32F")
    with SharesWithGL(objects.gl, *images, refuses="RGBA8").connect() as bridge:
        batch = [bridge.share(image.handle, image=True) for image in images]
        assert [shared.route.name for shared in batch] == ["mapped", "native"]
        assert "error -39" in batch[0].route.reason
        for image, shared in zip(images, batch, strict=True):
            write_and_read(image, shared)


@without_a_gpu
def test_opencv_22704_the_context_may_be_egl_s_or_glx_s():
    run("both_bindings", "egl", "cpu-mapped", display=the_desktop().display)


@without_a_gpu
def test_mujoco_3245_devices_are_matched_by_uuid_and_not_by_number():
    run("two_devices", "egl", "opencl-staged", POCL_DEVICES="pthread pthread")


@pytest.mark.only(lambda case: case.gpu)
def test_mujoco_3245_a_compute_device_has_an_egl_index(context):
    with gb.connect(compute="opencl") as bridge:
        assert gb.egl_device_index("cuda") == gb.egl_device_index(bridge.queue.device)


def test_pyopencl_805_rgb8_has_three_channels(side, objects):
    image = objects.image("RGB8", extents=(3, 5))
    shared = side.share(image)
    assert shared.shape == (3, 5, 3)
    write_and_read(image, shared)


@pytest.mark.parametrize("samples", [0, 4])
def test_isaacteleop_938_depth_and_multisampled_images(side, objects, samples):
    gl, images = objects.gl, [objects.image(name, "renderbuffer", samples=samples) for name in ("RGBA8", "DEPTH32F")]
    objects.framebuffer(*images)
    gl.ClearBufferfv(GL.COLOR, 0, np.full(4, 0.2, "f4"))
    gl.ClearBufferfv(GL.DEPTH, 0, np.full(1, 0.375, "f4"))
    batch = [side.share(image, access="r") for image in images]
    colour, depth = map(side.get, side.bridge.read(*batch))
    assert (colour == 51).all() and (depth == 0.375).all()
    assert {shared.route.copies for shared in batch} == {"device" if side.route in ("native", "external") else "host"}


def test_opencl_cts_1102_a_flush_is_not_a_finish(side, objects, pytestconfig):
    image = objects.image("R32UI", extents=(256, 256))
    shared = side.share(image, access="r")
    shared.read()
    draw_slowly(objects, image, 33, gpu=pytestconfig.option.gpu)
    assert (side.get(shared.read()) == 33).all()


def test_newton_1413_a_buffer_was_resized(side, objects):
    buffer = objects.buffer(random_array(64))
    shared = side.share(buffer)
    objects.gl.BufferData(GL.ARRAY_BUFFER, 128, random_array(128), GL.DYNAMIC_DRAW)
    with pytest.raises(gb.ResourceError, match="resized from 64 to 128 bytes"):
        shared.read()
    shared.close()
    assert_same_bits(side.get(side.share(buffer).read()), random_array(128))


def test_managedcuda_98_the_thread_has_no_context(side, objects):
    shared = side.share(objects.image())
    with ThreadPoolExecutor(1) as pool, pytest.raises(gb.ContextError, match="No GL context is current on this thread"):
        pool.submit(shared.read).result()


def test_nvdiffrast_30_nothing_is_left_of_a_context(rig, context):
    opened = []
    with rig.audit() as ledger:
        for _ in range(3):
            with context.another() as own, closing(Objects(own)) as objects:
                image = objects.image()
                write_and_read(image, rig.connect(afresh=True).share(image))
                gc.collect()
            opened.append(descriptors())
    assert not ledger.leaks()
    assert not opened[-1] - opened[1]


def test_slangpy_929_closing_waits_for_a_running_kernel(side, objects):
    buffer = objects.buffer(random_array(1 << 18, "u4"))
    shared = side.share(buffer, dtype="u4")
    with shared.acquire() as view:
        increment_slowly(side.bridge, view, 20_000_000)
        shared.close()
        if side.bridge.compute == "cuda":
            import cupy

            assert cupy.cuda.get_current_stream().done
    assert_same_bits(buffer.read(), random_array(1 << 18, "u4") + 1)
