"""A part of any GL target, in any format, has that part's bits, and the rest keeps its own."""

import numpy as np
import pytest
from support import enums as GL
from support import state
from support.formats import FORMATS, assert_same_bits, random_array
from support.gl_back_end import copied_out, names, with_compute
from support.objects import TARGETS, MultisampledTexture
from support.trips import SAMPLE, where_it_exists

from gfxbridge._core.records import Box
from gfxbridge._core.region import Region

SPREAD = (*SAMPLE, "RGB8_SNORM", "SRGB8", "SRGB8_ALPHA8", "LUMINANCE", "DEPTH32F", "DEPTH32F_STENCIL8")
# For slices, rows and columns. The first two have one size, so the second reuses what was made for the first.
INDICES = (np.s_[0:2, 1:3, 2:7], np.s_[1:3, 0:2, 1:6], np.s_[2:, 2:, 6:], np.s_[:, 1:2, :], np.s_[:, :, 3:4])


def part_trips(side, shared, read, random, same, indices):
    expected = read()
    for seed, index in enumerate(indices, 1):
        new = np.ascontiguousarray(random(seed)[index])
        with shared[index].acquire() as view:
            seen = side.get(view)
            side.put(view, new)
        same(seen, expected[index])
        expected[index] = new
        same(read(), expected)


def image_part_trips(side, image, shared, indices=INDICES):
    indices = [index[-len(image.extents) :] for index in indices]
    part_trips(side, shared, image.read, image.random, image.format.assert_same, indices)


def share(side, resource):
    """ES has no exact way on the device for some formats."""
    return side.share(resource, may_decline=side.bridge._engine.graphics.features.es)


@where_it_exists
@pytest.mark.only(
    lambda case: case.target in ("2d", "renderbuffer", "3d") or case.format in SAMPLE[2:5] or case.exhaustive
)
@pytest.mark.parametrize("format", SPREAD)
@pytest.mark.parametrize("target", TARGETS)
def test_round_trip(side, objects, target, format):
    image = objects.image(format, target)
    image_part_trips(side, image, share(side, image))


@pytest.mark.only(lambda case: case.profile in ("core", "compat"))
@pytest.mark.parametrize("format", ["RG16F", "R16_SNORM"])
def test_later_slices_of_a_3d_texture_that_no_shader_reaches(graphics, objects, calls, format):
    """Asked for them alone, Mesa 26 puts the first slices in a buffer. `make test-drivers` shows that."""
    image = objects.image(format, "3d")
    part = Region(graphics.open(image.handle), Box(2, 1, 1, 5, 3, 2))
    image.set(GL.TEXTURE_MIN_FILTER, GL.LINEAR_MIPMAP_LINEAR)
    expected = image.data[1:3, 1:4, 2:7]
    actual = np.frombuffer(copied_out(graphics, part), image.dtype).reshape(expected.shape)
    image.format.assert_same(actual, expected)
    first_slices = [call[5] for call in calls if call[0] == "glGetTextureSubImage"]
    assert first_slices == [0 if graphics.features.is_mesa else 1]


@pytest.mark.parametrize("format", ["RGBA8", "RGB8", "DEPTH32F"])
@pytest.mark.parametrize("target", ["2d", "cube-face", "2d-array"])
def test_a_part_of_a_mip_level(side, objects, target, format):
    image = objects.image(format, target, level=1)
    shared = share(side, image)
    image.set(GL.TEXTURE_SWIZZLE_R, GL.ONE)
    image_part_trips(side, image, shared)
    assert not image.format.decode(image.read_stored(level=0)).any()


@where_it_exists
@pytest.mark.parametrize("format", ["DEPTH24_STENCIL8", "DEPTH32F_STENCIL8"])
@pytest.mark.parametrize("target", ["2d", "1d-array", "2d-array", "renderbuffer"])
def test_writing_a_part_of_depth_keeps_stencil(side, objects, target, format):
    image = objects.image(format, target)
    stencil = random_array(image.shape).astype("u4")
    image.fill(image.data, stencil)
    image_part_trips(side, image, share(side, image))
    assert_same_bits(image.read_stored()[..., -1:] & 0xFF, stencil)


@pytest.mark.parametrize("format", ["RGBA8", "RGB8", "DEPTH32F"])
@pytest.mark.parametrize("target", ["2d", "renderbuffer"])
def test_a_part_of_a_list(side, objects, target, format):
    images, pixels = [objects.image(format, target, seed=seed) for seed in range(11)], FORMATS[format]
    indices = [np.s_[1:10, 1:6, 2:9], np.s_[2:11, 0:5, 3:10], np.s_[4:5], np.s_[:, 6:]]

    def read():
        return np.stack([image.read() for image in images])

    part_trips(
        side, share(side, images), read, lambda n: pixels.random((11, 7, 13), 20 + n), pixels.assert_same, indices
    )


def test_a_part_that_passes_through_the_scratch_texture_in_turns(side, objects):
    image = objects.image("RGBA32F", "renderbuffer", (751, 753))
    image_part_trips(side, image, share(side, image), [np.s_[3:750, 5:700]])


@pytest.mark.only(lambda case: case.target == "renderbuffer" or case.profile != "gl33")
@pytest.mark.parametrize("target", ["texture", "renderbuffer"])
@pytest.mark.parametrize("format", ["RGBA8", "DEPTH32F"])
def test_a_part_of_a_multisampled_image(side, objects, target, format):
    gl, is_depth = objects.gl, "DEPTH" in format
    if target == "texture":
        image = MultisampledTexture(objects, FORMATS[format], (7, 13))
    else:
        image = objects.image(format, target, samples=4)
    objects.framebuffer(image)
    steps = np.arange(7 * 13).reshape(7, 13, 1)
    gl.Enable(GL.SCISSOR_TEST)
    for y, x in np.ndindex(7, 13):
        gl.Scissor(x, y, 1, 1)
        gl.ClearBufferfv(GL.DEPTH if is_depth else GL.COLOR, 0, np.full(4, steps[y, x, 0] / 255, "f4"))
    gl.Disable(GL.SCISSOR_TEST)
    expected, shared = np.broadcast_to(steps / 255 if is_depth else steps, image.shape), share(side, image)
    for index in INDICES:
        np.testing.assert_allclose(side.get(shared[index[1:]].read()), expected[index[1:]], rtol=0, atol=2**-22)


@pytest.mark.parametrize("start", [0, 3, 12, 4096 + 16])
@pytest.mark.parametrize("nbytes", [77, (1 << 20) + 13])
def test_a_run_of_a_buffer(side, objects, start, nbytes):
    buffer = objects.buffer(random_array(nbytes + 5000))
    indices = [slice(start, start + nbytes), slice(start + 4, start + nbytes + 4)]
    part_trips(
        side, side.share(buffer), buffer.read, lambda n: random_array(buffer.shape, seed=n), assert_same_bits, indices
    )


@pytest.mark.parametrize(("target", "format"), [("2d", "RGB16F"), ("2d", "RGB8_SNORM"), ("renderbuffer", "RGBA8")])
def test_the_hosts_state_neither_matters_nor_changes(side, objects, target, format):
    image, index = objects.image(format, target), np.s_[1:4, 2:9]
    part, expected = share(side, image)[index], image.data.copy()
    expected[index] = image.random(1)[index]
    with state.hostile(objects):
        before = state.snapshot(objects.gl)
        seen = side.get(part.read())
        part.write(expected[index])
        assert state.snapshot(objects.gl) == before
    image.format.assert_same(seen, image.data[index])
    image.assert_holds(expected)


@with_compute
@pytest.mark.parametrize("samples", [0, 4])
def test_only_the_box_is_copied(graphics, objects, calls, samples):
    image = objects.image(
        target="renderbuffer" if samples else "2d", extents=(512, 512), **{"samples": 4} if samples else {}
    )
    whole, buffer = graphics.open(image.handle), graphics.create_buffer(4096)
    region = Region(whole, Box(0, 0, 0, 32, 32))
    copy = graphics.staging_copy([(region, buffer)])
    copy.run(None, (), True, None)
    region.move(Box(100, 200, 0, 32, 8))
    calls.clear()
    copy.run(None, (), True, None)
    whole.close()
    buffer.close()
    assert calls[names(calls).index("glDispatchCompute")][1:] == (1, 1, 1)
    blits = [call[1:5] for call in calls if call[0] == "glBlitFramebuffer"]
    assert blits == ([(100, 200, 132, 208)] if samples else [])


@pytest.mark.only(lambda case: case.profile != "es")
def test_the_host_reads_only_the_box(graphics, objects, calls):
    image, seen = objects.image(extents=(64, 64)), np.empty((3, 5, 4), "u1")
    graphics.open(image.handle).read_box(seen.ctypes.data, Box(10, 20, 0, 5, 3))
    assert_same_bits(seen, image.data[20:23, 10:15])
    assert [name for name in names(calls) if name in ("glGetTexImage", "glGetTextureSubImage", "glReadPixels")] == [
        "glGetTextureSubImage" if graphics.features.sub_image_reads else "glReadPixels"
    ]
