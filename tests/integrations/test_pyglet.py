import ctypes

import numpy as np
import pyglet
import pytest
from support import standins
from support.calls import Calls

import gfxbridge as gb
from gfxbridge._graphics.gl.window_system import current_binding

from .arrays import contents, noise

pyglet.options.shadow_window = False


@pytest.fixture
def host(desktop):
    window = pyglet.window.Window(32, 32, visible=False)
    yield window
    window.close()


def image_of(pixels):
    return pyglet.image.ImageData(pixels.shape[1], pixels.shape[0], "RGBA", pixels.tobytes())


def readback(texture, *shape):
    pixels = np.empty(shape, np.uint8)
    texture.bind()
    pyglet.gl.glGetTexImage(texture.target, 0, pyglet.gl.GL_RGBA, pyglet.gl.GL_UNSIGNED_BYTE, pixels.ctypes.data)
    return pixels


def test_a_texture_goes_both_ways(bridge):
    texture = image_of(noise(3, 5, 4)).get_texture()
    shared = bridge.share(texture)
    np.testing.assert_array_equal(contents(shared), noise(3, 5, 4))
    shared.write(noise(3, 5, 4, seed=1))
    np.testing.assert_array_equal(readback(texture, 3, 5, 4), noise(3, 5, 4, seed=1))


@pytest.mark.parametrize("route", ["mapped", "staged"])
def test_a_region_is_its_own_rectangle_and_spares_the_rest(bridge, route):
    atlas = noise(16, 20, 4)
    texture = image_of(atlas).get_texture()
    shared = bridge.share(texture.get_region(2, 3, 12, 9).get_region(1, 2, 7, 5), route=route)
    np.testing.assert_array_equal(contents(shared), atlas[5:10, 3:10])
    atlas[5:10, 3:10] = noise(5, 7, 4, seed=1)
    shared.write(atlas[5:10, 3:10])
    np.testing.assert_array_equal(readback(texture, 16, 20, 4), atlas)


@pytest.mark.parametrize("route", ["native", "external"])
def test_a_region_stays_on_the_device(host, route):
    atlas = noise(16, 20, 4)
    texture = image_of(atlas).get_texture()
    with standins.connect(f"opencl-{route}", Calls(current_binding().resolve), gpu=False) as bridge:
        shared = bridge.share([texture.get_region(x, 5, 3, 4) for x in (1, 5, 9, 13)], require="device")
        assert shared.route.name == route
        np.testing.assert_array_equal(contents(shared), [atlas[5:9, x : x + 3] for x in (1, 5, 9, 13)])
        shared.write(np.zeros(shared.shape, "u1"))
    for x in (1, 5, 9, 13):
        atlas[5:9, x : x + 3] = 0
    np.testing.assert_array_equal(readback(texture, 16, 20, 4), atlas)


def test_two_regions_of_the_same_rows_are_written_in_one_block(host):
    texture = image_of(noise(4, 8, 4)).get_texture()
    with gb.connect(compute="cpu") as bridge:
        halves = [bridge.share(texture.get_region(x, 0, 4, 4)) for x in (0, 4)]
        with bridge.acquire(*halves) as (left, right):
            left[...], right[...] = 1, 2
    assert readback(texture, 4, 8, 4)[3, :, 0].tolist() == [1] * 4 + [2] * 4


def test_a_region_that_covers_its_texture_is_the_texture(bridge):
    texture = image_of(noise(3, 5, 4)).get_texture()
    assert bridge.share(texture.get_region(0, 0, 5, 3)).name == texture.id


def test_a_region_past_the_edge_is_refused(bridge):
    with pytest.raises(gb.ResourceError, match="outside 5×3"):
        bridge.share(image_of(noise(3, 5, 4)).get_texture().get_region(3, 0, 4, 2))


def test_an_array_and_one_of_its_layers(bridge):
    layers = noise(3, 4, 6, 4)
    array = pyglet.image.TextureArray.create(6, 4, max_depth=3)
    items = [array.add(image_of(layer)) for layer in layers]
    np.testing.assert_array_equal(contents(bridge.share(array)), layers)
    layers[1] = noise(4, 6, 4, seed=1)
    bridge.share(items[1]).write(layers[1])
    np.testing.assert_array_equal(readback(array, 3, 4, 6, 4), layers)


def test_a_buffer_goes_both_ways(bridge):
    buffer = pyglet.graphics.vertexbuffer.BufferObject(12)
    buffer.set_data(noise(12).tobytes())
    shared = bridge.share(buffer)
    np.testing.assert_array_equal(contents(shared), noise(12))
    shared.write(noise(12, seed=1))
    returned = np.empty(12, np.uint8)
    buffer.bind()
    pyglet.gl.glGetBufferSubData(pyglet.gl.GL_ARRAY_BUFFER, 0, 12, returned.ctypes.data)
    np.testing.assert_array_equal(returned, noise(12, seed=1))


def test_changes_that_pyglet_has_not_committed_are_seen(bridge):
    buffer = pyglet.graphics.vertexbuffer.BackedBufferObject(16, ctypes.c_float, 8, 2)
    buffer.set_region(0, 2, [1, 2, 3, 4])
    shared = bridge.share(buffer, dtype="f4")
    buffer.set_region(1, 1, [5, 6])
    assert contents(shared).tolist() == [1, 2, 5, 6]


def test_a_renderbuffer_and_its_framebuffer(bridge):
    colour, frame = pyglet.image.Renderbuffer(5, 3, pyglet.gl.GL_RGBA8), pyglet.image.Framebuffer()
    frame.attach_renderbuffer(colour)
    frame.bind()
    pyglet.gl.glClearColor(1, 0.2, 0, 1)
    pyglet.gl.glClear(pyglet.gl.GL_COLOR_BUFFER_BIT)
    for each in (colour, frame):
        assert (contents(bridge.share(each)) == (255, 51, 0, 255)).all()
    frame.delete()
    with pytest.raises(gb.ResourceError, match="already deleted"):
        bridge.share(frame)


def test_deletion_is_noticed_even_through_a_region(bridge):
    texture = pyglet.image.Texture.create(4, 4)
    region = texture.get_region(0, 0, 2, 2)
    shared = bridge.share(region)
    texture.delete()
    with pytest.raises(gb.ResourceError, match="deleted"):
        shared.read()
    with pytest.raises(gb.ResourceError, match="already deleted"):
        bridge.share(region)


def test_things_that_only_lead_to_a_texture_say_how(bridge):
    with pytest.raises(gb.ArgumentError, match="get_texture"):
        bridge.share(image_of(noise(2, 2, 4)))
    sprite = pyglet.sprite.Sprite(image_of(noise(2, 2, 4)))
    with pytest.raises(gb.ArgumentError, match=r"\.image"):
        bridge.share(sprite)
    sprite.delete()
