"""What the GL specifications demand or allow, and the usual drivers happen not to insist on."""

import ctypes
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import contexts
from support import enums as GL
from support.formats import FORMATS, assert_same_bits, random_array
from support.objects import Objects, Renderbuffer
from support.sides import Side
from support.slow import store_slowly
from support.standins import ImportsMemory

import gfxbridge as gb
from contract.test_formats import round_trip
from gfxbridge._ffi import Functions
from gfxbridge._graphics.gl import enums
from gfxbridge._graphics.gl.context import GLContext
from gfxbridge._graphics.gl.features import Features
from gfxbridge._graphics.gl.functions import SIGNATURES
from gfxbridge._graphics.gl.window_system import SHARE_GROUPS
from gfxbridge._graphics.gl.window_system.base import CL_GLX_DISPLAY

with_compute = pytest.mark.only(lambda case: case.profile in ("core", "compat", "gl33+"))
on_the_device = pytest.mark.only(lambda case: case.route in ("native", "external"))


@pytest.fixture
def calls(monkeypatch):
    """The GL calls, with their arguments, of the contexts and batches that are made from here on."""
    seen, bind, prepare = [], Functions.__getattr__, Functions.prepare

    def noting(name, function, *fixed):
        return lambda *arguments: (seen.append((name, *fixed, *arguments)), function(*arguments))[1]

    def bind_noting(table, name):
        setattr(table, name, noting(name, bind(table, name)))
        return getattr(table, name)

    monkeypatch.setattr(Functions, "__getattr__", bind_noting)
    monkeypatch.setattr(Functions, "prepare", lambda table, name, *a: noting(name, prepare(table, name, *a), *a))
    return seen


@pytest.fixture
def graphics(objects, calls):
    graphics = GLContext(10, whole_share_group=True)
    yield graphics
    graphics.close()


def names(calls):
    return [call[0] for call in calls]


def through_a_buffer(graphics, handle):
    """A resource's bytes as the device routes see them."""
    resource = graphics.open(handle)
    buffer = graphics.create_buffer(graphics.mover.buffer_bytes(resource))
    graphics.mover.crossing([(resource, buffer)]).give(load=True)
    data = np.empty(buffer.description.nbytes, "u1")
    buffer.read(data.ctypes.data, buffer.description.whole)
    resource.close()
    buffer.close()
    return data[: resource.description.nbytes].tobytes()


@with_compute
def test_stores_wait_for_earlier_draws_even_when_nothing_was_loaded(graphics, objects, calls):
    image = objects.image()
    resource, buffer = graphics.open(image.handle), graphics.create_buffer(image.data.nbytes)
    calls.clear()
    graphics.mover.crossing([(resource, buffer)]).take([True])
    buffer.close()
    assert names(calls).index("glMemoryBarrier") < names(calls).index("glDispatchCompute")


@with_compute
@pytest.mark.parametrize("upload", ["glTexSubImage2D", "glBufferSubData"])
def test_uploads_wait_for_earlier_shader_stores(graphics, objects, calls, upload):
    data = random_array((7, 13, 4))
    resource = graphics.open((objects.image() if "Tex" in upload else objects.buffer(data)).handle)
    calls.clear()
    resource.write(data.ctypes.data, resource.description.whole)
    assert names(calls).index("glMemoryBarrier") < names(calls).index(upload)


@pytest.mark.only(lambda case: case.profile in ("core", "compat"))
@pytest.mark.parametrize("kind", ["image", "buffer"])
def test_a_write_lands_after_a_shader_s_slow_stores(side, objects, pytestconfig, kind):
    image, buffer = objects.image("R32UI", extents=(64, 64)), objects.buffer(np.zeros((64, 64, 1), "u4"))
    resource, new = image if kind == "image" else buffer, image.random(1)
    shared = side.share(resource, **{"dtype": "u4", "shape": new.shape} if kind == "buffer" else {})
    shared.write(image.data)
    store_slowly(objects, image, buffer, gpu=pytestconfig.option.gpu)
    shared.write(new)
    objects.gl.Finish()
    assert_same_bits(resource.read(), new)


@with_compute
@pytest.mark.parametrize(
    ("target", "format", "bind"), [("2d", "SRGB8", "glBindTexture"), ("renderbuffer", "RGBA8", "glBindRenderbuffer")]
)
def test_what_another_context_may_have_written_is_bound_before_it_is_read(
    graphics, objects, calls, target, format, bind
):
    image = objects.image(format, target)
    resource, buffer = graphics.open(image.handle), graphics.create_buffer(1024)
    crossing = graphics.mover.crossing([(resource, buffer)])
    crossing.give(load=True)
    calls.clear()
    crossing.give(load=True)
    resource.close()
    buffer.close()
    read = next(n for n, name in enumerate(names(calls)) if name in ("glGetTextureSubImage", "glCopyImageSubData"))
    assert (bind, image.handle.target if target == "2d" else GL.RENDERBUFFER, image.name) in calls[:read]


@with_compute
@pytest.mark.parametrize(("format", "same_class"), [("RGBA8", False), ("RG32F", True)])
def test_a_texture_that_matches_by_class_is_not_reinterpreted(
    graphics, objects, calls, monkeypatch, format, same_class
):
    monkeypatch.setattr(enums, "IMAGE_FORMAT_COMPATIBILITY_BY_CLASS", 0x90C8)  # what GL's own textures answer
    image = objects.image(format)
    assert through_a_buffer(graphics, image.handle) == image.data.tobytes()
    assert any(call[:3] == ("glBindImageTexture", 7, image.name) for call in calls) == same_class


@with_compute
def test_rows_too_long_for_a_slab(graphics, objects):
    vars(graphics.shaders)["largest_buffer"] = 1 << 16
    image = objects.image("RGBA32UI", extents=(300, 67))
    assert through_a_buffer(graphics, image.handle) == image.data.tobytes()


@pytest.mark.only(lambda case: case.profile != "es" and not case.gpu)
def test_a_renderbuffer_of_32_bit_fixed_point_depth(graphics, objects):
    image = Renderbuffer(objects, replace(FORMATS["DEPTH32F"], internal=enums.DEPTH_COMPONENT32), (7, 13))
    assert objects.gl.ask("GetRenderbufferParameteriv", GL.RENDERBUFFER, enums.RENDERBUFFER_DEPTH_SIZE) == 32
    objects.framebuffer(image)
    objects.gl.ClearBufferfv(GL.DEPTH, 0, np.full(4, 0.25, "f4"))
    np.testing.assert_allclose(np.frombuffer(through_a_buffer(graphics, image.handle), "f4"), 0.25, atol=2**-23)


@with_compute
@on_the_device
def test_a_program_whose_relink_failed_stays_in_use(side, objects):
    gl, image = objects.gl, objects.image()
    program = objects.program(vertex="void main() { gl_Position = vec4(0); }", fragment="void main() {}")
    gl.UseProgram(program)
    shared = side.share(image)
    shared.read()
    broken, source = gl.CreateShader(GL.FRAGMENT_SHADER), b"#version 330\nvoid missing(); void main() { missing(); }"
    gl.ShaderSource(broken, 1, (ctypes.c_char_p * 1)(source), None)
    gl.CompileShader(broken)
    gl.AttachShader(program, broken)
    gl.DeleteShader(broken)
    gl.LinkProgram(program)
    assert not gl.ask("GetProgramiv", program, GL.LINK_STATUS)
    round_trip(side, image, shared)
    assert gl.ask("GetIntegerv", GL.CURRENT_PROGRAM) == program


@pytest.mark.only(lambda case: case.gpu)
def test_window_rectangles_do_not_clip_a_copy(side, objects):
    window_rectangles(side, objects, [[1, 2, 3, 4], [5, 1, 2, 2]])


def window_rectangles(side, objects, boxes=()):
    gl, image = objects.gl, objects.image("DEPTH32F_STENCIL8", "renderbuffer")
    gl.WindowRectanglesEXT(0x8F10, len(boxes), np.array(boxes, "i4"))
    try:
        round_trip(side, image, side.share(image))
        assert [gl.ask("GetIntegerv", name) for name in (0x8F13, 0x8F15)] == [0x8F10, len(boxes)]
        assert [gl.ask("GetIntegeri_v", 0x8F12, n, count=4) for n in range(len(boxes))] == list(boxes)
    finally:
        gl.WindowRectanglesEXT(0x8F11, 0, None)


@pytest.mark.only(lambda case: case.profile == "compat")
def test_a_compatibility_context_that_names_no_profile(context):
    gl = Functions(SIGNATURES, context._resolve)
    ask = gl.glGetInteger64v
    gl.glGetInteger64v = lambda name, answer: name == enums.CONTEXT_PROFILE_MASK or ask(name, answer)
    assert Features(gl).compatibility


@pytest.mark.only(lambda case: case.binding == "glx")
def test_a_hidden_context_joins_a_no_error_one(monkeypatch):
    display, integers = contexts._glx()[1], contexts._integers
    monkeypatch.setattr(contexts, "_integers", lambda *values: integers(*values[:-1], 0x31B3, 1, 0))
    theirs = contexts.GLXContext()
    group = SHARE_GROUPS[CL_GLX_DISPLAY](display.value, theirs.handle.value)
    group.join(None)
    group.leave()
    theirs.destroy()


# Each of these runs in a process of its own, in which Mesa imitates another driver.


def depth_renderbuffers(side, objects):
    for format in ("DEPTH32F", "DEPTH24_STENCIL8"):
        image = Renderbuffer(objects, FORMATS[format], (7, 13))
        data, shared = image.random(0), side.share(image)
        shared.write(data)
        image.format.assert_same(shared.read(), data)


def second_scissor(side, objects):
    image = objects.image("DEPTH32F_STENCIL8", "renderbuffer")
    objects.gl.Enablei(GL.SCISSOR_TEST, 0)
    round_trip(side, image, side.share(image))
    assert [objects.gl.IsEnabledi(GL.SCISSOR_TEST, index) for index in (0, 1)] == [1, 0]


def depth_without_stencil_texturing(side, objects):
    graphics, image = GLContext(10), objects.image("DEPTH32F_STENCIL8")
    assert graphics.features.compute_shaders
    assert through_a_buffer(graphics, image.handle) == image.data.tobytes()


def part_of_a_buffer(side, objects):
    gl, data, name = objects.gl, random_array(1024), objects.new("Textures")
    gl.BindTexture(GL.TEXTURE_BUFFER, name)
    gl.TexBufferRangeEXT(GL.TEXTURE_BUFFER, GL.RGBA8, objects.buffer(data).name, 256, 512)
    assert_same_bits(side.share(gb.gl.Texture(name, GL.TEXTURE_BUFFER)).read().ravel(), data[256:768])


def all_layers(side, objects):
    gl, image = objects.gl, objects.image(target="2d-array")
    framebuffer = objects.framebuffer(image, layer=0)
    gl.FramebufferTextureEXT(GL.FRAMEBUFFER, GL.COLOR_ATTACHMENT0, image.name, 0)
    assert_same_bits(side.share(gb.gl.Framebuffer(framebuffer)).read(), image.data)


def one_slice(side, objects):
    image = objects.image(target="3d")
    assert_same_bits(side.share(gb.gl.Framebuffer(objects.framebuffer(image, layer=1))).read(), image.data[1])


def unknown_target(side, objects):
    image = objects.image()
    round_trip(side, image, side.share(gb.gl.Framebuffer(objects.framebuffer(image))))
    with pytest.raises(gb.ResourceError, match="texture itself"):
        side.share(gb.gl.Framebuffer(objects.framebuffer(objects.image(target="3d"), layer=1)))


def renderbuffers(side, objects):
    image = objects.image(target="renderbuffer")
    round_trip(side, image, side.share(image))
    image = objects.image(target="renderbuffer", samples=4)
    objects.framebuffer(image)
    objects.gl.ClearBufferfv(GL.COLOR, 0, np.full(4, 0.2, "f4"))
    assert (side.share(image).read() == 51).all()
    with pytest.raises(gb.ResourceError, match=r"ES 3\.0"):
        side.share(objects.image())


def small_work_groups(side, objects):
    image = objects.image("RGB32F", extents=(67, 129))
    round_trip(side, image, side.share(image))
    (program,) = side.bridge._session.engine.graphics.shaders._programs.values()
    assert np.prod(objects.gl.ask("GetProgramiv", program, 0x8267, count=3)) <= 128  # COMPUTE_WORK_GROUP_SIZE


def lone_cube_face(side, objects):
    image = objects.image("RGB32F", "cube-face", (8, 8))
    objects.gl.TexImage2D(image.target, 1, image.format.internal, 4, 4, 0, GL.RGB, GL.FLOAT, np.ones((4, 4, 3), "f4"))
    with pytest.raises(gb.FormatError, match="no exact way"):
        side.share(gb.gl.Texture(image.name, image.target, 1)).read()


def another_face_changes(side, objects):
    with ImportsMemory(objects.gl).connect() as bridge:
        images = [objects.image(format, "cube-face", (8, 8)) for format in ("RGBA8", "RGB32F")]
        attachable, fetched = bridge.share(images[0].handle, route="external"), side.share(images[1])
        for image, shared in zip(images, (attachable, fetched), strict=True):
            shared.read()
            objects.gl.BindTexture(GL.TEXTURE_CUBE_MAP, image.name)
            pixels, other = image.format, GL.TEXTURE_CUBE_MAP_POSITIVE_X
            objects.gl.TexImage2D(other, 0, pixels.internal, 4, 4, 0, pixels.layout, pixels.type, None)
        assert_same_bits(attachable.read().get(), images[0].data)
        with pytest.raises(gb.FormatError, match="faces differ"):
            fetched.read()


def lost_mapping(side, objects):
    shared, gl = side.share(objects.buffer(random_array(64))), side.bridge._session.engine.graphics.gl
    unmap = gl.glUnmapBuffer
    gl.glUnmapBuffer = lambda target: not unmap(target)
    with pytest.raises(gb.DriverError, match="lost the contents"):
        shared.read()


_ES31 = {"MESA_GLES_VERSION_OVERRIDE": "3.1"}
_NO_ERROR = {"MESA_NO_ERROR": "1"}
IMITATIONS = [
    (depth_renderbuffers, "gl33", "-GL_ARB_ES2_compatibility", {}),
    (second_scissor, "gl33+", "", {}),
    (depth_without_stencil_texturing, "gl33+", "-GL_ARB_stencil_texturing", {}),
    (window_rectangles, "core", "+GL_EXT_window_rectangles", {}),
    (one_slice, "core", "", _NO_ERROR),
    (unknown_target, "es", "", _NO_ERROR),
    (second_scissor, "es", "", {}),
    (small_work_groups, "es", "", {}),
    (lone_cube_face, "es", "", {}),
    (another_face_changes, "es", "", {}),
    (lost_mapping, "es", "", {}),
    (part_of_a_buffer, "es", "", _ES31),
    (all_layers, "es", "", _ES31),
    (one_slice, "es", "-GL_OES_texture_storage_multisample_2d_array", _ES31),
    (renderbuffers, "es", "", {"MESA_GLES_VERSION_OVERRIDE": "3.0"}),
]


@pytest.mark.only(lambda case: case.binding == "egl" and case.profile == "core")
@pytest.mark.parametrize("imitation", IMITATIONS, ids=lambda each: f"{each[0].__name__}-{each[1]}")
def test_on_another_driver(imitation):
    scenario, profile, extensions, settings = imitation
    environment = os.environ | contexts.PROFILES[profile] | settings
    environment["MESA_EXTENSION_OVERRIDE"] = f"{environment.get('MESA_EXTENSION_OVERRIDE', '')} {extensions}".strip()
    command = [sys.executable, "-m", __name__, scenario.__name__, profile]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    with contexts.EGLContext(sys.argv[2]) as own, gb.connect(compute="cpu") as bridge:
        globals()[sys.argv[1]](Side(bridge, "staged"), Objects(own))
