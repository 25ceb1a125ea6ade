"""A program's own CUDA context, its graph captures on other threads, and arrays that have only DLPack."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from support import raw_cuda
from support.formats import assert_same_bits
from support.slow import CUDA_SOURCE

import gfxbridge as gb

pytestmark = pytest.mark.only(lambda case: case.compute == "cuda")


@contextmanager
def own_context(monkeypatch):
    """As `pycuda.autoinit` makes one. The test's own CUDA calls run in it."""
    from cuda.bindings import driver as cu

    driver, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert not driver.cuCtxCreate_v2(ctypes.byref(handle), 0, 0)
    with monkeypatch.context() as patch:
        patch.setattr(raw_cuda, "_context", lambda: cu.CUcontext(handle.value))
        patch.setattr(raw_cuda, "_kernel", raw_cuda._kernel.__wrapped__)
        try:
            yield
        finally:
            assert not driver.cuCtxDestroy_v2(handle)


def test_kernels_of_the_program_s_own_context(side, objects, monkeypatch):
    image = objects.image("R32UI")
    for turn in 1, 2:
        with own_context(monkeypatch):
            bridge = gb.connect(compute="cuda")
            shared = bridge.share(image.handle, route=side.route)
            with shared.acquire() as view:
                raw_cuda.launch(CUDA_SOURCE, "slow", view, image.data.size, 0)
            image.assert_holds(image.data + turn)
            result = shared.read(flip=True)
            assert_same_bits(raw_cuda.get(result), image.data[::-1] + turn)
        with pytest.raises(gb.ContextError, match="CUDA context was destroyed"):
            shared.read()
        del result, view
        bridge.close()
        gc.collect()


def test_a_context_that_came_after_connect_is_named(side, objects, monkeypatch):
    image = objects.image()
    shared = side.share(image)
    with own_context(monkeypatch):
        for use in shared.read, shared.acquire().__enter__:
            with pytest.raises(gb.ContextError, match="Another CUDA context is current"):
                use()
        shared.write(image.random(1))
    image.assert_holds(image.random(1))


@pytest.mark.parametrize("mode", ["GLOBAL", "THREAD_LOCAL"])
def test_another_thread_s_capture_outlives_our_reads(side, objects, mode):
    image, stream = objects.image(), raw_cuda.new_stream()
    shared, capture = side.share(image), raw_cuda.capture(stream, mode)
    for _ in range(3):
        shared.read()
    with ThreadPoolExecutor(1) as other:
        other.submit(capture.__enter__).result()
        try:
            for _ in range(70):
                result = shared.read()
        finally:
            other.submit(capture.__exit__, None, None, None).result()
    assert_same_bits(result.get(), image.data)


def test_a_capture_outlives_what_is_dropped_in_it_after_close(side, objects):
    with gb.connect(compute="cuda") as bridge:
        shared = bridge.share(objects.image().handle, route=side.route)
        dropped = [shared.read()]
        with shared.acquire() as view:
            dropped.append(view.__dlpack__())
    with raw_cuda.capture(raw_cuda.new_stream()):
        dropped.clear()


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_an_owner_on_a_stream_that_we_cannot_know_does_not_overtake_us(side, objects):
    image, busy = objects.image("R32UI"), raw_cuda.Array(np.zeros(1, "u4"))
    shared, stream = side.share(image), raw_cuda.new_stream()
    array = shared.read()
    owners = type("Owner", (), {"__cuda_array_interface__": array.__cuda_array_interface__ | {"stream": stream}})()
    for turn in 1, 2:  # The first compiles kernels, which waits.
        raw_cuda.launch(CUDA_SOURCE, "slow", busy, 1, 5_000_000)
        shared.write(OnlyDLPack(array))
        raw_cuda.launch(CUDA_SOURCE, "slow", owners, image.data.size, 0)
        assert_same_bits(raw_cuda.get(owners), image.data + turn)
        image.assert_holds(image.data + turn - 1)
