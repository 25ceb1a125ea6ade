"""Direct3D 11's video textures, and depth-stencil buffers."""

import ctypes
from contextlib import nullcontext

import numpy as np
import pytest
from support.sides import Side

import gfxbridge as gb
from windows import direct3d as d3d
from windows.cases import USAGES, on, on_dxgi
from windows.direct3d import noise, same
from windows.standins.video import video_formats

NV12, P010, P016 = 103, 104, 105
HEIGHT, WIDTH = 18, 38
# Odd and even edges.
BOXES = np.s_[1:4, 3:8], np.s_[2:6, 4:], np.s_[8], np.s_[:, 1], np.s_[:, :]


def formats_for(device, number):
    """DXVK on lavapipe has NV12 alone. Wine's own Direct3D 11 has none."""
    is_real = device.supports(number, d3d.TEXTURE_2D)
    assert is_real or number != NV12 or not d3d.IS_DXVK
    return nullcontext() if is_real else video_formats(device)


def planes_of(rows):
    """Views of a frame as Direct3D lays it out."""
    return rows[:HEIGHT], rows[HEIGHT:].reshape(HEIGHT // 2, WIDTH // 2, 2)


def video_texture(device, number, slices=1, *, usage=d3d.DEFAULT, bind=d3d.SHADER_RESOURCE, cpu=0):
    parts = [noise((HEIGHT * 3 // 2, WIDTH, 1), "u1" if number == NV12 else "u2", seed) for seed in range(slices)]
    return device._resource("Texture2D", (WIDTH, HEIGHT, 1, slices, number, 1, 0), parts, usage, bind, cpu)


def assert_planes_move_alone(side, texture, index=0):
    for plane, expected in enumerate(planes_of(texture.parts[index])):
        shared = side.bridge.share(gb.d3d11.Texture2D(texture.pointer, index, plane=plane), route=side.route)
        with shared.acquire() as view:
            assert same(side.get(view), expected)
            expected[...] = ~expected
            side.put(view, expected)
        for seed, box in enumerate(BOXES, 30):
            assert same(side.get(shared[box].read()), expected[box])
            assert all(same(texture.read(number), part) for number, part in enumerate(texture.parts))
            expected[box] = noise(expected[box].shape, expected.dtype, seed)
            shared[box].write(expected[box])
        assert all(same(texture.read(number), part) for number, part in enumerate(texture.parts))


@on("d3d11")
@pytest.mark.parametrize("usage", ["default", "dynamic", "staging-rw"])
@pytest.mark.parametrize("number", [NV12, P010, P016])
def test_every_video_format_and_usage(device, number, usage):
    with formats_for(device, number), gb.connect(device.handle, "cpu") as bridge:
        assert_planes_move_alone(Side(bridge, None), video_texture(device, number, **USAGES[usage]))


@on("d3d11")
def test_a_video_texture_that_is_mapped_with_no_rows_is_refused(device):
    def map_no_rows(original, this, resource, index, mode, flags, mapping):
        result = original(this, resource, index, mode, flags, mapping)
        d3d.Mapping.from_address(mapping).row_pitch = 0
        return result

    with formats_for(device, NV12), d3d.replaced_method(device.context, 14, 5, map_no_rows):
        texture = video_texture(device, NV12)
        with gb.connect(device.handle, "cpu") as bridge, pytest.raises(gb.FormatError, match="NV12, which this device"):
            bridge.share(texture.handle).read()


@on("d3d11")
def test_one_slice_of_a_decoder_s_array_in_small_bands(device, monkeypatch):
    monkeypatch.setattr("gfxbridge._routes.staged.BAND_BYTES", 3 * WIDTH)
    with formats_for(device, NV12), gb.connect(device.handle, "cpu") as bridge:
        assert_planes_move_alone(Side(bridge, "staged"), video_texture(device, NV12, slices=3), 1)


@on("d3d11")
def test_both_planes_change_hands_together_and_are_captured(device):
    with formats_for(device, NV12), gb.connect(device.handle, "cpu") as bridge:
        texture = video_texture(device, NV12)
        planes = [bridge.share(gb.d3d11.Texture2D(texture.pointer, plane=plane)) for plane in (0, 1)]
        sets = [bridge.frames(plane[1:6, 3:], 1) for plane in planes]
        for frames in sets:
            frames.capture(0)
        with bridge.acquire(*planes) as views:
            for view in views:
                view ^= 255
        assert same(texture.read(), ~texture.data)
        for captured, plane in zip(bridge.read(*sets), planes_of(texture.data), strict=True):
            assert same(captured[0], plane[1:6, 3:])
        with pytest.raises(gb.ArgumentError, match="no plane 2"):
            bridge.share(gb.d3d11.Texture2D(texture.pointer, plane=2))


@on("d3d11")
def test_a_decoded_frame_becomes_rgb(device):
    with formats_for(device, NV12), gb.connect(device.handle, "opencl") as bridge:
        texture, screen = video_texture(device, NV12), device.texture((HEIGHT, WIDTH))
        planes = [bridge.share(gb.d3d11.Texture2D(texture.pointer, plane=plane)) for plane in (0, 1)]
        bridge.share(screen.handle).write(tuple(bridge.read(*planes)), channels="NV12")
        luma, chroma = planes_of(texture.data)
        y, (u, v) = (luma[..., 0] - 16.0) / 219, np.moveaxis(chroma.repeat(2, 0).repeat(2, 1) - 128.0, -1, 0) / 224
        bt709 = np.stack([y + 1.5748 * v, y - 0.1873 * u - 0.4681 * v, y + 1.8556 * u], axis=-1)
        np.testing.assert_allclose(screen.read()[..., :3], bt709.clip(0, 1) * 255, atol=1)


# Each format, the format of its view, its bytes, and its steps if it is not a float.
DEPTHS = {
    "D16": (55, 55, 2, 2**16 - 1),
    "D32": (40, 40, 4, None),
    "D24S8": (45, 45, 4, 2**24 - 1),
    "D24S8 typeless": (44, 45, 4, 2**24 - 1),
    "D32S8": (20, 20, 8, None),
    "D32S8 typeless": (19, 20, 8, None),
}


def cleared_depth_buffer(device, name, depth, stencil):
    number, view_format, nbytes, _ = DEPTHS[name]
    texture = device.texture(texel=(number, "u1", nbytes), bind=d3d.DEPTH_STENCIL)
    flat = (3, 0, 0, 0, 0)
    view = d3d.make(device.pointer, device.slots["DepthStencilView"], texture.pointer, d3d.words(view_format, *flat))
    clear = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_float, ctypes.c_ubyte)
    clear(d3d.vtable(device.context)[device.slots["ClearDepthStencilView"]])(device.context, view, 3, depth, stencil)
    d3d.release(view)
    return texture


def depth_and_stencil(device, bridge, texture, name):
    return [bridge.share(device.module.Texture2D(texture.pointer, plane=n)) for n in range(1 + ("S8" in name))]


@on_dxgi
@pytest.mark.parametrize("name", DEPTHS)
def test_depth_and_stencil_are_read_as_direct3d_cleared_them(device, bridge, name):
    planes = depth_and_stencil(device, bridge, cleared_depth_buffer(device, name, 0.2, 90), name)
    frames = bridge.frames(planes[0][1:, 2:], 1)
    frames.capture(0)
    # A fifth is a whole number of steps, at 16 bits and at 24.
    assert same(planes[0].read(), np.full((5, 7, 1), 0.2, "f4"))
    assert same(frames.read(), np.full((1, 4, 5, 1), 0.2, "f4"))
    for stencil in planes[1:]:
        assert same(stencil.read(), np.full((5, 7, 1), 90, "u1"))


@on("d3d11")
@pytest.mark.parametrize("name", DEPTHS)
def test_writing_one_plane_gives_the_bits_of_a_clear_and_keeps_the_other(device, bridge, name):
    def texel(depth, stencil):
        return cleared_depth_buffer(device, name, depth, stencil).read()[0, 0, :5]

    texture = cleared_depth_buffer(device, name, 0.2, 90)
    depth, *stencils = depth_and_stencil(device, bridge, texture, name)
    expected = texture.read()[..., :5]
    depth[1:3, 2:].write(np.ones((2, 5, 1), "f4"))
    expected[1:3, 2:] = texel(1, 90)
    for stencil in stencils:
        stencil[2, 1:3].write(np.full((2, 1), 7, "u1"))
        expected[2, 1:3] = texel(0.2, 7), texel(1, 7)
    assert same(texture.read()[..., :5], expected)


@on("d3d11")
@pytest.mark.parametrize("name", ["D16", "D24S8"])
def test_fixed_point_depth_loses_nothing(device, bridge, name):
    steps = DEPTHS[name][3]
    shared = bridge.share(cleared_depth_buffer(device, name, 0, 0).handle)
    depths = (np.random.default_rng(0).integers(0, steps, (5, 7, 1)) / steps).astype("f4")
    depths[0, :5, 0] = np.nan, -1, 2, 1 / steps, 1 - 1 / steps
    shared.write(depths)
    depths[0, :3, 0] = 0, 0, 1
    # DXVK's own readback rounds some 24-bit depths up by a step.
    slack = 1 if d3d.IS_DXVK and name == "D24S8" else 0
    assert np.abs(shared.read() - depths).max() <= slack / steps


@on_dxgi
def test_a_plane_that_is_not_there(device, bridge):
    texture = device.texture()
    with pytest.raises(gb.ArgumentError, match="no plane 1"):
        bridge.share(device.module.Texture2D(texture.pointer, plane=1))
    with pytest.raises(gb.ArgumentError, match="plane is -1"):
        device.module.Texture2D(texture.pointer, plane=-1)
