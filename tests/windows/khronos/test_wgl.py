"""What is WGL's own in GL sharing. The rest is the same on every binding, and tests/khr has it."""

import pytest
from khr.helpers import Sharing, elsewhere, fails
from support.wgl import hidden_dc

from gfxbridge import khr
from gfxbridge._graphics.gl.window_system import wgl
from windows.direct3d import noise
from windows.khronos.helpers import platform


def properties():
    return [(khr.CONTEXT_PLATFORM, platform()), *khr.get_gl_sharing_context_properties()]


@pytest.mark.parametrize("made_elsewhere", [False, True])
def test_a_thread_with_no_gl_context_can_share(objects, made_elsewhere):
    listed, buffer = properties(), objects.buffer(noise(64))
    objects.gl.Finish()

    def connect():
        return Sharing(listed, [khr.get_gl_context_info(listed, khr.CURRENT_DEVICE_FOR_GL_CONTEXT)])

    def work():
        memory = sharing.share(buffer)
        with sharing.holding(memory):
            sharing.add(memory, 5)
        sharing.queue.finish()
        assert not wgl.functions().wglGetCurrentContext()

    sharing = elsewhere(connect) if made_elsewhere else connect()
    expected = buffer.read().view("u4") + 5
    elsewhere(work)
    assert (buffer.read().view("u4") == expected).all()


def test_handles_that_are_not_wgls_are_refused(context):
    given = dict(properties())
    for wrong in {khr.GL_CONTEXT: 0x1234}, {khr.WGL_HDC: 0x1234}, {khr.GL_CONTEXT: hidden_dc().value}:
        with fails(-1000):
            khr.create_context(given | wrong, platform().get_devices())
    for binding in khr.GLX_DISPLAY, khr.EGL_DISPLAY:
        with fails(-59):
            khr.create_context(given | {khr.WGL_HDC: None, binding: 0x1234}, platform().get_devices())
    assert dict(properties()) == given


@pytest.mark.parametrize("uses_worker", [False, True])
def test_the_hidden_context_ends_with_the_opencl_context(objects, uses_worker):
    sharing = Sharing(properties(), platform().get_devices())
    hidden = khr._edge.registry().records[sharing.context.int_ptr].connection.side._group._hidden
    if uses_worker:
        buffer = objects.buffer(noise(64))
        objects.gl.Finish()
        elsewhere(lambda: sharing.share(buffer).release())
    assert hidden
    sharing.context = sharing.queue = None
    assert not wgl.functions().wglDeleteContext(hidden)
