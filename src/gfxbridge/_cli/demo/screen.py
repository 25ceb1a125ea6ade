"""Drawing one texture over a whole viewport."""

from typing import Any

from gfxbridge._viewer.painter import COVERING_TRIANGLE


def covering_triangle(gl: Any, fragment_shader: str) -> Any:
    """A vertex array whose `render()` runs the shader on every pixel, with `place` from 0 to 1."""
    triangle = gl.vertex_array(gl.program(vertex_shader=COVERING_TRIANGLE, fragment_shader=fragment_shader), [])
    triangle.vertices = 3
    return triangle
