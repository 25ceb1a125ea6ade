"""Attachments, multisampling, and lists of images shared as one array."""

import numpy as np
import pytest
from support import enums as GL
from support.formats import FORMATS, assert_same_bits
from support.objects import MultisampledTexture
from support.trips import round_trip

import gfxbridge as gb


@pytest.mark.parametrize("target", ["2d", "cube-face", "renderbuffer"])
@pytest.mark.parametrize("attachment", ["color", "color1", "depth"])
def test_an_attachment(side, objects, target, attachment):
    formats = {"color": "RGBA8", "color1": "RG16UI", "depth": "DEPTH24_STENCIL8"}
    images = {name: objects.image(format, target) for name, format in formats.items()}
    handle = gb.gl.Framebuffer(objects.framebuffer(*images.values()), attachment)
    round_trip(side, images.pop(attachment), side.share(handle))
    for other in images.values():
        other.assert_holds(other.data)


@pytest.mark.parametrize(("target", "format"), [("2d-array", "RGBA8"), ("3d", "R32F"), ("2d-array", "DEPTH32F")])
def test_an_attached_layer_is_shared_alone(side, objects, target, format):
    image = objects.image(format, target, level=1)
    handle = gb.gl.Framebuffer(objects.framebuffer(image, layer=1), "depth" if "DEPTH" in format else "color")
    expected = image.data.copy()
    expected[1] = image.random(1)[1]
    with side.share(handle).acquire() as view:
        assert_same_bits(side.get(view), image.data[1])
        side.put(view, expected[1])
    image.assert_holds(expected)


@pytest.mark.only(lambda case: case.target == "renderbuffer" or case.profile != "gl33")
@pytest.mark.parametrize("target", ["texture", "renderbuffer"])
@pytest.mark.parametrize("format", ["RGBA8", "DEPTH24_STENCIL8", "DEPTH32F"])
def test_samples_are_resolved_and_read_only(side, objects, target, format):
    gl, is_depth = objects.gl, "DEPTH" in format
    if target == "texture":
        image = MultisampledTexture(objects, FORMATS[format], (7, 13))
    else:
        image = objects.image(format, target, samples=4)
    handle = gb.gl.Framebuffer(objects.framebuffer(image), "depth" if is_depth else "color")
    shared = side.share(handle)
    expected = np.empty(image.shape)
    gl.Enable(GL.SCISSOR_TEST)
    for row, value in enumerate([0.0, 0.2, 1.0, 0.4, 0.8, 0.6, 0.2]):
        gl.Scissor(0, row, 13, 1)
        gl.ClearBufferfv(GL.DEPTH if is_depth else GL.COLOR, 0, np.full(4, value, "f4"))
        expected[row] = value if is_depth else round(value * 255)
    gl.Disable(GL.SCISSOR_TEST)
    np.testing.assert_allclose(side.get(shared.read()), expected, rtol=0, atol=2**-22)
    with pytest.raises(gb.ArgumentError, match="multisampled"):
        shared.write(np.zeros(image.shape, image.dtype))


@pytest.mark.parametrize("format", ["R8", "RGB8", "RGBA8", "RGBA32F", "DEPTH24_STENCIL8"])
def test_a_list_is_one_array(side, objects, format):
    targets = ["2d", "renderbuffer", "2d"]
    images = [objects.image(format, target, seed=seed) for seed, target in enumerate(targets)]
    pixels = FORMATS[format]
    new = pixels.random((3, 7, 13), seed=9)
    with side.share(images).acquire() as view:
        pixels.assert_same(side.get(view), np.stack([image.data for image in images]))
        side.put(view, new)
    for image, layer in zip(images, new, strict=True):
        image.assert_holds(layer)


def test_a_replaced_attachment_is_noticed(side, objects):
    shared = side.share(gb.gl.Framebuffer(objects.framebuffer(objects.image())))
    objects.image().attach(objects.gl, GL.COLOR_ATTACHMENT0)
    with pytest.raises(gb.ResourceError, match="replaced"):
        shared.read()
