"""The viewer's own textures and programs. Everything here runs with its context current."""

import ctypes
from typing import NamedTuple

from gfxbridge._core.errors import ArgumentError, DriverError, OutOfMemoryError
from gfxbridge._ffi import F32, I32, PTR, TEXT, U32, Functions
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl.features import get_integer
from gfxbridge._graphics.gl.functions import SIGNATURES
from gfxbridge._graphics.gl.scope import delete, generate
from gfxbridge._graphics.gl.window_system import current_binding
from gfxbridge._viewer import glsl
from gfxbridge._viewer.grid import Size
from gfxbridge._viewer.images import Numbers

_DRAWING = {
    "glGenVertexArrays": (None, I32, PTR),
    "glBindVertexArray": (None, U32),
    "glViewport": (None, I32, I32, I32, I32),
    "glClear": (None, U32),
    "glClearBufferfv": (None, U32, I32, PTR),
    "glBlendEquation": (None, U32),
    "glDrawArraysInstanced": (None, U32, I32, I32, I32),
    "glGetUniformLocation": (I32, U32, TEXT),
    "glUniform1i": (None, I32, I32),
    "glUniform1f": (None, I32, F32),
    "glUniform2f": (None, I32, F32, F32),
}
_FRAGMENT_SHADER, _TRIANGLES = 0x8B30, 4


class Storage(NamedTuple):
    """A texture's format."""

    numbers: Numbers
    internal: int
    layout: int
    type: int

    @property
    def is_grey(self) -> bool:
        return self.layout in (GL.RED, GL.RED_INTEGER)


RGBA8 = Storage("float", GL.RGBA8, GL.RGBA, GL.UNSIGNED_BYTE)
RG32F = Storage("float", 0x8230, GL.RG, GL.FLOAT)
# For each kind of number, R32 and RGBA32, which keep an array's values as they are.
UNSCALED = {
    "float": (Storage("float", 0x822E, GL.RED, GL.FLOAT), Storage("float", 0x8814, GL.RGBA, GL.FLOAT)),
    "int": (Storage("int", 0x8235, GL.RED_INTEGER, GL.INT), Storage("int", 0x8D82, GL.RGBA_INTEGER, GL.INT)),
    "uint": (
        Storage("uint", GL.R32UI, GL.RED_INTEGER, GL.UNSIGNED_INT),
        Storage("uint", GL.RGBA32UI, GL.RGBA_INTEGER, GL.UNSIGNED_INT),
    ),
}


def bind_functions() -> Functions:
    gl = Functions(SIGNATURES | _DRAWING, current_binding().resolve)
    gl.glBindVertexArray(generate(gl.glGenVertexArrays))
    return gl


class Texture:
    """A 2D texture, or for a batch an array of them."""

    def __init__(
        self, gl: Functions, storage: Storage, size: Size, images: int = 1, contents: bytes | None = None
    ) -> None:
        if max(size) > (limit := get_integer(gl, GL.MAX_TEXTURE_SIZE)):
            raise ArgumentError(
                f"The image is {size[0]}×{size[1]}, but this GL driver stops at {limit} pixels a side. "
                "Show a part, or every other pixel: array[::2, ::2]."
            )
        if images > (limit := get_integer(gl, GL.MAX_ARRAY_TEXTURE_LAYERS)):
            raise ArgumentError(f"The batch has {images} images, but this GL driver stops at {limit}. Show fewer.")
        self._gl, self.storage, self.size, self.images = gl, storage, size, images
        self.target = GL.TEXTURE_2D_ARRAY if images > 1 else GL.TEXTURE_2D
        self.header = glsl.header(storage.numbers, is_grey=storage.is_grey, is_batch=images > 1)
        self.name = generate(gl.glGenTextures)
        self.bind()
        for which in (GL.TEXTURE_MIN_FILTER, GL.TEXTURE_MAG_FILTER):
            gl.glTexParameteri(self.target, which, GL.NEAREST)
        allocate, extents = (gl.glTexImage3D, (*size, images)) if images > 1 else (gl.glTexImage2D, size)
        allocate(self.target, 0, storage.internal, *extents, 0, storage.layout, storage.type, contents)
        if gl.glGetError():
            self.delete()
            raise OutOfMemoryError(f"GL has no room for {images} images of {size[0]}×{size[1]}. Show less.")

    def bind(self, unit: int = 0) -> None:
        self._gl.glActiveTexture(GL.TEXTURE0 + unit)
        self._gl.glBindTexture(self.target, self.name)

    def delete(self) -> None:
        delete(self._gl.glDeleteTextures, self.name)


class Programs:
    """Fragment shaders that cover the viewport, each compiled when it is first run."""

    def __init__(self, gl: Functions) -> None:
        self._gl = gl
        self._linked: dict[tuple[str, str], tuple[int, dict[str, int]]] = {}

    def run(self, body: str, picture: Texture, instances: int = 1, **uniforms: float | tuple[float, float]) -> None:
        gl, key = self._gl, (picture.header, body)
        if key not in self._linked:
            linked = self._link(picture.header + body)
            self._linked[key] = linked, {name: gl.glGetUniformLocation(linked, name.encode()) for name in uniforms}
        program, locations = self._linked[key]
        gl.glUseProgram(program)
        for name, value in uniforms.items():
            if isinstance(value, tuple):
                gl.glUniform2f(locations[name], *value)
            else:
                (gl.glUniform1i if isinstance(value, int) else gl.glUniform1f)(locations[name], value)
        picture.bind()
        gl.glDrawArraysInstanced(_TRIANGLES, 0, 3, instances)

    def _link(self, fragment: str) -> int:
        gl, linked, log = self._gl, I32(), ctypes.create_string_buffer(1024)
        program = gl.glCreateProgram()
        for stage, source in ((GL.VERTEX_SHADER, glsl.COVERING_TRIANGLE), (_FRAGMENT_SHADER, fragment)):
            shader = gl.glCreateShader(stage)
            gl.glShaderSource(shader, 1, (TEXT * 1)(source.encode()), None)
            gl.glCompileShader(shader)
            gl.glGetShaderInfoLog(shader, len(log), None, log)
            gl.glAttachShader(program, shader)
            gl.glDeleteShader(shader)
        gl.glLinkProgram(program)
        gl.glGetProgramiv(program, GL.LINK_STATUS, ctypes.byref(linked))
        if not linked.value:
            reason = log.value.decode(errors="replace")
            raise DriverError(f"The GL driver rejected the viewer's shader. Update the driver. {reason}")
        return int(program)
