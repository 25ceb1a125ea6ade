"""Video frames in `read` and `write`. Each format, coding and texture type is a kernel, so tests share a few."""

from contextlib import closing
from functools import cache

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import video
from support.formats import assert_same_bits, spread
from support.objects import Objects
from support.sides import Side
from support.video import planes_of, random_frame, samples_of

import gfxbridge as gb

SIZE = (6, 12)  # I420's planes then meet in the middle of a row
BT601 = {"matrix": "bt601"}
# Options, and the texture's format.
USUAL = {
    "NV12": (BT601, "RGBA8"),
    "I420": (BT601, "RGBA8"),
    "P010": ({"matrix": "bt2020", "full_range": True}, "RGBA16F"),
    "I010": ({"matrix": "bt2020"}, "RGBA32F"),
    **dict.fromkeys(["NV21", "I422", "I444", "YUYV", "UYVY"], (BT601, "RGBA8")),
}
each_format = pytest.mark.parametrize("channels", USUAL)
with_opencv = pytest.mark.only(lambda case: case.binding != "wgl")
with_ffmpeg = pytest.mark.only(lambda case: case.binding != "wgl" and not case.gpu)
on_the_cpu_alone = pytest.mark.only(lambda case: not case.gpu and not case.sides)


def colours(stored):
    """A texture's RGB, from 0 to 1."""
    if stored.dtype.kind == "f":
        return np.nan_to_num(stored[..., :3].astype("f8")).clip(0, 1)
    return stored[..., :3] / np.iinfo(stored.dtype).max


def assert_decoded(stored, expected):
    """Each value is the nearest one, give or take fixed point's last bits."""
    is_float = stored.dtype.kind == "f"
    step = np.finfo(stored.dtype).eps / 2 if is_float else 1 / np.iinfo(stored.dtype).max
    assert np.abs((stored[..., :3] if is_float else colours(stored)) - expected).max() <= float(step) / 2 + 3e-6
    assert (stored[..., 3:] == (1 if is_float else np.iinfo(stored.dtype).max)).all()


def assert_encoded(frame, stored, channels, **coding):
    assert frame.dtype == ("u2" if video.is_deep(channels) else "u1")
    assert channels != "P010" or not (frame & 63).any()
    for actual, exact in zip(
        samples_of(frame, channels), video.encoded(colours(stored), channels, **coding), strict=True
    ):
        assert actual.shape == exact.shape
        assert np.abs(actual - exact).max() <= 0.51


def picture(objects, format, extents=SIZE):
    image = objects.image(format, "2d" if len(extents) == 2 else "2d-array", extents)
    if image.dtype.kind == "f":
        image.data = np.random.default_rng(0).uniform(-0.25, 1.25, image.shape).astype(image.dtype)
        image.data.flat[:3] = np.nan, np.inf, -np.inf
        image.fill(image.data)
    return image


def check_both_ways(side, image, channels, coding, flip, carry):
    shared, options = side.share(image), {"channels": channels, "flip": flip, **coding}
    rows = np.s_[..., :: -1 if flip else 1, :, :]
    result = side.get(shared.read(**options))
    assert_encoded(result, image.data[rows], channels, **coding)
    out = carry(np.zeros_like(result))
    assert shared.read(out, **options) is out
    assert_same_bits(out if isinstance(out, np.ndarray) else side.get(out), result)

    for seed, planar in enumerate((False, True)):
        frame = random_frame(channels, image.extents, seed)
        shared.write(
            tuple(carry(each.copy()) for each in planes_of(frame, channels)) if planar else carry(frame), **options
        )
        assert_decoded(image.read()[rows], video.decoded(frame, channels, **coding))


@each_format
@pytest.mark.parametrize(("where", "extents", "flip"), [("host", SIZE, True), ("device", (3, 4, 264), False)])
def test_both_ways(side, objects, channels, where, extents, flip):
    coding, format = USUAL[channels]
    carry = spread if where == "host" else side.device_array
    check_both_ways(side, picture(objects, format, extents), channels, coding, flip, carry)


def test_three_channels_and_a_width_that_four_does_not_divide(side, objects):
    check_both_ways(side, picture(objects, "RGB8", (2, 6)), "I420", {}, False, side.device_array)


@on_the_cpu_alone
@settings(max_examples=100, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_any_conversion_on_the_cpu(context, data):
    def choose(*options):
        return data.draw(st.sampled_from(options))

    extents = (*choose((), (1,), (3,)), choose(2, 4, 6, 10), choose(2, 4, 6))
    coding = {"matrix": choose(*video.LUMA), "full_range": choose(False, True)}
    with closing(Objects(context)) as objects, gb.connect(compute="cpu") as bridge:
        image = picture(objects, choose("RGBA8", "RGB8", "RGBA16", "RGB16F", "RGBA32F"), extents)
        options = choose(False, True), choose(np.copy, np.asfortranarray, spread)
        check_both_ways(Side(bridge, None), image, choose(*USUAL), coding, *options)


@each_format
def test_every_side_gives_the_same_bits(side, objects, channels):
    coding, format = USUAL[channels]
    image, frame = picture(objects, format, (64, 96)), random_frame(channels, (64, 96))

    def both_ways(shared, get):
        image.fill(image.data)
        result = get(shared.read(channels=channels, **coding))
        shared.write(frame, channels=channels, **coding)
        return result, image.read()

    with gb.connect(compute="cpu") as numpy:
        expected = both_ways(numpy.share(image.handle), np.array)
    for actual, bits in zip(both_ways(side.share(image), side.get), expected, strict=True):
        assert_same_bits(actual, bits)


@with_opencv
@pytest.mark.parametrize("channels", ["NV12", "NV21", "I420", "YUYV", "UYVY"])
def test_against_opencv(side, objects, channels):
    """OpenCV knows only BT.601, clamps luma at black, and takes chroma from one texel of four."""
    import cv2

    image, frame = picture(objects, "RGBA8", (32, 48)), random_frame(channels, (32, 48)).clip(16)
    shared = side.share(image)
    shared.write(side.device_array(frame), channels=channels, **BT601)
    assert np.abs(image.read().astype(int) - cv2.cvtColor(frame, getattr(cv2, f"COLOR_YUV2RGBA_{channels}"))).max() <= 1
    blocks = image.data[::2, ::2].repeat(2, 0).repeat(2, 1)
    image.fill(blocks)
    ours = samples_of(side.get(shared.read(channels=channels, **BT601)), channels)
    like = channels if frame.ndim == 3 else "I420"
    theirs = samples_of(cv2.cvtColor(blocks, getattr(cv2, f"COLOR_RGBA2YUV_{like}")), like)
    for actual, expected in zip(ours, theirs, strict=True):
        assert np.abs(actual - expected).max() <= 1


@cache
def by_ffmpeg(channels, matrix="bt709", full_range=False):
    """A frame and FFmpeg's RGB for it, then RGB and FFmpeg's frame for that."""
    frame = random_frame(channels, (16, 24))
    rgb = np.random.default_rng(0).integers(0, 256, (16, 24, 3)) / 255
    coding = channels, matrix, full_range
    return frame, video.ffmpeg_decoded(frame, *coding), rgb, video.ffmpeg_encoded(rgb, *coding)


def check_against_ffmpeg(side, objects, channels, coding, format):
    frame, decoded, rgb, encoded = by_ffmpeg(channels, **coding)
    image = picture(objects, format, rgb.shape[:2])
    shared = side.share(image)
    shared.write(side.device_array(frame), channels=channels, **coding)
    assert_decoded(image.read(), decoded)
    rgba = np.dstack([rgb, rgb[..., 0]])
    image.fill((rgba * 255).round().astype("u1") if image.dtype == "u1" else rgba.astype(image.dtype))
    ours = samples_of(side.get(shared.read(channels=channels, **coding)), channels)
    for actual, expected in zip(ours, samples_of(encoded, channels), strict=True):
        assert np.abs(actual - expected).max() <= 1


@with_ffmpeg
@each_format
def test_against_ffmpeg(side, objects, channels):
    check_against_ffmpeg(side, objects, channels, *USUAL[channels])


@on_the_cpu_alone
@pytest.mark.parametrize("matrix", video.LUMA)
@pytest.mark.parametrize(("channels", "full_range"), [("NV12", True), ("P010", False)])
def test_each_matrix_against_ffmpeg(objects, channels, matrix, full_range):
    with gb.connect(compute="cpu") as bridge:
        coding = {"matrix": matrix, "full_range": full_range}
        check_against_ffmpeg(Side(bridge, None), objects, channels, coding, "RGBA32F")


@on_the_cpu_alone
@pytest.mark.parametrize("format", ["RGBA8", "RGBA16", "RGBA32F"])
@pytest.mark.parametrize(
    ("channels", "full_range", "black", "white", "neutral"),
    [("NV12", False, 16, 235, 128), ("NV12", True, 0, 255, 128), ("P010", False, 4096, 60160, 32768)],
)
def test_black_and_white_are_exact(objects, format, channels, full_range, black, white, neutral):
    image = picture(objects, format, (2, 2))
    frame = np.array([[black, white]] * 2 + [[neutral] * 2], random_frame(channels, (2, 2)).dtype)
    with gb.connect(compute="cpu") as bridge:
        shared = bridge.share(image.handle)
        shared.write(frame, channels=channels, full_range=full_range)
        assert colours(image.read()).tolist() == [[[0] * 3, [1] * 3]] * 2
        assert_same_bits(shared.read(channels=channels, full_range=full_range), frame)


def test_frames_as_decoders_bring_them(side, objects):
    image, frame = picture(objects, "RGBA8"), random_frame("NV12", SIZE)
    shared, (luma, chroma) = side.share(image), planes_of(frame, "NV12")
    pitched = side.device_array(np.pad(frame, ((0, 0), (0, 4))))
    # Each row's start is odd.
    shifted = side.device_array(np.pad(frame, ((0, 0), (1, 3))))[:, 1:13]
    padded = side.device_array(np.pad(np.insert(frame, [6, 6], 0, axis=0), ((0, 0), (0, 4))))
    for given_frame in [
        pitched[:, :12],
        shifted,
        (padded[:6, :12], padded[8:, :12]),
        [side.device_array(luma.copy()), chroma],
        (luma[..., None], np.moveaxis(np.moveaxis(chroma, -1, 0).copy(), 0, -1)),
        np.frombuffer(frame.tobytes(), "u1").reshape(1, 9, 12),
    ]:
        image.fill(image.data)
        shared.write(given_frame, channels="NV12", **BT601)
        assert_decoded(image.read(), video.decoded(frame, "NV12", **BT601))


@pytest.mark.parametrize("channels", ["I420", "I010", "I422"])
def test_padded_rows_of_planar_video_are_taken_only_as_planes(side, objects, channels):
    """A decoder gives chroma half the pitch, so slicing the one array cuts through its rows."""
    coding, format = USUAL[channels]
    image, frame = picture(objects, format), random_frame(channels, SIZE)
    shared, planes = side.share(image), planes_of(frame, channels)
    padded = [np.pad(plane, ((0, 0), (0, plane.shape[1] // 3))) for plane in planes]
    whole = np.concatenate(padded, None).reshape(-1, 16)
    for sliced in whole[:, :12], side.device_array(whole)[:, :12]:
        with pytest.raises(gb.ArgumentError, match=r"padded rows.*tuple of the Y, U and V planes"):
            shared.write(sliced, channels=channels, **coding)
    image.assert_holds(image.data)
    sliced = [side.device_array(each)[:, : plane.shape[1]] for each, plane in zip(padded, planes, strict=True)]
    shared.write(sliced, channels=channels, **coding)
    assert_decoded(image.read(), video.decoded(frame, channels, **coding))


@pytest.mark.parametrize(
    ("channels", "extents"), [("NV12", (5, 7)), ("I420", (5, 12)), ("I420", (1, 1)), ("I422", (3, 5))]
)
def test_planes_of_an_odd_size(side, objects, channels, extents):
    (height, width), image = extents, picture(objects, "RGBA8", extents)
    frame = random_frame(channels, (height + height % 2, width + width % 2))
    luma, *chroma = planes_of(frame, channels)
    planes = luma[:height, :width], *(each[:height] for each in chroma)
    side.share(image).write([side.device_array(each.copy()) for each in planes], channels=channels, flip=True, **BT601)
    assert_decoded(image.read()[::-1], video.decoded(frame, channels, **BT601)[:height, :width])


@pytest.mark.parametrize(("channels", "extents"), [("I444", (3, 5)), ("I422", (3, 6)), ("YUYV", (3, 6))])
def test_an_axis_with_all_its_chroma_may_be_odd(side, objects, channels, extents):
    check_both_ways(side, picture(objects, "RGBA8", extents), channels, BT601, False, side.device_array)


@on_the_cpu_alone
@pytest.mark.parametrize("channels", ["I420", "YUYV"])
def test_a_picture_that_numpy_takes_in_several_bands(objects, channels):
    with gb.connect(compute="cpu") as bridge:
        check_both_ways(Side(bridge, None), picture(objects, "RGBA8", (74, 2050)), channels, {}, True, np.copy)


def test_p010_in_signed_integers(side, objects):
    coding, format = USUAL["P010"]
    image, frame = picture(objects, format), random_frame("P010", SIZE)
    shared = side.share(image)
    result = side.get(shared.read(channels="P010", dtype="i2", **coding))
    assert result.dtype == "i2"
    assert_encoded(result.view("u2"), image.data, "P010", **coding)
    shared.write(side.device_array(frame.view("i2")), channels="P010", **coding)
    assert_decoded(image.read(), video.decoded(frame, "P010", **coding))


def test_an_even_part_of_an_odd_image(side, objects):
    image, frame = objects.image(), random_frame("NV12", SIZE)
    shared = side.share(image)
    assert_encoded(side.get(shared[1:, 1:].read(channels="NV12", **BT601)), image.data[1:, 1:], "NV12", **BT601)
    shared[1:, 1:].write(planes_of(frame, "NV12"), channels="NV12", **BT601)
    shared[:0, 1:].write(frame[:0], channels="NV12")
    shared[:0, 1:].write((frame[:0], frame[:0]), channels="NV12")
    assert shared[:0, 1:].read(channels="P010").shape == (0, 12)
    stored = image.read()
    assert_decoded(stored[1:, 1:], video.decoded(frame, "NV12", **BT601))
    stored[1:, 1:] = image.data[1:, 1:]
    assert_same_bits(stored, image.data)


def test_frames_and_several_resources(side, objects):
    image, other = picture(objects, "RGBA8"), objects.image()
    shared = side.share(image, access="r")
    frames = side.bridge.frames(shared, 2)
    frames.capture(1)
    clip = side.get(frames.read(channels="I420", flip=True, **BT601))
    assert_encoded(clip, np.stack([image.data * 0, image.data[::-1]]), "I420", **BT601)
    frame, plain = side.bridge.read(shared, side.share(other), channels=["NV12", None], **BT601)
    assert_encoded(side.get(frame), image.data, "NV12", **BT601)
    assert_same_bits(side.get(plain), other.data)


NV12 = random_frame("NV12", SIZE)
Y, UV = planes_of(NV12, "NV12")


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (NV12[:-1], {}, r"shape \(9, 12\), which is \(H \* 3 // 2, W\), but the array has shape \(8, 12\)"),
        (np.broadcast_to(np.uint8(0), (1 << 20, 1 << 20)), {}, "has shape"),
        ((Y, UV[:, :-1]), {}, r"2 planes of shapes \(6, 12\), \(3, 6, 2\), but .* \(3, 5, 2\)"),
        ((Y, np.broadcast_to(np.uint8(0), (1 << 20, 1 << 20))), {}, "Pass Y and UV"),
        ((Y, UV[..., 0], UV[..., 1]), {}, "Pass Y and UV"),
        ((Y, UV), {"channels": "I420"}, "Pass Y, U and V"),
        ((), {}, "Pass Y and UV"),
        ((Y, None), {}, "not an array"),
        ((Y, UV.astype("u2")), {}, "in uint8, not in uint16"),
        ((Y, UV), {"channels": "YUYV"}, "Pass one array"),
        (Y, {"channels": "UYVY"}, r"shape \(6, 12, 2\), which is \(H, W, 2\)"),
        (NV12, {"channels": "I444"}, r"shape \(18, 12\), which is \(H \* 3, W\)"),
        ((Y, Y, UV[..., 0]), {"channels": "I444"}, "Pass Y, U and V"),
        (NV12 / 255, {}, "not in float64"),
        (NV12, {"channels": "P010"}, "10-bit samples in uint16 or int16, not in uint8"),
        (NV12, {"matrix": "bt470"}, "matrix is 'bt470'. Pass one of 'bt709', 'bt601', 'bt2020', 'smpte240m', 'fcc'"),
        ((Y, UV), {"matrix": np.eye(3)}, "Pass one of 'bt709'"),
        (NV12, {"full_range": "limited"}, "full_range is 'limited'"),
        (NV12, {"channels": "nv12"}, 'Video is "NV12"'),
        (NV12, {"channels": None}, 'pass channels="NV12"'),
        (Y, {"channels": None, "matrix": "bt601"}, "describe video"),
        (Y, {"channels": "L", "full_range": True}, "describe video"),
    ],
)
def test_a_bad_frame_changes_nothing(side, objects, frame, options, message):
    image = picture(objects, "RGBA8")
    with pytest.raises(gb.ArgumentError, match=message):
        side.share(image).write(frame, **{"channels": "NV12", **options})
    image.assert_holds(image.data)


@pytest.mark.parametrize(
    ("format", "extents", "message"),
    [
        ("RGBA8", (7, 12), r"no odd sizes. Use an even part of it, such as \[:6, :12\]"),
        ("RGBA8", (2, 6, 13), r"such as \[:, :6, :12\]"),
        ("RG8", SIZE, "is RG8, but NV12 needs red, green and blue"),
        ("RGBA32UI", SIZE, "such as RGBA8"),
        (None, SIZE, "is no picture"),
    ],
)
def test_a_resource_that_cannot_hold_video(side, objects, format, extents, message):
    resource = picture(objects, format, extents) if format else objects.buffer(NV12)
    shared, before, out = side.share(resource), resource.read(), NV12.copy()
    for attempt in (shared.write, shared.read, lambda _, **options: shared.read(**options)):
        with pytest.raises(gb.ArgumentError, match=message):
            attempt(out, channels="NV12")
    assert_same_bits(resource.read(), before)
    assert_same_bits(out, NV12)


def test_a_bad_read_fills_nothing(side, objects):
    first, second = (side.share(picture(objects, "RGBA8")) for _ in range(2))
    out = NV12.copy()
    with pytest.raises(gb.ArgumentError, match="not in float32"):
        first.read(channels="NV12", dtype="f4")
    with pytest.raises(gb.ArgumentError, match="tuple"):
        first.read((Y.copy(), UV.copy()), channels="NV12")
    with pytest.raises(gb.ArgumentError, match="has shape"):
        side.bridge.read(first, second, out=[out, Y.copy()], channels="NV12", **BT601)
    with pytest.raises(gb.ArgumentError, match="describe video"):
        side.bridge.read(first, second, channels=["RGB", None], **BT601)
    assert_same_bits(out, NV12)
