"""The one painter behind every display. Everything here runs with its context current."""

from collections.abc import Hashable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxbridge._api.bridge import Bridge
from gfxbridge._api.connect import connect
from gfxbridge._api.shared import Shared
from gfxbridge._routes.base import Route
from gfxbridge._viewer import glsl
from gfxbridge._viewer.gpu import GPU, RGBA8, Format
from gfxbridge._viewer.grid import Grid, Size
from gfxbridge._viewer.panels import MOST_PANELS, Subject
from gfxbridge._viewer.picture import Picture, Tile, lettering, side_by_side
from gfxbridge._viewer.uploads import Upload, needs_of

_PALETTE_UNIT, _EXTREMES_UNIT = 1, 2
_SPECIAL_COLOURS = 3
_MOST_BRIDGES = 8


class _Shown(NamedTuple):
    picture: Picture
    uploads: list[Upload]
    is_verbatim: bool  # The first upload's texels are the picture's pixels.


class Painter:
    def __init__(self, gl: Any) -> None:
        self._gpu = gpu = GPU(gl)
        self._bridges: dict[Hashable, Bridge] = {}
        self._shown: _Shown | None = None
        self.route: Route | None = None
        self._spare: list[Upload] = []
        self._palette = lru_cache(MOST_PANELS)(lambda rgba: gpu.texture((len(rgba) // 4, 1), RGBA8, 1, rgba))
        self._label = lru_cache(MOST_PANELS)(partial(_label, gpu))
        self._canvas = lru_cache(2)(partial(_canvas, gpu))  # one for the display, and one for a recording

    @property
    def picture(self) -> Picture | None:
        return self._shown and self._shown.picture

    @property
    def bridge(self) -> Bridge:
        """The one through which pixels are read."""
        assert self._shown
        return self._shown.uploads[0].bridge

    @property
    def own_size(self) -> Size:
        """The picture's, unless that is beyond the driver."""
        assert self._shown
        width, height = self._shown.picture.size
        scale = min(1, self._gpu.largest_side / max(width, height))
        return max(1, int(width * scale)), max(1, int(height * scale))

    def take(self, subjects: list[Subject]) -> Route:
        """Make `subjects` the picture, or raise and keep the previous one."""
        self._gpu.gl.gc()
        old, first = self._shown.uploads if self._shown else [], subjects[0]
        # One write lands whole or not at all. Several go to other textures, in case a late one is refused.
        is_one_write = len(subjects) == len(first.parts) == 1 and not first.label
        free = old[:] if is_one_write else self._spare[:]
        uploads = [self._upload(subject, free) for subject in subjects]
        tiles = list(map(self._tile, subjects, uploads))
        picture = self._with_labels(tiles) if first.label else _alone(tiles[0])
        is_opaque_rgb = uploads[0].needs.format == RGBA8 and first.parts[0].channels in (1, 3)
        is_verbatim = is_one_write and is_opaque_rgb and first.grid.images == 1
        self._spare, self._shown = [] if is_one_write else old, _Shown(picture, uploads, is_verbatim)
        self.route = uploads[0].shared.route
        for upload in free:
            upload.shared.close()
        return self.route

    def _upload(self, subject: Subject, free: list[Upload]) -> Upload:
        needs = needs_of(subject)
        if upload := next((each for each in free if each.needs == needs), None):
            free.remove(upload)
        else:
            upload = Upload(self._gpu, self._bridge_to(needs.compute), needs)
        upload.write(subject)
        return upload

    def _bridge_to(self, compute: Hashable) -> Bridge:
        if compute not in self._bridges:
            if len(self._bridges) >= _MOST_BRIDGES:
                del self._bridges[next(iter(self._bridges))]  # It closes with the last texture that uses it.
            self._bridges[compute] = connect(compute=compute)
        return self._bridges[compute]

    def _tile(self, subject: Subject, upload: Upload) -> Tile:
        white = 1 if upload.needs.format == RGBA8 else subject.parts[0].white
        limits = subject.limits if isinstance(subject.limits, tuple) else (0, white)
        palette = subject.palette and self._palette(subject.palette)
        extremes = upload.extremes.find() if subject.limits == "auto" else None
        return Tile(upload.texture, subject.grid, limits, white, palette, extremes, subject.label)

    def _with_labels(self, tiles: list[Tile]) -> Picture:
        size, cells = side_by_side([tile.grid.size for tile in tiles], [str(*tile.label or ()) for tile in tiles])
        labels = [(self._label(cell.text, cell.text_box[2:]), cell.text_box) for cell in cells]
        return Picture(size, [(tile, cell.image) for tile, cell in zip(tiles, cells, strict=True)] + labels)

    def draw_window(self, frame: Size) -> None:
        screen = self._gpu.gl.screen
        screen.scissor = (0, 0, *frame)  # moderngl's would stay at the window's first size.
        self._draw(screen, frame, is_top_first=False)

    def pixels(self, frame: Size, padded: Size | None = None) -> Shared:
        """The picture as it fills `frame`, top row first, to be read at once. Its alpha means nothing."""
        assert self._shown
        picture, uploads, is_verbatim = self._shown
        if is_verbatim and picture.size == frame == (padded or frame):
            return uploads[0].readable
        framebuffer, shared = self._canvas(padded or frame, self.bridge)
        self._draw(framebuffer, frame, is_top_first=True)
        return shared

    def read(self, frame: Size) -> NDArray[np.uint8]:
        return self.pixels(frame).read(np.empty((frame[1], frame[0], 3), np.uint8), channels="RGB")

    def _draw(self, target: Any, frame: Size, *, is_top_first: bool) -> None:
        assert self._shown
        gl = self._gpu.gl
        gl.disable(gl.BLEND)
        target.use()
        target.clear(alpha=1)
        for tile, (left, top, width, height) in self._shown.picture.placed(frame):
            top, down = (top, 1) if is_top_first else (frame[1] - top, -1)
            target.viewport = left, min(top, top + down * height), width, height
            for unit, texture in (_PALETTE_UNIT, tile.palette), (_EXTREMES_UNIT, tile.extremes):
                if texture:
                    texture.use(unit)
            extent = tile.grid.size
            self._gpu.run(
                glsl.DRAW,
                tile.texture,
                palette=_PALETTE_UNIT,
                extremes=_EXTREMES_UNIT,
                is_auto=bool(tile.extremes),
                limits=tile.limits,
                opaque=tile.opaque,
                colours=tile.palette.width - _SPECIAL_COLOURS if tile.palette else 0,
                extent=extent,
                origin=(left, top),
                footprint=(extent[0] / width, down * extent[1] / height),
                images=tile.grid.images,
                columns=tile.grid.columns,
            )

    def close(self) -> None:
        in_use = [upload.bridge for upload in self._spare + (self._shown.uploads if self._shown else [])]
        for bridge in {*self._bridges.values(), *in_use}:
            bridge.close()
        self._shown, self._spare = None, []
        for textures in (self._palette, self._label, self._canvas):
            textures.cache_clear()
        self._gpu.close()


def _alone(tile: Tile) -> Picture:
    return Picture(tile.grid.size, [(tile, (0, 0, *tile.grid.size))])


def _label(gpu: GPU, text: str, size: Size) -> Tile:
    texture = gpu.texture(size, Format(1, "f1"), 1, lettering(text, size[1])[:, : size[0]].tobytes())
    return Tile(texture, Grid(1, size, 1, flip=False, is_batch=False))


def _canvas(gpu: GPU, size: Size, bridge: Bridge) -> tuple[Any, Shared]:
    texture = gpu.texture(size, RGBA8)
    return gpu.gl.framebuffer(texture), bridge.share(texture, access="r")
