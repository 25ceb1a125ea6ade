"""Frames and parts, against Direct3D's own readback."""

import numpy as np
import pytest
from support.sides import Side

import gfxbridge as gb
from gfxbridge._graphics.d3d.texels.pitch import Pitched
from windows import direct3d as d3d
from windows.cases import D3D9_TEXELS, DXGI_TEXELS, KINDS, USAGES, on, on_d3d9, on_dxgi
from windows.direct3d import noise, same

# Of several shapes, so that a staging resource is reused, grown and replaced.
BOXES = np.s_[1:3, 2:5], np.s_[2:, :2], np.s_[0], np.s_[:, -1], np.s_[:, :]


def assert_captures(bridge, shared, resource, subresource=0, index=...):
    """The last slot and the first get pictures of their own. The one between them keeps its zeros."""
    like = resource.parts[subresource]
    frames = bridge.frames(shared if index is ... else shared[index], 3)
    expected = np.zeros(frames.shape, like.dtype)
    for seed, slot in enumerate((2, 0, 2), 20):
        resource.fill(noise(like.shape, like.dtype, seed), subresource)
        frames.capture(slot)
        expected[slot] = resource.read(subresource)[index]
    resource.fill(like, subresource)
    assert same(frames.read(np.empty_like(expected)), expected)
    frames.close()


def assert_parts_move_alone(side, resource, indices, subresource=0):
    shared = side.share(resource.part(subresource))
    for seed, index in enumerate(indices, 30):
        expected = resource.parts[subresource][index]
        assert same(side.get(shared[index].read()), expected)
        expected[...] = fresh = noise(expected.shape, expected.dtype, seed)
        shared[index].write(fresh)
        assert all(same(resource.read(number), part) for number, part in enumerate(resource.parts))


@pytest.mark.parametrize("index", [..., np.s_[3:30, 7:]], ids=["whole", "part"])
def test_frames_on_every_route(device, side, index):
    texture = device.texture((33, 61))
    assert_captures(side.bridge, side.share(texture), texture, index=index)


@on("d3d11")
def test_frames_of_every_dxgi_format(device, bridge):
    for texel in DXGI_TEXELS:
        texture = device.texture((5, 7), texel)
        assert_captures(bridge, bridge.share(texture.handle), texture)


@on("d3d9")
def test_frames_of_every_direct3d_9_format(device, bridge):
    for texel in D3D9_TEXELS:
        surface = device.texture((5, 7), texel)
        assert_captures(bridge, bridge.share(surface.handle), surface)


@on_dxgi
def test_frames_of_a_subresource_and_of_a_volume_s_slice(device, bridge):
    texture, volume = device.texture((10, 19), mips=2, slices=2), device.texture((3, 5, 7))
    assert_captures(bridge, bridge.share(texture.part(3)), texture, 3)
    assert_captures(bridge, bridge.share(volume.handle), volume, index=np.s_[1, 2:])


@on_d3d9
@pytest.mark.parametrize("kind", KINDS)
def test_frames_of_every_kind_of_surface(device, bridge, kind):
    surface = KINDS[kind](device)
    for index in ..., np.s_[1:3, 2:]:
        assert_captures(bridge, bridge.share(surface.handle), surface, index=index)


@on("d3d9")
def test_frames_of_a_plane(device, bridge):
    surface = device.texture((18, 38), (d3d.NV12, "u1", 1))
    assert_captures(bridge, bridge.share(surface.part(1)), surface, 1, np.s_[2:5, 3:])


def render_target(device, samples):
    if isinstance(device, d3d.Direct3D9):
        return device.render_target(samples=samples)
    return device.texture(samples=samples or 1, bind=d3d.RENDER_TARGET)


@pytest.mark.parametrize("samples", [0, 4])
def test_rendering_is_resolved_into_frames_and_parts(device, bridge, samples):
    target = render_target(device, samples)
    shared = bridge.share(target.handle, access="r")
    sets = bridge.frames(shared, 2), bridge.frames(shared[1:, 2:5], 2)
    for slot, level in enumerate((51, 204)):
        device.clear(target, 1, level / 255, 0, 1)
        for frames in sets:
            frames.capture(slot)
    *results, part = bridge.read(*sets, shared[2:4, 3:], channels="RGBA")
    for result in results:
        assert (result.transpose(1, 2, 0, 3) == [(255, 51, 0, 255), (255, 204, 0, 255)]).all()
    assert (part == (255, 204, 0, 255)).all()


@on("d3d11")
def test_a_depth_buffer(device, side):
    texture = device.texture(texel=(39, "f4", 1), bind=d3d.DEPTH_STENCIL | d3d.SHADER_RESOURCE)
    depth, shared = np.linspace(0, 1, 35, dtype="f4").reshape(5, 7, 1), side.share(texture)
    shared.write(depth)
    for index in np.s_[:, :], np.s_[1:4, 2:]:
        frames = side.bridge.frames(shared[index], 1)
        frames.capture(0)
        assert same(side.get(frames.read())[0], texture.read()[index])
        assert same(side.get(shared[index].read()), texture.read()[index])
    depth[1:3, 4:] = 0.5
    shared[1:3, 4:].write(depth[1:3, 4:])
    assert same(texture.read(), depth)


@on("d3d9", "d3d11")
def test_a_capture_does_not_reach_the_host(device, bridge, monkeypatch):
    target = render_target(device, 4)
    frames = bridge.frames(bridge.share(target.handle, access="r"), 1)
    device.clear(target, 1, 1, 1, 1)
    with monkeypatch.context() as patch:
        patch.delattr("gfxbridge._graphics.d3d.texels.pitch.Pitched.pack")
        frames.capture(0)
    assert (frames.read() == 255).all()


@on("d3d9")
def test_a_surface_that_the_device_will_not_copy_is_captured_all_the_same(device, bridge):
    surface, invalid_call = device.texture(), 0x8876086C - (1 << 32)
    with d3d.replaced_method(device.pointer, 34, 5, lambda *_: invalid_call), bridge.share(surface.handle) as shared:
        assert_captures(bridge, shared, surface)


@on("d3d9", "d3d11")
def test_too_many_frames_are_refused(device, bridge):
    with pytest.raises(gb.ArgumentError, match="at most 16384 frames"):
        bridge.frames(bridge.share(device.texture().handle), 16385)


def test_parts_on_every_route(device, side):
    assert_parts_move_alone(side, device.texture(), BOXES)


@on_dxgi
@pytest.mark.parametrize("usage", USAGES)
def test_parts_of_every_usage(device, bridge, usage):
    side, options = Side(bridge, None), USAGES[usage]
    assert_parts_move_alone(side, device.buffer(**options), np.s_[3:700, 990:, 1:2])
    assert_parts_move_alone(side, device.texture(**options), BOXES)
    assert_parts_move_alone(side, device.texture((4, 5, 7), **options), [np.s_[2], np.s_[1:3, 2:, 3:5]])


@on("d3d11")
def test_parts_of_a_subresource_and_of_special_buffers(device, side):
    assert_parts_move_alone(side, device.texture((10, 19), mips=2, slices=2), BOXES, 3)
    assert_parts_move_alone(side, device.buffer(256, bind=d3d.CONSTANT), np.s_[16:32, 5:9])
    structured = device.buffer(12 * 50, bind=d3d.SHADER_RESOURCE, tail=(0x40, 12))
    assert_parts_move_alone(side, structured, np.s_[24:120, 5:100])


@on_d3d9
@pytest.mark.parametrize("kind", KINDS)
def test_parts_of_every_kind_of_surface(device, bridge, kind):
    assert_parts_move_alone(Side(bridge, None), KINDS[kind](device), BOXES)


@on("d3d9")
@pytest.mark.parametrize("number", [d3d.NV12, d3d.YV12], ids=["NV12", "YV12"])
def test_parts_of_every_plane(device, bridge, number):
    surface = device.texture((18, 38), (number, "u1", 1))
    for plane in range(len(surface.parts)):
        assert_parts_move_alone(Side(bridge, None), surface, BOXES, plane)


@on("d3d9", "d3d10", "d3d11")
def test_a_part_moves_only_its_own_texels(device, bridge, monkeypatch):
    def counting(move):
        return lambda mapped, address, band: (moved.append(band.nbytes), move(mapped, address, band))

    texture = device.render_target((300, 400)).filled() if device.module is gb.d3d9 else device.texture((300, 400))
    part, moved = bridge.share(texture.handle)[100:110, 50:70], []
    for name in "pack", "unpack":
        monkeypatch.setattr(Pitched, name, counting(getattr(Pitched, name)))
    part.write(part.read())
    assert moved == [10 * 20 * 4] * 2
