"""Drawing a texture into the window. Everything here runs with the window's context current."""

import ctypes

from gfxbridge._core.errors import ArgumentError, DriverError
from gfxbridge._ffi import I32, PTR, TEXT, U32, Functions
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl.features import get_integer
from gfxbridge._graphics.gl.functions import SIGNATURES
from gfxbridge._graphics.gl.window_system import current_binding
from gfxbridge._viewer.window import Size, fit

_DRAWING = {
    "glGenVertexArrays": (None, I32, PTR),
    "glBindVertexArray": (None, U32),
    "glViewport": (None, I32, I32, I32, I32),
    "glClear": (None, U32),
    "glDrawArrays": (None, U32, I32, I32),
}
_FRAGMENT_SHADER, _TRIANGLES, _RGBA8 = 0x8B30, 4, 0x8058

COVERING_TRIANGLE = """#version 330
out vec2 place;
void main() {
    place = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0;
    gl_Position = vec4(place * 2.0 - 1.0, 0.0, 1.0);
}
"""
# Enlarged texels stay square. Shrunk ones are averaged here, because mip levels would reallocate a shared texture.
_FRAGMENT = """#version 330
uniform sampler2D picture;
in vec2 place;
out vec4 colour;
void main() {
    ivec2 size = textureSize(picture, 0);
    vec2 centre = vec2(place.x, 1.0 - place.y) * vec2(size), footprint = fwidth(centre);
    int taps = int(clamp(ceil(footprint.x - 0.01), 1.0, 8.0));
    vec3 sum = vec3(0.0);
    for (int i = 0; i < taps * taps; i++) {
        vec2 offset = (vec2(i % taps, i / taps) + 0.5) / float(taps) - 0.5;
        vec4 texel = texelFetch(picture, clamp(ivec2(centre + offset * footprint), ivec2(0), size - 1), 0);
        sum += texel.rgb * texel.a;
    }
    colour = vec4(sum / float(taps * taps), 1.0);
}
"""


class Painter:
    def __init__(self) -> None:
        self._gl = gl = Functions({**SIGNATURES, **_DRAWING}, current_binding().resolve)
        program = gl.glCreateProgram()
        for stage, source in ((GL.VERTEX_SHADER, COVERING_TRIANGLE), (_FRAGMENT_SHADER, _FRAGMENT)):
            shader = gl.glCreateShader(stage)
            gl.glShaderSource(shader, 1, (TEXT * 1)(source.encode()), None)
            gl.glCompileShader(shader)
            gl.glAttachShader(program, shader)
        gl.glLinkProgram(program)
        gl.glUseProgram(program)
        vertices = U32()
        gl.glGenVertexArrays(1, ctypes.byref(vertices))
        gl.glBindVertexArray(vertices)
        if gl.glGetError():
            raise DriverError("The GL driver rejected the viewer's shader. Update the driver.")

    def create_texture(self, size: Size) -> int:
        gl, name = self._gl, U32()
        if max(size) > (limit := get_integer(gl, GL.MAX_TEXTURE_SIZE)):
            raise ArgumentError(
                f"The image is {size[0]}×{size[1]}, but this GL driver stops at {limit} pixels a side. "
                "Show a part, or every other pixel: array[::2, ::2]."
            )
        gl.glGenTextures(1, ctypes.byref(name))
        gl.glBindTexture(GL.TEXTURE_2D, name)
        gl.glTexParameteri(GL.TEXTURE_2D, GL.TEXTURE_MIN_FILTER, GL.NEAREST)
        gl.glTexImage2D(GL.TEXTURE_2D, 0, _RGBA8, *size, 0, GL.RGBA, GL.UNSIGNED_BYTE, None)
        return name.value

    def delete_texture(self, name: int) -> None:
        self._gl.glDeleteTextures(1, ctypes.byref(U32(name)))

    def draw(self, texture: int, size: Size, frame: Size) -> None:
        gl = self._gl
        gl.glViewport(*fit(size, frame))
        gl.glClear(GL.COLOR_BUFFER_BIT)
        gl.glBindTexture(GL.TEXTURE_2D, texture)
        gl.glDrawArrays(_TRIANGLES, 0, 3)
