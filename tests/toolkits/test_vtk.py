import numpy as np
import pytest
import pyvista as pv
from integrations.arrays import contents, noise
from numpy.testing import assert_array_equal
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkFloatArray
from vtkmodules.vtkRenderingCore import vtkActor, vtkPolyDataMapper, vtkRenderer, vtkRenderWindow, vtkTexture
from vtkmodules.vtkRenderingOpenGL2 import vtkOpenGLVertexBufferObject

import gfxbridge as gb

WIDTH, HEIGHT = 61, 47


def new_plotter():
    plotter = pv.Plotter(off_screen=True, window_size=(WIDTH, HEIGHT))
    # VTK fits the clipping range to the points on the host, so a frame holds it still.
    plotter.add_mesh(pv.Box((-1, 1, -1, 1, -1, 1)).outline())
    plotter.show(auto_close=False)
    return plotter


@pytest.fixture(scope="module")
def plotter():
    yield (made := new_plotter())
    made.close()


@pytest.fixture
def host(plotter):
    plotter.render_window.MakeCurrent()
    lasting = set(plotter.actors)
    yield plotter
    plotter.remove_actor(list(set(plotter.actors) - lasting))


def picture(plotter):
    plotter.render_window.Render()
    return plotter.screenshot()


def drawn(plotter, mesh, **options):
    actor = plotter.add_mesh(mesh, reset_camera=False, show_scalar_bar=False, **options)
    picture(plotter)
    return actor


def plain_actor(plotter, mesh):
    """With no class of PyVista's."""
    mapper, actor = vtkPolyDataMapper(), vtkActor()
    mapper.SetInputData(mesh)
    actor.SetMapper(mapper)
    actor.GetProperty().SetColor(1, 0, 0)
    plotter.add_actor(actor, reset_camera=False)
    picture(plotter)
    return actor


@pytest.mark.parametrize("add", [drawn, plain_actor])
@pytest.mark.parametrize("pick", [lambda actor: actor, lambda actor: actor.GetMapper()], ids=["actor", "mapper"])
def test_written_points_draw_as_vtks_own_do(bridge, host, add, pick):
    mesh = pv.Sphere()
    shared, before = bridge.share(pick(add(host, mesh))), picture(host)
    assert_array_equal(contents(shared), mesh.points)
    moved = np.array(mesh.points) * np.float32([1.8, 0.5, 1])
    shared.write(moved)
    ours = picture(host)
    mesh.points[:] = moved
    assert_array_equal(ours, picture(host))
    assert (ours != before).any()


def test_pending_points_do_not_land_on_a_later_write(bridge, host):
    mesh = pv.Sphere().points_to_double()
    actor, first = drawn(host, mesh), mesh.points.astype("f4")
    shared = bridge.share(actor)
    mesh.points[:] = first * 2
    assert_array_equal(contents(shared), first * 2)
    mesh.points[:] = first / 4
    shared.write(first / 2)
    actor.prop.show_edges = True  # VTK rebuilds its other buffers.
    picture(host)
    assert_array_equal(contents(shared), first / 2)


def test_replaced_points(cpu, host):
    mesh = pv.Sphere()
    shared = cpu.share(actor := drawn(host, mesh))
    mesh.points = np.array(mesh.points) / 2
    with pytest.raises(gb.ResourceError, match="new points"):
        shared.read()
    with pytest.raises(gb.ResourceError, match="Render once"):
        cpu.share(actor)
    picture(host)
    assert_array_equal(cpu.share(actor).read(), mesh.points)


def test_a_removed_actor(cpu, host):
    shared = cpu.share(actor := drawn(host, pv.Sphere()))
    host.remove_actor(actor)
    with pytest.raises(gb.ResourceError, match="was deleted"):
        shared.read()


def test_a_buffer_of_colours(bridge, host):
    mesh = pv.Sphere()
    mesh["paint"] = noise(mesh.n_points, 4) | np.uint8([0, 0, 0, 255])
    actor = drawn(host, mesh, scalars="paint", rgb=True)
    shared = bridge.share(actor.mapper.GetPolyDataMapper().GetVBOs().GetVBO("scalarColor"))
    assert_array_equal(contents(shared), mesh["paint"])


def test_shifted_points_are_refused_and_the_cure_works(cpu, host):
    far = np.float32([[0, 0, 0], [1e7, 1, 1], [-1e7, 0, 1]])
    with pytest.raises(gb.ResourceError, match="GlobalCoordShiftAndScaleEnabledOff"):
        cpu.share(drawn(host, pv.PolyData(far.copy())))
    vtkOpenGLVertexBufferObject.GlobalCoordShiftAndScaleEnabledOff()
    try:
        assert_array_equal(cpu.share(drawn(host, pv.PolyData(far.copy()))).read(), far)
    finally:
        vtkOpenGLVertexBufferObject.GlobalCoordShiftAndScaleEnabledOn()


def plain_texture(pixels):
    texture = vtkTexture()
    texture.SetInputData(pv.Texture(pixels).to_image())
    return texture


@pytest.mark.parametrize("make", [pv.Texture, plain_texture])
def test_a_written_texture_draws_as_vtks_own_does(bridge, host, make):
    actor, texture = drawn(host, pv.Plane(i_size=2, j_size=2), color="white"), make(noise(3, 5, 3))
    actor.SetTexture(texture)
    before, kind = picture(host), type(texture)
    shared = bridge.share(texture)
    assert type(texture) is kind
    assert_array_equal(contents(shared)[::-1], noise(3, 5, 3))
    shared.write(noise(3, 5, 3, seed=1), flip=True)
    ours = picture(host)
    actor.SetTexture(make(noise(3, 5, 3, seed=1)))
    assert_array_equal(ours, picture(host))
    assert (ours != before).any()


def test_a_pending_image_does_not_land_on_a_later_write(cpu, host):
    texture = pv.Texture(noise(3, 5, 3))
    drawn(host, pv.Plane(), texture=texture)
    texture.interpolate = True
    shared = cpu.share(texture)
    shared.write(noise(3, 5, 3, seed=1))
    picture(host)
    assert_array_equal(shared.read(), noise(3, 5, 3, seed=1))
    texture.to_image().Modified()
    shared.write(noise(3, 5, 3, seed=2))
    picture(host)
    assert_array_equal(shared.read(), noise(3, 5, 3, seed=2))


def test_a_plotter_reads_as_its_screenshot(bridge, host):
    drawn(host, pv.Cone(), color="red")
    window = host.render_window
    for each in (host, window, window.GetDisplayFramebuffer()):
        assert_array_equal(contents(bridge.share(each))[::-1, :, :3], host.screenshot())
    depth = vtkFloatArray()
    window.GetZbufferData(0, 0, WIDTH - 1, HEIGHT - 1, depth)
    ours = contents(bridge.share(window.GetDisplayFramebuffer().GetDepthAttachmentAsTextureObject()))
    assert_array_equal(ours.ravel(), vtk_to_numpy(depth))
    assert ours.min() < ours.max()


def test_a_resized_window(cpu, host):
    shared = cpu.share(host)
    host.window_size = WIDTH + 9, HEIGHT + 4
    resized = picture(host)
    with pytest.raises(gb.ResourceError, match="Share it again"):
        shared.read()
    assert_array_equal(cpu.share(host).read(flip=True, channels="RGB"), resized)
    host.window_size = WIDTH, HEIGHT
    picture(host)


def test_a_second_window(cpu, host):
    texture = pv.Texture(noise(3, 5, 3))
    other = new_plotter()
    actor = drawn(other, pv.Plane(), texture=texture)
    host.render_window.MakeCurrent()
    for each in (other, actor, texture):
        with pytest.raises(gb.ContextError, match="MakeCurrent"):
            cpu.share(each)
    other.close()
    host.render_window.MakeCurrent()
    with pytest.raises(gb.ResourceError, match="auto_close=False"):
        cpu.share(other)


def test_what_was_never_drawn(cpu, host):
    hidden = host.add_mesh(pv.Sphere(), render=False)
    for each in (hidden, pv.Texture(noise(3, 5, 3)), vtkTexture(), vtkRenderWindow(), vtkOpenGLVertexBufferObject()):
        with pytest.raises(gb.ResourceError, match="Render once"):
            cpu.share(each)


@pytest.mark.parametrize(
    ("make", "cure"),
    [
        (lambda plotter: pv.Sphere(), "the actor that draws it"),
        (lambda plotter: vtkRenderer(), "Pass an actor"),
        (lambda plotter: vtkActor(), "no mapper"),
        (lambda plotter: vtkPolyDataMapper(), "PolyData with points"),
        (lambda plotter: drawn(plotter, pv.Cube().cast_to_unstructured_grid()), "extract_surface"),
        (lambda plotter: drawn(plotter, pv.Cube(), style="points_gaussian"), "one buffer of points"),
    ],
)
def test_refusals(cpu, host, make, cure):
    with pytest.raises(gb.ArgumentError, match=cure):
        cpu.share(make(host))
