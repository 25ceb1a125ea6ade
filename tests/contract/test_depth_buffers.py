"""Depth on drivers that store, attach or sample it in an unusual way."""

from dataclasses import replace

import numpy as np
import pytest
from support import enums as GL
from support.formats import FORMATS
from support.gl_back_end import through_a_buffer
from support.imitations import imitation, on_another_driver
from support.objects import Renderbuffer

from gfxbridge._graphics.gl.calls import enums
from gfxbridge._graphics.gl.context import GLContext


@pytest.mark.only(lambda case: case.profile != "es" and not case.gpu)
def test_a_renderbuffer_of_32_bit_fixed_point_depth(graphics, objects):
    image = Renderbuffer(objects, replace(FORMATS["DEPTH32F"], internal=enums.DEPTH_COMPONENT32), (7, 13))
    assert objects.gl.ask("GetRenderbufferParameteriv", GL.RENDERBUFFER, enums.RENDERBUFFER_DEPTH_SIZE) == 32
    objects.framebuffer(image)
    objects.gl.ClearBufferfv(GL.DEPTH, 0, np.full(4, 0.25, "f4"))
    np.testing.assert_allclose(np.frombuffer(through_a_buffer(graphics, image.handle), "f4"), 0.25, atol=2**-23)


@on_another_driver(imitation("gl33", "-GL_ARB_ES2_compatibility"))
def test_depth_renderbuffers_without_optional_colour_buffers(side, objects):
    for format in ("DEPTH32F", "DEPTH24_STENCIL8"):
        image = Renderbuffer(objects, FORMATS[format], (7, 13))
        data, shared = image.random(0), side.share(image)
        shared.write(data)
        image.format.assert_same(shared.read(), data)


@on_another_driver(imitation("gl33+", "-GL_ARB_stencil_texturing"))
def test_depth_without_stencil_texturing(side, objects):
    graphics, image = GLContext(10), objects.image("DEPTH32F_STENCIL8")
    assert graphics.features.compute_shaders
    assert through_a_buffer(graphics, image.handle) == image.data.tobytes()
