"""Frames of multisampled pictures, against GL's own resolve."""

import numpy as np
import pytest
from support import enums as GL
from support.captures import capture_in_turn, draw_an_edge, frames_of, resolved_by_gl
from support.formats import FORMATS, assert_same_bits
from support.imitations import imitation, on_another_driver
from support.objects import MultisampledTexture
from support.state import hostile, snapshot

import gfxbridge as gb


def resolves(side, objects, image, index):
    frames, expected = frames_of(side, image, 2, index), []
    for slot, background in enumerate((1.0, 0.9)):
        draw_an_edge(objects, image, background)
        frames.capture(slot)
        expected.append(resolved_by_gl(objects, image)[index or ...])
        assert len(np.unique(expected[-1])) > 8
    image.format.assert_same(side.get(frames.read()), np.stack(expected))


@pytest.mark.only(lambda case: case.target == "renderbuffer" or case.profile != "gl33")
@pytest.mark.parametrize("index", [None, np.s_[:20, :25], np.s_[7:30, 11:]], ids=["whole", "corner", "inside"])
@pytest.mark.parametrize("format", ["RGBA8", "SRGB8_ALPHA8", "RGBA16F", "DEPTH24_STENCIL8", "DEPTH32F_STENCIL8"])
@pytest.mark.parametrize("target", ["texture", "renderbuffer"])
def test_samples_are_resolved(side, objects, target, format, index):
    if target == "texture":
        image = MultisampledTexture(objects, FORMATS[format], (33, 37))
    else:
        image = objects.image(format, target, (33, 37), samples=4)
    resolves(side, objects, image, index)


@on_another_driver(imitation("es", MESA_GLES_VERSION_OVERRIDE="3.0"), imitation("es", MESA_GLES_VERSION_OVERRIDE="3.1"))
def test_es_without_image_copies(side, objects):
    for index in None, np.s_[7:30, 11:]:
        resolves(side, objects, objects.image("RGBA8", "renderbuffer", (33, 37), samples=4), index)
    for format in "RGBA8", "R16UI", "DEPTH24_STENCIL8":
        image = objects.image(format, "renderbuffer")
        capture_in_turn(side, image, frames_of(side, image, 3))


def test_the_host_s_state_does_not_reach_a_resolve(side, objects):
    gl, image = objects.gl, objects.image("SRGB8_ALPHA8", "renderbuffer", (33, 37), samples=4)
    draw_an_edge(objects, image, 0.5)
    frames = frames_of(side, image, 1)
    with hostile(objects):
        before = snapshot(gl)
        frames.capture(0)
        assert snapshot(gl) == before
    assert_same_bits(side.get(frames.read())[0], resolved_by_gl(objects, image))


@pytest.mark.parametrize("left", ["bound", "unbound", "reading-another", "incomplete"])
@pytest.mark.parametrize("attachment", ["color", "color1", "depth"])
def test_an_attachment_is_resolved_however_its_framebuffer_is_left(side, objects, attachment, left):
    gl, formats = objects.gl, {"color": "RGBA8", "color1": "RGBA8", "depth": "DEPTH24_STENCIL8"}
    images = {name: objects.image(format, "renderbuffer", (33, 37), samples=4) for name, format in formats.items()}
    for number, image in enumerate(images.values()):
        draw_an_edge(objects, image, 1 - number / 8)
    expected = resolved_by_gl(objects, images[attachment])
    unsampled = objects.image("RGBA8", "renderbuffer", (33, 37))
    framebuffer = objects.framebuffer(*images.values())
    frames = side.bridge.frames(side.bridge.share(gb.gl.Framebuffer(framebuffer, attachment), access="r"), 1)
    gl.ReadBuffer(GL.COLOR_ATTACHMENT0 + ((attachment == "color1") != (left == "reading-another")))
    if left == "unbound":
        objects.framebuffer(objects.image())
    if left == "incomplete":
        unsampled.attach(gl, GL.COLOR_ATTACHMENT0 + 2, None)
    before = snapshot(gl)
    frames.capture(0)
    assert snapshot(gl) == before
    images[attachment].format.assert_same(side.get(frames.read())[0], expected)
