import ctypes

import numpy as np
import pytest
import torch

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


def test_what_is_shared_is_not_shared_again(context):
    with gb.connect(compute="cpu") as bridge, pytest.raises(gb.ArgumentError, match="already shared"):
        bridge.share(bridge.buffer(4, "u1"))
