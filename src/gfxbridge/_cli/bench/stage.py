"""The graphics side of a benchmark: plain GL calls, as a program without gfxbridge would make them."""

from typing import Any

from numpy.typing import NDArray

from gfxbridge._ffi import U32, Functions
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl.functions import SIGNATURES
from gfxbridge._graphics.gl.scope import delete, generate
from gfxbridge._graphics.gl.window_system import current_binding

_MORE = {"glFinish": (None,), "glClear": (None, U32)}
_RGBA8 = 0x8058
_BYTES = (GL.RGBA, GL.UNSIGNED_BYTE)


class Stage:
    def __init__(self) -> None:
        self.gl = gl = Functions(SIGNATURES | _MORE, current_binding().resolve)
        self.renderer: str = gl.glGetString(GL.RENDERER).decode()
        self.version: str = gl.glGetString(GL.VERSION).decode()
        gl.glBindFramebuffer(GL.DRAW_FRAMEBUFFER, generate(gl.glGenFramebuffers))
        gl.glFramebufferTexture2D(GL.DRAW_FRAMEBUFFER, GL.COLOR_ATTACHMENT0, GL.TEXTURE_2D, self.texture(1, 1), 0)
        # The least work that keeps the GPU's graphics side in every frame.
        self.draw = gl.prepare("glClear", GL.COLOR_BUFFER_BIT)
        self.finish = gl.prepare("glFinish")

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
