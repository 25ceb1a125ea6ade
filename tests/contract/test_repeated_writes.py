"""A write reuses the conversion of an array like the last, so it must notice every way in which one is not."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support import raw_cuda
from support.formats import random_array
from support.slow import CUDA_SOURCE

import gfxbridge as gb

pytestmark = pytest.mark.only(lambda case: case.compute == "cuda")
SHAPE = (8, 8, 4)


class ImitatedCuPy:
    """What gfxbridge asks of CuPy, over raw CUDA memory."""

    class ndarray:
        def __init__(self, raw):
            self.raw, self.__cuda_array_interface__ = raw, raw.__cuda_array_interface__
            self.dtype, self.shape, self.strides = raw._like.dtype, raw._like.shape, raw._like.strides
            self.device, self.data = SimpleNamespace(id=0), SimpleNamespace(ptr=raw.__cuda_array_interface__["data"][0])

    def __init__(self):
        self.stream = SimpleNamespace(ptr=0)
        self.cuda = SimpleNamespace(get_current_stream=lambda _: self.stream, runtime=SimpleNamespace(is_hip=False))
        self._arrays = []  # Real libraries reuse memory only in stream order.

    def array(self, data, index=()):
        self._arrays.append(raw_cuda.Array(data))
        return self.ndarray(self._arrays[-1][index])


@pytest.fixture
def cupy(side, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", imitation := ImitatedCuPy())
    return imitation


@pytest.fixture
def image(objects):
    return objects.image(extents=SHAPE[:2])


@pytest.fixture
def shared(side, image, cupy):
    shared = side.share(image)
    for seed in range(6):
        shared.write(cupy.array(image.random(seed)))
    image.assert_holds(image.random(5))
    return shared


@pytest.mark.parametrize("index", [np.s_[::-1], np.s_[:, ::-1], np.s_[..., ::-1], np.s_[..., :1]], ids=str)
def test_other_strides_and_shapes(image, shared, cupy, index):
    data = image.random(9)
    shared.write(cupy.array(data, index))
    grey = data[index].shape[2] == 1
    image.assert_holds(np.dstack([data[index]] * 3 + [np.full_like(data[index], 255)]) if grey else data[index])


def test_another_type_and_other_options(image, shared, cupy):
    data = image.random(9)
    shared.write(cupy.array((data / 255).astype("f4")))
    image.assert_holds(data)
    shared.write(cupy.array(data), flip=True)
    image.assert_holds(data[::-1])
    with pytest.raises(gb.ArgumentError, match="channels"):
        shared.write(cupy.array(data), channels=np.array([2, 1, 0, 3]))
    image.assert_holds(data[::-1])


def test_an_address_that_loses_its_alignment(side, objects, cupy):
    image, data = objects.image(extents=SHAPE[:2]), random_array((8, 8, 8))
    shared = side.share(image)
    for start in 0, 4, 0, 4, 1, 0:
        shared.write(cupy.array(data, np.s_[..., start : start + 4]))
        image.assert_holds(data[..., start : start + 4])


def test_another_current_stream_is_waited_for(image, shared, cupy):
    cupy.stream = SimpleNamespace(ptr=raw_cuda.new_stream())
    data = image.random(9)
    array = raw_cuda.Array(data, cupy.stream.ptr)
    raw_cuda.launch(CUDA_SOURCE, "slow", array, data.size // 4, 1_000_000)
    shared.write(cupy.ndarray(array))
    image.assert_holds((data.view("u4") + 1).view("u1"))


def test_a_capture_a_block_and_a_close_are_still_refused(image, shared, cupy):
    array = cupy.array(image.random(9))
    with raw_cuda.capture(raw_cuda.new_stream(blocking=True)), pytest.raises(gb.OwnershipError, match="captured"):
        shared.write(array)
    with shared.acquire(), pytest.raises(gb.OwnershipError, match="already"):
        shared.write(array)
    shared.close()
    with pytest.raises(gb.OwnershipError, match="closed"):
        shared.write(array)
    image.assert_holds(image.random(5))
