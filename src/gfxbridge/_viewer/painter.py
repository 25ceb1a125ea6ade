"""Drawing arrays into the current context's framebuffer. It knows nothing of windows."""

from typing import Any, NamedTuple

from gfxbridge._core.conversion import Layout, Matrix
from gfxbridge._core.errors import ArgumentError
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._routes.base import Route
from gfxbridge._viewer import colours, glsl, images
from gfxbridge._viewer.extremes import Extremes
from gfxbridge._viewer.gl_objects import RGBA8, UNSCALED, Programs, Texture, bind_functions
from gfxbridge._viewer.grid import Grid, Size, columns_for, fit
from gfxbridge._viewer.uploads import Uploads

_PALETTE_UNIT, _EXTREMES_UNIT = 1, 2
_SPECIAL_COLOURS = 3


class Picture(NamedTuple):
    texture: Texture
    grid: Grid
    limits: colours.Limits
    opaque: float
    palette: bytes | None
    route: Route


class Painter:
    def __init__(self) -> None:
        self._gl = gl = bind_functions()
        self._programs = Programs(gl)
        self._extremes = Extremes(gl, self._programs)
        self._uploads = Uploads(gl)
        self._palette = Texture(gl, RGBA8, (1, 1))
        self.picture: Picture | None = None
        self.close = self._uploads.close

    def take(
        self,
        array: Any,
        *,
        layout: Layout | None = None,
        flip: bool = False,
        channels: str | None = None,
        matrix: Matrix = "bt709",
        full_range: bool = False,
        range: object = None,
        colormap: object = None,
        columns: int | None = None,
    ) -> Picture:
        """Make `array` the picture, or raise and keep the previous one. The options are those of `Viewer.show`."""
        limits = None if range is None else colours.limits_of(range)
        palette = None if colormap is None else colours.palette_of(colormap)
        is_grey = bool(palette) or (isinstance(channels, str) and channels == "L")
        image = images.inspect(array, layout, channels, is_grey=is_grey)
        if palette and image.channels > 1:
            raise ArgumentError(
                f"colormap= colours one channel, but the image has {image.channels}. Pass one, or drop colormap=."
            )
        grid = Grid(image.images, image.size, columns_for(image.images, columns), bool(flip), image.is_batch)
        # Where `write` can scale the values itself, a quarter of the bytes move.
        is_scaled = not (limits or palette or image.is_wide)
        storage = RGBA8 if is_scaled else UNSCALED[image.numbers][image.channels > 1]
        white = 1.0 if is_scaled else float(image.white)
        channels = "LA" if channels is None and image.channels == 2 else channels

        is_new = palette and palette != (self.picture and self.picture.palette)
        new_palette = self._palette_texture(palette) if palette and is_new else None
        try:
            upload = self._uploads.write(
                image, storage, flip=flip, channels=channels, matrix=matrix, full_range=full_range
            )
            if new_palette:
                self._palette, new_palette = new_palette, self._palette
        finally:
            if new_palette:
                new_palette.delete()
        self.picture = Picture(upload.texture, grid, limits or (0.0, white), white, palette, upload.shared.route)
        if limits == "auto":
            self._extremes.find(upload.texture)
        return self.picture

    def _palette_texture(self, palette: bytes) -> Texture:
        return Texture(self._gl, RGBA8, (len(palette) // 4, 1), contents=palette)

    def draw(self, frame: Size) -> None:
        assert self.picture
        gl, (texture, grid, limits, opaque, palette, _) = self._gl, self.picture
        gl.glViewport(*fit(grid.size, frame))
        gl.glClear(GL.COLOR_BUFFER_BIT)
        self._palette.bind(_PALETTE_UNIT)
        self._extremes.result.bind(_EXTREMES_UNIT)
        self._programs.run(
            glsl.DRAW,
            texture,
            palette=_PALETTE_UNIT,
            extremes=_EXTREMES_UNIT,
            is_auto=limits == "auto",
            limits=(0.0, 1.0) if limits == "auto" else limits,
            opaque=opaque,
            colours=len(palette) // 4 - _SPECIAL_COLOURS if palette else 0,
            extent=grid.size,
            images=grid.images,
            columns=grid.columns,
        )
