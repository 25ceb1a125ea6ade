"""The least and greatest finite values in a texture, found by GL and left there, so that the CPU waits for nothing."""

from gfxbridge._ffi import F32, Functions
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl.features import get_integer
from gfxbridge._graphics.gl.scope import generate
from gfxbridge._viewer import glsl
from gfxbridge._viewer.gl_objects import RG32F, Programs, Texture
from gfxbridge._viewer.grid import Size

_BLEND, _MAX, _COLOR = 0x0BE2, 0x8008, 0x1800
_NOTHING_FOUND = (F32 * 4)(*[-glsl.LARGEST] * 4)


class Extremes:
    def __init__(self, gl: Functions, programs: Programs) -> None:
        self._gl, self._programs = gl, programs
        self._framebuffer = generate(gl.glGenFramebuffers)
        self._size: Size | None = None
        self._steps: list[Texture] = []
        # One texel: the least value negated, and the greatest.
        self.result = Texture(gl, RG32F, (1, 1))

    def find(self, picture: Texture) -> None:
        gl = self._gl
        if picture.size != self._size:
            self._resize(picture.size)
        screen = get_integer(gl, GL.DRAW_FRAMEBUFFER_BINDING)
        gl.glBindFramebuffer(GL.DRAW_FRAMEBUFFER, self._framebuffer)
        gl.glBlendEquation(_MAX)
        gl.glEnable(_BLEND)
        try:
            source, shader = picture, glsl.REDUCE_VALUES
            for target in (*self._steps, self.result):
                gl.glFramebufferTexture2D(GL.DRAW_FRAMEBUFFER, GL.COLOR_ATTACHMENT0, GL.TEXTURE_2D, target.name, 0)
                gl.glViewport(0, 0, *target.size)
                gl.glClearBufferfv(_COLOR, 0, _NOTHING_FOUND)
                self._programs.run(shader, source, source.images)
                source, shader = target, glsl.REDUCE_EXTREMES
        finally:
            gl.glDisable(_BLEND)
            gl.glBindFramebuffer(GL.DRAW_FRAMEBUFFER, screen)

    def _resize(self, size: Size) -> None:
        self._size = None
        while self._steps:
            self._steps.pop().delete()
        step = size
        while (step := (-(-step[0] // glsl.BLOCK), -(-step[1] // glsl.BLOCK))) != (1, 1):
            self._steps.append(Texture(self._gl, RG32F, step))
        self._size = size
