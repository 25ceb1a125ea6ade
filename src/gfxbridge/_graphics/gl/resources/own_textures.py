"""The textures that `bridge.texture` makes."""

from collections.abc import Callable
from contextlib import ExitStack

from gfxbridge._core.errors import ArgumentError, FormatError
from gfxbridge._core.formats import Encoding
from gfxbridge._core.records import Description, Kind
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.features import get_integer
from gfxbridge._graphics.gl.copy.shaders import Shaders
from gfxbridge._graphics.gl.objects import pixel_formats
from gfxbridge._graphics.gl.objects.allocation import allocate, can_filter, fill_with_zeros
from gfxbridge._graphics.gl.resources.images import GLImage, ScratchTextures
from gfxbridge._graphics.gl.state.driver import Driver


class OwnTexture(GLImage):
    """A new texture, created inside a scope. Its storage is mutable, so mipmaps take room only once they are built."""

    def __init__(self, shaders: Shaders, pool: ScratchTextures, like: Description) -> None:
        driver, extent = shaders.driver, (like.width, like.height, like.depth)
        target = GL.TEXTURE_3D if like.kind == Kind.IMAGE_3D else GL.TEXTURE_2D
        _require_possible(driver, like)
        with ExitStack() as owned:
            storage = allocate(driver, owned, pixel_formats.of_format(like.pixels), target, *extent)
            fill_with_zeros(storage)
            settings = dict.fromkeys((GL.TEXTURE_WRAP_S, GL.TEXTURE_WRAP_T, GL.TEXTURE_WRAP_R), GL.CLAMP_TO_EDGE)
            if can_filter(driver.features, like.pixels):
                settings |= dict.fromkeys((GL.TEXTURE_MIN_FILTER, GL.TEXTURE_MAG_FILTER), GL.LINEAR)
            for setting in settings.items():
                driver.gl.glTexParameteri(target, *setting)
            super().__init__(storage, shaders, pool)
            owned.callback(super().close)
            driver.scope.raise_errors()
            self._owned, self._has_mipmaps = owned.pop_all(), False

    def prepare_mipmaps(self) -> Callable[[], None]:
        rebuild = super().prepare_mipmaps()

        def build_and_use() -> None:
            """Sampling ignores the levels until the filter asks for them. One that the program chose is kept."""
            assert self.texture
            with self._driver.scope(f"giving {self.storage.label} mipmaps"):
                rebuild()
                if self.texture.texture.ask(GL.TEXTURE_MIN_FILTER) == [GL.LINEAR]:
                    self.texture.bind()
                    self._driver.gl.glTexParameteri(self.storage.target, GL.TEXTURE_MIN_FILTER, GL.LINEAR_MIPMAP_LINEAR)
            self._has_mipmaps = True

        return rebuild if self._has_mipmaps else build_and_use

    def close(self) -> None:
        self._driver.when_current(self._owned.close)


def _require_possible(driver: Driver, like: Description) -> None:
    is_volume, pixels = like.kind == Kind.IMAGE_3D, like.pixels
    most = get_integer(driver.gl, GL.MAX_3D_TEXTURE_SIZE if is_volume else GL.MAX_TEXTURE_SIZE)
    if max(like.width, like.height, like.depth) > most:
        raise ArgumentError(
            f"shape is {like.shape}, but this GL driver's {2 + is_volume}D textures are at most {most} texels "
            "along an axis. Pass a smaller one."
        )
    if pixels.encoding == Encoding.NORMALISED and pixels.dtype.itemsize == 2 and not driver.features.sixteen_bit_colour:
        raise FormatError(f"This OpenGL ES context has no {pixels.name} textures. Pass uint8 or float16.")
