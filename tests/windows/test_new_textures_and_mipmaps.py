"""`bridge.texture`, and `write(mipmaps=True)`."""

from itertools import pairwise

import numpy as np
import pytest

import gfxbridge as gb
from windows import direct3d as d3d
from windows.cases import on, on_d3d9, on_dxgi
from windows.direct3d import noise, same

# The format of one, two and four channels of each type.
DXGI = {
    "u1": (61, 49, 28), "u2": (56, 35, 11), "u4": (42, 17, 3), "i1": (64, 52, 32),
    "i2": (59, 38, 14), "i4": (43, 18, 4), "f2": (54, 34, 10), "f4": (41, 16, 2),
}  # fmt: skip
D3D9 = {
    50: ("u1", "R"), 32: ("u1", "RGBA"), 21: ("u1", "BGRA"), 81: ("u2", "R"), 34: ("u2", "RG"), 36: ("u2", "RGBA"),
    111: ("f2", "R"), 112: ("f2", "RG"), 113: ("f2", "RGBA"), 114: ("f4", "R"), 115: ("f4", "RG"), 116: ("f4", "RGBA"),
}  # fmt: skip
GENERATE_MIPS, AUTOGENMIPMAP, RENDER_TARGET_9 = 1, 0x400, 1
INVALID_CALL = 0x8876086C - (1 << 32)


def as_stored(pixels, order):
    """With a missing colour as 0, and a missing alpha as 1."""
    rgba = np.zeros((*pixels.shape[:-1], 4), pixels.dtype)
    rgba[..., 3] = np.iinfo(pixels.dtype).max if pixels.dtype.name in ("uint8", "uint16") else 1
    rgba[..., : pixels.shape[-1]] = pixels
    return rgba[..., ["RGBA".index(channel) for channel in order]]


def stored_in(device, shared):
    """The texture's format, its order of channels, and its contents by Direct3D's own readback."""
    desc = d3d.words(*[0] * 11)
    if device.module is gb.d3d9:
        level = d3d.make(shared.resource, 18, 0)
        d3d.must(d3d.call(level, 12, desc))
        dtype, order = D3D9[desc[0]]
        pixels = d3d.Surface(device, level, desc[0], [noise((desc[7], desc[6], len(order)), dtype)]).read()
        d3d.release(level)
        return desc[0], order, pixels
    d3d.call(shared.resource, device.slots["GetDesc"], desc)
    kind, length = ("Texture2D", 7) if len(shared.shape) == 3 else ("Texture3D", 5)
    assert desc[length + 1] & d3d.SHADER_RESOURCE
    order = ("R", "RG", "RGBA")[DXGI[shared.dtype.str[1:]].index(desc[4])]
    like = noise((*shared.shape[:-1], len(order)), shared.dtype)
    return desc[4], order, d3d.Resource(device, shared.resource, kind, desc[:length], [like], 0, 0).read()


def assert_holds_what_is_written(device, bridge, shape, dtype):
    with bridge.texture(shape, dtype) as shared:
        assert (shared.shape, shared.dtype) == (shape, dtype)
        number, order, stored = stored_in(device, shared)
        assert same(stored, as_stored(np.zeros(shape, dtype), order))
        pixels = noise(shape, dtype)
        shared.write(pixels)
        pixels[1:3, 2:] = pixels[3:1:-1, 2:]
        shared[1:3, 2:].write(pixels[1:3, 2:])
        assert same(stored_in(device, shared)[2], as_stored(pixels, order))
        assert same(shared.read(), pixels)
    return number


@on("d3d9", "d3d9ex", "d3d10", "d3d11")
def test_every_type_and_count_of_channels(device, bridge):
    for dtype in ("u1", "u2", "f2", "f4") if device.module is gb.d3d9 else DXGI:
        for channels in range(1, 5):
            assert_holds_what_is_written(device, bridge, (5, 7, channels), dtype)


@on_dxgi
def test_volumes(device, bridge):
    for channels in 1, 3:
        assert_holds_what_is_written(device, bridge, (4, 5, 7, channels), "u2")


@on("d3d9")
def test_a_device_that_has_only_bgra_takes_rgba_all_the_same(device):
    def create(original, this, width, height, levels, usage, number, *rest):
        return original(this, width, height, levels, usage, number, *rest) if number & 0xFF == 21 else INVALID_CALL

    with d3d.replaced_method(device.pointer, 23, 8, create), gb.connect(device.handle, "cpu") as bridge:
        for channels in range(1, 5):
            assert assert_holds_what_is_written(device, bridge, (5, 7, channels), "u1") == 21
        with pytest.raises(gb.ArgumentError, match=r"makes no R32F texture of shape \(5, 7, 1\)"):
            bridge.texture((5, 7, 1), "f4")


@on("d3d9", "d3d11")
def test_a_new_texture_on_every_route(device, side):
    shared, pixels = side.bridge.texture((5, 7, 3), "u1", route=side.route), noise((5, 7, 3))
    with shared.acquire() as view:
        side.put(view, pixels)
    shared.write(side.get(shared.read()), flip=True, mipmaps=True)
    _, order, stored = stored_in(device, shared)
    assert same(stored, as_stored(pixels[::-1], order))


@on("d3d9", "d3d10", "d3d11")
def test_textures_that_cannot_be(device, bridge):
    with pytest.raises(gb.ArgumentError, match=r"at most \d+ texels"):
        bridge.texture((1, 16385, 1), "u1")
    with pytest.raises(gb.ArgumentError, match="only 2D" if device.module is gb.d3d9 else "at most 2048"):
        bridge.texture((2049, 1, 1, 1), "u1")
    if device.module is gb.d3d9:
        with pytest.raises(gb.FormatError, match="holds int32"):
            bridge.texture((1, 1, 1), "i4")


def halved(pixels):
    for axis in range(pixels.ndim - 1):
        if pixels.shape[axis] > 1:
            pixels = np.stack(np.split(pixels, pixels.shape[axis] // 2, axis)).mean(axis + 1)
            pixels = np.moveaxis(pixels, 0, axis)
    return pixels


def assert_each_is_half_the_last(levels):
    for larger, smaller in pairwise(levels):
        np.testing.assert_allclose(smaller, halved(larger), atol=2)


@on_dxgi
@pytest.mark.parametrize("generates", [False, True], ids=["plain", "GENERATE_MIPS"])
@pytest.mark.parametrize(("slices", "index"), [(1, 0), (1, 1), (2, 4), (2, 1)])
def test_the_smaller_levels_of_one_slice_are_rebuilt(device, bridge, generates, slices, index):
    use = {"bind": d3d.SHADER_RESOURCE | d3d.RENDER_TARGET, "misc": GENERATE_MIPS} if generates else {}
    texture = device.texture((8, 16), mips=4, slices=slices, **use)
    shared, rebuilt = bridge.share(texture.part(index)), range(index, index // 4 * 4 + 4)
    for seed in 40, 41:
        pixels = noise(shared.shape, seed=seed)
        shared.write(pixels, mipmaps=True)
        assert same(texture.read(index), pixels)
        assert_each_is_half_the_last([texture.read(number) for number in rebuilt])
    assert all(same(texture.read(n), part) for n, part in enumerate(texture.parts) if n not in rebuilt)


@on("d3d11")
def test_a_volume_a_typeless_texture_and_a_part(device, bridge):
    for texture in device.texture((4, 4, 8), mips=3), device.texture((4, 8), (27, "u1", 4), mips=3):
        part = bridge.share(texture.handle)[1:3]
        part.write(noise(part.shape, seed=40), mipmaps=True)
        assert_each_is_half_the_last([texture.read(level) for level in range(3)])


def texture_9(device, usage, count):
    """The surface of each level. They count their references together."""
    texture = device.keep(d3d.make(device.pointer, 23, 16, 8, count, usage, d3d.A8R8G8B8, 0, after=[None]))
    surfaces = [d3d.make(texture, 18, level) for level in range(max(count, 1))]
    for surface in surfaces:
        d3d.release(surface)
    shapes = [(8 >> level, 16 >> level, 4) for level in range(len(surfaces))]
    made = zip(surfaces, shapes, strict=True)
    return texture, [d3d.Surface(device, s, d3d.A8R8G8B8, [noise(shape)], lockable=False).filled() for s, shape in made]


@on_d3d9
@pytest.mark.parametrize("first", [0, 1])
def test_the_levels_of_a_direct3d_9_render_target(device, bridge, first):
    _, levels = texture_9(device, RENDER_TARGET_9, 4)
    shared = bridge.share(levels[first].handle)
    shared.write(noise(shared.shape, seed=40), mipmaps=True)
    assert_each_is_half_the_last([level.read() for level in levels[first:]])
    assert all(same(level.read(), level.data) for level in levels[:first])


@on("d3d9")
def test_direct3d_9_is_asked_to_rebuild_the_levels_that_it_hides(device, bridge):
    texture, [level] = texture_9(device, AUTOGENMIPMAP, 0)
    pixels, asked = noise((8, 16, 4), seed=40), []
    with d3d.replaced_method(texture, 16, 0, lambda original, this: asked.append(this) or original(this)):
        bridge.share(level.handle).write(pixels, mipmaps=True)
    assert asked == [texture]
    assert same(level.read(), pixels)


@on("d3d9", "d3d11")
def test_levels_that_cannot_be_rebuilt_are_refused_before_the_write(device, bridge):
    if device.module is gb.d3d9:
        cases = {"no mip levels": device.texture(), "D3DUSAGE_AUTOGENMIPMAP": texture_9(device, 0, 2)[1][0]}
    else:
        cases = {
            "no mip levels": device.buffer(),
            "R8G8B8A8_UINT, which this device cannot": device.texture((8, 8), (30, "u1", 4), mips=2),
            "immutable": device.texture((8, 8), mips=2, usage=d3d.IMMUTABLE),
        }
    for words, resource in cases.items():
        with pytest.raises(gb.InteropError, match=words):
            bridge.share(resource.handle).write(~resource.data, mipmaps=True)
        assert same(resource.read(), resource.data)
