import numpy as np
import pytest
from direct.showbase.ShowBase import ShowBase
from integrations.arrays import contents, noise
from numpy.testing import assert_array_equal
from panda3d import core
from panda3d.core import GraphicsOutput, Texture

import gfxbridge as gb


@pytest.fixture(scope="module")
def base():
    core.load_prc_file_data("", "window-type offscreen\nwin-size 61 47\naudio-library-name null")
    core.load_prc_file_data("", "textures-power-2 none")
    yield (made := ShowBase())
    made.destroy()


@pytest.fixture
def host(base):
    render(base)
    yield base
    base.render.find_all_matches("card").detach()
    base.render2d.find_all_matches("card").detach()


def render(base):
    base.graphics_engine.render_frame()


def pixels_of(texture):
    return np.frombuffer(texture.get_ram_image_as("RGB"), "u1").reshape(texture.y_size, texture.x_size, 3).copy()


def picture(base):
    render(base)
    return pixels_of(base.win.get_screenshot())


def new_texture(pixels):
    texture = Texture("picture")
    texture.setup_2d_texture(pixels.shape[1], pixels.shape[0], Texture.T_unsigned_byte, Texture.F_rgb)
    texture.set_ram_image_as(pixels.tobytes(), "RGB")
    return texture


def show(texture, parent):
    maker = core.CardMaker("card")
    maker.set_frame(-1, 1, -1, 1)
    card = parent.attach_new_node(maker.generate())
    card.set_texture(texture)
    return card


def uploaded(base, texture):
    texture.prepare(base.win.gsg.prepared_objects)
    render(base)
    return texture


@pytest.mark.parametrize("mipmaps", [False, True])
def test_a_written_texture_draws_as_pandas_own_does(bridge, host, mipmaps):
    first, second = noise(128, 128, 3), noise(128, 128, 3, seed=1)
    texture = new_texture(first)
    texture.minfilter = core.SamplerState.FT_linear_mipmap_linear if mipmaps else core.SamplerState.FT_nearest
    show(texture, host.render2d)
    before, shared = picture(host), bridge.share(texture)
    assert_array_equal(contents(shared), first)
    shared.write(second, mipmaps=mipmaps)
    ours = picture(host)
    texture.set_ram_image_as(second.tobytes(), "RGB")
    assert_array_equal(ours, picture(host))
    assert (ours != before).any()


@pytest.mark.parametrize(
    ("setup", "size", "more"),
    [
        ("setup_1d_texture", (5,), ()),
        ("setup_3d_texture", (5, 3, 2), ()),
        ("setup_2d_texture_array", (5, 3, 2), ()),
        ("setup_buffer_texture", (5,), (core.GeomEnums.UH_dynamic,)),
    ],
)
def test_panda_reads_back_each_kind_of_texture(bridge, host, setup, size, more):
    texture, values = Texture(), noise(*size[::-1], 1).astype("f4")
    getattr(texture, setup)(*size, Texture.T_float, Texture.F_r32, *more)
    bridge.share(uploaded(host, texture)).write(values)
    assert host.graphics_engine.extract_texture_data(texture, host.win.gsg)
    assert bytes(texture.get_ram_image()) == values.tobytes()


@pytest.mark.parametrize("padding", [core.ATS_none, core.ATS_pad])
def test_a_buffer_reads_as_its_screenshot(bridge, host, padding):
    show(new_texture(noise(4, 4, 3)), host.render).set_pos_hpr((0.3, 5, 0.2), (30, 0, 10))
    Texture.set_textures_power_2(padding)
    buffer, depth = host.win.make_texture_buffer("camera", 50, 30), Texture()
    buffer.add_render_texture(depth, GraphicsOutput.RTM_bind_or_copy, GraphicsOutput.RTP_depth)
    host.make_camera(buffer)
    render(host)
    colours, depths = contents(bridge.share(buffer)), contents(bridge.share(depth))
    Texture.set_textures_power_2(core.ATS_none)
    assert buffer.get_texture().x_size == (64 if padding == core.ATS_pad else 50)
    assert_array_equal(colours[..., :3], pixels_of(buffer.get_screenshot()))
    assert_array_equal(depths[..., 0] < 1, (colours != colours[0, 0]).any(-1))
    assert depths.min() < 1
    host.graphics_engine.remove_window(buffer)


def test_a_pending_upload_is_refused_and_the_cure_works(cpu, host):
    """Nothing shows this texture."""
    texture = new_texture(noise(3, 5, 3))
    with pytest.raises(gb.ResourceError, match="render_frame"):
        cpu.share(texture)
    render(host)
    shared = cpu.share(texture)
    texture.set_ram_image_as(noise(3, 5, 3, seed=1).tobytes(), "RGB")
    with pytest.raises(gb.ResourceError, match="render_frame"):
        shared.write(noise(3, 5, 3))
    render(host)
    assert_array_equal(shared.read(), noise(3, 5, 3, seed=1))


def test_a_pending_change_of_filter_does_not_land_on_a_later_write(cpu, host):
    """For mipmaps, Panda3D uploads the image again."""
    show(texture := new_texture(noise(4, 4, 3)), host.render2d)
    render(host)
    shared = cpu.share(texture)
    texture.minfilter = core.SamplerState.FT_linear_mipmap_linear
    with pytest.raises(gb.ResourceError, match="render_frame"):
        shared.write(noise(4, 4, 3, seed=1))
    render(host)
    shared.write(noise(4, 4, 3, seed=1))
    render(host)
    assert_array_equal(shared.read(), noise(4, 4, 3, seed=1))


def test_a_released_texture(cpu, host):
    shared = cpu.share(texture := uploaded(host, new_texture(noise(3, 5, 3))))
    texture.release_all()
    with pytest.raises(gb.ResourceError, match="was deleted"):
        shared.read()


def cube_map(base, setup, *size):
    getattr(texture := Texture(), setup)(*size, Texture.T_unsigned_byte, Texture.F_rgba8)
    return uploaded(base, texture)


@pytest.mark.parametrize(
    ("make", "cure"),
    [
        (lambda base: base.render, r"get_texture\(\)"),
        (lambda base: base.win, "add_render_texture"),
        (lambda base: core.GeomVertexData("v", core.GeomVertexFormat.get_v3(), 0), "setup_buffer_texture"),
        (lambda base: cube_map(base, "setup_cube_map", 4), "one face at a time"),
        (lambda base: cube_map(base, "setup_cube_map_array", 4, 1), "2D texture array"),
    ],
)
def test_refusals(cpu, host, make, cure):
    with pytest.raises(gb.ArgumentError, match=cure):
        cpu.share(make(host))


def test_two_contexts_are_refused(cpu, host):
    texture = uploaded(host, new_texture(noise(3, 5, 3)))
    size, refuse_window = core.WindowProperties.size(8, 8), core.GraphicsPipe.BF_refuse_window
    other = host.graphics_engine.make_output(host.pipe, "other", -1, core.FrameBufferProperties(), size, refuse_window)
    render(host)
    with pytest.raises(gb.ContextError, match="several GL contexts"):
        cpu.share(texture)
    host.graphics_engine.remove_window(other)
