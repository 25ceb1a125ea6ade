"""A replayed frame is the first frame again, and an interrupt anywhere in either leaves the host's state alone."""

import ctypes
import re

import numpy as np
import pytest
from support import enums as GL
from support import interrupts, state
from support.formats import assert_same_bits, random_array
from support.gl_back_end import names, with_compute

import gfxbridge as gb
from gfxbridge._core.records import Box
from gfxbridge._core.region import Region
from gfxbridge._core.stack import Stack
from gfxbridge._ffi import Functions, call_list
from gfxbridge._graphics.gl.context import GLContext
from gfxbridge._graphics.gl.state.scope import Routine

# One of each way to copy: image units, samplers with and without overrides, many units, a scratch texture, a view,
# blits, and pixel transfers.
KINDS = {
    "texture": ("RGBA8", "2d", 1, {}),
    "depth": ("DEPTH32F", "2d", 1, {}),
    "mip level": ("DEPTH32F", "2d", 1, {"level": 1}),
    "list": ("RGBA8", "2d", 9, {}),
    "renderbuffers": ("RGBA8", "renderbuffer", 2, {}),
    "sRGB": ("SRGB8_ALPHA8", "2d", 1, {"immutable": True}),
    "stencil": ("DEPTH32F_STENCIL8", "renderbuffer", 1, {}),
    "halves": ("RGB16F", "2d", 1, {}),
}
_wrappers = []  # A driver's table may outlive the test that traced it.


@pytest.fixture
def own(objects):
    graphics = GLContext(10)
    yield graphics
    graphics.close()


def opened(graphics, objects, kind):
    format, target, count, options = KINDS[kind]
    images = [objects.image(format, target, seed=seed, **options) for seed in range(count)]
    return images, Stack([graphics.open(image.handle) for image in images], writable=True)


@pytest.fixture
def commands(monkeypatch):
    """The GL calls that change something, as the driver gets them, from C too. Pointers and new names are left out."""
    seen, address = [], Functions._address

    def traced_address(table, name):
        if not name.startswith("gl") or re.match("glIs|glGet(?!.*Image)|glShaderSource", name):
            return address(table, name)
        kind = ctypes.CFUNCTYPE(*table.signatures[name])
        real = kind(address(table, name))

        def note(*arguments):
            plain = [each for each, its in zip(arguments, kind._argtypes_, strict=True) if its is not ctypes.c_void_p]
            seen.append((name,) if "Framebuffer" in name else (name, *plain))
            return real(*arguments)

        _wrappers.append(kind(note))
        return ctypes.cast(_wrappers[-1], ctypes.c_void_p).value

    monkeypatch.setattr(Functions, "_address", traced_address)
    return seen


@with_compute
@pytest.mark.parametrize("load", [True, False], ids=["read", "write"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_replayed_frame_makes_the_calls_of_the_first(commands, own, objects, kind, load):
    _, stack = opened(own, objects, kind)
    buffer, frames = own.create_buffer(own.staging_bytes(stack)), []
    own.staging_copy([(stack, buffer)]).run(None, (True,) * (not load), load, None)  # It compiles the shaders.
    copy = own.staging_copy([(stack, buffer)])
    for _ in range(3):
        commands.clear()
        copy.run(None, (True,) * (not load), load, None)
        frames.append(commands[:])
    stack.close()
    buffer.close()
    if kind == "sRGB":  # Each frame's view has a name of its own.
        frames = [[call[:1] for call in frame] for frame in frames]
    assert "glMemoryBarrier" in names(frames[0]) and frames[1] == frames[2] == frames[0]


@pytest.mark.only(lambda case: case.route in ("native", "external") and case.profile != "es")
def test_the_second_block_of_a_round_trip_is_replayed(side, objects, monkeypatch):
    """So `round_trip` takes each format and target through both."""
    shared, first_runs = side.share(objects.image()), []
    with shared.acquire():
        pass
    monkeypatch.setattr(Routine, "__init__", lambda *arguments: first_runs.append(arguments))
    with shared.acquire():
        pass
    assert not first_runs


@pytest.mark.parametrize("format", ["RGBA8", "DEPTH32F"])
def test_a_host_transfer_is_replayed_at_any_address(own, objects, format):
    image = objects.image(format)
    resource, arrays = own.open(image.handle), [image.random(seed) for seed in range(1, 4)]
    kept = set()
    for array in arrays:
        seen = np.zeros_like(array)
        resource.write(array.ctypes.data, resource.description.whole)
        resource.read(seen.ctypes.data, resource.description.whole)
        image.assert_holds(array)
        assert_same_bits(seen, array)
        kept |= {each.routine for each in resource._last_transfers.values()}
    assert len(kept) == 2


@with_compute
def test_a_part_of_a_list_asks_only_about_the_members_that_it_covers(calls, own, objects):
    images = [objects.image(seed=seed) for seed in range(40)]
    stack = Stack([own.open(image.handle) for image in images], writable=True)
    part, seen = Region(stack, Box(0, 0, 0, 13, 7)), np.empty((7, 13, 4), "u1")
    buffer = own.create_buffer(own.staging_bytes(part))
    copy, is_ready = own.staging_copy([(part, buffer)]), own.quick_check([part], lent=False)
    images[20].delete()
    for member in 3, 3, 3, 39, 3:
        part.move(Box(0, 0, member, 13, 7))
        calls.clear()
        part.check()
        assert is_ready()
        copy.run(None, (), True, None)
        assert {call[1] for call in calls if "Texture" in call[0] and call[0][:4] in ("glGe", "glIs")} == {
            images[member].name
        }
        buffer.read(seen.ctypes.data, buffer.description.whole)
        assert_same_bits(seen, images[member].data)
    part.move(Box(0, 0, 19, 13, 7, 2))
    assert not is_ready() and not is_ready()
    buffer.close()


@pytest.mark.parametrize("kind", ["texture", "buffer", "persistent buffer"])
def test_two_openings_of_one_storage_have_one_identity(own, objects, kind):
    if kind == "texture":
        image = objects.image()
        handles = image.handle, gb.gl.Framebuffer(objects.framebuffer(image)), objects.image().handle
    else:
        flags = (GL.MAP_READ_BIT | GL.MAP_PERSISTENT_BIT) * ("persistent" in kind and own.features.buffer_storage)
        texture = objects.image(target="buffer-texture")
        buffer = objects.buffer(random_array(64), flags) if flags else texture.buffer
        handles = buffer.handle, buffer.handle if flags else texture.handle, objects.buffer(random_array(64)).handle
    first, second, other = (own.open(handle).identity for handle in handles)
    assert first == second != other


def test_a_layer_and_a_buffer_texture_are_placed_in_the_objects_that_hold_them(own, objects):
    array, texture = objects.image(target="2d-array"), objects.image(target="buffer-texture")
    layer = own.open(gb.gl.Framebuffer(objects.framebuffer(array, layer=2)))
    assert layer.place_of(Box(1, 2, 0, 3, 4)) == own.open(array.handle).place_of(Box(1, 2, 2, 3, 4))
    assert own.open(texture.handle).place_of(Box(2, 0, 0, 3)) == own.open(texture.buffer.handle).place_of(
        Box(8, 0, 0, 12)
    )


@pytest.mark.only(lambda case: case.binding in ("egl", "nvidia"))
def test_at_exit_objects_are_deleted_although_their_context_is_out_of_reach(objects, context):
    graphics = GLContext(10)
    buffer = graphics.create_buffer(16)
    with context.another() as unrelated:
        graphics.reach_at_exit(lambda: (buffer.close(), graphics.close()))
        assert graphics.binding.current() == unrelated.handle.value
    context.make_current()
    assert not objects.gl.IsBuffer(buffer.name)


def test_a_part_of_a_list_rebuilds_only_the_mipmaps_of_its_members(own, objects):
    images = [objects.image(extents=(4, 4)) for _ in range(3)]
    stack = Stack([own.open(image.handle) for image in images], writable=True)
    Region(stack, Box(0, 0, 1, 4, 4)).prepare_mipmaps()()
    for number, image in enumerate(images):
        objects.gl.BindTexture(GL.TEXTURE_2D, image.name)
        assert objects.gl.ask("GetTexLevelParameteriv", GL.TEXTURE_2D, 1, 0x1000) == (2 if number == 1 else 0)


@pytest.mark.only(lambda case: case.profile in ("core", "compat") or case.way == "host")
@pytest.mark.parametrize(("helper", "pending"), [("C", 0), ("C", GL.INVALID_ENUM), (None, GL.INVALID_ENUM)])
@pytest.mark.parametrize("way", ["device", "device, first frame", "host", "capture"])
@pytest.mark.parametrize("kind", ["texture", "mip level", "list", "stencil"])
def test_the_host_s_state_is_recovered_after_an_interrupt_anywhere(objects, monkeypatch, kind, way, helper, pending):
    if not helper:
        monkeypatch.setattr(call_list, "compiled_replay", lambda: None)
    gl, graphics = objects.gl, GLContext(10)
    images, stack = opened(graphics, objects, kind)
    expected = np.stack([image.data for image in images])
    seen, buffer = np.zeros_like(expected), graphics.create_buffer(expected.nbytes)
    frames = graphics.create_frames(stack.members[0], 1)
    copy = graphics.staging_copy([(stack, buffer)]) if "device" in way else None

    def frame():
        if way == "host":
            for move in stack.read, stack.write:
                for band in stack.bands(1 << 20):
                    move(seen.ctypes.data + band.offset, band)
        elif way == "capture":
            frames.capture(0)
        else:
            used = graphics.staging_copy([(stack, buffer)]) if "first" in way else copy
            used.run(None, (), True, None)
            used.run(None, (True,), False, None)

    def prepare():
        if pending:
            gl.unchecked.Enable(0)

    with state.hostile(objects):
        before = state.snapshot(gl)
        frame()
        frame()
        for _ in interrupts.everywhere(frame, 30, prepare):
            graphics.recover()
            assert gl.unchecked.GetError() == pending
            assert state.snapshot(gl) == before
        frame()
    if way == "capture":
        frames.read(seen.ctypes.data, frames.description.whole)
        images[0].format.assert_same(seen[0], expected[0])
    for image in images:
        image.assert_holds(image.data)
        if kind == "mip level":
            gl.BindTexture(GL.TEXTURE_2D, image.name)
            assert gl.ask("GetTexParameteriv", GL.TEXTURE_2D, GL.TEXTURE_BASE_LEVEL) == 0
    for each in frames, stack, buffer, graphics:
        each.close()
