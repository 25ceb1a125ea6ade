"""Rare state of the host's neither changes nor matters."""

import ctypes

import numpy as np
import pytest
from support import enums as GL
from support import state
from support.formats import assert_same_bits
from support.gl_back_end import with_compute
from support.imitations import imitation, on_another_driver

from contract.test_formats import round_trip


@with_compute
@pytest.mark.only(lambda case: case.route in ("native", "external"))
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


def window_rectangles(side, objects, boxes=()):
    gl, image = objects.gl, objects.image("DEPTH32F_STENCIL8", "renderbuffer")
    gl.WindowRectanglesEXT(0x8F10, len(boxes), np.array(boxes, "i4"))
    try:
        round_trip(side, image, side.share(image))
        assert [gl.ask("GetIntegerv", name) for name in (0x8F13, 0x8F15)] == [0x8F10, len(boxes)]
        assert [gl.ask("GetIntegeri_v", 0x8F12, n, count=4) for n in range(len(boxes))] == list(boxes)
    finally:
        gl.WindowRectanglesEXT(0x8F11, 0, None)


@pytest.mark.only(lambda case: case.gpu)
def test_window_rectangles_do_not_clip_a_copy(side, objects):
    window_rectangles(side, objects, [[1, 2, 3, 4], [5, 1, 2, 2]])


@on_another_driver(imitation("core", "+GL_EXT_window_rectangles"))
def test_an_empty_list_of_window_rectangles_does_not_clip_a_copy(side, objects):
    window_rectangles(side, objects)


@on_another_driver(imitation("gl33+"), imitation("es"))
def test_the_second_viewport_keeps_its_scissor_test(side, objects):
    image = objects.image("DEPTH32F_STENCIL8", "renderbuffer")
    objects.gl.Enablei(GL.SCISSOR_TEST, 0)
    round_trip(side, image, side.share(image))
    assert [objects.gl.IsEnabledi(GL.SCISSOR_TEST, index) for index in (0, 1)] == [1, 0]


@pytest.mark.only(lambda case: case.route in ("mapped", "staged"))
@pytest.mark.parametrize(("format", "width"), [("RGBA8", 6), ("RGBA8", 5), ("R8", 5), ("RGBA32F", 3)])
def test_a_replayed_host_transfer_notices_each_setting(side, objects, format, width):
    gl, image, bystander = objects.gl, objects.image(format, extents=(width, 3)), objects.buffer(np.zeros(4096, "u1"))
    shared = side.share(image)
    buffers = [(gl.BindBuffer, each, bystander.name, 0) for each in (GL.PIXEL_PACK_BUFFER, GL.PIXEL_UNPACK_BUFFER)]
    for seed, (change, name, value, default) in enumerate([*state.transfer_settings(objects), *buffers], 1):
        for _ in range(3):
            with shared.acquire():
                pass
        before, after = image.read(), image.random(seed)
        change(name, value)
        try:
            with shared.acquire() as view:
                seen = side.get(view)
                side.put(view, after)
        finally:
            change(name, default)
        assert_same_bits(seen, before)
        assert_same_bits(image.read(), after)
    assert not bystander.read().any()
