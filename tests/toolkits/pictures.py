"""Each example's picture, and the toolkit's own picture of the same data.

`python -m toolkits.pictures EXAMPLE FILE` runs one example, and saves both in a NumPy archive.
"""

import runpy
import sys
from types import SimpleNamespace

import numpy as np
from support.desktop import ROOT

EXAMPLES = ROOT / "examples" / "toolkits"
LAST_TIME = 9 / 4


def rings(phase=0):
    down, across = np.indices((256, 256))
    return np.sin(np.hypot(across - 128, down - 64) / 8 - LAST_TIME + phase)


def polyscope_points(example):
    ours, points = example.ps.screenshot_to_buffer(), example.points.read().get()
    height = np.sin(10 * np.hypot(example.x, example.z) - LAST_TIME) / 8
    np.testing.assert_allclose(points, np.column_stack([example.x, height, example.z]), atol=1e-5)
    example.cloud.update_point_positions(points)
    return ours, example.ps.screenshot_to_buffer()


def pyvista_mesh(example):
    ours, points, rest = example.plotter.screenshot(), example.points.read().get(), example.mesh.points
    radius = 0.85 + 0.15 * np.sin(7 * rest[:, :1] + LAST_TIME) * np.sin(7 * rest[:, 2:])
    np.testing.assert_allclose(points, rest * radius, atol=1e-5)
    rest[:] = points
    example.plotter.render_window.Render()
    return ours, example.plotter.screenshot()


def panda3d_texture(example):
    def picture():
        for _ in ("back buffer", "front buffer"):
            example.base.graphics_engine.render_frame()
        shot = example.base.win.get_screenshot()
        return np.array(shot.get_ram_image_as("RGB")).reshape(shot.y_size, shot.x_size, 3)[::-1]

    ours, (y, x) = picture(), np.indices((256, 256))
    pixels = np.dstack([8 * (x + y + 9), y, 255 - y, 0 * y + 255]).astype("u1")
    example.texture.set_ram_image_as(pixels.tobytes(), "RGBA")
    return ours, picture()


def imgui_image(example):
    hello_imgui, imgui = example.hello_imgui, example.imgui
    ours, image = hello_imgui.final_app_window_screenshot(), example.image.get()
    np.testing.assert_allclose(image, 0.5 + 0.5 * np.dstack([rings(phase) for phase in range(3)]), atol=1e-5)

    def gui():
        imgui.text(f"Route: {example.screen.route.name}")
        imgui.image(imgui.ImTextureRef(texture.texture_id()), (256, 256))

    hello_imgui.manual_render.setup_from_gui_function(gui, window_size=(272, 300), fps_idle=0)
    pixels = np.rint(np.dstack([image, np.ones((256, 256), "f4")]) * 255).astype("u1")
    texture = hello_imgui.create_texture_gpu_from_rgba_data(pixels)
    for _ in range(10):
        hello_imgui.manual_render.render()
    texture = None
    hello_imgui.manual_render.tear_down()
    return ours, hello_imgui.final_app_window_screenshot()


def napari_layer(example):
    ours, image = example.viewer.screenshot(flash=False), example.image.get()
    np.testing.assert_allclose(image, rings(), atol=1e-5)
    example.layer.refresh()
    assert (example.viewer.screenshot(flash=False) != ours).any(), "The docs say that refresh() erases the write."
    example.layer.data = image
    return ours, example.viewer.screenshot(flash=False)


def pyrender_frames(example):
    del example.renderer._renderer._read_main_framebuffer
    colour, distance = example.renderer.render(example.scene)
    np.testing.assert_allclose(example.distance.get()[..., 0], distance, rtol=1e-5)
    return example.colour.get(), colour


if __name__ == "__main__":
    name, file = sys.argv[1:]
    ours, theirs = globals()[name](SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py"))))
    np.savez(file, ours=ours, theirs=theirs)
