"""Formats whose channels share a word are float32 channels. GL's transfers of the words themselves are the oracle."""

from dataclasses import dataclass

import numpy as np
import pytest
from support import enums as GL
from support import state, video
from support.formats import Format, assert_same_bits, random_array
from support.gl_back_end import names, through_a_buffer, with_compute
from support.objects import TARGETS, Renderbuffer, Texture, exists
from support.trips import round_trip

import gfxbridge as gb
from gfxbridge._core import packed


@dataclass(frozen=True)
class Words(Format):
    """To the oracle, a packed format has one channel: the word."""

    word_type: int = 0

    @property
    def type(self):
        return self.word_type

    @property
    def packing(self):
        return getattr(packed, self.name)

    def random(self, extents, seed=0):
        """Finite colours, each spelt as `pack` spells it, since a driver's blit or readback may respell the others."""
        words = random_array((*extents, 1), self.dtype, seed)
        return self.packing.pack(np.nan_to_num(self.packing.unpack(words), posinf=1))

    def colours(self, words):
        return self.packing.unpack(words[..., 0])


PACKED = {
    name: Words(name, internal, layout, dtype, 1, "packed", word_type=word_type)
    for name, internal, layout, dtype, word_type in [
        ("RGB10_A2", 0x8059, GL.RGBA, "u4", GL.UNSIGNED_INT_2_10_10_10_REV),
        ("R11F_G11F_B10F", 0x8C3A, GL.RGB, "u4", GL.UNSIGNED_INT_10F_11F_11F_REV),
        ("RGB9_E5", 0x8C3D, GL.RGB, "u4", GL.UNSIGNED_INT_5_9_9_9_REV),
        ("RGB565", 0x8D62, GL.RGB, "u2", GL.UNSIGNED_SHORT_5_6_5),
        ("RGB5_A1", 0x8057, GL.RGBA, "u2", GL.UNSIGNED_SHORT_5_5_5_1),
        ("RGBA4", 0x8056, GL.RGBA, "u2", GL.UNSIGNED_SHORT_4_4_4_4),
    ]
}
# One that image units take, and one that they do not.
BOTH_WAYS = ["RGB10_A2", "RGB565"]

where_it_exists = pytest.mark.only(
    lambda case: (
        case.format != "RGB9_E5"
        if case.target == "renderbuffer"
        else exists(case.profile, case.target, PACKED[case.format])
    )
)


def make(objects, format, target="2d", extents=None, seed=0):
    pixels, (enum, odd) = PACKED[format], TARGETS[target]
    is_renderbuffer = target == "renderbuffer"
    image = (
        Renderbuffer(objects, pixels, extents or odd)
        if is_renderbuffer
        else Texture(objects, pixels, enum, extents or odd)
    )
    image.data = image.random(seed)
    image.fill(image.data)
    return image


def share(side, resource, **options):
    """A context with no compute shaders converts on the host, and so does ES for some formats."""
    first = resource[0] if isinstance(resource, list) else resource
    return side.share(resource, may_decline=first.objects.context.profile in ("gl33", "es"), **options)


@where_it_exists
@pytest.mark.only(lambda case: case.format in BOTH_WAYS or case.target in ("2d", "renderbuffer") or case.exhaustive)
@pytest.mark.parametrize("format", PACKED)
@pytest.mark.parametrize("target", [name for name in TARGETS if name != "buffer-texture"])
def test_round_trip(side, objects, target, format):
    image = make(objects, format, target)
    round_trip(side, image, share(side, image))


@pytest.mark.parametrize("format", BOTH_WAYS)
def test_a_frame_loop_with_one_array(side, objects, format):
    image = make(objects, format)
    shared, array = share(side, image), np.empty_like(image.format.colours(image.data))
    for seed in range(4):
        array[...] = image.format.colours(words := image.random(seed))
        shared.write(array)
        assert_same_bits(image.read(), words)
        image.fill(image.data)
        assert_same_bits(shared.read(array), image.format.colours(image.data))


@pytest.mark.parametrize("format", PACKED)
def test_every_code_is_the_float_that_gl_makes_of_it(side, objects, format):
    image = make(objects, format, extents=(255, 257))
    seen = side.get(share(side, image).read())
    assert_same_bits(seen, image.format.colours(image.data))
    by_gl = np.empty_like(seen)
    with objects.context.desktop() as gl:
        gl.BindTexture(GL.TEXTURE_2D, image.name)
        gl.GetTexImage(GL.TEXTURE_2D, 0, image.format.layout, GL.FLOAT, by_gl)
        gl.BindTexture(GL.TEXTURE_2D, 0)
    # A driver may widen five bits to eight before it makes a float of them.
    np.testing.assert_allclose(seen, by_gl, rtol=2**-22, atol=1 / 255 if image.dtype == "u2" else 0)


@pytest.mark.parametrize("format", PACKED)
def test_any_float_is_rounded_alike_on_every_route(side, objects, format):
    image = make(objects, format, extents=(192, 129))
    shared = share(side, image)
    given, rng = random_array(shared.shape, "f4"), np.random.default_rng(0)
    given[64:128] = rng.uniform(-0.1, 1.1, given[:64].shape)
    # Few digits, so that many lie halfway between two of the format's values.
    given[128:] = rng.integers(0, 1024, given[:64].shape) * 2.0 ** rng.integers(-30, 8, (64, 129, 1))
    given[0, :3] = np.array([np.inf, -np.inf, -0.0])[:, None]
    with shared.acquire(discard=True) as view:
        side.put(view, given)
    assert_same_bits(image.read()[..., 0], image.format.packing.pack(given))


@pytest.mark.only(lambda case: case.profile != "es")
def test_infinities_and_nans_keep_their_bits(side, objects):
    image = make(objects, "R11F_G11F_B10F", extents=(64, 64))
    image.fill(words := random_array(image.shape, "u4"))
    with share(side, image).acquire() as view:
        assert_same_bits(side.get(view), image.format.colours(words))
    assert_same_bits(image.read(), words)


@pytest.mark.parametrize("format", BOTH_WAYS)
@pytest.mark.parametrize("target", ["2d", "renderbuffer"])
def test_parts_lists_and_frames(side, objects, target, format):
    images = [make(objects, format, target, seed=seed) for seed in range(5)]
    colours, expected = PACKED[format].colours, np.stack([image.data for image in images])
    shared, patch = share(side, images), PACKED[format].random((3, 3, 5), seed=9)
    assert_same_bits(side.get(shared.read()), colours(expected))
    shared[1:4, 2:5, 3:8].write(colours(patch))
    expected[1:4, 2:5, 3:8] = patch
    assert_same_bits(np.stack([image.read() for image in images]), expected)
    with side.bridge.frames(shared[2, 1:, 1:], 2) as frames:
        frames.capture(1)
        assert_same_bits(side.get(frames.read()), colours(np.stack([0 * expected[2], expected[2]])[:, 1:, 1:]))


def test_ten_bit_video_keeps_its_bits(side, objects):
    image, frame = make(objects, "RGB10_A2", extents=(6, 12)), video.random_frame("P010", (6, 12))
    shared = share(side, image)
    samples = video.samples_of(side.get(shared.read(channels="P010")), "P010")
    for actual, exact in zip(samples, video.encoded(image.format.colours(image.data)[..., :3], "P010"), strict=True):
        assert np.abs(actual - exact).max() <= 0.51
    shared.write(frame, channels="P010")
    assert np.abs(image.format.colours(image.read())[..., :3] - video.decoded(frame, "P010")).max() <= 0.51 / 1023


@pytest.mark.parametrize("format", ["RGB10_A2", "R11F_G11F_B10F", "RGB565"])
def test_samples_are_resolved(side, objects, format):
    image = Renderbuffer(objects, PACKED[format], (7, 13), samples=4)
    objects.framebuffer(image)
    objects.gl.ClearBufferfv(GL.COLOR, 0, np.array([1, 0, 1, 1], "f4"))
    seen = side.get(share(side, image).read(dtype="u1", channels="RGB"))
    assert_same_bits(seen, np.tile(np.array([255, 0, 255], "u1"), (7, 13, 1)))


@pytest.mark.parametrize("format", BOTH_WAYS)
def test_the_host_s_state_neither_matters_nor_changes(side, objects, format):
    image = make(objects, format)
    shared, new = share(side, image), image.random(1)
    with state.hostile(objects):
        before = state.snapshot(objects.gl)
        assert_same_bits(side.get(shared.read()), image.format.colours(image.data))
        shared.write(image.format.colours(new))
        assert state.snapshot(objects.gl) == before
    assert_same_bits(image.read(), new)


@pytest.mark.only(lambda case: case.route in ("native", "external"))
def test_while_a_deleted_program_is_in_use(side, objects):
    gl, image = objects.gl, make(objects, "RGB10_A2")
    shared = share(side, image)
    program = objects.program(vertex="void main() { gl_Position = vec4(0); }", fragment="void main() {}")
    gl.UseProgram(program)
    gl.DeleteProgram(program)
    round_trip(side, image, shared)
    assert gl.ask("GetIntegerv", GL.CURRENT_PROGRAM) == program


@pytest.mark.only(lambda case: case.compute == "opencl" and case.route == "staged")
def test_an_opencl_image_holds_the_floats(side, objects):
    image = make(objects, "RGB565")
    assert_same_bits(side.get(side.share(image, image=True).read()), image.format.colours(image.data))


@with_compute
@pytest.mark.parametrize("format", ["RGB10_A2", "R11F_G11F_B10F"])
def test_render_targets_need_no_pixel_transfer(graphics, objects, calls, format):
    image = make(objects, format)
    assert through_a_buffer(graphics, image.handle) == image.format.colours(image.data).tobytes()
    assert not {"glGetTextureSubImage", "glGetTexImage", "glReadPixels"} & {*names(calls)}


@with_compute
def test_more_words_than_one_binding_holds(graphics, objects):
    vars(graphics.shaders)["largest_buffer"] = 1 << 16
    image = make(objects, "RGB565", extents=(301, 67))
    assert through_a_buffer(graphics, image.handle) == image.format.colours(image.data).tobytes()


@pytest.mark.only(lambda case: case.profile != "es")
@pytest.mark.parametrize("name", ["R3_G3_B2", "RGB10", "RGB10_A2UI"])
def test_a_refused_format_is_named(objects, name):
    image = objects.image(target="renderbuffer")
    objects.gl.RenderbufferStorage(
        GL.RENDERBUFFER, {"R3_G3_B2": 0x2A10, "RGB10": 0x8052, "RGB10_A2UI": 0x906F}[name], 4, 4
    )
    with gb.connect(compute="cpu") as bridge, pytest.raises(gb.FormatError, match=f": GL_{name}\\. Use one such as"):
        bridge.share(image.handle)
