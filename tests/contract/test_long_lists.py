"""Lists that are long enough for their images to share dispatches."""

import numpy as np
import pytest
from support import enums as GL
from support import state
from support.formats import FORMATS
from support.gl_back_end import names, with_compute

from gfxbridge._core.stack import Stack
from gfxbridge._graphics.gl.resources import images as gl_images

COUNT = 43  # No number of units divides it.

on_the_device = pytest.mark.only(lambda case: case.route in ("native", "external") and case.profile != "es")


def many(objects, format="RGBA8", target="2d", count=COUNT, **options):
    return [objects.image(format, target, seed=seed, **options) for seed in range(count)]


def round_trips(side, images, shared, seeds=(1, 2, 3)):
    """A plan is replayed in another way from its second run on."""
    pixels = images[0].format
    for seed in seeds:
        new = pixels.random(shared.shape[:-1], 100 + seed)
        with shared.acquire() as view:
            seen = side.get(view)
            side.put(view, new)
        pixels.assert_same(seen, np.stack([image.data for image in images]))
        for image, image.data in zip(images, new, strict=True):
            image.assert_holds(image.data)


@on_the_device
@pytest.mark.parametrize(
    "format", ["R8", "RGB8", "RGBA8", "SRGB8_ALPHA8", "RGBA16F", "RG32I", "DEPTH24", "DEPTH32F_STENCIL8"]
)
@pytest.mark.parametrize("target", ["2d", "renderbuffer"])
def test_round_trip(side, objects, target, format):
    images = many(objects, format, target)
    round_trips(side, images, side.share(images))


@on_the_device
def test_every_kind_of_member_in_one_list(side, objects):
    targets = ["2d", "2d", "renderbuffer", "renderbuffer", "rectangle", "cube-face", "2d"] * 2
    images = [objects.image("RG8", target, (7, 7), seed=seed) for seed, target in enumerate(targets)]
    images.insert(1, objects.image("RG8", extents=(7, 7), level=1))
    round_trips(side, images, side.share(images))


@on_the_device
@pytest.mark.parametrize("format", ["RGBA8", "RGB8", "DEPTH32F"])
@pytest.mark.parametrize(
    "setting",
    [
        (GL.TEXTURE_SWIZZLE_R, GL.ONE),
        (GL.TEXTURE_SWIZZLE_A, GL.ONE),
        (GL.TEXTURE_BASE_LEVEL, 1),
        (GL.TEXTURE_MIN_FILTER, 0x2702),
    ],
    ids=str,
)
def test_one_member_s_sampling_state_may_change_at_any_time(side, objects, format, setting):
    images = many(objects, format, count=11)
    shared = side.share(images)
    round_trips(side, images, shared, (1, 2))
    images[5].set(*setting)
    round_trips(side, images, shared, (3, 4))
    objects.gl.BindTexture(GL.TEXTURE_2D, images[5].name)
    assert objects.gl.ask("GetTexParameteriv", GL.TEXTURE_2D, setting[0]) == setting[1]


@on_the_device
@pytest.mark.parametrize("format", ["RGBA8", "SRGB8", "RGBA16F"])
def test_the_hosts_units_neither_matter_nor_change(side, objects, format):
    images = many(objects, format)
    new = FORMATS[format].random((COUNT, 7, 13), 99)
    shared = side.share(images)
    with state.hostile(objects):
        before = state.snapshot(objects.gl)
        seen = side.get(shared.read())
        shared.write(new)
        assert state.snapshot(objects.gl) == before
    for image, old, layer in zip(images, seen, new, strict=True):
        image.format.assert_same(old, image.data)
        image.assert_holds(layer)


@on_the_device
@pytest.mark.only(lambda case: case.profile in ("core", "compat"))
@pytest.mark.parametrize(("count", "unit"), [(8, 0), (8, 6), (8, 7), (1, 7)])
def test_a_texture_that_the_host_then_puts_on_an_image_unit_can_be_read(side, objects, count, unit):
    gl, images, theirs = objects.gl, many(objects, count=count), objects.image(immutable=True)
    round_trips(side, images, side.share(images), [1])
    gl.BindImageTexture(unit, theirs.name, 0, 0, 0, GL.READ_ONLY, GL.R32F)
    theirs.assert_holds(theirs.data)
    gl.BindImageTexture(unit, 0, 0, 0, 0, GL.READ_ONLY, GL.R32F)


@on_the_device
@pytest.mark.parametrize("scratch_rows", [5, 30])
def test_renderbuffers_that_fill_the_scratch_texture_many_times(side, objects, monkeypatch, scratch_rows):
    monkeypatch.setattr(gl_images, "_SCRATCH_BYTES", scratch_rows * 13)
    images = many(objects, "R8", "renderbuffer", 9)
    round_trips(side, images, side.share(images))


@on_the_device
@pytest.mark.parametrize("largest", [900, 1800])
def test_a_list_that_one_binding_cannot_hold(side, objects, monkeypatch, largest):
    monkeypatch.setitem(vars(side.bridge._engine.graphics.shaders), "largest_buffer", largest)
    images = many(objects, "RGB8")
    round_trips(side, images, side.share(images))


@pytest.mark.only(lambda case: case.profile != "es" or case.route in ("mapped", "staged"))
@pytest.mark.parametrize("format", ["RGBA8", "DEPTH32F"])
def test_multisampled_renderbuffers_are_each_resolved(side, objects, format):
    gl, images = objects.gl, many(objects, format, "renderbuffer", 6, samples=4)
    for number, image in enumerate(images):
        objects.framebuffer(image)
        gl.ClearBufferfv(GL.COLOR if format == "RGBA8" else GL.DEPTH, 0, np.full(4, number / 5, "f4"))
    seen = side.get(side.share(images).read())
    expected = np.arange(6) * (51 if format == "RGBA8" else 0.2)
    np.testing.assert_allclose(seen, np.broadcast_to(expected[:, None, None, None], seen.shape), atol=2**-22)


@with_compute
@pytest.mark.parametrize(
    ("target", "format", "outward", "dispatches"),
    [
        ("2d", "RGBA8", True, 2),
        ("2d", "DEPTH32F", True, 2),
        ("2d", "RGBA8", False, 6),
        ("renderbuffer", "RGBA8", True, 1),
        ("renderbuffer", "DEPTH32F_STENCIL8", True, 1),
        ("renderbuffer", "RGBA8", False, 1),
    ],
)
def test_a_few_dispatches_move_a_list(graphics, objects, calls, target, format, outward, dispatches):
    stack = Stack([graphics.open(image.handle) for image in many(objects, format, target)], writable=True)
    buffer = graphics.create_buffer(graphics.staging_bytes(stack))
    calls.clear()
    graphics.staging_copy([(stack, buffer)]).run(None, () if outward else (True,), outward, None)
    stack.close()
    buffer.close()
    assert sum(call[0] == "glDispatchCompute" and all(call[1:]) for call in calls) == dispatches
    assert not {"glBlitFramebuffer", "glGetTextureSubImage", "glTexSubImage2D", "glReadPixels"} & set(names(calls))
