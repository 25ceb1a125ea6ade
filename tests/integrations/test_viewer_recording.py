"""`record=`. The oracle is the ffmpeg program, told nothing but what the file says of itself."""

import signal
import subprocess
import sys

import av
import numpy as np
import pytest
import torch
from support.desktop import environment, python

import gfxbridge as gb

from .arrays import noise


def card(number, height=48, width=64):
    """Four strong colours, of which the wrong matrix or range would shift each, and a grey that counts."""
    colours = np.uint8([[[230, 20, 30], [20, 200, 40]], [[30, 40, 220], [number * 3 % 256] * 3]])
    return colours.repeat(-(-height // 2), 0).repeat(-(-width // 2), 1)[:height, :width]


def decoded(path):
    with av.open(f"file:{path}") as file:
        shape = -1, file.streams.video[0].height, file.streams.video[0].width, 3
    command = ["ffmpeg", "-i", f"file:{path}", "-vsync", "passthrough", "-pix_fmt", "rgb24", "-f", "rawvideo", "-"]
    return np.frombuffer(subprocess.run(command, capture_output=True, check=True).stdout, "u1").reshape(shape)


def assert_like(frame, picture):
    """Away from the edges between colours, which 4:2:0 blurs."""
    assert frame.shape == picture.shape
    rows, columns = ([side // 4, side * 3 // 4] for side in picture.shape[:2])
    assert np.abs(frame.astype(int) - picture)[np.ix_(rows, columns)].max() <= 5


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", ["run.mp4", "12:30 %d.MOV", "run.mkv", "run.webm"])
def test_each_show_is_one_frame(tmp_path, name, device):
    with gb.Viewer(display="none", record=tmp_path / name, fps=25) as viewer:
        for number in range(60):
            viewer.show(torch.tensor(card(number), device=device))
    frames = decoded(tmp_path / name)
    assert len(frames) == 60
    for number, frame in enumerate(frames):
        assert_like(frame, card(number))
    with av.open(f"file:{tmp_path / name}") as file:
        codec = file.streams.video[0].codec_context
        assert (file.duration, codec.colorspace, codec.color_range) == (2_400_000, 1, 1)  # BT.709, limited


@pytest.mark.parametrize("mode", [0o600, 0o666], ids=oct)
def test_a_replaced_file_keeps_its_mode(tmp_path, mode):
    (file := tmp_path / "run.mp4").write_text("old")
    file.chmod(mode)
    (link := tmp_path / "latest.mp4").symlink_to(file)
    with gb.Viewer(display="none", record=link) as viewer:
        viewer.show(card(0))
    assert (file.stat().st_mode & 0o777, len(decoded(file))) == (mode, 1)


def test_the_first_picture_fixes_the_size(tmp_path):
    with gb.Viewer(display="none", record=tmp_path / "run.mp4") as viewer:
        for picture in card(9, 47, 63), card(9, 94, 126), np.full((10, 5), 200, "u1"):
            viewer.show(picture)
            assert viewer.read().shape[:2] == picture.shape[:2]
    odd, larger, narrow = decoded(tmp_path / "run.mp4")
    assert odd.shape == (48, 64, 3)
    assert_like(odd[:47, :63], card(9, 47, 63))
    assert_like(larger[:47, :63], card(9, 47, 63))
    assert np.abs(narrow[20, [5, 31, 58], 0].astype(int) - [0, 200, 0]).max() <= 5


def test_an_earlier_viewer_does_not_spoil_the_file(tmp_path):
    """As when a notebook's cell is interrupted and run again."""
    path = tmp_path / "run.mp4"
    with gb.Viewer(display="none", record=path) as earlier:
        for _ in range(20):
            earlier.show(noise(48, 64, 3))
        with gb.Viewer(display="none", record=path) as later:
            later.show(card(7))
    (frame,) = decoded(path)
    assert_like(frame, card(7))


@pytest.mark.parametrize("pixels", ["yuv420p", "nv12", "yuv444p", "yuyv422", "yuv420p10le", "bgr24"])
def test_pyav_s_own_frames_are_shown(pixels):
    def frame(number):
        return av.VideoFrame.from_ndarray(card(number), "rgb24").reformat(format=pixels)

    with gb.Viewer(display="none") as viewer:
        viewer.show(frame(9))
        assert_like(viewer.read(), card(9))
        viewer.show([frame(1), frame(50)])
        assert_like(viewer.read()[:, -64:], card(50))


PROGRAM = """if True:
    import sys, time, numpy as np, gfxbridge as gb
    viewer = gb.Viewer(display="none", record=sys.argv[1])
    for number in range(150):
        viewer.show(np.full((48, 64), number, "u1"))
"""


def test_a_program_may_fail_without_closing_it(tmp_path):
    assert python("-c", PROGRAM + "    1 / 0", tmp_path / "run.mp4").stderr.endswith("division by zero\n")
    assert len(decoded(tmp_path / "run.mp4")) == 150


def test_a_daemon_thread_s_recording_is_finished_at_exit(tmp_path):
    work = PROGRAM + "    shown.set(); time.sleep(60)"
    program = f"""if True:
        import threading
        shown = threading.Event()
        threading.Thread(target=exec, args=({work!r}, globals()), daemon=True).start()
        shown.wait()
    """
    assert python("-c", program, tmp_path / "run.mp4").stderr == ""
    assert len(decoded(tmp_path / "run.mp4")) == 150


@pytest.mark.parametrize(
    ("name", "ending", "least"),
    [("a.mp4", "SIGINT", 150), ("a.mp4", "SIGKILL", 110), ("a.mkv", "SIGKILL", 110), ("a.webm", "SIGKILL", 110)],
)
def test_the_file_plays_after_a_signal(tmp_path, name, ending, least):
    command = [sys.executable, "-c", PROGRAM + "    print(flush=True); time.sleep(60)", tmp_path / name]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as program:
        program.stdout.readline()
        program.send_signal(getattr(signal, ending))
    greys = [frame[9, 9, 1] for frame in decoded(tmp_path / name)]
    assert len(greys) >= least
    assert np.abs(np.arange(len(greys)) - greys).max() <= 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"record": "old.txt"}, r"ends in \.mp4"),
        ({"record": "no folder/old.mp4"}, "cannot write.*No such"),
        ({"record": 5}, "file's path"),
        ({"record": "old.mp4", "fps": 0}, "fps is 0"),
        ({"record": "old.mp4", "fps": "30"}, "fps is '30'"),
        ({"record": "old.mp4", "size": (32766, 32766)}, "cannot record 32766×32766"),
    ],
)
def test_a_bad_argument_replaces_nothing(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    for name in ("old.txt", "old.mp4"):
        (tmp_path / name).write_text("precious")
    with pytest.raises(gb.ArgumentError, match=message):
        gb.Viewer(display="none", **options)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"] * 2


def test_no_picture_replaces_nothing(tmp_path):
    (tmp_path / "old.mp4").write_text("precious")
    for name in ("old.mp4", "new.mp4"):
        with gb.Viewer(display="none", record=tmp_path / name) as viewer, pytest.raises(gb.ArgumentError):
            viewer.show("cat.png")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


@pytest.mark.parametrize("frames", [1, 100])
def test_a_full_disk_raises(tmp_path, frames):
    (tmp_path / "run.mp4").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space"), gb.Viewer(display="none", record=tmp_path / "run.mp4") as viewer:
        for _ in range(frames):
            viewer.show(noise(48, 64, 3))
    assert not viewer.is_open
