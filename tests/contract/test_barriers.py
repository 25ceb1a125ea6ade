"""The order that GL's specification demands, and that the usual drivers happen not to insist on."""

import numpy as np
import pytest
from support import enums as GL
from support.formats import assert_same_bits, random_array
from support.gl_back_end import names, with_compute
from support.slow import store_slowly

import gfxbridge as gb
from gfxbridge._graphics.gl.calls import features


@with_compute
def test_stores_wait_for_earlier_draws_even_when_nothing_was_loaded(graphics, objects, calls):
    image = objects.image()
    resource, buffer = graphics.open(image.handle), graphics.create_buffer(image.data.nbytes)
    calls.clear()
    graphics.staging_copy([(resource, buffer)]).run(None, (True,), False, None)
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
    ("target", "format", "bind"), [("2d", "RGB16F", "glBindTexture"), ("renderbuffer", "RGBA8", "glBindRenderbuffer")]
)
def test_what_another_context_may_have_written_is_bound_before_it_is_read(
    graphics, objects, calls, target, format, bind
):
    image = objects.image(format, target)
    resource, buffer = graphics.open(image.handle), graphics.create_buffer(1024)
    copy = graphics.staging_copy([(resource, buffer)])
    copy.run(None, (), True, None)
    calls.clear()
    copy.run(None, (), True, None)
    resource.close()
    buffer.close()
    read = next(n for n, name in enumerate(names(calls)) if name in ("glGetTextureSubImage", "glCopyImageSubData"))
    assert (bind, image.handle.target if target == "2d" else GL.RENDERBUFFER, image.name) in calls[:read]


@pytest.mark.parametrize("how", ["read", "capture"])
def test_zink_s_render_pass_ends_before_a_resolve(objects, calls, monkeypatch, how):
    """`make test-drivers` shows the wrong pixels that zink gives otherwise."""
    monkeypatch.setattr(features, "_ZINK", b"")
    image = objects.image("RGBA8", "renderbuffer", samples=4)
    with gb.connect(compute="cpu") as bridge:
        shared = bridge.share(image.handle, access="r")
        frames = bridge.frames(shared, 1)
        calls.clear()
        shared.read() if how == "read" else frames.capture(0)
    assert "glFlush" in names(calls)[: names(calls).index("glBlitFramebuffer")]
