"""What pygfx and fastplotlib draw from shared objects equals what they draw from NumPy's arrays."""

import numpy as np
import pytest
from support.formats import assert_same_bits, random_array

import gfxbridge as gb
from webgpu import scenes
from webgpu.scenes import COLOURS, FIELD, PICTURE, PLOTTED, SIZE, SPIRAL, TURNS, assert_same_picture, scene_of

pytestmark = pytest.mark.only(lambda case: case.gpu or getattr(case, "route", "") != "staged")
device, gfx, plot, render = scenes.device, scenes.gfx, scenes.plot, scenes.render


@pytest.mark.parametrize("options", [{}, {"generate_mipmaps": True}], ids=["plain", "mipmaps"])
@pytest.mark.parametrize("is_drawn_first", [False, True], ids=["new", "drawn"])
def test_a_pygfx_scene(side, gfx, render, is_drawn_first, options):
    arrays = PICTURE, SPIRAL, COLOURS
    scene, resources = scene_of(gfx, *map(np.ones_like, arrays), **options)
    if is_drawn_first:
        render(scene)
    for shared, array in zip(map(side.share, resources), arrays, strict=True):
        shared.write(side.device_array(array))
    assert_same_picture(render(scene), render(scene_of(gfx, *arrays, **options)[0]))


def test_pygfx_s_pending_uploads_come_first(side, gfx, render):
    scene, (texture, positions, colours) = scene_of(gfx, 0 * PICTURE, 0 * SPIRAL, 0 * COLOURS)
    shared = [side.share(each) for each in (texture, positions, colours)]
    for _ in range(4):  # Later frames take short cuts.
        texture.set_data(~PICTURE)
        positions.set_data(-SPIRAL)
        shared[0].write(side.device_array(PICTURE))
        shared[1][10:].write(side.device_array(SPIRAL[10:]))
        render(scene)
    colours.set_data(COLOURS)
    assert_same_bits(side.get(shared[2].read()), COLOURS)
    expected, _ = scene_of(gfx, PICTURE, np.concatenate([-SPIRAL[:10], SPIRAL[10:]]), COLOURS)
    assert_same_picture(render(scene), render(expected))


def test_an_update_of_pygfx_s_inside_a_block_does_not_land_on_top(side, gfx, render):
    scene, (_, positions, _) = scene_of(gfx, PICTURE, 0 * SPIRAL, COLOURS)
    with side.share(positions).acquire() as view:
        positions.update_full()
        side.put(view, SPIRAL)
    assert_same_picture(render(scene), render(scene_of(gfx, PICTURE, SPIRAL, COLOURS)[0]))


def test_a_capture_sees_pygfx_s_pending_upload(side, gfx):
    texture = gfx.Texture(FIELD, dim=2)
    frames = side.bridge.frames(side.share(texture), 3)
    for slot in range(3):
        texture.set_data(FIELD + slot)
        frames.capture(slot)
    assert_same_bits(side.get(frames.read())[..., 0], np.stack([FIELD + slot for slot in range(3)]))


def test_a_later_update_of_pygfx_s_is_kept(side, gfx, render):
    scene, (_, positions, _) = scene_of(gfx, PICTURE, 0 * SPIRAL, COLOURS)
    side.share(positions).write(-SPIRAL)
    positions.set_data(SPIRAL)
    assert_same_picture(render(scene), render(scene_of(gfx, PICTURE, SPIRAL, COLOURS)[0]))


@pytest.mark.parametrize("is_drawn_first", [False, True], ids=["new", "drawn"])
def test_a_render_target(side, objects, gfx, is_drawn_first):
    import wgpu

    targets = [
        gfx.Texture(dim=2, size=(SIZE, SIZE, 1), format="rgba8unorm", usage=usage)
        for usage in (0, wgpu.TextureUsage.COPY_SRC)
    ]
    renderers = [gfx.WgpuRenderer(target, pixel_ratio=1, ppaa="none") for target in targets]
    if is_drawn_first:
        renderers[0].render(gfx.Group(), gfx.NDCCamera())
    shared, expected = side.share(targets[0], access="r"), []
    frames = side.bridge.frames(shared, 2)
    for slot, positions in enumerate([SPIRAL, SPIRAL[::-1].copy()]):
        for renderer in renderers:
            renderer.render(scene_of(gfx, PICTURE, positions, COLOURS)[0], gfx.NDCCamera())
        frames.capture(slot)
        place, layout = {"texture": targets[1]._wgpu_object}, {"bytes_per_row": 4 * SIZE}
        data = objects.device.queue.read_texture(place, layout, targets[1].size)
        expected.append(np.frombuffer(data, "u1").reshape(SIZE, SIZE, 4))
        assert_same_picture(side.get(shared.read()), expected[-1])
    assert_same_bits(side.get(frames.read()), np.stack(expected))


@pytest.mark.parametrize(
    ("shape", "dtype", "dim", "seen"),
    [((9,), "f4", 1, (9, 1)), ((5, 9, 2), "f2", 2, (5, 9, 2)), ((3, 5, 9), "u1", 3, (3, 5, 9, 1))],
)
def test_a_pygfx_texture_has_its_data(side, gfx, shape, dtype, dim, seen):
    data = random_array(shape, dtype)
    assert_same_bits(side.get(side.share(gfx.Texture(data, dim=dim)).read()), data.reshape(seen))


def test_a_pygfx_buffer_has_the_type_that_pygfx_gave_it(side, gfx):
    for data in SPIRAL, TURNS, random_array((7, 3), "i4"):
        assert_same_bits(side.get(side.share(gfx.Buffer(data)).read()), data)
    empty = side.share(gfx.Buffer(nbytes=40, nitems=5, format="2xu4"))
    assert (empty.shape, empty.dtype) == ((5, 2), "u4")
    assert side.share(gfx.Buffer(SPIRAL), dtype="u1").shape == (SPIRAL.nbytes,)


def test_what_pygfx_has_that_cannot_be_shared(side, gfx):
    scene, _ = scene_of(gfx, PICTURE, SPIRAL, COLOURS)
    for given in scene, scene.children[1].geometry:
        with pytest.raises(gb.ArgumentError, match=r"geometry\.positions"):
            side.share(given)


@pytest.mark.parametrize("is_drawn_first", [False, True], ids=["new", "drawn"])
def test_a_fastplotlib_figure(side, plot, is_drawn_first, tmp_path):
    expected = plot(*PLOTTED)[1]()
    (field, picture, line, scatter), draw = plot(*map(np.ones_like, PLOTTED))
    if is_drawn_first:
        assert (draw() != expected).any()
    targets = field, picture, scatter, scatter.colors, scatter.sizes, line.data
    for target, array in zip(targets, (*PLOTTED, PLOTTED[2]), strict=True):
        side.share(target).write(side.device_array(array))
    assert_same_picture(draw(), expected)


def test_a_graphic_that_gets_new_storage(side, plot):
    (field, _, line, _), _ = plot(*PLOTTED)
    for graphic, data in (field, FIELD[1:]), (line, SPIRAL[1:]):
        shared = side.share(graphic)
        for _ in range(3):
            shared.write(side.device_array(np.zeros(shared.shape, "f4")))
        graphic.data = data
        with pytest.raises(gb.ResourceError, match="Share it again"):
            shared.write(side.device_array(np.zeros(shared.shape, "f4")))
        assert side.get(side.share(graphic).read()).tobytes() == data.tobytes()


def test_a_fastplotlib_volume(side, gfx):
    import fastplotlib

    data = random_array((3, 5, 9), "u1").astype("f4")
    assert_same_bits(side.get(side.share(fastplotlib.ImageVolumeGraphic(data)).read())[..., 0], data)


def test_an_image_of_several_tiles(side, gfx, device):
    import fastplotlib

    data = random_array((2, device.limits["max-texture-dimension-2d"] + 3), "u1").astype("f4")
    image = fastplotlib.ImageGraphic(data)
    with pytest.raises(gb.ArgumentError, match=r"each of its data\.buffer"):
        side.share(image)
    tiles = [side.get(side.share(tile).read()) for tile in image.data.buffer.flat]
    assert_same_bits(np.concatenate(tiles, 1)[..., 0], data)


def test_what_fastplotlib_has_that_cannot_be_shared(side, gfx):
    import fastplotlib

    with pytest.raises(gb.ArgumentError, match=r"each of its \.graphics"):
        side.share(fastplotlib.LineCollection([SPIRAL, SPIRAL]))
    with pytest.raises(gb.ArgumentError, match="Pass an image, volume, scatter or line"):
        side.share(fastplotlib.TextGraphic("words"))


@pytest.mark.parametrize("name", ["update_resource", "ensure_wgpu_object", "ALTTEXFORMAT"])
def test_a_private_name_of_pygfx_has_moved(side, gfx, monkeypatch, name):
    monkeypatch.delattr(f"pygfx.renderers.wgpu.engine.update.{name}")
    with pytest.raises(gb.UnavailableError, match=rf"{name}.*install pygfx \d"):
        side.share(gfx.Texture(PICTURE, dim=2))


def test_a_private_name_of_fastplotlib_has_moved(side, plot):
    (_, _, line, _), _ = plot(*PLOTTED)
    line.data._moved = vars(line.data).pop("_fpl_buffer")
    with pytest.raises(gb.UnavailableError, match=r"install fastplotlib \d"):
        side.share(line)
    line.data._fpl_buffer = line.data._moved


def test_a_refusal_speaks_of_wgpu_s_objects_and_not_of_gl_s(side, gfx):
    """A graphic of one colour and size has these as its features."""
    for given in gfx.Color("red"), 5.0, 5:
        with pytest.raises(gb.ArgumentError, match="a value for each point"):
            side.share(given)
    with pytest.raises(gb.ArgumentError, match=r"Pass its \.texture"):
        side.share(gfx.cm.viridis)


def test_a_texture_that_could_not_be_shared_can_still_be_drawn(side, gfx, render):
    texture, storage = gfx.Texture(PICTURE, dim=2, colorspace="tex-srgb"), 8  # a usage that no sRGB texture may have
    with pytest.MonkeyPatch.context() as patch, pytest.raises(gb.DriverError):
        patch.setattr("gfxbridge._graphics.wgpu.formats.TextureFormat.every_usage", lambda *_: storage)
        side.share(texture)
    assert render(gfx.Image(gfx.Geometry(grid=texture), gfx.ImageBasicMaterial(clim=(0, 255)))).any()
