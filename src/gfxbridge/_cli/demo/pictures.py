"""Picture files, to and from upright 8-bit RGBA."""

import io
import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from gfxbridge._cli.demo import files
from gfxbridge._core.errors import ArgumentError

_FORMATS_WITH_ALPHA = ("AVIF", "GIF", "JPEG2000", "PNG", "QOI", "TGA", "TIFF", "WEBP")
_JPEG = {"quality": 92, "subsampling": 0, "optimize": True}
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Picture(NamedTuple):
    pixels: NDArray[np.uint8]
    profile: bytes | None = None  # the ICC profile that says what the RGB values mean


def load(path: Path) -> Picture:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as stored:
            image = _upright(stored)
            profile = image.info.get("icc_profile") if image.mode in ("P", "RGB", "RGBA") else None
            return Picture(
                np.asarray(_eight_bits(image).convert("RGBA")), profile if isinstance(profile, bytes) else None
            )
    except UnidentifiedImageError as cause:
        raise ArgumentError(f"Cannot read {path}: it is not a picture. Pass a PNG, JPEG or the like.") from cause
    except Exception as cause:  # Pillow's decoders raise errors of many kinds on damaged files.
        raise ArgumentError(f"Cannot read {path}: {_reason(cause)}.") from cause


def _upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also writes the other tags back, and fails if one has the wrong type."""
    image.load()  # This turns a TIFF upright, and removes its tag.
    turn = None
    with suppress(Exception):  # As in a viewer, tags that cannot be read do not spoil the pixels.
        turn = _TO_UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def _reason(cause: Exception) -> str:
    return str(getattr(cause, "strerror", None) or cause).rstrip(".")


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow clips deep grey pictures at 255 instead of scaling them."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return image
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0)
    white = max(1 if image.mode == "F" else 65535, values.max())
    grey = np.rint(values.clip(0) / white * 255)
    alpha = np.where(values == image.info.get("transparency"), 0, 255)
    return Image.fromarray(np.dstack([grey, alpha]).astype(np.uint8))


def check_destination(path: Path) -> None:
    """Refuse now what `save` would refuse only after the work is done."""
    if os.path.isdir(path):
        raise ArgumentError(f"Cannot write {path}: it is a folder. Name a file.")
    if not os.path.isdir(path.parent):
        raise ArgumentError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not files.can_replace(path):
        raise ArgumentError(f"Cannot write {path}: permission denied, for the file or for its folder.")
    _encode(Picture(np.zeros((1, 1, 4), np.uint8)), path)


def save(picture: Picture, path: Path) -> None:
    encoded = _encode(picture, path)
    try:
        files.replace(path, encoded)
    except OSError as cause:
        raise ArgumentError(f"Cannot write {path}: {_reason(cause)}.") from cause


def _encode(picture: Picture, path: Path) -> bytes:
    kind = Image.registered_extensions().get(path.suffix.lower())
    if kind not in Image.SAVE:
        raise ArgumentError(f"Cannot write {path}: its ending names no picture format. Use .png or .jpg.")
    image, encoded = Image.fromarray(picture.pixels), io.BytesIO()
    if kind not in _FORMATS_WITH_ALPHA or picture.pixels[..., 3].min() == 255:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    try:
        image.save(encoded, kind, icc_profile=picture.profile, **(_JPEG if kind == "JPEG" else {}))
    except (OSError, ValueError, RuntimeError) as cause:
        raise ArgumentError(f"Cannot write {path} as {kind}: {_reason(cause)}. Use .png.") from cause
    return encoded.getvalue()
