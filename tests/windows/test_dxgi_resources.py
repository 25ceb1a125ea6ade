"""Direct3D 10 and 11: every format, kind and usage."""

import ctypes
from contextlib import ExitStack
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest
from pyopencl import mem_flags
from support.sides import Side

import gfxbridge as gb
from windows import direct3d as d3d
from windows.cases import DXGI_TEXELS, USAGES, assert_round_trip, on, on_dxgi
from windows.direct3d import noise, same


@on_dxgi
@pytest.mark.parametrize("texel", DXGI_TEXELS, ids=lambda texel: str(texel[0]))
def test_every_format(device, bridge, texel):
    assert_round_trip(Side(bridge, "mapped"), device.texture((5, 7), texel))
    assert_round_trip(Side(bridge, "staged"), device.texture((3, 5, 7), texel))


@on_dxgi
def test_every_subresource_alone(device, side):
    for texture in device.texture((5, 19), mips=4, slices=2), device.texture((3, 10, 7), (61, "u1", 1), mips=3):
        for index in range(len(texture.parts)):
            assert_round_trip(side, texture, index)


@on_dxgi
@pytest.mark.parametrize("usage", USAGES)
def test_every_usage_in_small_bands(device, side, usage, monkeypatch):
    monkeypatch.setattr("gfxbridge._routes.staged.BAND_BYTES", 300)
    options = USAGES[usage]
    assert_round_trip(side, device.buffer(**options))
    for size in (23, 7), (5, 3, 9), (2, 13, 9):
        assert_round_trip(side, device.texture(size, **options))


@on("d3d11")
def test_constant_and_structured_buffers(device, side, monkeypatch):
    monkeypatch.setattr("gfxbridge._routes.staged.BAND_BYTES", 100)
    assert_round_trip(side, device.buffer(256, bind=d3d.CONSTANT))
    assert_round_trip(side, device.buffer(12 * 50, bind=d3d.SHADER_RESOURCE, tail=(0x40, 12)))


@on("d3d11")
def test_a_frame_larger_than_one_band(device, side):
    assert_round_trip(side, device.texture((1080, 1921)))


@on_dxgi
def test_only_a_staging_buffer_is_aliased(device, bridge):
    handle = device.buffer(64, **USAGES["staging-rw"]).handle
    assert bridge.share(handle).route.copies == "host"  # A slice of its mapping could outlive that mapping.
    aliased = bridge.share(handle, dtype="f4", shape=(4, 4), require="none")
    assert (aliased.route.name, aliased.route.copies, aliased.shape) == ("mapped", "none", (4, 4))
    with pytest.raises(gb.RouteError, match="through the host"):
        bridge.share(device.buffer().handle, require="none")


@on_dxgi
def test_an_immutable_resource_can_only_be_read(device, bridge):
    for resource in device.texture(usage=d3d.IMMUTABLE), device.buffer(usage=d3d.IMMUTABLE):
        shared = bridge.share(resource.handle)
        assert same(shared.read(), resource.data)
        with pytest.raises(gb.ArgumentError, match="immutable"):
            shared.write(~resource.data)
        with pytest.raises(gb.ArgumentError, match="immutable"):
            bridge.share(resource.handle, access="w")
        assert same(resource.read(), resource.data)


@on_dxgi
@pytest.mark.parametrize("samples", [1, 4])
def test_rendering_is_seen(device, bridge, samples):
    texture = device.texture(samples=samples, bind=d3d.RENDER_TARGET)
    shared = bridge.share(texture.handle, access="r")
    for level in 0, 51:
        device.clear(texture, 1, level / 255, 0, 1)
        assert (shared.read() == (255, level, 0, 255)).all()


@on_dxgi
def test_a_multisampled_half_float_target_is_resolved(device, bridge):
    texture = device.texture(texel=d3d.TEXELS[10], samples=4, bind=d3d.RENDER_TARGET)
    device.clear(texture, 8, -0.5, 0, 1)
    assert (bridge.share(texture.handle, access="r").read() == (8, -0.5, 0, 1)).all()


@on("d3d11")
def test_a_typeless_depth_buffer(device, bridge):
    texture = device.texture(texel=(39, "f4", 1), bind=d3d.DEPTH_STENCIL | d3d.SHADER_RESOURCE)
    depth, shared = np.linspace(0, 1, 35, dtype="f4").reshape(5, 7, 1), bridge.share(texture.handle)
    shared.write(depth)
    assert same(texture.read(), depth)
    assert same(shared.read(), depth)


@on("d3d11")
def test_a_bgra_frame_becomes_an_rgb_tensor_and_back(device, side):
    frame = device.texture((9, 33), (d3d.BGRA8, "u1", 4))
    shared = side.share(frame)
    tensor = side.get(shared.read(layout="CHW", channels="RGB", dtype="f4"))
    np.testing.assert_allclose(tensor, frame.data[..., 2::-1].transpose(2, 0, 1) / 255, rtol=1e-6)
    shared.write(tensor, layout="CHW", channels="RGB", flip=True)
    frame.data[..., 3] = 255
    assert same(frame.read(), frame.data[::-1])


@on_dxgi
def test_the_programs_predicate_neither_matters_nor_changes(device, bridge):
    def current():
        found, value = ctypes.c_void_p(), ctypes.c_int()
        device.command("GetPredication", ctypes.byref(found), ctypes.byref(value))
        if found:
            d3d.release(found.value)
        return found.value, value.value

    def copy(original, *arguments):
        during_copies.append(current()[0])
        return original(*arguments)

    occlusion, during_copies = d3d.words(5, 0), []
    predicate = device.keep(d3d.make(device.pointer, device.slots["Predicate"], occlusion))
    texture = device.texture()
    device.command("SetPredication", predicate, 1)
    with d3d.replaced_method(device.context, device.slots["CopySubresourceRegion"], 8, copy):
        seen = bridge.share(texture.handle).read()
    after = current()
    device.command("SetPredication", None, 0)
    assert (after, during_copies) == ((predicate, 1), [None])
    assert same(seen, texture.data)


@on_dxgi
@pytest.mark.parametrize("route", [None, "staged"])
def test_a_frame_creates_nothing(device, route):
    def note(original, *arguments):
        created.append(arguments)
        return original(*arguments)

    def host_address(memory):
        return memory.get_host_array(1, "u1").ctypes.data if memory.flags & mem_flags.USE_HOST_PTR else None

    created, resources = [], (device.buffer(), device.texture(), device.texture((2, 3, 4)))
    with ExitStack() as stack:
        for kind, count in ("Buffer", 3), ("Texture2D", 3), ("Texture3D", 3), ("Query", 2):
            stack.enter_context(d3d.replaced_method(device.pointer, device.slots[kind], count, note))
        bridge = stack.enter_context(gb.connect(device.handle, "opencl"))
        shared = [bridge.share(resource.handle, route=route) for resource in resources]
        assert created
        created.clear()
        frames = []
        for seed in range(3):
            with bridge.acquire(*shared) as views:
                views[0].set(noise(1001, seed=seed))
                frames.append([(view.data.int_ptr, host_address(view.data)) for view in views])
    assert created == []
    # Direct3D may map a resource somewhere else each time. Only then may OpenCL's memory be made anew.
    for earlier, later in pairwise(frames):
        for (memory, address), (next_memory, next_address) in zip(earlier, later, strict=True):
            assert memory == next_memory or address != next_address


@on_dxgi
@pytest.mark.parametrize("size", [(4, 256), (3, 4, 256)])
def test_numpy_works_in_a_staging_resource_whose_rows_are_tight(device, bridge, size):
    texture = device.texture(size)
    with mock.patch("gfxbridge._graphics.d3d.texels.pitch.Pitched.pack", side_effect=AssertionError("a host copy")):
        shared = assert_round_trip(Side(bridge, "mapped"), texture)
    with pytest.raises(KeyError), shared.acquire(discard=True) as view:
        view[...] = 0
        raise KeyError
    assert same(texture.read(), texture.data)
    shared.write(~texture.data)
    assert same(texture.read(), ~texture.data)
