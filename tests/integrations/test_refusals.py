import ctypes

import numpy as np
import pytest
import torch
from support.desktop import python

import gfxbridge as gb


@pytest.mark.parametrize(
    ("thing", "cure"),
    [
        (7, r"gb\.gl\.Texture\(name\)"),
        (np.uint32(7), "does not say what kind"),
        (ctypes.c_uint(7), "does not say what kind"),
        (np.zeros(3), r"write\(array\)"),
        (torch.zeros(3), r"write\(array\)"),
        ("texture.png", "moderngl, pyglet, vispy"),
        (None, "type NoneType"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_shared_is_refused_with_a_cure(context, thing, cure):
    with gb.connect(compute="cpu") as bridge, pytest.raises(gb.ArgumentError, match=cure):
        bridge.share(thing)


def test_a_wgpu_texture_is_refused():
    """In a process of its own, because wgpu makes and releases GL contexts while it looks for adapters."""
    program = """
import moderngl, wgpu, gfxbridge as gb
device = wgpu.gpu.request_adapter_sync().request_device_sync()
texture = device.create_texture(size=(4, 4, 1), format="rgba8unorm", usage="COPY_SRC")
gl = moderngl.create_context(standalone=True, backend="egl")
try:
    gb.connect(compute="cpu").share(texture)
except gb.ArgumentError as refusal:
    print(refusal)
"""
    result = python("-c", program)
    assert "GPUTexture. wgpu gives no access" in result.stdout, result.stderr


def test_what_is_shared_is_not_shared_again(context):
    with gb.connect(compute="cpu") as bridge, pytest.raises(gb.ArgumentError, match="already shared"):
        bridge.share(bridge.buffer(4, "u1"))
