"""The graphics side of a benchmark: plain GL calls, as a program without gfxbridge would make them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gfxbridge._ffi import BYTE, I32, PTR, TEXT, U32, Call, Functions
from gfxbridge._ffi.call_list import CallList
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.errors import delete, generate
from gfxbridge._graphics.gl.calls.functions import SIGNATURES
from gfxbridge._graphics.gl.window_system import current_binding

_MORE = {
    "glFinish": (None,),
    "glViewport": (None, I32, I32, I32, I32),
    "glGenVertexArrays": (None, I32, PTR),
    "glBindVertexArray": (None, U32),
    "glEnableVertexAttribArray": (None, U32),
    "glVertexAttribPointer": (None, U32, I32, U32, BYTE, I32, PTR),
    "glDrawArrays": (None, U32, I32, I32),
}
_RGBA8, _ARRAY_BUFFER, _FRAGMENT_SHADER, _TRIANGLES = 0x8058, 0x8892, 0x8B30, 4
_BYTES = (GL.RGBA, GL.UNSIGNED_BYTE)
# A larger draw would time the rasteriser, which is tiny on a data-centre GPU and is the CPU on Mesa.
_TARGET = 16
_SHADERS = {
    GL.VERTEX_SHADER: """#version 330
        layout(location = 0) in vec4 word; out vec4 tint; out vec2 place;
        void main() {
            tint = word;
            place = vec2(gl_VertexID % 2, gl_VertexID / 2) * 2.0;
            gl_Position = vec4(place * 2.0 - 1.0, 0, 1);
        }""",
    _FRAGMENT_SHADER: """#version 330
        uniform sampler2D image; in vec4 tint; in vec2 place; out vec4 colour;
        void main() { colour = tint * texture(image, place); }""",
}


class Stage:
    def __init__(self) -> None:
        self.gl = gl = Functions(SIGNATURES | _MORE, current_binding().resolve)
        self.renderer: str = gl.glGetString(GL.RENDERER).decode()
        self.version: str = gl.glGetString(GL.VERSION).decode()
        target = self.texture(_TARGET, _TARGET)
        gl.glBindFramebuffer(GL.DRAW_FRAMEBUFFER, generate(gl.glGenFramebuffers))
        gl.glFramebufferTexture2D(GL.DRAW_FRAMEBUFFER, GL.COLOR_ATTACHMENT0, GL.TEXTURE_2D, target, 0)
        gl.glViewport(0, 0, _TARGET, _TARGET)
        gl.glUseProgram(self._link())
        gl.glBindVertexArray(generate(gl.glGenVertexArrays))
        gl.glEnableVertexAttribArray(0)
        self._texture, self._buffer = self.texture(1, 1), self.buffer(np.zeros(12, np.uint8))
        self.finish = gl.prepare("glFinish")

    def _link(self) -> int:
        gl, program = self.gl, self.gl.glCreateProgram()
        for kind, source in _SHADERS.items():
            shader = gl.glCreateShader(kind)
            gl.glShaderSource(shader, 1, (TEXT * 1)(source.encode()), None)
            gl.glCompileShader(shader)
            gl.glAttachShader(program, shader)
        gl.glLinkProgram(program)
        return int(program)

    def drawing(self, *, texture: int = 0, buffer: int = 0) -> Call:
        """A triangle that samples `texture`, with colours from the start of `buffer`."""
        prepare = self.gl.prepare
        calls = [
            prepare("glBindTexture", GL.TEXTURE_2D, texture or self._texture),
            prepare("glBindBuffer", _ARRAY_BUFFER, buffer or self._buffer),
            prepare("glVertexAttribPointer", 0, 4, GL.UNSIGNED_BYTE, True, 0, None),
            prepare("glDrawArrays", _TRIANGLES, 0, 3),
        ]
        return CallList(calls).run

    def texture(self, width: int, height: int) -> int:
        gl, name = self.gl, generate(self.gl.glGenTextures)
        gl.glBindTexture(GL.TEXTURE_2D, name)
        gl.glTexImage2D(GL.TEXTURE_2D, 0, _RGBA8, width, height, 0, *_BYTES, None)
        gl.glTexParameteri(GL.TEXTURE_2D, GL.TEXTURE_MIN_FILTER, GL.LINEAR)
        return name

    def read_texture(self, name: int, pixels: NDArray[Any]) -> None:
        self.gl.glBindTexture(GL.TEXTURE_2D, name)
        self.gl.glGetTexImage(GL.TEXTURE_2D, 0, *_BYTES, pixels.ctypes.data)

    def write_texture(self, name: int, pixels: NDArray[Any]) -> None:
        height, width, _ = pixels.shape
        self.gl.glBindTexture(GL.TEXTURE_2D, name)
        self.gl.glTexSubImage2D(GL.TEXTURE_2D, 0, 0, 0, width, height, *_BYTES, pixels.ctypes.data)

    def buffer(self, data: NDArray[Any]) -> int:
        name = generate(self.gl.glGenBuffers)
        self.gl.glBindBuffer(GL.COPY_READ_BUFFER, name)
        self.gl.glBufferData(GL.COPY_READ_BUFFER, data.nbytes, data.ctypes.data, GL.DYNAMIC_DRAW)
        return name

    def read_buffer(self, name: int, data: NDArray[Any]) -> None:
        self.gl.glBindBuffer(GL.COPY_READ_BUFFER, name)
        self.gl.glGetBufferSubData(GL.COPY_READ_BUFFER, 0, data.nbytes, data.ctypes.data)

    def write_buffer(self, name: int, data: NDArray[Any]) -> None:
        self.gl.glBindBuffer(GL.COPY_READ_BUFFER, name)
        self.gl.glBufferSubData(GL.COPY_READ_BUFFER, 0, data.nbytes, data.ctypes.data)

    def delete_texture(self, name: int) -> None:
        delete(self.gl.glDeleteTextures, name)

    def delete_buffer(self, name: int) -> None:
        delete(self.gl.glDeleteBuffers, name)
