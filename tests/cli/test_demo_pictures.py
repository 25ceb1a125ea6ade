"""However a picture is stored, the result is that of the same picture in plain RGBA."""

import io
import os
import stat
import struct
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms
from support.desktop import python

RGB = np.random.default_rng(0).integers(0, 256, (23, 37, 3), np.uint8)
GREY = RGB[..., 0]
PALETTE = np.random.default_rng(1).integers(0, 256, (256, 3), np.uint8)
HOLES = np.where(GREY % 3, 255, 0).astype(np.uint8)
ORIENTATION = 0x0112
QUARTER_TURN = (ORIENTATION, 3, 1, b"\6")


def rgba(colour, alpha=255):
    colour = np.atleast_3d(colour)
    height, width = colour.shape[:2]
    return np.dstack([np.broadcast_to(colour, (height, width, 3)), np.broadcast_to(alpha, (height, width))]).astype(
        "u1"
    )


def kuwahara(picture, radius=2):
    """The demo's filter, in NumPy."""
    height, width = picture.shape[:2]
    padded = np.pad(picture.astype(float), ((radius, radius), (radius, radius), (0, 0)), "edge")
    squares = np.lib.stride_tricks.sliding_window_view(padded, (radius + 1, radius + 1), (0, 1))
    colour, alpha = squares[:, :, :3], squares[:, :, 3:] / 255 + 1e-6
    cover = alpha.sum((3, 4))
    mean = (alpha * colour).sum((3, 4)) / cover
    variance = ((alpha * colour**2).sum((3, 4)) / cover - mean**2).sum(2, keepdims=True)
    weight = cover / (1 + variance / 16) ** 4
    corners = [np.s_[y : y + height, x : x + width] for y in (0, radius) for x in (0, radius)]
    return np.dstack([sum((weight * mean)[c] for c in corners) / sum(weight[c] for c in corners), picture[..., 3]])


def encoded(image, kind="PNG", **options):
    stored = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(stored, kind, **options)
    return stored.getvalue()


def with_palette(indices):
    image = Image.fromarray(indices)
    image.putpalette(PALETTE.tobytes())
    return image


def turned(pixels, orientation, kind="PNG"):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    return encoded(pixels, kind, exif=exif)


def tagged(pixels, *entries):
    """With EXIF entries as given: a tag, a type, a count and four bytes."""
    listed = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return encoded(pixels, exif=b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + listed + bytes(4))


def png(width, height, depth, colour_type, rows):
    """What Pillow cannot or will not write."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows)), b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


PICTURES = {
    "RGB": (encoded(RGB), rgba(RGB)),
    "alpha": (encoded(rgba(RGB, GREY[::-1])), rgba(RGB, GREY[::-1])),
    "grey": (encoded(GREY), rgba(GREY)),
    "grey with alpha": (encoded(np.dstack([GREY, HOLES])), rgba(GREY, HOLES)),
    "one bit": (encoded(GREY > 99), rgba((GREY > 99) * 255)),
    "palette": (encoded(with_palette(GREY)), rgba(PALETTE[GREY])),
    "palette with a hole": (
        encoded(with_palette(GREY), "GIF", transparency=int(GREY[0, 0]), optimize=False),
        rgba(PALETTE[GREY], 255 * np.not_equal(GREY, GREY[0, 0])),
    ),
    "16-bit grey": (encoded(GREY.astype("u2") * 257), rgba(GREY)),
    "dark 16-bit grey": (encoded(GREY.astype("u2") // 64 * 257), rgba(GREY // 64)),
    "big-endian 16-bit": (encoded((GREY.astype("u2") * 257).astype(">u2"), "TIFF"), rgba(GREY)),
    "16-bit RGB": (png(37, 23, 16, 2, [row.repeat(2).tobytes() for row in RGB]), rgba(RGB)),
    "float": (encoded(GREY / np.float32(255), "TIFF"), rgba(GREY)),
    "CMYK": (encoded(Image.fromarray(RGB).convert("CMYK"), "TIFF"), rgba(RGB)),
    "rotated": (turned(np.rot90(RGB), 6), rgba(RGB)),
    "mirrored": (turned(RGB[:, ::-1], 2), rgba(RGB)),
    "upside down": (turned(RGB[::-1, ::-1], 3), rgba(RGB)),
    "flipped": (turned(RGB[::-1], 4), rgba(RGB)),
    "transposed": (turned(RGB.swapaxes(0, 1), 5), rgba(RGB)),
    "transverse": (turned(RGB[::-1, ::-1].swapaxes(0, 1), 7), rgba(RGB)),
    "rotated the other way": (turned(np.rot90(RGB, -1), 8), rgba(RGB)),
    "rotated TIFF": (turned(np.rot90(RGB), 6, "TIFF"), rgba(RGB)),
    "text for a resolution": (tagged(np.rot90(RGB), QUARTER_TURN, (0x011A, 2, 3, b"72")), rgba(RGB)),
    "a number for a maker": (tagged(np.rot90(RGB), (0x010F, 11, 1, b"\0\0\x80?"), QUARTER_TURN), rgba(RGB)),
    "a tag that points nowhere": (tagged(np.rot90(RGB), QUARTER_TURN, (0x8769, 4, 1, b"\xff" * 4)), rgba(RGB)),
    "no such orientation": (turned(RGB, 9), rgba(RGB)),
    "unreadable tags": (encoded(RGB, exif=b"Exif\0\0nonsense"), rgba(RGB)),
    "animated": (encoded(RGB, save_all=True, append_images=[Image.fromarray(~RGB)]), rgba(RGB)),
    "one pixel": (encoded(RGB[:1, :1]), rgba(RGB[:1, :1])),
    "one column": (encoded(RGB[:, :1]), rgba(RGB[:, :1])),
}


@pytest.fixture
def paint(command):
    def run(stored, out="out.png"):
        Path("in put é").write_bytes(stored)
        return command("demo", "in put é", "--out", out)

    return run


def assert_painting_of(picture):
    actual, expected = np.asarray(Image.open("out.png").convert("RGBA")), kuwahara(picture)
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(actual[..., 3], picture[..., 3])
    visible = picture[..., 3] > 0
    np.testing.assert_allclose(actual[visible], expected[visible], atol=1)


@pytest.mark.parametrize("case", PICTURES)
def test_any_picture_is_painted(paint, case):
    stored, plain = PICTURES[case]
    result = paint(stored)
    assert (result.status, result.err) == (0, "")
    assert_painting_of(plain)


@pytest.mark.parametrize("shape", [(1, 1), (23, 37), (129, 300)])
def test_numpy_paints_the_same(paint, monkeypatch, shape):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    picture = np.random.default_rng(2).integers(0, 256, (*shape, 4), np.uint8)
    assert "Compute:  NumPy" in paint(encoded(picture)).out
    assert_painting_of(picture)


@pytest.mark.gpu
def test_on_a_gpu_the_route_is_external(paint):
    result = paint(encoded(RGB))
    assert (result.status, result.err) == (0, "")
    assert "external (copies: device)" in result.out
    assert_painting_of(rgba(RGB))


def test_a_jpeg_gets_white_for_transparency_and_keeps_the_profile(paint):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert paint(encoded(rgba(RGB, 0), icc_profile=profile), "out.JPG").status == 0
    with Image.open("out.JPG") as saved:
        assert (saved.format, saved.info["icc_profile"], np.asarray(saved).min()) == ("JPEG", profile, 255)


BAD = {
    "empty": (b"", "not a picture"),
    "text": (b"Dear diary", "not a picture"),
    "half a PNG": (encoded(RGB)[:999], "truncated"),
    "half a JPEG": (encoded(RGB, "JPEG")[:800], "truncated"),
    "damaged": (encoded(RGB)[:41] + bytes(9) + encoded(RGB)[50:], "broken"),
    "too wide": (encoded(np.zeros((1, 70_000), "u1")), "70000x1, but this GL driver stops at"),
    "too many pixels": (png(30_000, 30_000, 8, 0, []), "exceeds limit"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_picture_is_refused_and_the_old_result_stays(paint, case):
    stored, cause = BAD[case]
    Path("out.png").write_bytes(b"earlier")
    result = paint(stored)
    assert result.status == 1
    assert cause in result.err
    assert result.err.count("\n") == 1
    assert Path("out.png").read_bytes() == b"earlier"


def test_a_save_that_runs_out_of_room_leaves_the_folder_as_it_was(tmp_path):
    (tmp_path / "old.bmp").write_bytes(b"earlier")
    source = """
import pathlib, resource, numpy
from gfxbridge._cli.demo import pictures
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for name in ("old.bmp", "new.bmp"):
    try:
        pictures.save(pictures.Picture(numpy.zeros((99, 99, 4), "u1")), pathlib.Path(name))
    except ValueError as error:
        print(error)
"""
    assert python("-B", "-c", source, cwd=tmp_path).stdout.count("File too large") == 2
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"old.bmp": b"earlier"}


def test_saving_follows_a_link_and_keeps_the_permissions(paint):
    Path("private.png").touch(0o600)
    Path("out.png").symlink_to("private.png")
    assert paint(encoded(RGB)).status == 0
    assert (Path("out.png").is_symlink(), stat.S_IMODE(os.stat("private.png").st_mode)) == (True, 0o600)
    assert_painting_of(rgba(RGB))


def test_saving_into_a_pipe(paint):
    os.mkfifo("pipe.png")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(Path("pipe.png").read_bytes)
        assert paint(encoded(RGB), "pipe.png").status == 0
    Path("out.png").write_bytes(received.result())
    assert_painting_of(rgba(RGB))


@pytest.mark.parametrize(("image", "cause"), [("missing.png", "No such file"), (".", "directory")])
def test_a_path_that_is_no_file(command, image, cause):
    result = command("demo", image, "--out", "out.png")
    assert result.status == 1
    assert f"Cannot read {image}: " in result.err
    assert cause in result.err


@pytest.mark.parametrize(
    ("out", "cause"),
    [(".", "folder"), ("no/out.png", "no folder no"), ("out", ".png"), ("out.txt", ".png"), ("out.xbm", "Use .png")],
)
def test_a_bad_destination_is_refused_before_any_work(paint, out, cause):
    result = paint(encoded(RGB), out)
    assert (result.status, result.out) == (1, "")
    assert cause in result.err
