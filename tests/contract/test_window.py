"""Framebuffer 0 is the window: its back buffer, depth and stencil."""

from contextlib import ExitStack

import numpy as np
import pytest
from support import enums as GL
from support import sides, state
from support.formats import assert_same_bits
from support.objects import Objects
from support.standins import connect
from support.surfaces import window

import gfxbridge as gb

HEIGHT, WIDTH = 21, 35


@pytest.fixture
def open_window(context, side_name, pytestconfig):
    """Opens a window, and gives a side that is connected to it and its objects."""
    (compute, route), gpu = side_name.split("-"), pytestconfig.option.gpu
    with ExitStack() as stack:

        def open_one(**options):
            own = stack.enter_context(window(context, WIDTH, HEIGHT, **options))
            side = sides.SIDES[compute](stack.enter_context(connect(side_name, own.gl, gpu=gpu)), route)
            return side, Objects(own)

        yield open_one


def paint(gl, seed=0):
    """Random rectangles in every buffer."""
    rng = np.random.default_rng(seed)
    for box in [(0, 0, WIDTH, HEIGHT), *rng.integers(0, 18, (12, 4))]:
        gl.Enable(GL.SCISSOR_TEST)
        gl.Scissor(*box)
        gl.ClearBufferfv(GL.COLOR, 0, rng.random(4, "f4"))
        gl.ClearBufferfv(GL.DEPTH, 0, rng.random(1, "f4"))
        gl.ClearBufferiv(GL.STENCIL, 0, rng.integers(0, 256, 1, "i4"))
    gl.Disable(GL.SCISSOR_TEST)


def read_pixels(gl, layout=GL.RGBA, kind=GL.UNSIGNED_BYTE, dtype="u1"):
    pixels = np.empty((HEIGHT, WIDTH, 4 if layout == GL.RGBA else 1), dtype)
    gl.PixelStorei(GL.PACK_ALIGNMENT, 1)
    gl.ReadPixels(0, 0, WIDTH, HEIGHT, layout, kind, pixels)
    return pixels


@pytest.mark.parametrize("samples", [0, 4])
@pytest.mark.parametrize("alpha", [8, 0])
def test_the_back_buffer_is_read_and_captured(open_window, alpha, samples):
    side, objects = open_window(bits=(8, 8, 8, alpha), samples=samples)
    gl, shared = objects.gl, side.share(gb.gl.Framebuffer(0), may_decline=objects.context.es and not alpha)
    channels, pictures = shared.shape[-1], []
    assert channels == 4 or not alpha
    frames = side.bridge.frames(shared[2:, 3:], 3)
    for seed in range(3):
        paint(gl, seed)
        frames.capture(seed)
        seen = side.get(shared.read())
        pictures.append(read_pixels(gl)[..., :channels])
        assert_same_bits(seen, pictures[-1])
    assert_same_bits(side.get(shared[4:9, 5:].read()), pictures[-1][4:9, 5:])
    assert_same_bits(side.get(frames.read()), np.stack(pictures)[:, 2:, 3:])


@pytest.mark.only(lambda case: case.binding == "egl")
def test_a_window_of_sixteen_bits(open_window):
    side, objects = open_window(bits=(5, 6, 5, 0), depth=0, stencil=0)
    paint(objects.gl)
    seen = side.get(side.share(gb.gl.Framebuffer(0), may_decline=objects.context.profile in ("gl33", "es")).read())
    np.testing.assert_allclose(seen, read_pixels(objects.gl)[..., :3] / 255, rtol=0, atol=1 / 255)
    for attachment in ("depth", "stencil", "color1"):
        with pytest.raises(gb.ResourceError, match=f"window has no .?{attachment}"):
            side.bridge.share(gb.gl.Framebuffer(0, attachment))


@pytest.mark.only(lambda case: not (case.gpu and case.profile == "es"))
@pytest.mark.parametrize("samples", [0, 4])
def test_depth_and_stencil(open_window, samples):
    side, objects = open_window(samples=samples)
    paint(objects.gl)
    depth, stencil = map(
        side.get, side.bridge.read(*(side.share(gb.gl.Framebuffer(0, each)) for each in ("depth", "stencil")))
    )
    words = read_pixels(objects.gl, GL.DEPTH_STENCIL, GL.UNSIGNED_INT_24_8, "u4")
    np.testing.assert_allclose(depth, (words >> 8) / 0xFFFFFF, rtol=0, atol=2**-23)
    assert_same_bits(stencil, words.astype("u1"))


def test_the_host_s_state_neither_matters_nor_changes(open_window):
    side, objects = open_window()
    gl = objects.gl
    paint(gl)
    expected = read_pixels(gl)
    gl.ReadBuffer(GL.NONE)
    with state.hostile(objects):
        before = state.snapshot(gl)
        shared = side.share(gb.gl.Framebuffer(0))
        frames = side.bridge.frames(shared, 1)
        frames.capture(0)
        for seen in side.bridge.read(shared, frames):
            assert side.get(seen).tobytes() == expected.tobytes()
        assert state.snapshot(gl) == before
    gl.BindFramebuffer(GL.FRAMEBUFFER, 0)
    assert gl.ask("GetIntegerv", GL.READ_BUFFER) == GL.NONE


def test_a_window_is_not_written_and_a_change_is_noticed(open_window):
    side, objects = open_window()
    shared = side.share(gb.gl.Framebuffer(0))
    with pytest.raises(gb.ArgumentError, match="can only be read"):
        shared.write(np.zeros(shared.shape, "u1"))
    objects.context.surface.resize(20, 10)
    with pytest.raises(gb.ResourceError, match=r"resized to 20×10|window that is closed or not current"):
        shared.read()
    assert side.share(gb.gl.Framebuffer(0)).shape == (10, 20, 4)


@pytest.mark.only(lambda case: case.binding != "wgl")  # WGL needs one.
def test_a_context_with_no_window(side):
    with pytest.raises(gb.ResourceError, match=r"no window.*Render to a framebuffer object"):
        side.bridge.share(gb.gl.Framebuffer(0))
