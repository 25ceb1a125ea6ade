"""Contexts that name no profile, or report no errors."""

import pytest
from support import contexts
from support.formats import assert_same_bits
from support.imitations import imitation, on_another_driver
from support.trips import round_trip

import gfxbridge as gb
from gfxbridge._core import cl as CL
from gfxbridge._ffi import Functions
from gfxbridge._graphics.gl.calls import enums
from gfxbridge._graphics.gl.calls.features import Features
from gfxbridge._graphics.gl.calls.functions import SIGNATURES
from gfxbridge._graphics.gl.window_system import SHARE_GROUPS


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
    group = SHARE_GROUPS[CL.GLX_DISPLAY_KHR](display.value, theirs.handle.value)
    group.join(None)
    group.leave()
    theirs.destroy()


@on_another_driver(
    imitation("core", MESA_NO_ERROR="1"),
    imitation("es", "-GL_OES_texture_storage_multisample_2d_array", MESA_GLES_VERSION_OVERRIDE="3.1"),
)
def test_one_attached_slice_of_a_3d_texture(side, objects):
    image = objects.image(target="3d")
    assert_same_bits(side.share(gb.gl.Framebuffer(objects.framebuffer(image, layer=1))).read(), image.data[1])


@on_another_driver(imitation("es", MESA_NO_ERROR="1"))
def test_an_attachment_whose_target_cannot_be_told(side, objects):
    image = objects.image()
    round_trip(side, image, side.share(gb.gl.Framebuffer(objects.framebuffer(image))))
    with pytest.raises(gb.ResourceError, match="texture itself"):
        side.share(gb.gl.Framebuffer(objects.framebuffer(objects.image(target="3d"), layer=1)))
