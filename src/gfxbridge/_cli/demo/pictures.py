"""Picture files, to and from upright 8-bit RGBA."""

import io
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from gfxbridge._core.errors import ArgumentError


class Picture(NamedTuple):
    pixels: NDArray[np.uint8]


def load(path: Path) -> Picture:
    try:
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as cause:
        raise ArgumentError(f"Cannot read {path}: {cause}.") from cause
    return Picture(np.asarray(image.convert("RGBA")))


def check_destination(path: Path) -> None:
    if not os.access(path.parent, os.W_OK):
        raise ArgumentError(f"Cannot write {path}.")


def save(pixels: NDArray[np.uint8], path: Path) -> None:
    Image.fromarray(pixels).convert("RGB").save(path)
