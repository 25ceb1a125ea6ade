"""Rebuilding a texture's smaller levels from the one that is shared."""

from contextlib import ExitStack
from functools import cached_property, partial

from gfxbridge._core.errors import ArgumentError
from gfxbridge._core.formats import Encoding
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.objects.allocation import allocate
from gfxbridge._graphics.gl.objects.storage import Watched
from gfxbridge._graphics.gl.objects.textures import CUBE_FACES, TextureStorage


class Mipmaps:
    """GL rebuilds every layer and face of a texture together."""

    def __init__(self, storage: TextureStorage) -> None:
        self._storage, self._texture, self._driver = storage, storage.texture, storage.driver
        self._range: Watched | None = None  # the base and the last level, once nothing stands in the way

    def require_possible(self) -> None:
        # A cube map may have lost a face.
        if self._range and self._storage.target not in CUBE_FACES and not self._range.changed():
            return
        self._range, levels = None, self._texture.watch([GL.TEXTURE_BASE_LEVEL, GL.TEXTURE_MAX_LEVEL])
        if obstacle := self._find_obstacle(last_level=levels.answers[1]):
            raise ArgumentError(f"{self._storage.label} {obstacle}, or drop mipmaps=True.")
        self._range = levels

    def _find_obstacle(self, last_level: int) -> str | None:
        storage, texture, pixels = self._storage, self._texture, self._storage.pixels.shared
        if pixels.encoding == Encoding.INTEGER or pixels.depth_bits or not self._is_filtered:
            return f"is {pixels.name}, which this GL context cannot average. Use a format such as GL_RGBA8"
        if not storage.has_every_face():
            return "has cube faces that differ. Make them alike"
        height = 1 if storage.target == GL.TEXTURE_1D_ARRAY else storage.height
        if max(storage.width, height, storage.depth if storage.target == GL.TEXTURE_3D else 1) == 1:
            return None  # It is the smallest level already.
        if last_level <= storage.level:
            return "has no smaller level within its GL_TEXTURE_MAX_LEVEL. Raise that"
        is_fixed = self._driver.features.texture_storage and texture.ask(GL.TEXTURE_IMMUTABLE_FORMAT)[0]
        # New levels can move a texture's storage away from under a driver that shares it as an image.
        if (is_fixed or storage.is_for_compute_images) and not self._has_next_level():
            return "has no room for smaller levels. Give it those when you make it"
        return None

    def _has_next_level(self) -> bool:
        return bool(self._texture.ask((self._storage.target, self._storage.level + 1, GL.TEXTURE_WIDTH))[0])

    @cached_property
    def _is_filtered(self) -> bool:
        """Which formats ES takes depends on many extensions, so it is asked with a small texture."""
        driver = self._driver
        if not (driver.features.es and driver.features.reports_errors):
            return True
        with driver.scope("trying a format's mipmaps") as scope, ExitStack() as owner:
            allocate(driver, owner, self._storage.pixels, GL.TEXTURE_2D, 2, 2).bind()
            return scope.succeeds(partial(driver.gl.glGenerateMipmap, GL.TEXTURE_2D))

    def rebuild(self) -> None:
        assert self._range
        base, level, texture = self._range.answers[0], self._storage.level, self._texture
        with self._driver.scope(f"rebuilding the mipmaps of {self._storage.label}") as scope:
            texture.override({GL.TEXTURE_BASE_LEVEL: (level, base)} if base != level else {})
            self._driver.gl.glGenerateMipmap(texture.bind_target)
            scope.undo(texture)
