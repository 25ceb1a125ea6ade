"""Building the scenes' kernels and shaders."""

import warnings
from typing import TYPE_CHECKING, Any

from gfxbridge._core.errors import UnavailableError
from gfxbridge._viewer.glsl import COVERING_TRIANGLE

if TYPE_CHECKING:
    import pyopencl


def build_kernel(context: "pyopencl.Context", source: str, name: str) -> "pyopencl.Kernel":
    import pyopencl as cl

    try:
        # NVIDIA's compiler writes a log even when all is well, and PyOpenCL warns of any log.
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            return cl.Kernel(cl.Program(context, source).build(), name)
    except cl.Error as cause:
        raise UnavailableError(f"{context.devices[0].name} cannot build the kernel {name}. {cause}") from cause


def covering_triangle(gl: Any, fragment_shader: str) -> Any:
    """A vertex array whose `render()` runs the shader on every pixel, with `place` from 0 to 1."""
    triangle = gl.vertex_array(gl.program(vertex_shader=COVERING_TRIANGLE, fragment_shader=fragment_shader), [])
    triangle.vertices = 3
    return triangle
