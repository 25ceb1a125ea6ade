"""Rebuilding a texture's smaller levels from the one that is shared."""

from contextlib import ExitStack
from functools import cached_property

from gfxbridge._core.errors import ArgumentError
from gfxbridge._core.formats import Encoding
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl.allocation import allocate
from gfxbridge._graphics.gl.textures import TextureStorage


class Mipmaps:
    """GL rebuilds every layer and face of a texture together."""

    def __init__(self, storage: TextureStorage) -> None:
        self._storage, self._texture, self._driver = storage, storage.texture, storage.driver
        self._range = self._texture.watch([GL.TEXTURE_BASE_LEVEL, GL.TEXTURE_MAX_LEVEL])
        self._obstacle = self._find_obstacle()

    def require_possible(self) -> None:
        # What stood in the way may have been put right, and a cube map may have lost a face.
        if self._obstacle or self._range.binds or self._range.changed():
            self._range = self._texture.watch([GL.TEXTURE_BASE_LEVEL, GL.TEXTURE_MAX_LEVEL])
            self._obstacle = self._find_obstacle()
        if self._obstacle:
            raise ArgumentError(f"{self._storage.label} {self._obstacle}, or drop mipmaps=True.")

    def _find_obstacle(self) -> str | None:
        storage, texture, pixels = self._storage, self._texture, self._storage.pixels.shared
        if pixels.encoding == Encoding.INTEGER or pixels.depth_bits or not self._is_filtered:
            return f"is {pixels.name}, which this GL context cannot average. Use a format such as GL_RGBA8"
        if not storage.has_every_face():
            return "has cube faces that differ. Make them alike"
        height = 1 if storage.target == GL.TEXTURE_1D_ARRAY else storage.height
        if max(storage.width, height, storage.depth if storage.target == GL.TEXTURE_3D else 1) == 1:
            return None  # It is the smallest level already.
        if self._range.answers[1] <= storage.level:
            return "has no smaller level within its GL_TEXTURE_MAX_LEVEL. Raise that"
        is_fixed = self._driver.features.texture_storage and texture.watch([GL.TEXTURE_IMMUTABLE_FORMAT]).answers[0]
        # New levels can move a texture's storage away from under a driver that shares it as an image.
        if (is_fixed or storage.is_for_compute_images) and not self._has_next_level():
            return "has no room for smaller levels. Give it those when you make it"
        return None

    def _has_next_level(self) -> bool:
        return bool(self._texture.watch([(self._storage.target, self._storage.level + 1, GL.TEXTURE_WIDTH)]).answers[0])

    @cached_property
    def _is_filtered(self) -> bool:
        """Which formats ES takes depends on many extensions, so it is asked with a small texture."""
        driver = self._driver
        if not (driver.features.es and driver.features.reports_errors):
            return True
        with driver.scope("trying a format's mipmaps") as scope, ExitStack() as owner:
            allocate(driver, owner, self._storage.pixels, GL.TEXTURE_2D, 2, 2).bind()
            with scope.muted():
                driver.gl.glGenerateMipmap(GL.TEXTURE_2D)
            return not scope.take_errors()

    def rebuild(self) -> None:
        gl, target = self._driver.gl, self._texture.bind_target
        base, level = self._range.answers[0], self._storage.level
        with self._driver.scope(f"rebuilding the mipmaps of {self._storage.label}"):
            self._texture.bind()
            try:
                if base != level:
                    gl.glTexParameteri(target, GL.TEXTURE_BASE_LEVEL, level)
                gl.glGenerateMipmap(target)
            finally:
                if base != level:
                    gl.glTexParameteri(target, GL.TEXTURE_BASE_LEVEL, base)
