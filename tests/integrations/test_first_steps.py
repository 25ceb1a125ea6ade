"""What a newcomer with moderngl and torch is likely to type either works or says what to type instead."""

import numpy as np
import pytest
import torch

import gfxbridge as gb

from .arrays import noise


def test_torch_s_dtypes_serve_wherever_numpy_s_do(host, bridge):
    assert bridge.buffer((2, 3), torch.float16).dtype == np.float16
    shared = bridge.share(host.buffer(np.int32([1, -2])), dtype=torch.int32)
    assert shared.read(np.empty(2, np.int32)).tolist() == [1, -2]
    assert shared.read(dtype=torch.float32).dtype == np.float32


def test_a_batched_read_takes_channels_for_all_or_for_each(host, bridge):
    def on_host(arrays):
        return [each.get() if bridge.compute == "opencl" else each for each in arrays]

    pixels, depths = noise(3, 5, 4), np.float32(noise(3, 5, 1))
    first, second = (bridge.share(host.texture((5, 3), 4, each)) for each in (pixels, ~pixels))
    depth = bridge.share(host.texture((5, 3), 1, depths, dtype="f4"))
    both = on_host(bridge.read(first, second, channels="BGR"))
    np.testing.assert_array_equal(both, [pixels[..., 2::-1], ~pixels[..., 2::-1]])
    mixed = on_host(bridge.read(first, depth, channels=("RGB", None)))
    np.testing.assert_array_equal(mixed[0], pixels[..., :3])
    np.testing.assert_array_equal(mixed[1], depths)


MISTAKES = {
    "floats for a buffer of bytes": (lambda gl, b, _: b.share(gl.buffer(reserve=8)).write(torch.ones(2)), "dtype="),
    "width first": (lambda gl, b, shared: shared.write(noise(8, 6, 4)), "height comes before"),
    "width first, CHW": (lambda gl, b, shared: shared.write(noise(3, 8, 6), layout="CHW"), "height comes before"),
    "another size": (lambda gl, b, shared: shared.write(noise(7, 9, 4)), "Resize"),
    "a list to acquire": (lambda gl, b, shared: b.acquire([shared]), r"Unpack it with \*"),
    "a list to read": (lambda gl, b, shared: b.read([shared, shared], out=[None, None]), r"Unpack it with \*"),
    "too many orders": (lambda gl, b, shared: b.read(shared, channels=["RGB", None]), "2 orders for 1"),
    "an object for a name": (lambda gl, b, _: gb.gl.Framebuffer(gl.simple_framebuffer((1, 1)), "depth"), r"\.glo"),
    "a type that NumPy lacks": (lambda gl, b, _: b.buffer(4, torch.bfloat16), "NumPy dtype"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_names_its_cure(host, bridge, mistake):
    attempt, cure = MISTAKES[mistake]
    with pytest.raises(gb.ArgumentError, match=cure):
        attempt(host, bridge, bridge.share(host.texture((8, 6), 4)))
