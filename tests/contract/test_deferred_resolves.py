"""Small multisampled pictures are resolved together, some time after they were captured."""

import numpy as np
import pytest
from support import enums as GL
from support.captures import draw_an_edge, frames_of, resolved_by_gl
from support.formats import FORMATS, assert_same_bits
from support.objects import exists
from support.state import hostile, snapshot

RENDERABLE = [name for name, pixels in FORMATS.items() if exists("core", "renderbuffer", pixels)]
# ES resolves each picture at once, and cannot blit into samples.
on_desktop_gl = pytest.mark.only(lambda case: case.profile != "es")


def multisampled(objects, format="RGBA8", extents=(33, 37)):
    return objects.image(format, "renderbuffer", extents, samples=4)


def drawn(objects, image, number):
    draw_an_edge(objects, image, 1 - number / 300)
    return resolved_by_gl(objects, image)


@on_desktop_gl
@pytest.mark.parametrize("format", RENDERABLE)
def test_every_format(side, objects, format):
    """Random texels lie under an edge, whose samples differ."""
    image, inside = multisampled(objects, format), np.s_[7:30, 11:]
    whole, part = frames_of(side, image, 5), frames_of(side, image, 5, inside)
    expected = np.zeros(whole.shape, whole.dtype)
    for slot in 3, 0, 4:
        image.fill(image.random(slot))
        if image.format.kind != "integer":
            draw_an_edge(objects, image, None)
        whole.capture(slot)
        part.capture(slot)
        expected[slot] = resolved_by_gl(objects, image)
    image.format.assert_same(side.get(whole.read()), expected)
    image.format.assert_same(side.get(part.read()), expected[(slice(None), *inside)])


@pytest.mark.parametrize("count", [4, 70])
def test_each_slot_has_its_last_picture_however_many_came_between_reads(side, objects, count):
    image, random = multisampled(objects, extents=(9, 11)), np.random.default_rng(0)
    frames, numbers = frames_of(side, image, count), iter(range(1000))
    expected = np.zeros(frames.shape, frames.dtype)
    for captures in 0, 1, count + 1, 0, 9:
        for slot in random.integers(count, size=captures):
            expected[slot] = drawn(objects, image, 3 * next(numbers))
            frames.capture(slot)
        assert_same_bits(side.get(frames.read()), expected)


def test_a_picture_outlives_its_source(side, objects):
    image, other = multisampled(objects), objects.image()
    shared = side.share(image, access="r")
    frames, expected = side.bridge.frames(shared, 4), drawn(objects, image, 0)
    frames.capture(2)
    shared.close()
    image.delete()
    assert_same_bits(side.get(side.bridge.read(side.share(other), frames)[1])[2], expected)


@pytest.mark.parametrize("format", ["SRGB8_ALPHA8", "DEPTH24_STENCIL8"])
def test_the_host_s_state_neither_matters_nor_changes(side, objects, format):
    gl, image = objects.gl, multisampled(objects, format)
    expected = drawn(objects, image, 100)
    with hostile(objects):
        before = snapshot(gl)
        frames = frames_of(side, image, 4)
        for slot in range(6):
            frames.capture(slot % 4)
        result = frames.read()
        assert snapshot(gl) == before
    image.format.assert_same(side.get(result), np.stack([expected] * 4))


def test_the_host_s_pending_error_is_kept(side, objects):
    image = multisampled(objects)
    frames, expected = frames_of(side, image, 4), drawn(objects, image, 0)
    frames.capture(0)
    objects.gl.unchecked.Enable(0)
    result = frames.read()
    assert objects.gl.unchecked.GetError() == GL.INVALID_ENUM
    assert_same_bits(side.get(result)[0], expected)


def test_pictures_that_are_too_tall_to_stack(side, objects):
    image = multisampled(objects, extents=(6000, 2))
    frames, expected = frames_of(side, image, 8), []
    for slot in range(8):
        expected.append(drawn(objects, image, 9 * slot))
        frames.capture(slot)
    assert_same_bits(side.get(frames.read()), np.stack(expected))
