"""Where each image of a batch lies in the picture, and the picture in the window."""

import math
import operator
from typing import Any, NamedTuple

from gfxbridge._core.errors import ArgumentError

Size = tuple[int, int]

GAP = 2  # between images, in their own pixels


def fit(picture: Size, frame: Size) -> tuple[int, int, int, int]:
    """The largest centred viewport in `frame` with the picture's aspect."""
    scale = min(frame[0] / picture[0], frame[1] / picture[1])
    width, height = (max(1, round(side * scale)) for side in picture)
    return (frame[0] - width) // 2, (frame[1] - height) // 2, width, height


class Grid(NamedTuple):
    """Images fill it row by row, from the top left."""

    images: int
    image_size: Size
    columns: int
    flip: bool
    is_batch: bool  # perhaps of one

    @property
    def size(self) -> Size:
        (width, height), rows = self.image_size, -(-self.images // self.columns)
        return self.columns * (width + GAP) - GAP, rows * (height + GAP) - GAP

    def pixel_at(self, x: float, y: float, frame: Size) -> tuple[int, int, int] | None:
        """The image, and the array's row and column, at a place that is measured from `frame`'s top left."""
        left, bottom, shown_width, shown_height = fit(self.size, frame)
        x, y = x - left, y - (frame[1] - bottom - shown_height)
        if not (0 <= x < shown_width and 0 <= y < shown_height):
            return None
        width, height = self.image_size
        across, column = divmod(int(x * self.size[0] / shown_width), width + GAP)
        down, row = divmod(int(y * self.size[1] / shown_height), height + GAP)
        image = down * self.columns + across
        if column >= width or row >= height or image >= self.images:
            return None
        return image, height - 1 - row if self.flip else row, column


def columns_for(images: int, wanted: Any) -> int:
    if wanted is None:
        return math.isqrt(images - 1) + 1
    try:
        columns = operator.index(wanted)
    except TypeError:
        columns = 0
    if columns < 1:
        raise ArgumentError(f"columns is {wanted!r}. Pass a positive integer, or None for a square grid.")
    return min(columns, images)
