"""The same bytes, for every format on every target."""

import numpy as np
import pytest
from support import enums as GL
from support.formats import FORMATS, assert_same_bits, random_array
from support.objects import CUBE_FACES, TARGETS
from support.trips import SAMPLE, round_trip, where_it_exists

DEPTH = [name for name, pixels in FORMATS.items() if pixels.depth_bits]


@where_it_exists
@pytest.mark.only(lambda case: case.format in SAMPLE or case.target in ("2d", "renderbuffer") or case.exhaustive)
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("target", TARGETS)
def test_round_trip(side, objects, target, format):
    image = objects.image(format, target)
    round_trip(side, image, side.share(image))


@pytest.mark.parametrize("format", ["R8", "RGB8", "RG16F"])
@pytest.mark.parametrize("extents", [(1, 1), (1, 67), (67, 1), (129, 255)], ids=str)
def test_odd_sizes(side, objects, format, extents):
    image = objects.image(format, extents=extents)
    round_trip(side, image, side.share(image))


@where_it_exists
@pytest.mark.parametrize("immutable", [False, True], ids=["mutable", "immutable"])
@pytest.mark.parametrize("format", ["RGBA8", "RGB16F", "DEPTH32F"])
@pytest.mark.parametrize("target", ["1d", "1d-array", "2d", "cube-face", "2d-array", "3d"])
def test_a_mip_level_is_shared_alone(side, objects, target, format, immutable):
    image = objects.image(format, target, level=2, immutable=immutable)
    others = [image.read_stored(level=level) for level in (0, 1)]
    round_trip(side, image, side.share(image))
    for level, before in enumerate(others):
        assert_same_bits(image.read_stored(level=level), before)


def test_a_cube_face_is_shared_alone(side, objects):
    image = objects.image("RGBA8", "cube-face")
    round_trip(side, image, side.share(image))
    assert not any(image.read_stored(face).any() for face in CUBE_FACES if face != image.target)


@where_it_exists
@pytest.mark.parametrize(
    ("target", "format", "extents"),
    [
        ("2d", "RGB8", (1201, 1301)),
        ("3d", "RGBA8", (5, 601, 401)),
        ("2d-array", "RGBA32F", (2, 521, 523)),
        ("renderbuffer", "RGBA32F", (751, 753)),
        ("renderbuffer", "DEPTH32F_STENCIL8", (1451, 1453)),
    ],
    ids=str,
)
def test_an_image_larger_than_one_band(side, objects, target, format, extents):
    image = objects.image(format, target, extents)
    round_trip(side, image, side.share(image))


def stored_bits(objects, image):
    """Read through an integer texture where GL can copy bits, since its readback may convert."""
    if objects.context.profile == "gl33":
        return image.read()
    twin = objects.image(f"{'RGBA'[: image.format.channels]}{8 * image.dtype.itemsize}UI", extents=image.extents)
    ends = [(each.name, GL.TEXTURE_2D, 0, 0, 0, 0) for each in (image, twin)]
    objects.gl.CopyImageSubData(*ends[0], *ends[1], *image.extents[::-1], 1)
    return twin.read().view(image.dtype)


@pytest.mark.parametrize("format", ["R8_SNORM", "RGBA8_SNORM", "RG16_SNORM", "R16F", "RGBA16F", "R32F", "SRGB8_ALPHA8"])
def test_bits_that_a_conversion_would_change(side, objects, format):
    """The lowest snorm value, infinities, NaNs with payloads, denormals and -0."""
    image = objects.image(format, extents=(256, 256))
    bits = random_array(image.shape, image.dtype)
    words = bits.view(f"u{bits.itemsize}").reshape(-1)
    words[: 1 << 16] = np.arange(1 << 16) << (16 if bits.itemsize == 4 else 0)
    shared = side.share(image)
    with shared.acquire() as view:
        side.put(view, bits)
    assert_same_bits(stored_bits(objects, image), bits)
    with shared.acquire() as view:
        assert_same_bits(side.get(view), bits)


@pytest.mark.parametrize("format", DEPTH)
@pytest.mark.parametrize("target", ["2d", "renderbuffer"])
def test_depth_and_stencil_survive_a_round_trip(side, objects, target, format):
    """Every 16-bit value; of 24 bits, both ends, the middle and a stride through the rest."""
    image = objects.image(format, target, (256, 512))
    top, run = image.format.steps or 1 << 24, np.arange(1 << 14)
    steps = np.concatenate([run, top - run, top // 2 + run, top // 2 - run, np.linspace(0, top, 1 << 16).round()])
    depth = (steps / top).astype("f4").reshape(image.shape)
    image.fill(depth, stencil=random_array(image.shape).astype("u4"))
    before = image.read_stored()
    with side.share(image).acquire() as view:
        seen = side.get(view)
    image.format.assert_same(seen, depth)
    assert_same_bits(image.read_stored(), before)


@pytest.mark.parametrize("format", ["DEPTH24_STENCIL8", "DEPTH32F_STENCIL8"])
@pytest.mark.parametrize("target", ["2d", "renderbuffer", "2d-array"])
def test_writing_depth_keeps_stencil(side, objects, target, format):
    image = objects.image(format, target)
    stencil = random_array(image.shape).astype("u4")
    image.fill(image.data, stencil)
    round_trip(side, image, side.share(image))
    assert_same_bits(image.read_stored()[..., -1:] & 0xFF, stencil)


@pytest.mark.parametrize("format", ["RGBA8", "RGB8", "DEPTH32F"])
def test_sampling_state_neither_matters_nor_changes(side, objects, format):
    image = objects.image(format, level=1)
    settings = {
        GL.TEXTURE_SWIZZLE_R: GL.ONE,
        GL.TEXTURE_SWIZZLE_G: GL.RED,
        GL.TEXTURE_COMPARE_MODE: GL.COMPARE_REF_TO_TEXTURE,
        GL.TEXTURE_MIN_LOD: 3,
        GL.TEXTURE_MAX_LEVEL: 0,
    }
    shared = side.share(image)
    for setting in settings.items():
        image.set(*setting)
    round_trip(side, image, shared)
    objects.gl.BindTexture(GL.TEXTURE_2D, image.name)
    assert {name: objects.gl.ask("GetTexParameteriv", GL.TEXTURE_2D, name) for name in settings} == settings


@pytest.mark.only(lambda case: case.profile != "es")
@pytest.mark.parametrize("format", SAMPLE)
@pytest.mark.parametrize("target", ["2d", "cube-face", "2d-array"])
def test_a_texture_whose_filter_was_never_set(side, objects, target, format):
    """GL's first filter wants mipmaps, so GL calls such a texture incomplete."""
    image = objects.image(format, target)
    image.set(GL.TEXTURE_MIN_FILTER, 0x2702)  # NEAREST_MIPMAP_LINEAR
    image.set(GL.TEXTURE_MAG_FILTER, 0x2601)  # LINEAR
    round_trip(side, image, side.share(image))


@pytest.mark.parametrize("format", ["R32UI", "RG32I", "RGBA32UI", "RGBA32I"])
@pytest.mark.parametrize("target", ["2d", "renderbuffer"])
@pytest.mark.parametrize("count", [1, 5])
def test_integers_that_look_like_special_floats_keep_their_bits(side, objects, format, target, count):
    """Drivers carry them in float registers. Random bits would seldom hold one."""
    specials = np.array([0x7F800001, 0xFFA00000, 0x7FC00001, 0x7F800000, 0x80000000, 1, 0x807FFFFF], "u4")
    images = [objects.image(format, target, (7, 9)) for _ in range(count)]
    shared = side.share(images)
    first, second = (np.resize(order, shared.shape).view(shared.dtype) for order in (specials, specials[::-1]))
    for image, texels in zip(images, first, strict=True):
        image.fill(texels)
    assert_same_bits(side.get(shared.read()), first)
    with side.bridge.frames(shared[0], 1) as frames:
        frames.capture(0)
        assert_same_bits(side.get(frames.read()), first[:1])
    shared.write(second)
    assert_same_bits(np.stack([image.read() for image in images]), second)
