"""The viewer's textures and programs. Everything here runs with its context current."""

from functools import cache
from typing import Any, NamedTuple

from gfxbridge._core.errors import ArgumentError, OutOfMemoryError
from gfxbridge._viewer import glsl
from gfxbridge._viewer.grid import Size


class Format(NamedTuple):
    channels: int
    dtype: str  # as moderngl names it


RGBA8 = Format(4, "f1")


class GPU:
    def __init__(self, gl: Any) -> None:
        self.gl = gl
        gl.gc_mode = "context_gc"  # `gl.gc()` then deletes what has been dropped, even by an exception.
        self.largest_side: int = min(gl.info["GL_MAX_TEXTURE_SIZE"], *gl.info["GL_MAX_VIEWPORT_DIMS"])
        self._triangle = cache(lambda fragment: gl.vertex_array(gl.program(glsl.COVERING_TRIANGLE, fragment), []))

    def texture(self, size: Size, pixels: Format, images: int = 1, contents: Any = None) -> Any:
        """A 2D texture, or for a batch an array of them."""
        gl = self.gl
        if max(size) > self.largest_side:
            raise ArgumentError(
                f"The image is {size[0]}×{size[1]}, but this GL driver stops at {self.largest_side} pixels a side. "
                "Show a part, or every other pixel: array[::2, ::2]."
            )
        if images > (limit := gl.info["GL_MAX_ARRAY_TEXTURE_LAYERS"]):
            raise ArgumentError(f"The batch has {images} images, but this GL driver stops at {limit}. Show fewer.")
        make, extents = (gl.texture_array, (*size, images)) if images > 1 else (gl.texture, size)
        texture = make(extents, pixels.channels, contents, dtype=pixels.dtype)
        texture.filter = gl.NEAREST, gl.NEAREST
        if gl.error != "GL_NO_ERROR":
            raise OutOfMemoryError(f"GL has no room for {images} images of {size[0]}×{size[1]}. Show less.")
        return texture

    def run(self, body: str, texture: Any, instances: int = 1, **uniforms: object) -> None:
        """Cover the viewport with a fragment shader that reads `texture`."""
        triangle = self._triangle(glsl.header(texture.dtype, texture.components == 1, len(texture.size) == 3) + body)
        for name, value in uniforms.items():
            triangle.program[name] = value
        texture.use(0)
        triangle.render(self.gl.TRIANGLES, 3, instances=instances)

    def close(self) -> None:
        """moderngl's objects would outlive their context."""
        self._triangle.cache_clear()
        self.gl.fbo = None
        self.gl.gc()
        self.gl.release()
