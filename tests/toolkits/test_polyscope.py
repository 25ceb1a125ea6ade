import numpy as np
import polyscope as ps
import pytest
from integrations.arrays import contents, noise
from numpy.testing import assert_array_equal

import gfxbridge as gb

POINTS = np.random.default_rng(0).random((7, 3), np.float32)
OTHERS = np.random.default_rng(1).random((7, 3), np.float32)
FACES = np.array([[0, 1, 2], [3, 4, 5]])


@pytest.fixture
def host():
    if not ps.is_initialized():
        ps.set_use_prefs_file(False)
        ps.set_window_size(61, 47)
        ps.init("openGL3_egl")
        ps.set_ground_plane_mode("none")
        ps.set_automatically_compute_scene_extents(False)
        ps.set_bounding_box((0, 0, 0), (1, 1, 1))
        ps.set_length_scale(1)
    ps.look_at((2, 1, 2), (0.5, 0.5, 0.5))
    yield
    ps.remove_all_structures()


def cloud():
    return ps.register_point_cloud("cloud", POINTS, radius=0.1)


def scalars():
    (made := cloud()).add_scalar_quantity("heat", POINTS[:, 0], enabled=True, vminmax=(0, 1))
    return made.get_quantity_buffer("heat", "values")


def colours():
    (made := cloud()).add_color_quantity("paint", POINTS, enabled=True)
    return made.get_quantity_buffer("paint", "colors")


def vectors_on_a_mesh():
    mesh = ps.register_surface_mesh("mesh", POINTS, FACES)
    mesh.add_vector_quantity("wind", POINTS, enabled=True, vectortype="ambient", radius=0.03)
    return mesh.get_quantity_buffer("wind", "values")


def image():
    ps.add_color_alpha_image_quantity("image", np.ones((3, 5, 4)), enabled=True, show_fullscreen=True)
    return ps.get_quantity_buffer("image", "colors")


def grid():
    made = ps.register_volume_grid("grid", (2, 3, 4), (0, 0, 0), (1, 1, 1))
    made.add_scalar_quantity("density", np.zeros((2, 3, 4)), enabled=True, vminmax=(0, 1))
    return made.get_quantity_buffer("density", "values")


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: cloud().get_buffer("points"), (7, 3)),
        (scalars, (7,)),
        (colours, (7, 3)),
        (vectors_on_a_mesh, (7, 3)),
        (image, (3, 5, 4)),
        (grid, (4, 3, 2, 1)),
    ],
    ids=["points", "scalars", "colours", "vectors", "image", "grid"],
)
def test_a_write_draws_as_polyscopes_own_update_does(bridge, make, shape):
    buffer, values = make(), noise(*shape).astype("f4") / 255
    shared = bridge.share(buffer)
    assert (shared.shape, shared.dtype) == (shape, "f4")
    before = ps.screenshot_to_buffer()
    shared.write(values)
    ours = ps.screenshot_to_buffer()
    buffer.update_data(values.reshape(buffer.size(), -1).squeeze())
    assert_array_equal(ours, ps.screenshot_to_buffer())
    assert (ours != before).any()


def test_a_cloud_stands_for_its_points_and_shows_polyscopes_updates(bridge):
    shared = bridge.share(points := cloud())
    assert_array_equal(contents(shared), POINTS)
    points.update_point_positions(OTHERS)
    assert_array_equal(contents(shared), OTHERS)
    assert bridge.share(points, dtype="u1").shape == (POINTS.nbytes,)


def fill(shared):
    with shared.acquire() as view:
        view[...] = OTHERS[: len(view)]


@pytest.mark.parametrize("change", [fill, lambda shared: shared.write(OTHERS[: shared.shape[0]])])
@pytest.mark.parametrize("rows", [None, 2])
def test_polyscope_is_told_of_every_kind_of_write(cpu, change, rows):
    """Otherwise it would neither redraw nor drop its host copy."""
    buffer = cloud().get_buffer("points")
    shared = cpu.share(buffer)
    shared.read()
    assert "HostData" in buffer.summary_string()
    change(shared[:rows] if rows else shared)
    assert buffer.get_value(1).as_tuple() == tuple(OTHERS[1])


def test_a_removed_structure(cpu):
    buffer = cloud().get_buffer("points")
    shared = cpu.share(buffer)
    cloud().get_buffer("points").get_attribute_native_id()  # This replaces it, and may take its GL name.
    with pytest.raises(gb.ResourceError, match="was deleted"):
        shared.write(OTHERS)
    with pytest.raises(gb.ResourceError, match="already deleted"):
        cpu.share(buffer)


def test_a_structure_removed_inside_a_block(cpu):
    shared = cpu.share(cloud())
    with pytest.raises(gb.ResourceError), shared.acquire():
        ps.remove_all_structures()


def test_an_empty_cloud(cpu):
    with pytest.raises(gb.ResourceError, match="is empty"):
        cpu.share(ps.register_point_cloud("nothing", POINTS[:0]))


def test_a_mesh_is_refused_because_polyscope_would_not_show_the_write(cpu):
    mesh = ps.register_surface_mesh("mesh", POINTS, FACES)
    buffer = mesh.get_buffer("vertexPositions")
    with pytest.raises(gb.ArgumentError, match="SurfaceMesh as a whole"):
        cpu.share(mesh)
    with pytest.raises(gb.ArgumentError, match=r"expands on the host.*update_data"):
        cpu.share(buffer)

    # When this fails, polyscope has learnt to do it, and the refusal can go.
    before = ps.screenshot_to_buffer()
    cpu.share(gb.gl.Buffer(buffer.get_attribute_native_id()), dtype="f4", shape=(7, 3)).write(OTHERS)
    buffer.mark_device_buffer_updated()
    assert_array_equal(ps.screenshot_to_buffer(), before)
