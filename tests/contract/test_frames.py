"""Pictures captured on the graphics side, and handed over together."""

import numpy as np
import pytest
from support import enums as GL
from support.captures import capture_in_turn, frames_of
from support.formats import FORMATS, assert_same_bits, random_array
from support.imitations import imitation, on_another_driver
from support.slow import draw_slowly, store_slowly
from support.state import hostile, snapshot
from support.trips import SAMPLE, where_it_exists

import gfxbridge as gb

LINEAR, NEAREST_MIPMAP_LINEAR = 0x2601, 0x2702


@where_it_exists
@pytest.mark.only(lambda case: case.format in SAMPLE or case.target in ("2d", "renderbuffer") or case.exhaustive)
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("target", ["2d", "rectangle", "cube-face", "renderbuffer"])
def test_every_format(side, objects, target, format):
    image = objects.image(format, target)
    frames = frames_of(side, image, 3)
    assert (frames.shape, frames.dtype) == ((3, *image.shape), image.dtype)
    capture_in_turn(side, image, frames)


@pytest.mark.parametrize(
    "format", ["R8_SNORM", "RG16_SNORM", "RGBA16F", "R32F", "SRGB8_ALPHA8", "DEPTH16", "DEPTH24", "DEPTH24_STENCIL8"]
)
def test_a_slot_has_the_bits_that_read_gives(side, objects, format):
    """Among them the lowest snorm value, NaNs with payloads and denormals."""
    image = objects.image(format, extents=(128, 256))
    shared = side.share(image)
    if not image.format.depth_bits:
        with shared.acquire() as view:
            side.put(view, random_array(image.shape, image.dtype))
    frames = side.bridge.frames(shared, 1)
    frames.capture(0)
    assert_same_bits(side.get(frames.read())[0], side.get(shared.read()))


def test_the_route_is_the_source_s(side, objects):
    assert frames_of(side, objects.image(), 2).route.name == side.route


@pytest.mark.parametrize("format", ["RGB8", "RGBA32F", "DEPTH24", "DEPTH32F_STENCIL8"])
def test_slots_start_as_zeros(side, objects, format):
    image = objects.image(format, extents=(64, 64))
    for _ in range(3):  # The driver has memory to reuse by the second time.
        frames = frames_of(side, image, 4)
        assert not side.get(frames.read()).view("u1").any()
        for slot in range(4):
            frames.capture(slot)
        frames.read()
        frames.close()


def test_a_slot_is_kept_until_it_is_captured_again(side, objects):
    image = objects.image()
    frames, expected, results = frames_of(side, image, 3), np.zeros((3, *image.shape), "u1"), []
    for seed, slot in enumerate([1, 1, 0, np.int64(2), 1]):
        image.fill(picture := image.random(seed))
        frames.capture(slot)
        expected[slot] = picture
        results.append((frames.read(), expected.copy()))
    for result, then in results:
        assert_same_bits(side.get(result), then)


@pytest.mark.parametrize("attachment", ["color", "color1", "depth"])
@pytest.mark.parametrize("target", ["2d", "renderbuffer"])
def test_an_attachment(side, objects, target, attachment):
    formats = {"color": "RGBA8", "color1": "RG16UI", "depth": "DEPTH24_STENCIL8"}
    images = {name: objects.image(format, target) for name, format in formats.items()}
    handle = gb.gl.Framebuffer(objects.framebuffer(*images.values()), attachment)
    capture_in_turn(side, images[attachment], frames_of(side, handle, 3))


@pytest.mark.parametrize(("target", "format"), [("2d-array", "RGBA"), ("3d", "R32F"), ("2d-array", "DEPTH32F")])
def test_an_attached_layer_of_a_mip_level(side, objects, target, format):
    image = objects.image(format, target, level=1)
    handle = gb.gl.Framebuffer(objects.framebuffer(image, layer=1), "depth" if "DEPTH" in format else "color")
    capture_in_turn(side, image, frames_of(side, handle, 3), 1)


@where_it_exists
@pytest.mark.parametrize("format", ["RGBA8", "RGBA", "RGB16F", "R8_SNORM", "LUMINANCE", "DEPTH24_STENCIL8"])
@pytest.mark.parametrize(
    ("target", "index"),
    [("2d", np.s_[2:6, 3:10]), ("renderbuffer", np.s_[2:, -4:]), ("2d-array", np.s_[2]), ("3d", np.s_[1, 1:3, 5:])],
    ids=str,
)
def test_a_part(side, objects, target, index, format):
    image = objects.image(format, target)
    capture_in_turn(side, image, frames_of(side, image, 3, index), index)


def test_one_image_of_a_list(side, objects):
    images = [objects.image(seed=seed) for seed in range(3)]
    capture_in_turn(side, images[1], frames_of(side, images, 3, np.s_[1, 2:5]), np.s_[2:5])


def test_other_parts_of_the_same_size_leave_the_source_in_place(side, objects):
    image = objects.image()
    shared = side.share(image)
    frames = side.bridge.frames(shared[:3, :4], 3)
    shared[4:, 9:].read()
    capture_in_turn(side, image, frames, np.s_[:3, :4])


def test_frames_and_other_resources_are_read_together(side, objects):
    colour, depth, other = objects.image(), objects.image("DEPTH32F", "renderbuffer"), objects.image("RG16UI")
    sets = frames_of(side, colour, 2), frames_of(side, depth, 3)
    for frames in sets:
        frames.capture(1)
    results = side.bridge.read(*sets, side.share(other), flip=True, channels=["BGR", None, None])
    colours, depths, picture = map(side.get, results)
    assert_same_bits(colours, np.stack([0 * colour.data, colour.data])[:, ::-1, :, 2::-1])
    assert_same_bits(depths, np.stack([0 * depth.data, depth.data, 0 * depth.data])[:, ::-1])
    assert_same_bits(picture, other.data[::-1])


def test_read_converts_into_the_caller_s_array(side, objects):
    image = objects.image()
    frames, out = frames_of(side, image, 2), side.device_array(np.ones((2, 3, 7, 13), "f4"))
    frames.capture(0)
    assert frames.read(out, layout="CHW", channels="RGB") is out
    expected = np.stack([image.data, 0 * image.data])[..., :3].transpose(0, 3, 1, 2) / 255
    np.testing.assert_allclose(side.get(out), expected, rtol=1e-6)


def test_a_capture_sees_what_compute_has_just_written(side, objects):
    image = objects.image()
    shared = side.share(image)
    frames, pictures = side.bridge.frames(shared, 4), image.format.random((4, 7, 13))
    for slot, picture in enumerate(pictures):
        shared.write(side.device_array(picture))
        frames.capture(slot)
    assert_same_bits(side.get(frames.read()), pictures)


@pytest.mark.parametrize("target", ["2d", "renderbuffer"])
def test_captures_keep_their_place_among_slow_draws(side, objects, pytestconfig, target):
    image = objects.image("R32UI", target, (128, 128))
    frames, results = frames_of(side, image, 2), []
    for values in (1, 2), (3, 4):
        for slot, value in enumerate(values):
            draw_slowly(objects, image, value, gpu=pytestconfig.option.gpu)
            frames.capture(slot)
        results.append(frames.read())
    assert [np.unique(picture).tolist() for result in results for picture in side.get(result)] == [[1], [2], [3], [4]]


@pytest.mark.only(lambda case: case.profile in ("core", "compat"))
def test_a_capture_follows_a_shader_s_slow_stores(side, objects, pytestconfig):
    image, buffer = objects.image("R32UI", extents=(64, 64)), objects.buffer(np.zeros((64, 64, 1), "u4"))
    frames = frames_of(side, image, 1)
    frames.capture(0)
    store_slowly(objects, image, buffer, gpu=pytestconfig.option.gpu)
    frames.capture(0)
    assert (side.get(frames.read()) == 1).all()


@where_it_exists
@pytest.mark.parametrize("format", ["RGBA8", "RGBA", "SRGB8_ALPHA8", "RGBA16F", "LUMINANCE", "DEPTH24_STENCIL8"])
@pytest.mark.parametrize("target", ["2d", "renderbuffer"])
def test_the_host_s_state_neither_matters_nor_changes(side, objects, target, format):
    gl, image = objects.gl, objects.image(format, target)
    earlier = frames_of(side, image, 2)
    earlier.capture(0)
    with hostile(objects):
        before = snapshot(gl)
        later = frames_of(side, image, 2)
        for frames in earlier, later, later:
            frames.capture(1)
        assert snapshot(gl) == before
    before = snapshot(gl)
    later.capture(0)
    assert snapshot(gl) == before
    for frames in earlier, later:
        image.format.assert_same(side.get(frames.read()), np.stack([image.data] * 2))


def window_rectangles(side, objects, boxes):
    gl, image = objects.gl, objects.image("RGBA")
    frames = frames_of(side, image, 1)
    gl.WindowRectanglesEXT(0x8F10, len(boxes), np.array(boxes, "i4"))
    try:
        frames.capture(0)
        assert [gl.ask("GetIntegerv", name) for name in (0x8F13, 0x8F15)] == [0x8F10, len(boxes)]
    finally:
        gl.WindowRectanglesEXT(0x8F11, 0, None)
    assert_same_bits(side.get(frames.read())[0], image.data)


@pytest.mark.only(lambda case: case.gpu)
def test_window_rectangles_do_not_clip_a_capture(side, objects):
    window_rectangles(side, objects, [[1, 2, 3, 4]])


@on_another_driver(imitation("core", "+GL_EXT_window_rectangles"))
def test_an_empty_list_of_window_rectangles_does_not_clip_a_capture(side, objects):
    window_rectangles(side, objects, [])


@pytest.mark.parametrize("format", ["RGBA8", "RGBA"])
def test_the_host_s_pending_error_is_kept(side, objects, format):
    image = objects.image(format)
    frames = frames_of(side, image, 1)
    objects.gl.unchecked.Enable(0)
    frames.capture(0)
    assert objects.gl.unchecked.GetError() == GL.INVALID_ENUM
    assert_same_bits(side.get(frames.read())[0], image.data)


@pytest.mark.only(lambda case: case.profile != "es" or case.format in ("RGBA8", "RGBA16UI"))
@pytest.mark.parametrize("format", ["RGBA8", "RGBA16UI", "RGBA16F", "RGB32F", "DEPTH24"])
def test_a_source_that_can_no_longer_be_sampled(side, objects, format):
    image = objects.image(format)
    frames = frames_of(side, image, 3)
    for mode in NEAREST_MIPMAP_LINEAR, LINEAR, GL.NEAREST:
        image.set(GL.TEXTURE_MIN_FILTER, mode)
        capture_in_turn(side, image, frames)


@pytest.mark.only(lambda case: case.profile == "compat")
@pytest.mark.parametrize("target", ["2d", "renderbuffer"])
def test_a_name_that_was_given_to_a_like_object_shows_the_new_one(side, objects, target):
    image = objects.image("RGBA", target)
    frames = frames_of(side, image, 3)
    frames.capture(0)
    image.delete()
    image.define(image.extents)
    if target == "2d":
        image.set(GL.TEXTURE_MIN_FILTER, GL.NEAREST)
    capture_in_turn(side, image, frames)


@pytest.fixture
def captured(side, objects):
    """A renderbuffer, as shared, and its frames. They must hold the same after the test."""
    image = objects.image(target="renderbuffer")
    shared = side.share(image)
    frames = side.bridge.frames(shared, 2)
    frames.capture(1)
    image.fill(image.random(1))
    yield image, shared, frames
    assert_same_bits(side.get(frames.read()), np.stack([0 * image.data, image.data]))


@pytest.mark.parametrize("slot", [2, -3, 1 << 32, 1.0, "1", None, slice(0, 1)], ids=repr)
def test_a_bad_slot_changes_nothing(captured, slot):
    with pytest.raises(gb.ArgumentError, match="slot"):
        captured[2].capture(slot)


def test_a_closed_source_changes_nothing(captured):
    _, shared, frames = captured
    shared.close()
    with pytest.raises(gb.OwnershipError, match="closed"):
        frames.capture(0)


def test_a_source_that_compute_holds_changes_nothing(captured):
    _, shared, frames = captured
    with shared.acquire(), pytest.raises(gb.OwnershipError, match="acquired"):
        frames.capture(0)


def test_a_resized_source_changes_nothing(captured):
    image, _, frames = captured
    image.define((9, 9))
    with pytest.raises(gb.ResourceError, match="resized"):
        frames.capture(1)


def test_a_deleted_source_changes_nothing(captured):
    image, _, frames = captured
    image.delete()
    with pytest.raises(gb.ResourceError, match="deleted"):
        frames.capture(1)


def test_a_capture_in_no_context_changes_nothing(objects, captured):
    objects.context.release()
    with pytest.raises(gb.ContextError):
        captured[2].capture(0)
    objects.context.make_current()


def test_closed_frames_leave_their_source_open(side, objects):
    image = objects.image("RGBA")
    shared = side.share(image)
    frames = side.bridge.frames(shared, 2)
    frames.close()
    frames.close()
    for use in frames.read, lambda: frames.capture(0):
        with pytest.raises(gb.OwnershipError, match="closed"):
            use()
    assert_same_bits(side.get(shared.read()), image.data)


@pytest.mark.parametrize("count", [0, -1, 2.0, None], ids=repr)
def test_a_bad_count_is_refused(side, objects, count):
    with pytest.raises(gb.ArgumentError, match="count"):
        frames_of(side, objects.image(), count)


def test_as_many_frames_as_gl_has_layers_and_no_more(side, objects):
    image, most = objects.image(extents=(2, 2)), objects.gl.ask("GetIntegerv", 0x88FF)
    frames = frames_of(side, image, most)
    frames.capture(most - 1)
    result = side.get(frames.read())
    assert not result[:-1].any()
    assert_same_bits(result[-1], image.data)
    with pytest.raises(gb.ArgumentError, match=f"at most {most} frames"):
        frames_of(side, image, most + 1)


@pytest.mark.parametrize("kind", ["buffer", "3d", "2d-array", "list"])
def test_only_a_2d_image_is_a_source(side, objects, kind):
    if kind == "buffer":
        source = objects.buffer(random_array(64))
    else:
        source = [objects.image(), objects.image()] if kind == "list" else objects.image(target=kind)
    with pytest.raises(gb.ArgumentError, match="2D"):
        frames_of(side, source, 2)


def test_an_object_that_is_not_shared_is_no_source(side, objects):
    with pytest.raises(gb.ArgumentError, match="share"):
        side.bridge.frames(objects.image().handle, 2)
