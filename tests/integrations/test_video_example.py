"""examples/filter_video.py. FFmpeg makes the video that goes in, and decodes the one that comes out."""

import subprocess

import numpy as np
from support.desktop import ROOT, python

EXAMPLE = ROOT / "examples" / "filter_video.py"
BANDS = np.uint8([[200, 30, 40], [20, 180, 60], [40, 50, 220], [250, 250, 250]])


def ffmpeg(*words, data=b""):
    return subprocess.run(["ffmpeg", "-v", "error", *words], input=data, stdout=subprocess.PIPE, check=True).stdout


def filtered(folder, *words):
    result = python(EXAMPLE, *words, cwd=folder)
    assert result.returncode == 0, result.stderr
    raw = ffmpeg("-i", folder / "lake.mp4", "-sws_flags", "+accurate_rnd", "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    return np.frombuffer(raw, "u1").reshape(-1, 360, 640, 3)


def test_each_frame_keeps_its_colours_and_is_mirrored_in_the_lake(tmp_path):
    bands = np.stack([np.roll(BANDS, n, 0) for n in range(3)])
    clip = bands[:, :, None].repeat(20, 1).repeat(96, 2)
    raw = "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "96x80"
    ffmpeg(*raw, "-i", "-", "-c:v", "ffv1", tmp_path / "my clip.mkv", data=clip.tobytes())
    middles = filtered(tmp_path, "my clip.mkv")[:, 45::90, ::50]
    assert middles.shape[0] == 3
    # H.264 loses a few steps. The wrong matrix would lose twenty.
    assert np.abs(middles - bands[:, [0, 1, 1, 0], None].astype(int)).max() <= 6


def test_the_test_card(tmp_path):
    frames = filtered(tmp_path)
    assert len(frames) == 25
    assert frames[0].std() > 50
    tags = "-show_entries", "stream=color_range,color_space,chroma_location", "-of", "csv=p=0"
    assert subprocess.check_output(["ffprobe", "-v", "error", *tags, "lake.mp4"], cwd=tmp_path) == b"tv,bt709,center\n"


def test_a_missing_file_fails(tmp_path):
    result = python(EXAMPLE, "missing.mp4", cwd=tmp_path)
    assert result.returncode
    assert "missing.mp4" in result.stderr
