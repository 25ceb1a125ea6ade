"""Where each image lies in its batch's grid, and a picture in its frame."""

import math
import operator
from typing import Any, NamedTuple

from gfxbridge._core.errors import ArgumentError

Size = tuple[int, int]
Box = tuple[int, int, int, int]  # x, y, width and height

GAP = 2  # between images, in their own pixels


def fit(picture: Size, frame: Size) -> Box:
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

    def pixel_at(self, x: int, y: int) -> tuple[int, ...] | None:
        """The array's row and column at a pixel of the grid, after the image's number in a batch."""
        width, height = self.image_size
        across, column = divmod(x, width + GAP)
        down, row = divmod(y, height + GAP)
        image = down * self.columns + across
        if column >= width or row >= height or image >= self.images:
            return None
        row = height - 1 - row if self.flip else row
        return (image, row, column) if self.is_batch else (row, column)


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
