from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from vispy import app, gloo, scene

import gfxbridge as gb

from .arrays import contents, noise


@pytest.fixture
def host(desktop):
    canvas = app.Canvas(size=(32, 32), app="glfw")
    yield canvas
    canvas.close()
    gloo.context.forget_canvas(canvas)


@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        ("Texture1D", (5, 4)),
        ("Texture2D", (3, 5, 4)),
        ("Texture2D", (3, 5, 3)),
        ("Texture2D", (3, 5, 1)),
        ("Texture3D", (2, 3, 8, 4)),
    ],
)
def test_a_texture_that_was_never_drawn_has_its_data(bridge, kind, shape):
    np.testing.assert_array_equal(contents(bridge.share(getattr(gloo, kind)(noise(*shape)))), noise(*shape))


def test_vispy_reads_what_was_written(bridge):
    texture = gloo.Texture2D(noise(3, 5, 4))
    bridge.share(texture).write(noise(3, 5, 4, seed=1), flip=True)
    with gloo.FrameBuffer(texture) as frame:
        np.testing.assert_array_equal(frame.read(), noise(3, 5, 4, seed=1))


def test_queued_uploads_come_before_each_hand_off(bridge):
    buffer = gloo.VertexBuffer(np.zeros(4, "f4"))
    shared = bridge.share(buffer, dtype="f4")
    buffer.set_data(np.float32([1, 2, 3, 4]))
    assert contents(shared).tolist() == [1, 2, 3, 4]
    buffer.set_data(np.float32([5, 5, 5, 5]))
    shared.write(np.float32([6, 7, 8, 9]))
    assert contents(shared).tolist() == [6, 7, 8, 9]


def test_a_call_on_the_wrong_thread_loses_no_queued_upload(bridge):
    buffer = gloo.IndexBuffer(np.zeros(3, "u2"))
    shared = bridge.share(buffer, dtype="u2")
    buffer.set_data(np.uint16([1, 2, 3]))
    with ThreadPoolExecutor() as pool, pytest.raises(gb.ContextError):
        pool.submit(shared.read).result()
    assert contents(shared).tolist() == [1, 2, 3]


def test_a_framebuffer_and_its_renderbuffer(bridge):
    frame = gloo.FrameBuffer(gloo.RenderBuffer((3, 5)))
    with frame:
        gloo.clear((1, 0.2, 0, 1))
    for each in (frame, frame.color_buffer):
        assert (contents(bridge.share(each)) == (255, 51, 0, 255)).all()


def test_a_queued_resize_or_deletion_is_noticed(bridge):
    texture = gloo.Texture2D(noise(3, 5, 4))
    shared = bridge.share(texture)
    texture.resize((4, 4, 4))
    with pytest.raises(gb.ResourceError):
        shared.read()
    texture.delete()
    with pytest.raises(gb.ResourceError, match="deleted"):
        shared.read()
    with pytest.raises(gb.ResourceError, match="already deleted"):
        bridge.share(texture)


def test_views_are_shared_only_when_whole(bridge):
    buffer = gloo.VertexBuffer(np.float32([1, 2, 3, 4]))
    assert contents(bridge.share(buffer[...], dtype="f4")).tolist() == [1, 2, 3, 4]
    with pytest.raises(gb.ArgumentError, match=r"\.base"):
        bridge.share(buffer[1:3])


def test_a_cube_map_s_refusal_gives_its_name(bridge):
    with pytest.raises(gb.ArgumentError, match=r"gb\.gl\.Texture\(\d+, GL_TEXTURE_CUBE"):
        bridge.share(gloo.TextureCube(noise(6, 2, 2, 4)))


def test_another_canvas_s_object_is_refused(host):
    texture = gloo.Texture2D(noise(3, 5, 4))
    host.context.glir.associate(texture.glir)
    other = scene.SceneCanvas(size=(8, 8), app="glfw")
    with gb.connect(compute="cpu") as bridge, pytest.raises(gb.ContextError, match="set_current"):
        bridge.share(texture)
    other.close()
    gloo.context.forget_canvas(other)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_scene_s_image_shows_what_is_written_to_its_texture(desktop, channels):
    def picture(seed):
        return noise(12, 16, channels, seed=seed).squeeze()

    canvas = scene.SceneCanvas(size=(16, 12), app="glfw")
    image = scene.visuals.Image(picture(1), clim=(0, 255), texture_format="auto", parent=canvas.scene)
    expected = canvas.render()
    image.set_data(picture(0))
    assert (canvas.render() != expected).any()
    with gb.connect(compute="cpu") as bridge:
        bridge.share(image._texture).write(picture(1))
    np.testing.assert_array_equal(canvas.render(), expected)
    canvas.close()
    gloo.context.forget_canvas(canvas)


def test_no_canvas_is_refused(context):
    with gb.connect(compute="cpu") as bridge, pytest.raises(gb.ContextError, match="no current canvas"):
        bridge.share(gloo.Texture2D(noise(3, 5, 4)))
