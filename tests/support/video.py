"""4:2:0 frames, and conversions that owe nothing to gfxbridge: ITU-T H.273 in float64, and FFmpeg."""

import subprocess

import numpy as np

# The shares of red, green and blue in luma.
LUMA = {"bt601": (0.299, 0.587, 0.114), "bt709": (0.2126, 0.7152, 0.0722), "bt2020": (0.2627, 0.678, 0.0593)}
_FFMPEG_FORMATS = {"NV12": "nv12", "P010": "p010le", "I420": "yuv420p"}
_FFMPEG_MATRICES = {"bt601": "470bg", "bt709": "709", "bt2020": "2020_ncl"}


def random_frame(channels, extents, seed=0):
    """Any bits at all, so also samples outside the legal range, and noise in P010's spare bits."""
    *leading, height, width = extents
    dtype = np.dtype("u2" if channels == "P010" else "u1")
    return np.random.default_rng(seed).integers(0, 256**dtype.itemsize, (*leading, height * 3 // 2, width), dtype)


def planes_of(frame, channels):
    """Y and UV, or Y, U and V."""
    *leading, rows, width = frame.shape
    height = rows * 2 // 3
    luma, chroma = frame[..., :height, :], frame[..., height:, :]
    if channels == "I420":
        return luma, *np.moveaxis(chroma.reshape(*leading, 2, height // 2, width // 2), -3, 0)
    return luma, chroma.reshape(*leading, height // 2, width // 2, 2)


def samples_of(frame, channels):
    """The values of Y, Cb and Cr."""
    luma, *chroma = planes_of(frame / 1 if channels != "P010" else frame // 64.0, channels)
    return luma, *(chroma if channels == "I420" else np.moveaxis(chroma[0], -1, 0))


def _coding(channels, matrix, full_range):
    """The matrix from RGB to Y, Cb and Cr, and the offsets that follow it."""
    unit, luma = 4 if channels == "P010" else 1, np.array(LUMA[matrix])
    blue, red = ((np.eye(3)[n] - luma) / (2 - 2 * luma[n]) for n in (2, 0))
    spans = np.full(3, 256 * unit - 1) if full_range else np.array([219, 224, 224]) * unit
    return spans[:, None] * [luma, blue, red], np.array([0 if full_range else 16, 128, 128]) * unit


def decoded(frame, channels, matrix="bt709", full_range=False):
    """RGB from 0 to 1."""
    weights, offsets = _coding(channels, matrix, full_range)
    luma, *chroma = samples_of(frame, channels)
    samples = np.stack([luma, *(each.repeat(2, -1).repeat(2, -2) for each in chroma)], -1)
    return ((samples - offsets) @ np.linalg.inv(weights).T).clip(0, 1)


def encoded(rgb, channels, matrix="bt709", full_range=False):
    """Y, Cb and Cr before they are rounded."""
    weights, offsets = _coding(channels, matrix, full_range)
    luma, *chroma = np.moveaxis(rgb @ weights.T + offsets, -1, 0)
    *leading, height, width = luma.shape
    halved = (each.reshape(*leading, height // 2, 2, width // 2, 2).mean((-1, -3)) for each in chroma)
    return [each.clip(0, 1023 if channels == "P010" else 255) for each in (luma, *halved)]


def _ffmpeg(data, size, source, filters, target):
    raw = ["-f", "rawvideo", "-pix_fmt"]
    command = ["ffmpeg", "-v", "error", *raw, source, "-s", size, "-i", "-", "-vf", filters, *raw, target, "-"]
    return subprocess.run(command, input=data.tobytes(), stdout=subprocess.PIPE, check=True).stdout


def ffmpeg_decoded(frame, channels, matrix, full_range):
    """RGB from 0 to 1. Of FFmpeg's two converters, zscale is the precise one."""
    height, width = frame.shape[0] * 2 // 3, frame.shape[1]
    coding = f"min={_FFMPEG_MATRICES[matrix]}:rin={'full' if full_range else 'limited'}"
    filters = f"format=yuv420p{'10le' * (channels == 'P010')},zscale={coding}:cin=center:f=point,format=gbrpf32le"
    planes = _ffmpeg(frame, f"{width}x{height}", _FFMPEG_FORMATS[channels], filters, "gbrpf32le")
    return np.dstack(np.frombuffer(planes, "f4").reshape(3, height, width)[[2, 0, 1]]).clip(0, 1)


def ffmpeg_encoded(rgb, channels, matrix, full_range):
    """The frame for RGB from 0 to 1. zscale has no box filter, so it leaves the averaging of chroma to swscale."""
    height, width, _ = rgb.shape
    depth, levels = "10le" * (channels == "P010"), "full" if full_range else "limited"
    filters = (
        f"zscale=m={_FFMPEG_MATRICES[matrix]}:r={levels},format=yuv444p{depth},"
        # Otherwise FFmpeg brings the samples back to its usual range on their way out.
        "setparams=range=limited:colorspace=unknown,scale=flags=area+accurate_rnd:sws_dither=none"
    )
    planes = np.moveaxis(rgb, -1, 0)[[1, 2, 0]].astype("f4")
    frame = _ffmpeg(planes, f"{width}x{height}", "gbrpf32le", filters, _FFMPEG_FORMATS[channels])
    return np.frombuffer(frame, "u2" if channels == "P010" else "u1").reshape(-1, width)
