"""Warp's host arrays. tests/contract/test_cuda.py has its order on CUDA."""

import numpy as np
import pytest
import torch
import warp as wp

import gfxbridge as gb

from .arrays import contents, noise

PIXELS = noise(5, 7, 4)


@pytest.fixture(autouse=True, scope="module")
def kernel_cache(tmp_path_factory):
    wp.config.kernel_cache_dir = str(tmp_path_factory.mktemp("warp"))


@pytest.fixture
def shared(host, bridge):
    return bridge.share(host.texture((7, 5), 4, PIXELS.tobytes()))


@pytest.mark.parametrize(("shape", "dtype"), [((5, 7, 4), wp.uint8), ((5, 7), wp.vec4ub)])
def test_an_array_is_filled_and_written(shared, shape, dtype):
    out = wp.zeros(shape, dtype, "cpu")
    assert shared.read(out) is out
    np.testing.assert_array_equal(out.numpy(), PIXELS)
    shared.write(out, flip=True)
    np.testing.assert_array_equal(contents(shared), PIXELS[::-1])


def test_a_slice_of_vectors_is_filled(shared):
    room = wp.zeros((5, 14), wp.vec3, "cpu")
    shared.read(room[:, ::2])
    np.testing.assert_array_equal(room.numpy()[:, ::2], PIXELS[..., :3] / np.float32(255))
    assert not room.numpy()[:, 1::2].any()


def test_bfloat16_is_not_taken_for_integers(shared):
    out = shared.read(wp.zeros(PIXELS.shape, wp.bfloat16, "cpu"))
    assert torch.equal(wp.to_torch(out), (torch.from_numpy(PIXELS) / 255).bfloat16())


def test_a_wrong_shape_is_refused(shared):
    with pytest.raises(gb.ArgumentError, match="takes shape"):
        shared.read(wp.zeros((7, 5), wp.vec4ub, "cpu"))
