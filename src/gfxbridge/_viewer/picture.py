"""A picture as tiles: where its panels and their labels lie, and what is under the pointer."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxbridge._viewer.extras import require
from gfxbridge._viewer.grid import Box, Grid, Size, fit

_PANEL_GAP = 4
_LONGEST_LABEL = 200
_LABEL_ROOM = 8  # A narrow panel is widened to show this many of its label's heights.


class Tile(NamedTuple):
    """A texture, and how its values become colours."""

    texture: Any
    grid: Grid
    limits: tuple[float, float] = (0.0, 1.0)
    opaque: float = 1.0
    palette: Any = None
    extremes: Any = None  # which replace `limits`
    label: tuple[Any, ...] | None = None  # what comes first in `Mouse.pixel`; None for text


class Picture(NamedTuple):
    size: Size
    tiles: list[tuple[Tile, Box]]

    def placed(self, frame: Size) -> Iterator[tuple[Tile, Box]]:
        """Each tile's box from the top left of `frame`, which the picture fills as far as its aspect allows."""
        left, bottom, width, height = fit(self.size, frame)
        top, across, down = frame[1] - bottom - height, width / self.size[0], height / self.size[1]
        for tile, (x, y, w, h) in self.tiles:
            x0, y0, x1, y1 = round(x * across), round(y * down), round((x + w) * across), round((y + h) * down)
            if x1 > x0 and y1 > y0:
                yield tile, (left + x0, top + y0, x1 - x0, y1 - y0)

    def pixel_at(self, x: float, y: float, frame: Size) -> tuple[Any, ...] | None:
        for tile, (left, top, width, height) in self.placed(frame):
            if tile.label is not None and 0 <= x - left < width and 0 <= y - top < height:
                across, down = tile.grid.size
                pixel = tile.grid.pixel_at(int((x - left) * across / width), int((y - top) * down / height))
                return pixel and (*tile.label, *pixel)
        return None


class Cell(NamedTuple):
    image: Box
    text: str
    text_box: Box


def side_by_side(sizes: list[Size], labels: list[str]) -> tuple[Size, list[Cell]]:
    """Panels in a row, each below its label. A short one is enlarged by a whole factor, so its pixels stay exact."""
    tallest = max(height for _, height in sizes)
    line = max(18, tallest // 20)
    cells, left = [], 0
    for (width, height), label in zip(sizes, labels, strict=True):
        scale, text = tallest // height, " ".join(label[:_LONGEST_LABEL].split())
        text_width = min(lettering(text, line).shape[1], max(width * scale, _LABEL_ROOM * line))
        cells.append(Cell((left, line, width * scale, height * scale), text, (left, 0, text_width, line)))
        left += max(width * scale, text_width) + _PANEL_GAP
    return (left - _PANEL_GAP, line + tallest), cells


@lru_cache(maxsize=64)
def lettering(text: str, height: int) -> NDArray[np.uint8]:
    """One line, light on black."""
    font, margin = _font(height * 2 // 3, text.isascii()), height // 6
    image = require("PIL.Image", "A label").new("L", (round(font.getlength(text)) + 2 * margin, height))
    require("PIL.ImageDraw", "A label").Draw(image).text((margin, height // 2), text, 230, font, "lm")
    return np.asarray(image)


@lru_cache(maxsize=8)
def _font(size: int, is_ascii: bool) -> Any:
    fonts = require("PIL.ImageFont", "A label")
    # Pillow's own font has little but ASCII.
    for name in () if is_ascii else ("DejaVuSans.ttf", "arial.ttf"):
        try:
            return fonts.truetype(name, size)
        except OSError:
            continue
    return fonts.load_default(size)
