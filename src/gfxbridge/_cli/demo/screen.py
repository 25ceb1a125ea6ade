"""Drawing one texture over a whole viewport."""

from typing import Any

_COVER = """
#version 330
out vec2 place;
void main() {
    place = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0;
    gl_Position = vec4(place * 2.0 - 1.0, 0.0, 1.0);
}
"""


def covering_triangle(gl: Any, fragment_shader: str) -> Any:
    """A vertex array whose `render()` runs the shader on every pixel, with `place` from 0 to 1."""
    triangle = gl.vertex_array(gl.program(vertex_shader=_COVER, fragment_shader=fragment_shader), [])
    triangle.vertices = 3
    return triangle
