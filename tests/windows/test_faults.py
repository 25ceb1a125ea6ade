"""Bad input, and devices that fail."""

import ctypes
from contextlib import contextmanager

import pytest

import gfxbridge as gb
from gfxbridge._graphics.d3d.backend import open_device
from gfxbridge._graphics.d3d.device9 import AdapterType, Device9
from windows import direct3d as d3d
from windows.cases import on, on_d3d9, on_dxgi

ZEROS = ctypes.create_string_buffer(64)
NOT_OBJECTS = {"null": 0, "none": None, "small": 8, "odd": 1235, "data": ctypes.addressof(ZEROS), "huge": 1 << 63}


@contextmanager
def refused(error, code, match):
    with pytest.raises(error, match=match) as caught:
        yield
    assert caught.value.code == code


@pytest.mark.parametrize("name", NOT_OBJECTS)
@on("d3d9", "d3d10", "d3d11")
def test_what_is_not_an_object(device, bridge, name):
    with refused(gb.ContextError, device.invalid_device, "null|is not an"):
        gb.connect(device.module.Device(NOT_OBJECTS[name]))
    with refused(gb.ResourceError, device.invalid_resource, "null|is not an"):
        bridge.share(type(device.texture().handle)(NOT_OBJECTS[name]))


@pytest.mark.parametrize("arguments", [("0x10",), (1.5,), (-8,), (1 << 64,), (True,), (8, -1), (8, 1 << 32), (8, "1")])
def test_what_is_not_a_number(arguments):
    for handle in gb.d3d11.Texture2D, gb.d3d9.Surface:
        with refused(gb.ArgumentError, -30, "Pass an integer"):
            handle(*arguments)


def test_the_wrong_kind_of_object(device, bridge):
    texture = device.texture()
    with refused(gb.ContextError, device.invalid_device, "is not an"):
        gb.connect(device.module.Device(texture.pointer))
    with refused(gb.ResourceError, device.invalid_resource, "is not an"):
        bridge.share(type(texture.handle)(device.pointer))
    other_version = gb.d3d10.Texture2D if device.module is gb.d3d11 else gb.d3d11.Texture2D
    for handle in gb.gl.Texture(1), other_version(texture.pointer), device.handle:
        with refused(gb.ResourceError, device.invalid_resource, "cannot share a gb"):
            bridge.share(handle)


def test_another_devices_resource(device, bridge):
    other = type(device)()
    with refused(gb.ResourceError, device.invalid_resource, "another device"):
        bridge.share([device.texture().handle, other.texture().handle])
    other.close()


@on_dxgi
def test_dxgi_refusals(device, bridge):
    texture = device.texture((8, 8), mips=2, slices=3)
    for wrong in device.module.Buffer, device.module.Texture3D:
        with refused(gb.ResourceError, device.invalid_resource, "is not an"):
            bridge.share(wrong(texture.pointer))
    for handle in texture.part(6), device.texture((4, 4, 4), mips=2).part(2):
        with refused(gb.ArgumentError, -30, "no subresource"):
            bridge.share(handle)
    with refused(gb.FormatError, -39, "R10G10B10A2_UINT"):
        bridge.share(device.texture(texel=(25, "u4", 1)).handle)
    with refused(gb.ArgumentError, -30, "On Direct3D"):
        bridge.buffer(4, "f4")


@on_d3d9
def test_d3d9_refusals(device, bridge):
    for handle in device.texture().part(1), device.texture((8, 8), (d3d.NV12, "u1", 1)).part(2):
        with refused(gb.ArgumentError, -30, "no plane"):
            bridge.share(handle)
    with refused(gb.FormatError, -39, "D3DFMT_V8U8"):
        bridge.share(device.texture(texel=(60, "u2", 1), pool=3).handle)


@on("d3d9", "d3d11")
def test_what_the_khronos_calls_must_refuse(device):
    if device.module is gb.d3d9:
        cases = {"not in D3DPOOL_DEFAULT": device.texture(pool=2), "multisampled": device.render_target(samples=4)}
    else:
        multisampled = device.texture(samples=4, bind=d3d.RENDER_TARGET)
        cases = {"immutable": device.texture(usage=d3d.IMMUTABLE), "multisampled": multisampled}
    graphics = open_device(device.handle, 1)
    for reason, texture in {**cases, None: device.texture()}.items():
        resource = graphics.open(texture.handle)
        assert resource.khronos_refusal == reason
        resource.close()
    graphics.close()


@on("d3d9")
def test_an_adapter_type_must_suit_the_device(device):
    for adapter_type in AdapterType.D3D9EX, AdapterType.DXVA:
        with refused(gb.ContextError, -1010, "is not an"):
            Device9(device.pointer, 1, adapter_type)


def answering(pointer, slot, argument_count, answers):
    """Make a method give the last of `answers`, whenever there is one."""

    def answer(original, *arguments):
        return ctypes.c_int(answers[-1]).value if answers else original(*arguments)

    return d3d.replaced_method(pointer, slot, argument_count, answer)


def losing(device, answers):
    if isinstance(device, d3d.DXGIDevice):
        return answering(device.pointer, device.slots["GetDeviceRemovedReason"], 0, answers)
    return answering(device.pointer, *((128, 1) if isinstance(device, d3d.Direct3D9Ex) else (3, 0)), answers)


def polling(device, answers):
    if isinstance(device, d3d.Direct3D11):
        return answering(device.context, 29, 4, answers)
    if isinstance(device, d3d.Direct3D10):
        return answering(device.keep(d3d.make(device.pointer, 87, d3d.words(0, 0))), 9, 3, answers)
    return answering(device.keep(d3d.make(device.pointer, 118, 8)), 7, 3, answers)


def removed(device):
    return 0x88760868 if device.module is gb.d3d9 else 0x887A0005


def test_a_removed_device(device):
    texture, answers = device.texture(), []
    with losing(device, answers), gb.connect(device.handle, "cpu") as bridge:
        shared = bridge.share(texture.handle)
        with pytest.raises(gb.DeviceLostError, match="connect again"), shared.acquire():
            answers.append(removed(device))
        for attempt in shared.read, lambda: bridge.share(texture.handle), lambda: gb.connect(device.handle):
            with pytest.raises(gb.DeviceLostError):
                attempt()


def test_a_query_that_never_signals_or_fails(device):
    texture, answers = device.texture(), []
    with polling(device, answers), gb.connect(device.handle, "cpu", timeout=0.3) as bridge:
        shared = bridge.share(texture.handle)
        for answer, error in (1, gb.DeadlineError), (removed(device), gb.DeviceLostError), (0x80004005, gb.DriverError):
            answers.append(answer)
            with pytest.raises(error):
                shared.read()
    answers.clear()


@on("d3d11")
def test_a_copy_that_never_ends_leaves_the_resource_usable(device):
    texture, answers = device.texture(), []
    with answering(device.context, 14, 5, answers), gb.connect(device.handle, "cpu", timeout=0.3) as bridge:
        shared = bridge.share(texture.handle)
        answers.append(0x887A000A)
        with pytest.raises(gb.DeadlineError, match="A Direct3D copy"):
            shared.read()
        answers.clear()
        assert d3d.same(shared.read(), texture.data)


@on_dxgi
def test_no_memory_for_staging(device):
    texture = device.texture()
    with (
        answering(device.pointer, device.slots["Texture2D"], 3, [0x8007000E]),
        gb.connect(device.handle, "cpu") as bridge,
        refused(gb.OutOfMemoryError, -4, "out of memory"),
    ):
        bridge.share(texture.handle)


@on("d3d9", "d3d11")
def test_an_array_that_does_not_fit_changes_nothing(device, side):
    texture = device.texture((2, 256))
    shared = side.share(texture)
    for array in d3d.noise((256, 2, 4)), d3d.noise((2, 256, 5)), "text":
        with pytest.raises(gb.ArgumentError):
            shared.write(array)
    assert d3d.same(texture.read(), texture.data)


@on_d3d9
def test_a_surface_that_the_program_has_locked(device, bridge):
    surface = device.texture()
    shared = bridge.share(surface.handle)
    with surface.locked(surface.pointer, 0), pytest.raises(gb.DriverError, match="unlock the resource"):
        shared.read()
    assert d3d.same(shared.read(), surface.data)


@on("d3d9")
def test_a_texture_that_direct3d_9_cannot_read_back(device):
    level, create_render_target, invalid_call = device.texture_level(), 28, 0x8876086C
    with (
        answering(device.pointer, create_render_target, 8, [invalid_call]),
        gb.connect(device.handle, "cpu") as bridge,
        refused(gb.ResourceError, -1011, "D3DUSAGE_DYNAMIC"),
    ):
        bridge.share(level.handle)


@on_dxgi
def test_multisampled_depth_cannot_be_resolved(device, bridge):
    with refused(gb.ResourceError, device.invalid_resource, "Resolve it in a shader"):
        bridge.share(device.texture(texel=(39, "f4", 1), samples=4, bind=d3d.DEPTH_STENCIL).handle)
