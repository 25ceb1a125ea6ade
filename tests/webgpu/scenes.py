"""Scenes of pygfx and fastplotlib, and the fixtures that draw them."""

import numpy as np
import pytest
from support.formats import assert_same_bits

SIZE = 96
Y, X = np.mgrid[:24, :37].astype("f4")
FIELD = np.cos(np.hypot(X - 12, Y - 8) / 2)
PICTURE = np.stack([X * 7, Y * 10, 127 + 127 * FIELD], -1).astype("u1")
TURNS = np.linspace(0, 1, 50, dtype="f4")
SPIRAL = np.stack([TURNS * np.cos(12 * TURNS), TURNS * np.sin(12 * TURNS), 0.5 + 0 * TURNS], -1)
COLOURS = np.stack([TURNS, 1 - TURNS, 0 * TURNS, 1 + 0 * TURNS], -1)


@pytest.fixture(scope="module")
def gfx(complaints):
    import pygfx

    return pygfx


@pytest.fixture(scope="module")
def device(gfx):
    return gfx.renderers.wgpu.get_shared().device


@pytest.fixture(scope="module")
def render(gfx):
    """By pygfx's own readback."""
    target = gfx.Texture(dim=2, size=(SIZE, SIZE, 1), format="rgba8unorm")
    renderer = gfx.WgpuRenderer(target, pixel_ratio=1, ppaa="none")

    def render(scene):
        renderer.render(scene, gfx.NDCCamera())
        return renderer.snapshot()

    return render


def scene_of(gfx, picture, positions, colours, **options):
    texture = gfx.Texture(picture, dim=2, **options)
    extent = (0.4, 0.2) if options else (1.6, 1)  # A small one is drawn from its mipmaps.
    plane = gfx.Mesh(gfx.plane_geometry(*extent), gfx.MeshBasicMaterial(map=texture))
    plane.local.z = 0.9
    geometry = gfx.Geometry(positions=positions, colors=colours)
    points = gfx.Points(geometry, gfx.PointsMaterial(size=5, color_mode="vertex"))
    return gfx.Group().add(plane, points), (texture, geometry.positions, geometry.colors)


def assert_same_picture(actual, expected):
    assert len(np.unique(expected.reshape(-1, 4), axis=0)) > 50
    assert_same_bits(actual, expected)


@pytest.fixture(scope="module")
def plot(gfx):
    """Replaces the graphics of one figure. Gives them, and a function that draws it."""
    import fastplotlib

    figure = fastplotlib.Figure(size=(200, 200), canvas="offscreen")
    subplot = figure[0, 0]
    figure.show(axes_visible=False)
    figure.renderer.ppaa = "none"

    def plot(field, picture, xyz, colours, sizes):
        subplot.clear()
        graphics = (
            subplot.add_image(field, vmin=-1, vmax=1, cmap="viridis"),
            subplot.add_image(picture, vmin=0, vmax=255, offset=(0, 26, 0)),
            subplot.add_line(xyz.copy(), thickness=2),
            subplot.add_scatter(xyz, colors=colours, sizes=sizes),
        )
        subplot.camera.show_rect(0, 70, 0, 50)
        return graphics, lambda: np.array(figure.canvas.draw())

    return plot


PLOTTED = FIELD, PICTURE, SPIRAL * 15 + np.float32([52, 25, 0]), COLOURS, 2 + 6 * TURNS
