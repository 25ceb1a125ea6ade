"""Formats whose channels share a word, and formats that are refused."""

import re

import numpy as np
import pytest

import gfxbridge as gb
from windows import direct3d as d3d
from windows.cases import on, on_dxgi
from windows.direct3d import noise, same

DXGI = {"R10G10B10A2": 24, "R10G10B10A2_TYPELESS": 23, "B5G6R5": 85, "B5G5R5A1": 86, "B4G4R4A4": 115}
D3D9 = {
    "A2B10G10R10": 31, "A2R10G10B10": 35, "R5G6B5": 23, "A1R5G5B5": 25, "X1R5G5B5": 24, "A4R4G4B4": 26, "X4R4G4B4": 30,
}  # fmt: skip
R11G11B10, R9G9B9E5 = 26, 67


def fields_of(device, name):
    """From the name alone. DXGI spells a word from its lowest bits, and Direct3D 9 from its highest."""
    found = re.findall(r"([RGBA])(\d+)", name.replace("X", "A"))
    fields, shift = {}, 0
    for channel, bits in found[:: -1 if device.module is gb.d3d9 else 1]:
        fields[channel] = shift, (1 << int(bits)) - 1
        shift += int(bits)
    return [fields[channel] for channel in "RGBA" if channel in fields], f"u{shift // 8}"


def colours_of(words, fields):
    return np.concatenate([(words >> shift & most) / most for shift, most in fields], axis=-1).astype("f4")


@on("d3d9", "d3d11")
def test_every_normalised_format(device, side):
    for name, number in (D3D9 if device.module is gb.d3d9 else DXGI).items():
        fields, word = fields_of(device, name)
        texture = device.texture((9, 7), (number, word, 1))
        shared, fresh = side.share(texture), noise((9, 7, 1), word, seed=5)
        with shared.acquire() as view:
            assert same(side.get(view), colours_of(texture.data, fields)), name
            side.put(view, colours_of(fresh, fields))
        assert same(texture.read(), fresh), name


@on("d3d9", "d3d10", "d3d11")
def test_parts_frames_and_lists(device, bridge, monkeypatch):
    monkeypatch.setattr("gfxbridge._graphics.d3d.texels.pitch._TEXELS_AT_ONCE", 20)
    fields, word = fields_of(device, "R5G6B5" if device.module is gb.d3d9 else "B5G6R5")
    texel = 23 if device.module is gb.d3d9 else 85, word, 1
    texture, other = device.texture((9, 7), texel), device.texture((9, 7), texel)
    shared, expected = bridge.share(texture.handle), texture.data.copy()
    expected[2:7, 3:] = noise((5, 4, 1), word, seed=5)
    shared[2:7, 3:].write(colours_of(expected[2:7, 3:], fields))
    assert same(texture.read(), expected)
    assert same(shared[1:, :5].read(), colours_of(expected[1:, :5], fields))
    frames = bridge.frames(shared[1:, 2:], 2)
    frames.capture(1)
    assert same(frames.read(), colours_of(np.stack([expected * 0, expected])[:, 1:, 2:], fields))
    both = bridge.share([texture.handle, other.handle])
    assert same(both.read(), colours_of(np.stack([expected, other.data]), fields))


@on_dxgi
def test_a_volume_and_a_dynamic_texture(device, bridge):
    fields, word = fields_of(device, "R10G10B10A2")
    for options in {}, {"usage": d3d.DYNAMIC, "cpu": d3d.CPU_WRITE}:
        volume = device.texture((3, 5, 7), (24, word, 1), **options)
        shared, expected = bridge.share(volume.handle), noise((3, 5, 7, 1), word, seed=5)
        shared.write(colours_of(expected, fields))
        expected[1:, 2:4, 3:] ^= 0xFFFFFFFF
        shared[1:, 2:4, 3:].write(colours_of(expected, fields)[1:, 2:4, 3:])
        assert same(volume.read(), expected)


@on_dxgi
@pytest.mark.parametrize("samples", [1, 4])
def test_what_direct3d_renders(device, bridge, samples):
    for number, colour in (24, (1, 1 / 3, 0, 2 / 3)), (R11G11B10, (24, 0.375, 1.5, 1)):
        target = device.texture(texel=(number, "u4", 1), samples=samples, bind=d3d.RENDER_TARGET)
        device.clear(target, *colour)
        seen = bridge.share(target.handle, access="r").read()
        assert seen.shape == (5, 7, 3 if number == R11G11B10 else 4)
        assert (seen == np.float32(colour[: seen.shape[-1]])).all()


@on("d3d11")
def test_small_floats_are_halves_without_a_sign(device, bridge):
    texture = device.texture((40, 33), (R11G11B10, "u4", 1))
    halves = [texture.data << 4 & 0x7FF0, texture.data >> 7 & 0x7FF0, texture.data >> 17 & 0x7FE0]
    shared = bridge.share(texture.handle)
    seen = shared.read()
    np.testing.assert_array_equal(seen, np.concatenate(halves, axis=-1).astype("u2").view("f2"))
    shared.write(seen, flip=True)
    assert same(texture.read(), texture.data[::-1])


@on("d3d11")
def test_a_shared_exponent(device, bridge):
    def colours(words):
        return np.concatenate([words >> shift & 511 for shift in (0, 9, 18)], axis=-1) * 2.0 ** ((words >> 27) - 24.0)

    texture = device.texture(texel=(R9G9B9E5, "u4", 1))
    shared = bridge.share(texture.handle)
    assert np.array_equal(shared.read(), colours(texture.data))
    shared.write(shared.read(), flip=True)
    assert np.array_equal(colours(texture.read()), colours(texture.data)[::-1])


@on("d3d11")
def test_bytes_become_ten_bits_and_back(device, side):
    texture = device.texture((16, 16), (24, "u4", 1))
    shared, rgb = side.share(texture), noise((16, 16, 3))
    shared.write(rgb, channels="RGB")
    stored = colours_of(texture.read(), fields_of(device, "R10G10B10A2")[0])
    assert np.array_equal(np.rint(stored[..., :3] * 1023), np.rint(rgb * (1023 / 255)))
    assert (stored[..., 3] == 1).all()
    assert same(side.get(shared.read(channels="RGB", dtype="u1")), rgb)


@on("d3d11")
@pytest.mark.parametrize("number", [88, 92, 93])
def test_bgr_with_an_unused_byte(device, bridge, number):
    texture = device.texture(texel=(number, "u1", 4))
    shared = bridge.share(texture.handle)
    assert same(shared.read(channels="RGB"), texture.data[..., 2::-1])
    shared.write(texture.data[..., :3], channels="RGB")
    assert same(texture.read()[..., :3], texture.data[..., 2::-1])


@on("d3d11")
@pytest.mark.parametrize(("number", "name"), [(71, "BC1_UNORM"), (25, "R10G10B10A2_UINT")])
def test_a_refused_dxgi_format_is_named(device, bridge, number, name):
    with pytest.raises(gb.FormatError, match=f"the format DXGI_FORMAT_{name}, which"):
        bridge.share(device.texture((8, 8), (number, "u4", 1)).handle)


@on("d3d9")
@pytest.mark.parametrize(("number", "name"), [(0x31545844, "FOURCC DXT1"), (60, "D3DFMT_V8U8")])
def test_a_refused_direct3d_9_format_is_named(device, bridge, number, name):
    scratch_pool = 3
    surface = device.keep(d3d.make(device.pointer, 36, 8, 8, number, scratch_pool, after=[None]))
    with pytest.raises(gb.FormatError, match=f"the format {name}, which"):
        bridge.share(gb.d3d9.Surface(surface))
