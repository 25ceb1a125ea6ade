"""What is particular to GL on Windows. The contract suite, which takes WGL there, has the rest."""

import moderngl
import pytest
from support.formats import assert_same_bits, random_array
from support.standins import SharesWithGL

import gfxbridge as gb
from gfxbridge._graphics.gl.window_system import context_set_aside, wgl

GL_CONTEXT, WGL_HDC = 0x2008, 0x200B


class DropsWrites(SharesWithGL):
    def clEnqueueReleaseGLObjects(self, queue, count, memories, *events):
        self.held.clear()
        return self.real.clEnqueueMarkerWithWaitList(queue, *events)


@pytest.mark.parametrize(("driver", "trusted"), [(SharesWithGL, True), (DropsWrites, False)])
def test_a_drivers_gl_sharing_must_pass_the_trial(objects, driver, trusted):
    buffer, image, fresh = objects.buffer(random_array(9, "u1")), objects.image(), ~random_array(9, "u1")
    with driver(objects.gl).connect() as bridge:
        for resource, data in (buffer, fresh), (image, ~image.data):
            shared = bridge.share(resource.handle)
            assert (shared.route.name == "native", "trial round trip" in shared.route.reason) == (trusted, not trusted)
            shared.write(data)
            assert_same_bits(resource.read(), data)


def test_opencl_is_given_the_context_and_its_hdc(context):
    with gb.connect(compute="cpu") as bridge:
        named = bridge._engine.graphics.native.properties
    assert named == ((GL_CONTEXT, context.handle.value), (WGL_HDC, context.dc.value))


def test_a_moderngl_context_beside_the_programs_own(context):
    pixels = random_array((3, 5, 4), "u1")
    with context_set_aside():
        assert not wgl.functions().wglGetCurrentContext()
        other = moderngl.create_context(standalone=True)
        texture = other.texture((5, 3), 4)
        with gb.connect(compute="cpu") as bridge:
            bridge.share(texture).write(pixels)
        assert texture.read() == pixels.tobytes()
        other.release()
    assert wgl.functions().wglGetCurrentContext() == context.handle.value
