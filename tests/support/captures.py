"""Capturing frames, and GL's own resolve to compare them with."""

import numpy as np

from support import enums as GL

_SLANTED_EDGE = "void main() { gl_Position = vec4(gl_VertexID % 2 * 3 - 1, gl_VertexID / 2 * 2 - 1, gl_VertexID, 3); }"
_SHADED = "out vec4 colour; void main() { colour = vec4(gl_FragCoord.xy / 40.0, 0.7, 1); }"


def frames_of(side, source, count, index=None):
    shared = side.share(source, access="r")
    return side.bridge.frames(shared if index is None else shared[index], count)


def capture_in_turn(side, image, frames, index=...):
    """Capture a new picture in the last slot and then the first. The one between them keeps its zeros."""
    expected = np.zeros(frames.shape, frames.dtype)
    for seed, slot in enumerate((2, 0), 1):
        picture = image.random(seed)
        image.fill(picture)
        frames.capture(slot)
        expected[slot] = picture[index]
    image.fill(image.random(3))
    image.format.assert_same(side.get(frames.read()), expected)


def resolved_by_gl(objects, image):
    gl, plain = objects.gl, objects.image(image.format.name, extents=image.extents)
    ends = objects.framebuffer(image), objects.framebuffer(plain)
    gl.BindFramebuffer(GL.READ_FRAMEBUFFER, ends[0])
    gl.Disable(GL.FRAMEBUFFER_SRGB)  # ES starts with it on.
    planes = GL.DEPTH_BUFFER_BIT if image.format.depth_bits else GL.COLOR_BUFFER_BIT
    gl.BlitFramebuffer(*(0, 0, *image.extents[::-1]) * 2, planes, GL.NEAREST)
    return plain.read()


def draw_an_edge(objects, image, background):
    gl, is_depth = objects.gl, bool(image.format.depth_bits)
    objects.framebuffer(image)
    if background is not None:
        gl.ClearBufferfv(GL.DEPTH if is_depth else GL.COLOR, 0, np.full(4, background, "f4"))
    gl.BindVertexArray(objects.new("VertexArrays"))
    gl.Viewport(0, 0, *image.extents[::-1])
    gl.UseProgram(objects.program(vertex=_SLANTED_EDGE, fragment=_SHADED))
    gl.Enable(GL.DEPTH_TEST)
    gl.DrawArrays(GL.TRIANGLES, 0, 3)
    gl.Disable(GL.DEPTH_TEST)
