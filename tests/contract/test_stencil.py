"""A stencil buffer reads as bytes."""

import numpy as np
import pytest
from support import enums as GL
from support import state
from support.formats import FORMATS, assert_same_bits, random_array

import gfxbridge as gb


def with_stencil(objects, format="DEPTH24_STENCIL8", target="2d", seed=0, layer=None):
    """An image, the handle of its stencil, and what that holds."""
    image = objects.image(format, target)
    stencil = random_array(image.shape, "u1", seed)
    image.fill(image.data, stencil.astype("u4"))
    return image, gb.gl.Framebuffer(objects.framebuffer(image, layer=layer), "stencil"), stencil


def clear_rows(gl, values):
    gl.Enable(GL.SCISSOR_TEST)
    for row, value in enumerate(values):
        gl.Scissor(0, row, 13, 1)
        gl.ClearBufferiv(GL.STENCIL, 0, np.array([value], "i4"))
    gl.Disable(GL.SCISSOR_TEST)
    return np.array(values, "u1")[:, None, None].repeat(13, axis=1)


@pytest.mark.parametrize("format", ["DEPTH24_STENCIL8", "DEPTH32F_STENCIL8"])
@pytest.mark.parametrize("target", ["2d", "cube-face", "2d-array", "renderbuffer"])
def test_stencil_and_depth_are_read_together(side, objects, target, format):
    layer = 1 if target == "2d-array" else None
    image, handle, stencil = with_stencil(objects, format, target, layer=layer)
    shared = side.share(handle), side.share(gb.gl.Framebuffer(handle.name, "depth"))
    for _ in range(3):
        seen, depth = map(side.get, side.bridge.read(*shared))
        assert_same_bits(seen, stencil[layer or ...])
        image.format.assert_same(depth, image.data[layer or ...])


@pytest.mark.parametrize("samples", [0, 4])
@pytest.mark.parametrize("internal", [FORMATS["DEPTH24_STENCIL8"].internal, GL.STENCIL_INDEX8], ids=["packed", "alone"])
def test_what_was_drawn_is_read_and_captured(side, objects, internal, samples):
    gl, name, framebuffer = objects.gl, objects.new("Renderbuffers"), objects.new("Framebuffers")
    gl.BindRenderbuffer(GL.RENDERBUFFER, name)
    gl.RenderbufferStorageMultisample(GL.RENDERBUFFER, samples, internal, 13, 4)
    gl.BindFramebuffer(GL.FRAMEBUFFER, framebuffer)
    gl.FramebufferRenderbuffer(GL.FRAMEBUFFER, GL.STENCIL_ATTACHMENT, GL.RENDERBUFFER, name)
    shared = side.share(gb.gl.Framebuffer(framebuffer, "stencil"))
    with side.bridge.frames(shared, 4) as frames:
        first = clear_rows(gl, [1, 255, 0, 128])
        frames.capture(2)
        second = clear_rows(gl, [7, 8, 9, 200])
        frames.capture(0)
        assert_same_bits(side.get(frames.read()), np.stack([second, 0 * first, first, 0 * first]))
    assert_same_bits(side.get(shared[1:3, 2:].read()), second[1:3, 2:])


@pytest.mark.parametrize("target", ["2d", "renderbuffer"])
def test_a_list_under_the_host_s_state(side, objects, target):
    _, handles, stencils = zip(*(with_stencil(objects, target=target, seed=seed) for seed in range(5)), strict=True)
    gl, shared = objects.gl, side.bridge.share(list(handles), route=side.route)
    with shared, state.hostile(objects):
        before = state.snapshot(gl)
        assert_same_bits(side.get(shared.read()), np.stack(stencils))
        assert state.snapshot(gl) == before


def test_stencil_cannot_be_written(side, objects):
    image, handle, stencil = with_stencil(objects)
    before = image.read_stored()
    with pytest.raises(gb.ArgumentError, match="is a stencil buffer, so it can only be read"):
        side.share(handle).write(~stencil)
    assert_same_bits(image.read_stored(), before)


def test_a_framebuffer_with_depth_alone(side, objects):
    with pytest.raises(gb.ResourceError, match=r'"stencil" attachment .* is empty'):
        side.bridge.share(gb.gl.Framebuffer(objects.framebuffer(objects.image("DEPTH24")), "stencil"))
