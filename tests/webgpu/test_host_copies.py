"""After a write, all that pygfx and fastplotlib take from their arrays on the host follows it."""

import gc
import weakref

import numpy as np
import pytest
from support.formats import assert_same_bits, random_array

import gfxbridge as gb
from gfxbridge._integrations import pygfx_host_copies
from webgpu import scenes
from webgpu.scenes import COLOURS, FIELD, PICTURE, PLOTTED, SPIRAL, scene_of

pytestmark = pytest.mark.only(lambda case: case.gpu or getattr(case, "route", "") != "staged")
device, gfx, plot, render = scenes.device, scenes.gfx, scenes.plot, scenes.render
FACES = np.arange(48, dtype="i4").reshape(-1, 3)
CRUMPLED = np.random.default_rng(0).uniform((-1, -1, 0), 1, (48, 3)).astype("f4")
FLAT = CRUMPLED * np.float32([0.5, 0.5, 0])


@pytest.fixture
def downloads(monkeypatch):
    seen, usual = [], pygfx_host_copies._download
    monkeypatch.setattr(pygfx_host_copies, "_download", lambda resource: seen.append(1) or usual(resource))
    return seen


def contents(side, resource):
    return side.get(side.share(resource).read())


@pytest.mark.parametrize(
    ("shape", "dtype", "dim"),
    [
        ((9, 3), "f4", 0),
        ((8,), ">i4", 0),
        ((9,), "f4", 1),
        ((5, 9, 3), "u1", 2),
        ((5, 9), "f2", 2),
        ((3, 5, 9), "u1", 3),
    ],
)
def test_data_follows_a_write_and_the_given_array_does_not(side, gfx, shape, dtype, dim):
    given = np.broadcast_to(np.zeros((), dtype), shape)
    resource = gfx.Texture(given, dim=dim) if dim else gfx.Buffer(given)
    shared = side.share(resource)
    for seed in range(2):
        values = np.random.default_rng(seed).integers(0, 200, shape).astype(dtype)
        shared.write(values)
        assert_same_bits(resource.data, values)
    shared[1:2].write(0 * values[1:2])
    values[1:2] = 0
    shared.close()
    assert_same_bits(resource.view.reshape(shape), values)
    assert not given.any()


def test_data_follows_a_block(side, gfx):
    buffer = gfx.Buffer(0 * SPIRAL)
    with side.share(buffer).acquire() as view:
        assert not buffer.data.any()
        side.put(view, SPIRAL)
    assert_same_bits(buffer.data, SPIRAL)


@pytest.mark.parametrize("is_looked_at", [False, True])
@pytest.mark.parametrize("through", ["data", "the given array"])
@pytest.mark.parametrize(
    ("is_texture", "index", "update"),
    [
        (False, np.s_[3:5], lambda buffer: buffer.update_range(3, size=2)),
        (False, [3, 40], lambda buffer: buffer.update_indices([3, 40])),
        (True, np.s_[2:3, 5:9], lambda texture: texture.update_range((5, 2, 0), (4, 1, 1))),
        (True, ([2, 7], [5, 1]), lambda texture: texture.update_indices([5, 1], [2, 7], None)),
    ],
)
def test_an_edit_on_the_host_keeps_the_rest(side, gfx, is_texture, index, update, through, is_looked_at):
    expected = (FIELD if is_texture else SPIRAL).copy()
    given = np.zeros_like(expected)
    resource = gfx.Texture(given, dim=2) if is_texture else gfx.Buffer(given)
    shared = side.share(resource)
    for value in 7, 8:
        shared.write(side.device_array(expected))
        assert not is_looked_at or resource.data.any()
        expected[index] = (resource.data if through == "data" else given)[index] = value
        update(resource)
        assert_same_bits(side.get(shared.read()).reshape(expected.shape), expected)


def test_the_host_can_take_over_again(side, gfx, downloads):
    given = 0 * SPIRAL
    buffer = gfx.Buffer(given)
    shared = side.share(buffer)
    shared.write(SPIRAL)
    assert buffer.data.any()
    given[0] = 1
    buffer.update_full()
    assert_same_bits(side.get(shared.read()), given)
    shared.write(SPIRAL)
    buffer.set_data(other := -SPIRAL)
    assert buffer.data is other and len(downloads) == 1
    assert_same_bits(side.get(shared.read()), other)


def test_bounding_boxes(side, gfx):
    points = gfx.Points(gfx.Geometry(positions=0 * SPIRAL), gfx.PointsMaterial())
    shared = side.share(points.geometry.positions)
    for scale in 1, 2:
        points.get_bounding_box()
        shared.write(side.device_array(scale * SPIRAL))
        assert np.allclose(points.get_bounding_box(), [scale * SPIRAL.min(0), scale * SPIRAL.max(0)])


DERIVED = {
    "lit mesh": lambda gfx, xyz: gfx.Mesh(gfx.Geometry(positions=xyz, indices=FACES), gfx.MeshPhongMaterial()),
    "normals": lambda gfx, xyz: gfx.Mesh(gfx.Geometry(positions=xyz, indices=FACES), gfx.MeshNormalMaterial()),
    "dashes": lambda gfx, xyz: gfx.Line(gfx.Geometry(positions=xyz), gfx.LineMaterial(dash_pattern=(2, 2))),
}


@pytest.mark.parametrize("is_drawn_first", [False, True], ids=["new", "drawn"])
@pytest.mark.parametrize("make", DERIVED.values(), ids=DERIVED)
def test_what_pygfx_works_out_from_positions(side, gfx, render, make, is_drawn_first):
    def scene_with(xyz):
        light = gfx.DirectionalLight()
        light.local.position = 1, 1, -1
        return gfx.Group().add(make(gfx, xyz), light)

    scene = scene_with(FLAT)
    if is_drawn_first:
        render(scene)
    shared = side.share(scene.children[0].geometry.positions)
    for xyz in CRUMPLED, CRUMPLED[::-1] * np.float32(0.7):
        shared.write(side.device_array(xyz))
        expected = render(scene_with(xyz))
        assert expected[..., :3].any()
        assert_same_bits(render(scene), expected)


def test_a_steady_frame_downloads_nothing(side, gfx, render, plot, downloads):
    scene, resources = scene_of(gfx, PICTURE, SPIRAL, COLOURS)
    written = list(zip(resources, (PICTURE, SPIRAL, COLOURS), strict=True))
    for material, more in [
        (gfx.MeshBasicMaterial(), {}),
        (gfx.MeshPhongMaterial(flat_shading=True), {}),
        (gfx.MeshPhongMaterial(), {"normals": FLAT}),
    ]:
        scene.add(mesh := gfx.Mesh(gfx.Geometry(positions=FLAT, indices=FACES, **more), material))
        written.append((mesh.geometry.positions, CRUMPLED))
    (field, picture, line, scatter), draw = plot(*PLOTTED)
    written += zip((field, picture, line, scatter), (*PLOTTED[:3], PLOTTED[2]), strict=True)
    written = [(side.share(resource), array) for resource, array in written]
    for _ in range(3):
        downloads.clear()
        for shared, array in written:
            shared.write(array)
        render(scene)
        draw()
    assert not downloads


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_fastplotlib_s_graphics(side, plot, dtype):
    field = FIELD.astype(dtype)
    (image, _, line, _), draw = plot(0 * field, *map(np.ones_like, PLOTTED[1:]))
    draw()
    for graphic, values, index in (image, field.copy(), (0, 0)), (line, SPIRAL.copy(), 7):
        side.share(graphic).write(values)
        graphic.data[index] = values[index] = 0.25
        assert_same_bits(graphic.data.value, values)
    side.share(image).write(3 * field)
    image.reset_vmin_vmax()
    assert image.vmax == pytest.approx(3, abs=0.01)
    assert image.format_pick_info({"index": (12, 8)}) == "3"


def test_a_volume_and_the_tiles_of_an_image(side, gfx, device):
    import fastplotlib

    wide = device.limits["max-texture-dimension-2d"] + 3
    for kind, shape in (fastplotlib.ImageVolumeGraphic, (3, 5, 9)), (fastplotlib.ImageGraphic, (2, wide)):
        graphic, values = kind(np.zeros(shape, "f4")), random_array(shape, "u1").astype("f4")
        tiles = list(graphic.data.buffer.flat)
        for tile, part in zip(tiles, np.split(values, [wide - 3], -1), strict=False):
            side.share(tile).write(part)
        assert tiles[0].data.any()
        graphic.data[0, 0] = values[0, 0] = 7
        assert_same_bits(np.concatenate([contents(side, tile)[..., 0] for tile in tiles], -1), values)


def test_data_that_cannot_be_read_back_is_refused(side, gfx):
    from pygfx.renderers.wgpu.engine.update import ensure_wgpu_object

    ensure_wgpu_object(buffer := gfx.Buffer(0 * SPIRAL))
    side.share(buffer).write(SPIRAL)
    with pytest.raises(gb.ResourceError, match="Share it before pygfx first draws it"):
        _ = buffer.data


def test_a_written_resource_is_freed_with_its_last_reference(side, gfx):
    buffer = gfx.Buffer(0 * SPIRAL)
    with side.bridge.share(buffer) as shared:
        shared.write(SPIRAL)
    assert buffer.data.any()
    alive = weakref.ref(buffer)
    del buffer, shared
    gc.collect()
    assert alive() is None
