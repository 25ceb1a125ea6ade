"""The CUDA stand-in catches the mistakes that it is there to catch, and plays drivers that we lack."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from cuda.bindings import driver as cu
from support import cuda_standin, raw_cuda
from support.raw_cuda import CUDAError, call
from support.slow import CUDA_SOURCE

import gfxbridge as gb

pytestmark = pytest.mark.only(lambda case: case.side_name == "cuda-native" and not case.gpu)


@pytest.fixture(autouse=True)
def state(side):
    yield cuda_standin.load()
    cuda_standin.load().fault = 0


def on(stream, array):
    return SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__ | {"stream": stream})


@pytest.mark.parametrize("blocking", [False, True])
def test_work_that_nothing_waits_for_has_not_run(blocking):
    array = raw_cuda.Array(np.array([5], "u4"))
    assert raw_cuda.get(array) == 5
    elsewhere = on(raw_cuda.new_stream(blocking=blocking), array)
    raw_cuda.launch(CUDA_SOURCE, "slow", elsewhere, 1, 0)
    assert raw_cuda.get(array) == (6 if blocking else 5)
    assert raw_cuda.get(elsewhere) == 6


@pytest.mark.parametrize(("start", "words", "error"), [(0, 3, "ILLEGAL_ADDRESS"), (1, 1, "MISALIGNED_ADDRESS")])
def test_a_kernel_s_bad_access_is_an_error(start, words, error):
    array = raw_cuda.Array(np.zeros(8, "u1"))
    raw_cuda.launch(CUDA_SOURCE, "slow", array[start:], words, 0)
    with pytest.raises(CUDAError, match=error):
        raw_cuda.get(array)
    cuda_standin.load().fault = 0


def test_a_registered_buffer_has_rules(objects, context):
    buffer = objects.buffer(np.arange(4, dtype="u1"))
    resource = call(cu.cuGraphicsGLRegisterBuffer, buffer.name, 0)
    handle = ctypes.c_void_p(int(resource))
    turn = 1, ctypes.addressof(handle), 0
    assert cu.cuGraphicsMapResources(*turn)[0].name == "CUDA_ERROR_INVALID_CONTEXT"
    with context.another(), pytest.raises(CUDAError, match="GRAPHICS_CONTEXT"):
        call(cu.cuGraphicsMapResources, *turn)
    context.make_current()

    call(cu.cuGraphicsMapResources, *turn)
    with pytest.raises(CUDAError, match="ALREADY_MAPPED"):
        call(cu.cuGraphicsMapResources, *turn)
    assert buffer.read().tolist() != [0, 1, 2, 3]
    address, _ = call(cu.cuGraphicsResourceGetMappedPointer, resource)
    call(cu.cuMemsetD8Async, address, 9, 2, 0)
    call(cu.cuGraphicsUnmapResources, *turn)
    assert buffer.read().tolist() == [9, 9, 2, 3]

    with pytest.raises(CUDAError, match="NOT_MAPPED"):
        call(cu.cuGraphicsUnmapResources, *turn)
    with pytest.raises(CUDAError, match="INVALID_VALUE"):
        call(cu.cuMemsetD8Async, address, 9, 2, 0)
    call(cu.cuGraphicsUnregisterResource, resource)


def test_the_external_route_is_ordered_by_semaphores_that_must_alternate(objects, monkeypatch):
    image = objects.image()
    with gb.connect(compute="cuda") as bridge:
        shared = bridge.share(image.handle, route="external")
        monkeypatch.setattr(cu, "cuWaitExternalSemaphoresAsync", lambda *_: (0,))
        with pytest.raises(gb.DeviceLostError):
            for _ in range(4):
                shared.write(image.data)
        cuda_standin.load().fault = 0


def test_the_legacy_stream_spoils_a_blocking_stream_s_capture():
    array = raw_cuda.Array(np.zeros(1, "u1"))
    with (
        pytest.raises(CUDAError, match="INVALIDATED"),
        raw_cuda.capture(raw_cuda.new_stream(blocking=True)),
        pytest.raises(CUDAError, match="IMPLICIT"),
    ):
        raw_cuda.put(array, np.ones(1, "u1"))


def test_a_driver_older_than_the_bindings_is_named_with_the_way_out(state, monkeypatch):
    monkeypatch.setattr(state, "version", 12040)
    with pytest.raises(gb.UnavailableError, match=r"up to 12\.4.* 580 or later.*pip install '\.\[cuda12\]'"):
        gb.connect(compute="cuda")


def test_a_framework_s_captured_stream_is_refused_whatever_stream_is_given(side, objects, monkeypatch):
    shared, stream = side.share(objects.image()), raw_cuda.new_stream()
    cuda = SimpleNamespace(get_current_stream=lambda _: SimpleNamespace(ptr=stream))
    cuda.runtime = SimpleNamespace(is_hip=False)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    for given in None, raw_cuda.new_stream():
        with raw_cuda.capture(stream), pytest.raises(gb.OwnershipError, match="captured"):
            shared.read(stream=given)


def test_nothing_of_a_build_for_rocm_reaches_cuda(side, objects, monkeypatch):
    """The stand-in would refuse HIP's stream, and HIP's memory."""
    image, hip_stream = objects.image(), (ctypes.c_int * 64)()
    pointer = ctypes.addressof(hip_stream)

    class HIPArray:
        device, data = SimpleNamespace(id=0), SimpleNamespace(ptr=pointer)
        get = image.data.__invert__

    cuda = SimpleNamespace(get_current_stream=lambda _: SimpleNamespace(ptr=pointer))
    cuda.runtime = SimpleNamespace(is_hip=True)
    torch = SimpleNamespace(version=SimpleNamespace(hip="6.4"), cuda=SimpleNamespace(is_initialized=lambda: True))
    torch._C = SimpleNamespace(_cuda_getCurrentRawStream=lambda _: pointer)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda, ndarray=HIPArray))
    monkeypatch.setitem(sys.modules, "torch", torch)
    shared = side.share(image)
    shared.write(HIPArray())
    image.assert_holds(~image.data)
    with shared.acquire() as view:
        side.put(view, image.data)
    image.assert_holds(image.data)
