"""Video frames, and conversions that owe nothing to gfxbridge: ITU-T H.273 in float64, and FFmpeg."""

import subprocess

import numpy as np

# The shares of red, green and blue in luma.
LUMA = {"bt601": (0.299, 0.587, 0.114), "bt709": (0.2126, 0.7152, 0.0722), "bt2020": (0.2627, 0.678, 0.0593)}
FFMPEG_FORMATS = {
    "NV12": "nv12", "NV21": "nv21", "P010": "p010le", "I420": "yuv420p", "I010": "yuv420p10le",
    "I422": "yuv422p", "I444": "yuv444p", "YUYV": "yuyv422", "UYVY": "uyvy422",
}  # fmt: skip
_FFMPEG_MATRICES = {"bt601": "470bg", "bt709": "709", "bt2020": "2020_ncl"}
_PACKED = "YUYV", "UYVY"


def is_deep(channels):
    return channels.endswith("010")


def _block(channels):
    """The rows and columns that share their chroma."""
    return (1, 1) if channels == "I444" else (1, 2) if channels in ("I422", *_PACKED) else (2, 2)


def _shape(channels, height, width):
    down, across = _block(channels)
    return (height, width, 2) if channels in _PACKED else (height + 2 * height // (down * across), width)


def random_frame(channels, extents, seed=0):
    """Also samples outside the legal range, and noise in P010's spare bits."""
    *leading, height, width = extents
    top, dtype = {"P010": 65536, "I010": 1024}.get(channels, 256), "u2" if is_deep(channels) else "u1"
    return np.random.default_rng(seed).integers(0, top, (*leading, *_shape(channels, height, width)), dtype)


def planes_of(frame, channels):
    """Y and UV, or Y, U and V, or the one plane."""
    if channels in _PACKED:
        return (frame,)
    (*leading, rows, width), (down, across) = frame.shape, _block(channels)
    height = rows * down * across // (down * across + 2)
    luma, chroma, size = frame[..., :height, :], frame[..., height:, :], (height // down, width // across)
    if channels.startswith("I"):
        return luma, *np.moveaxis(chroma.reshape(*leading, 2, *size), -3, 0)
    return luma, chroma.reshape(*leading, *size, 2)


def samples_of(frame, channels):
    """The values of Y, Cb and Cr."""
    values = frame // 64.0 if channels == "P010" else frame / 1
    if channels in _PACKED:
        luma, chroma = values[..., channels.index("Y")], values[..., channels.index("U")]
        return luma, chroma[..., ::2], chroma[..., 1::2]
    luma, *chroma = planes_of(values, channels)
    return luma, *(chroma if len(chroma) == 2 else np.moveaxis(chroma[0], -1, 0)[:: -1 if channels == "NV21" else 1])


def _coding(channels, matrix, full_range):
    """The matrix from RGB to Y, Cb and Cr, and the offsets that follow it."""
    unit, luma = 4 if is_deep(channels) else 1, np.array(LUMA[matrix])
    blue, red = ((np.eye(3)[n] - luma) / (2 - 2 * luma[n]) for n in (2, 0))
    spans = np.full(3, 256 * unit - 1) if full_range else np.array([219, 224, 224]) * unit
    return spans[:, None] * [luma, blue, red], np.array([0 if full_range else 16, 128, 128]) * unit


def decoded(frame, channels, matrix="bt709", full_range=False, *, clip=True):
    """RGB from 0 to 1."""
    (weights, offsets), (down, across) = _coding(channels, matrix, full_range), _block(channels)
    luma, *chroma = samples_of(frame, channels)
    samples = np.stack([luma, *(each.repeat(across, -1).repeat(down, -2) for each in chroma)], -1)
    rgb = (samples - offsets) @ np.linalg.inv(weights).T
    return rgb.clip(0, 1) if clip else rgb


def encoded(rgb, channels, matrix="bt709", full_range=False):
    """Y, Cb and Cr before they are rounded."""
    (weights, offsets), (down, across) = _coding(channels, matrix, full_range), _block(channels)
    luma, *chroma = np.moveaxis(rgb @ weights.T + offsets, -1, 0)
    *leading, height, width = luma.shape
    means = (each.reshape(*leading, height // down, down, width // across, across).mean((-1, -3)) for each in chroma)
    return [each.clip(0, 1023 if is_deep(channels) else 255) for each in (luma, *means)]


def _ffmpeg(data, size, source, filters, target):
    raw = ["-f", "rawvideo", "-pix_fmt"]
    command = ["ffmpeg", "-v", "error", *raw, source, "-s", size, "-i", "-", "-vf", filters, *raw, target, "-"]
    return subprocess.run(command, input=data.tobytes(), stdout=subprocess.PIPE, check=True).stdout


def ffmpeg_decoded(frame, channels, matrix, full_range):
    """RGB from 0 to 1. Of FFmpeg's two converters, zscale is the precise one."""
    height, width = samples_of(frame, channels)[0].shape
    planar = {(2, 2): "yuv420p", (1, 2): "yuv422p", (1, 1): "yuv444p"}[_block(channels)] + "10le" * is_deep(channels)
    coding = f"min={_FFMPEG_MATRICES[matrix]}:rin={'full' if full_range else 'limited'}"
    filters = f"format={planar},zscale={coding}:cin=center:f=point,format=gbrpf32le"
    planes = _ffmpeg(frame, f"{width}x{height}", FFMPEG_FORMATS[channels], filters, "gbrpf32le")
    return np.dstack(np.frombuffer(planes, "f4").reshape(3, height, width)[[2, 0, 1]]).clip(0, 1)


def ffmpeg_encoded(rgb, channels, matrix, full_range):
    """The frame for RGB from 0 to 1. zscale has no box filter, so it leaves the averaging of chroma to swscale."""
    height, width, _ = rgb.shape
    depth, levels = "10le" * is_deep(channels), "full" if full_range else "limited"
    filters = (
        f"zscale=m={_FFMPEG_MATRICES[matrix]}:r={levels},format=yuv444p{depth},"
        # Otherwise FFmpeg brings the samples back to its usual range on their way out.
        "setparams=range=limited:colorspace=unknown,scale=flags=area+accurate_rnd:sws_dither=none"
    )
    planes = np.moveaxis(rgb, -1, 0)[[1, 2, 0]].astype("f4")
    frame = _ffmpeg(planes, f"{width}x{height}", "gbrpf32le", filters, FFMPEG_FORMATS[channels])
    return np.frombuffer(frame, "u2" if is_deep(channels) else "u1").reshape(_shape(channels, height, width))
