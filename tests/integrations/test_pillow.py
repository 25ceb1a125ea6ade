"""Pillow's pictures, in every mode that it has."""

import io

import numpy as np
import pytest
from PIL import Image

import gfxbridge as gb

GREY, ORANGE = (117, 117, 117, 255), (255, 102, 0, 255)
# Each mode's bytes for one pixel, and the colour that they stand for.
PIXELS = {
    "1": (b"\x80", (255, 255, 255, 255)),
    "L": (bytes([117]), GREY),
    "LA": (bytes([117, 51]), (117, 117, 117, 51)),
    "La": (bytes([20, 51]), (100, 100, 100, 51)),
    "P": (bytes([1]), ORANGE),
    "PA": (bytes([1, 51]), (255, 102, 0, 51)),
    "RGB": (bytes([255, 102, 0]), ORANGE),
    "RGBX": (bytes([255, 102, 0, 9]), ORANGE),
    "RGBA": (bytes([255, 102, 0, 51]), (255, 102, 0, 51)),
    "RGBa": (bytes([51, 20, 0, 51]), (255, 100, 0, 51)),
    "CMYK": (bytes([0, 153, 255, 0]), ORANGE),
    "HSV": (bytes([85, 255, 255]), (0, 255, 0, 255)),
    "YCbCr": (bytes([117, 128, 128]), GREY),
    "LAB": (bytes([255, 0, 0]), (255, 255, 255, 255)),
    "F": (np.float32(117 / 255).tobytes(), GREY),
    "I;16": ((30000).to_bytes(2, "little"), GREY),
    "I;16L": ((30000).to_bytes(2, "little"), GREY),
    "I;16B": ((30000).to_bytes(2, "big"), GREY),
    "I;16N": (np.uint16(30000).tobytes(), GREY),
}


@pytest.fixture
def written(objects):
    def write(picture, format):
        image = objects.image(format, extents=picture.size[::-1])
        with gb.connect(compute="cpu") as bridge:
            bridge.share(image.handle).write(picture)
        return image.read().ravel().tolist()

    return write


@pytest.mark.parametrize("mode", [mode for mode in Image.MODES if mode != "I"])
def test_each_mode_gives_its_colour(written, mode):
    data, colour = PIXELS[mode]
    picture = Image.frombytes(mode, (1, 1), data)
    if mode in ("P", "PA"):
        picture.putpalette([0, 0, 0, *ORANGE[:3]])
    # Lab reaches RGB through colour profiles, which round.
    assert written(picture, "RGBA8") == pytest.approx(colour, abs=mode == "LAB")


@pytest.mark.parametrize("order", "<>")
def test_a_16_bit_file_keeps_every_bit(written, order):
    file = io.BytesIO()
    Image.fromarray(np.array([[258, 65000]], f"{order}u2")).save(file, "TIFF")
    assert written(Image.open(file), "R16") == [258, 65000]


def test_32_bit_integers_are_never_clipped(written):
    picture = Image.fromarray(np.array([[-7, 100_000]], "i4"))
    assert written(picture, "R32I") == [-7, 100_000]
    with pytest.raises(gb.ArgumentError, match="wide integers"):
        written(picture, "RGBA8")


def test_black_and_white_fills_one_channel(written):
    assert written(Image.frombytes("1", (2, 1), b"\x40"), "R8") == [0, 255]
