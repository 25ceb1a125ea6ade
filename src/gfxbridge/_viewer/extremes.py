"""The least and greatest finite values in a texture, found by GL and left there, so that the CPU waits for nothing."""

from typing import Any

from gfxbridge._viewer import glsl
from gfxbridge._viewer.gpu import GPU, Format

_RG32F = Format(2, "f4")


class Extremes:
    def __init__(self, gpu: GPU, texture: Any) -> None:
        self._gpu, self._texture = gpu, texture
        self._steps: list[Any] = []
        size = texture.size[:2]
        while not self._steps or size != (1, 1):
            size = -(-size[0] // glsl.BLOCK), -(-size[1] // glsl.BLOCK)
            self._steps.append(gpu.gl.framebuffer(gpu.texture(size, _RG32F)))

    def find(self) -> Any:
        """A texture of one texel: the least value negated, and the greatest. It leaves blending on."""
        gl = self._gpu.gl
        gl.blend_equation = gl.MAX
        gl.enable(gl.BLEND)
        source, shader = self._texture, glsl.REDUCE_VALUES
        for step in self._steps:
            step.use()
            step.clear(-glsl.LARGEST, -glsl.LARGEST)
            self._gpu.run(shader, source, getattr(source, "layers", 1))
            source, shader = step.color_attachments[0], glsl.REDUCE_EXTREMES
        return source
