"""The same bytes, for every format, dimension and level, by shaders and by wgpu's copies."""

from itertools import pairwise

import numpy as np
import pytest
from support.formats import assert_same_bits, random_array
from support.trips import round_trip

import gfxbridge as gb
from webgpu import sides
from webgpu.formats import DEPTH, FORMATS
from webgpu.objects import COPIES, TARGETS, Objects, Texture, new_device

# One of each texel size, and of each way to move one.
SAMPLE = ("r8unorm", "rg8snorm", "rgba8unorm", "rgba16float", "rgba32sint", "rg11b10ufloat")
usages = pytest.mark.parametrize("usage", [None, COPIES], ids=["shaders", "copies"])
# The routes through the host differ only on the compute side.
each_way = pytest.mark.only(lambda case: case.gpu or case.exhaustive or case.side_name != "opencl-staged")


@each_way
@pytest.mark.only(lambda case: case.format in SAMPLE or case.target == "2d" or case.exhaustive)
@usages
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("target", TARGETS)
def test_round_trip(side, objects, target, format, usage):
    image = objects.image(format, target, usage=usage)
    round_trip(side, image, side.share(image))


def test_no_colour_format_is_left_out():
    import wgpu

    others = ("bc", "etc", "eac", "astc", "depth", "stencil")
    assert {name for name in wgpu.TextureFormat if not name.startswith(others)} <= set(FORMATS)


@each_way
@usages
@pytest.mark.parametrize("format", ["r8unorm", "rgba8unorm"])
@pytest.mark.parametrize("extents", [(1, 1), (1, 67), (67, 1), (5, 256), (129, 255)], ids=str)
def test_rows_are_tight_at_any_width(side, objects, format, extents, usage):
    image = objects.image(format, extents=extents, usage=usage)
    round_trip(side, image, side.share(image))


@each_way
@usages
@pytest.mark.parametrize("target", ["2d", "2d-array", "3d"])
def test_a_mip_level_is_shared_alone(side, objects, target, usage):
    image = objects.image(target=target, level=1, levels=3, usage=usage)
    others = [Texture(objects, image.texture, level) for level in (0, 2)]
    for other in others:
        other.fill(other.random(2))
    round_trip(side, image, side.share(image))
    for other in others:
        other.assert_holds(other.random(2))


@each_way
@pytest.mark.parametrize("format", ["rgb10a2unorm", "rgb10a2uint", "rg11b10ufloat"])
def test_every_code_of_a_packed_format_comes_back(side, objects, format):
    """NaNs too."""
    image, codes = objects.image(format, extents=(32, 64)), np.arange(2048, dtype="u4").reshape(32, 64)
    step = 11 if format == "rg11b10ufloat" else 10
    words = codes % (1 << step) * (1 + (1 << step)) | codes << 2 * step | codes << 30
    image.fill_stored(words)
    expected, shared = image.read(), side.share(image)
    values = side.get(shared.read())
    np.testing.assert_array_equal(values, expected)
    image.fill(image.data)
    shared.write(values)
    assert image.read_stored().tobytes() == words.tobytes()


@each_way
@pytest.mark.parametrize(
    ("format", "given", "kept"),
    [
        ("rgb10a2unorm", [-1, 2, np.nan, 0.4], [0, 1, 0, 1 / 3]),
        ("rg11b10ufloat", [-1, 1e9, 1.02], [0, 65024, 1.03125]),
        ("rgb9e5ufloat", [-1, 1e9, np.nan], [0, 65408, 0]),
        ("rgb9e5ufloat", [0.9995, 0.3, 0], [1, 77 / 256, 0]),
    ],
)
def test_a_packed_format_keeps_its_nearest_value(side, objects, format, given, kept):
    image = objects.image(format, extents=(1, 1))
    side.share(image).write(np.float32([[given]]))
    image.assert_holds(np.float32([[kept]]))


@each_way
@pytest.mark.parametrize("format", ["r8unorm", "rg8uint", "rgba16float", "rgb10a2unorm"])
@usages
def test_parts_lists_and_frames_of_texels_that_are_not_words(side, objects, format, usage):
    images = [objects.image(format, seed=seed, usage=usage) for seed in range(3)]
    shared, contents = side.share(images), np.stack([image.data for image in images])
    assert_same_bits(side.get(shared.read()), contents)
    contents[1:, 2:5, 1:6] = images[0].format.random((2, 3, 5), 9)
    shared[1:, 2:5, 1:6].write(contents[1:, 2:5, 1:6])
    assert_same_bits(np.stack([image.read() for image in images]), contents)
    frames = side.bridge.frames(shared[1, :3, 2:], 3)
    for slot in 2, 1:
        frames.capture(slot)
    picture = contents[1, :3, 2:]
    assert_same_bits(side.get(frames.read()), np.stack([np.zeros_like(picture), picture, picture]))


@each_way
@usages
@pytest.mark.parametrize("target", ["2d", "3d"])
def test_a_texture_that_takes_several_dispatches(side, objects, target, usage, monkeypatch, pytestconfig):
    if pytestconfig.option.gpu:
        extents = (4001, 4003) if target == "2d" else (5, 1500, 2001)
    else:
        monkeypatch.setattr("gfxbridge._graphics.wgpu.textures.PIECE_BYTES", 1024 if target == "2d" else 4096)
        extents = None
    image = objects.image(target=target, extents=extents, usage=usage)
    round_trip(side, image, side.share(image))


@each_way
def test_a_texture_that_only_shaders_may_use(side, objects):
    copy = """
    @group(0) @binding(0) var source: texture_2d<u32>;
    @group(0) @binding(1) var sink: texture_storage_2d<r32uint, write>;
    @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
        textureStore(sink, id.xy, textureLoad(source, id.xy, 0));
    }
    """
    image, hidden = objects.image("r32uint"), objects.texture("r32uint", usage="TEXTURE_BINDING|STORAGE_BINDING")
    views = image.texture.create_view(), hidden.create_view()
    objects.dispatch(copy, views, 13, 7)
    with side.share(hidden).acquire() as view:
        assert_same_bits(side.get(view), image.data)
        side.put(view, image.random(1))
    objects.dispatch(copy, views[::-1], 13, 7)
    image.assert_holds(image.random(1))


def edge_depths(objects):
    """The plain triangle, by wgpu's own readback of the one depth format that has exact floats."""
    texture, size = objects.texture("depth32float", (33, 37), "RENDER_ATTACHMENT|COPY_SRC"), (37, 33, 1)
    objects.draw_an_edge(texture)
    data = objects.device.queue.read_texture({"texture": texture}, {"bytes_per_row": 37 * 4}, size)
    return np.frombuffer(data, "f4").reshape(33, 37, 1)


@each_way
@pytest.mark.parametrize("usage", ["TEXTURE_BINDING", "COPY_SRC"])
@pytest.mark.parametrize("format", DEPTH)
def test_depth_is_read_as_floats(side, objects, format, usage):
    texture, expected = objects.texture(format, (33, 37), f"RENDER_ATTACHMENT|{usage}"), edge_depths(objects)
    shared = side.share(texture, access="r")
    objects.draw_an_edge(texture)
    step = {"16": 2**-16, "24": 2**-23, "32": 0}[format[5:7]]
    assert len(np.unique(expected)) > 50
    np.testing.assert_allclose(side.get(shared.read()), expected, rtol=0, atol=step)
    with pytest.raises(gb.InteropError, match="depth texture"):
        side.share(texture).write(expected)


@each_way
@pytest.mark.parametrize("format", ["rgba8unorm", "bgra8unorm-srgb", "rgba16float", "rgb10a2unorm"])
def test_samples_are_resolved_as_wgpu_does(side, objects, format):
    texture = objects.texture(format, (33, 37), "RENDER_ATTACHMENT", sample_count=4)
    resolved = Texture(objects, objects.texture(format, (33, 37), "RENDER_ATTACHMENT|COPY_SRC"))
    shared = side.share(texture, access="r")
    frames = side.bridge.frames(shared[7:30, 11:], 1)
    objects.draw_an_edge(texture, resolved.texture)
    assert len(np.unique(resolved.read()[..., 3])) > 2
    frames.capture(0)
    assert_same_bits(side.get(frames.read())[0], resolved.read()[7:30, 11:])
    assert_same_bits(side.get(shared.read()), resolved.read())


@each_way
def test_samples_that_wgpu_does_not_resolve_are_averaged(side, objects):
    texture = objects.texture("r32float", (33, 37), "RENDER_ATTACHMENT|TEXTURE_BINDING", sample_count=4)
    halves = objects.texture("r16float", (33, 37), "RENDER_ATTACHMENT", sample_count=4)
    resolved = Texture(objects, objects.texture("r16float", (33, 37), "RENDER_ATTACHMENT|COPY_SRC"))
    objects.draw_an_edge(texture)
    objects.draw_an_edge(halves, resolved.texture)
    np.testing.assert_allclose(side.get(side.share(texture).read()), resolved.read(), atol=2**-10)


@each_way
@pytest.mark.parametrize("usage", ["TEXTURE_BINDING", "COPY_SRC"])
def test_multisampled_depth_gives_its_first_sample(side, objects, usage):
    texture = objects.texture("depth32float", (33, 37), f"RENDER_ATTACHMENT|{usage}", sample_count=4)
    objects.draw_an_edge(texture)
    depths, centres = side.get(side.share(texture).read()), edge_depths(objects)
    inside = (depths < 1) & (centres < 1)
    assert inside.sum() > 0.8 * (centres < 1).sum()
    # A mean would give the centre's depth inside, and something far larger on the edge.
    offsets = depths[inside] - centres[inside]
    assert abs(offsets.mean()) > 1e-3 and np.ptp(offsets) < 1e-5
    assert depths[depths < 1].max() < 2 / 3


@each_way
@pytest.mark.parametrize(
    ("shape", "dtype", "format"),
    [
        ((7, 13, 4), "u1", "rgba8unorm"),
        ((7, 13, 3), "u1", "rgba8unorm"),
        ((7, 13, 1), "u2", "r16unorm"),
        ((7, 13, 2), "i4", "rg32sint"),
        ((3, 7, 13, 3), "f4", "rgba32float"),
    ],
)
def test_a_new_texture(side, objects, shape, dtype, format):
    with side.bridge.texture(shape, dtype, route=side.route) as shared:
        image, new = objects.behind(shared), random_array(shape, dtype)
        assert (shared.shape, shared.dtype, image.format.name) == (shape, dtype, format)
        assert not side.get(shared.read()).any()
        shared.write(new)
        assert_same_bits(side.get(shared[1:3].read()), new[1:3])
        assert_same_bits(image.read()[..., : shape[-1]], new)
        assert shape[-1] != 3 or (image.read()[..., 3] == (255 if dtype == "u1" else 1)).all()
    assert shared.resource is None


def halved(level, axes):
    """Each texel is the mean of the area that it covers."""
    for axis in axes:
        large, small = level.shape[axis], max(1, level.shape[axis] // 2)
        level = np.stack([part.mean(axis) for part in np.split(level.repeat(small, axis), small, axis)], axis)
        assert level.shape[axis] == small <= large
    return level


@each_way
@pytest.mark.parametrize(
    ("format", "target"),
    [("rgba8unorm", "2d"), ("r8unorm", "2d-array"), ("bgra8unorm-srgb", "2d"), ("rg16float", "3d")],
)
def test_mipmaps_are_rebuilt(side, objects, format, target):
    image = objects.image(format, target, (4, 7, 12)[target == "2d" :], levels=3)
    levels = [Texture(objects, image.texture, level) for level in range(3)]
    new = image.random(1) if image.dtype == "u1" else np.random.default_rng(0).random(image.shape).astype("f2")
    side.share(image).write(new, channels="BGRA" if format.startswith("b") else None, mipmaps=True)
    image.assert_holds(new)
    for larger, smaller in pairwise(levels):
        above, axes = larger.read().astype("f8"), range(-4 if target == "3d" else -3, -1)
        expected = halved(above, axes)
        if format.endswith("srgb"):
            linear = halved(np.where(above > 10.31, ((above / 255 + 0.055) / 1.055) ** 2.4, above / 255 / 12.92), axes)
            expected[..., :3] = (255 * (1.055 * linear ** (1 / 2.4) - 0.055))[..., :3]
        np.testing.assert_allclose(smaller.read(), expected, atol=1 if image.dtype == "u1" else 1e-3)


@pytest.mark.only(lambda case: not case.gpu)
def test_a_device_that_is_not_vulkan_s_goes_through_the_host(validated):
    """wgpu's OpenGL stands for Metal and Direct3D 12."""
    objects = Objects(new_device("OpenGL"))
    with gb.connect(objects.device, "opencl") as bridge:
        with pytest.raises(gb.RouteError, match=r"runs on OpenGL.*pick a Vulkan adapter"):
            bridge._engine.graphics.exporter()
        for format in "r8unorm", "rgba8unorm", "rgba32float", "rg11b10ufloat":
            image = objects.image(format)
            shared = bridge.share(image.handle, route="staged")
            assert_same_bits(shared.read().get(), image.data)
            shared.write(image.random(1))
            image.assert_holds(image.random(1))


@pytest.mark.only(lambda case: not case.gpu)
def test_external_with_no_semaphores(objects):
    image = objects.image()
    with sides.connect("opencl-external", objects.device, gpu=False, semaphores=False) as bridge:
        shared = bridge.share(image.handle, route="external")
        for seed in range(1, 4):
            shared.write(image.random(seed))
            image.assert_holds(image.random(seed))
            image.fill(image.random(-seed % 9))
            assert_same_bits(shared.read().get(), image.random(-seed % 9))


@pytest.fixture(scope="module")
def opengl(complaints):
    objects = Objects(new_device("OpenGL"))
    with gb.connect(objects.device, "cpu") as bridge:
        yield objects, bridge


@pytest.mark.only(lambda case: not case.gpu)
@pytest.mark.parametrize("target", TARGETS)
def test_on_opengl_parts_and_mipmaps_avoid_what_wgpu_gets_wrong(opengl, target):
    objects, bridge = opengl
    image = objects.image(target=target, levels=1 if target == "1d" else 2)
    shared = bridge.share(image.handle)
    assert_same_bits(shared[1:].read(), image.data[1:])
    shared.write(image.random(1), mipmaps=True)
    image.assert_holds(image.random(1))
    if target != "1d":
        expected = halved(image.random(1), range(-4 if target == "3d" else -3, -1))
        np.testing.assert_allclose(Texture(objects, image.texture, 1).read(), expected, atol=1)


@pytest.mark.only(lambda case: not case.gpu)
@pytest.mark.parametrize(
    ("format", "extents", "usage", "options", "words"),
    [
        ("rgba8unorm", (6, 8, 8), f"{COPIES}|TEXTURE_BINDING", {}, "on OpenGL"),
        ("rgba8unorm", (12, 8, 8), COPIES, {}, "on OpenGL"),
        ("rg8snorm", (7, 13), COPIES, {}, "on OpenGL"),
        ("rgb9e5ufloat", (7, 13), COPIES, {}, "on OpenGL"),
        ("depth32float", (7, 13), "RENDER_ATTACHMENT|TEXTURE_BINDING", {"sample_count": 4}, "on OpenGL"),
        ("depth32float", (7, 13), "RENDER_ATTACHMENT|COPY_SRC", {}, "needs TEXTURE_BINDING"),
        ("rgba8unorm", (3, 7, 13), COPIES, {"dimension": "3d"}, "lacks TEXTURE_BINDING"),
        ("rgba8unorm", (13,), "COPY_DST|TEXTURE_BINDING", {"dimension": "1d"}, "lacks COPY_SRC usage"),
    ],
)
def test_on_opengl_a_read_that_would_be_wrong_is_refused(opengl, format, extents, usage, options, words):
    objects, bridge = opengl
    texture = objects.texture(format, extents, usage, **options)
    with pytest.raises(gb.ResourceError, match=words):
        bridge.share(texture).read()


@pytest.mark.only(lambda case: not case.gpu)
@pytest.mark.parametrize(("shape", "dtype"), [((7, 13, 1), "f4"), ((7, 13, 2), "i4"), ((3, 7, 13, 3), "f4")])
def test_on_opengl_a_new_texture_asks_for_no_more_than_it_may(opengl, shape, dtype):
    objects, bridge = opengl
    shared, new = bridge.texture(shape, dtype), random_array(shape, dtype)
    shared.write(new)
    assert_same_bits(objects.behind(shared).read()[..., : shape[-1]], new)


def test_a_loop_over_many_layers_prepares_each_once(side, objects, monkeypatch):
    from gfxbridge._graphics.wgpu.submissions import Submission

    image, prepared, usual = objects.image("rgba8unorm", "2d-array", (200, 2, 2)), [], Submission.__init__
    monkeypatch.setattr(Submission, "__init__", lambda *arguments: prepared.append(1) or usual(*arguments))
    shared = side.share(image)
    for _ in range(3):
        prepared.clear()
        for layer in range(200):
            shared[layer].write(~image.data[layer])
    image.assert_holds(~image.data)
    assert len(prepared) < 5
