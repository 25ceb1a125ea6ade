"""Writing each picture to a video file, through PyAV on a thread of its own."""

import io
import math
import numbers
import os
import stat
import time
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gfxbridge._core.errors import ArgumentError, DeadlineError
from gfxbridge._viewer.extras import require
from gfxbridge._viewer.grid import Size
from gfxbridge._viewer.lifetime import Worker
from gfxbridge._viewer.painter import Painter

_MOST_WAITING = 4
_DEADLINE_SECONDS = 120
_BT709, _SRGB_CURVE, _LIMITED_RANGE = 1, 13, 1
_CHROMA = {"chroma_sample_location": "center"}  # where `read` takes it

# After a kill, the file has everything up to its last fragment or cluster. Closing an MP4 makes it an ordinary one.
_MP4 = {"movflags": "hybrid_fragmented+frag_keyframe", "frag_duration": "1000000"}
_MATROSKA = {"cluster_time_limit": "1000"}
# Neither holds frames back.
_H264 = "libx264", {"preset": "veryfast", "tune": "zerolatency", "crf": "18"}
_VP9 = "libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "row-mt": "1", "lag-in-frames": "0", "crf": "24"}
_KINDS = {
    ".mp4": ("mp4", _MP4, _H264),
    ".mov": ("mov", _MP4, _H264),
    ".mkv": ("matroska", _MATROSKA, _H264),
    ".webm": ("webm", _MATROSKA, _VP9),
}


class Recorder:
    """Making one checks all that it can. The file is replaced only once the first frame can be encoded."""

    def __init__(self, path: Any, fps: Any, size: Size | None) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ArgumentError(f'record is {path!r}. Pass a file\'s path, such as "run.mp4".')
        if not (isinstance(fps, numbers.Real) and 0.01 <= float(fps) <= 1000):
            raise ArgumentError(f"fps is {fps!r}. Pass a number from 0.01 to 1000.")
        self._path, self._size = os.path.abspath(os.path.expanduser(os.fsdecode(path))), size
        self._rate = Fraction(float(fps)).limit_denominator(1001)
        if not (kind := _KINDS.get(os.path.splitext(self._path)[1].lower())):
            raise ArgumentError(f"record is {os.fspath(path)!r}. Pass a name that ends in {', '.join(_KINDS)}.")
        self._format, self._format_options, (self._codec, self._codec_options) = kind
        self._av = require("av", "record=", "record")
        _require_writable(self._path)
        self._open(io.BytesIO(), _even(size or (64, 64)))[0].close()
        self._frames: SimpleQueue[NDArray[np.uint8] | None] = SimpleQueue()
        self._worker: Worker | None = None
        self._output: tuple[Any, Any] | None = None  # the container and its stream
        self._has_raised = False

    def _open(self, file: Any, size: Size) -> tuple[Any, Any]:
        container = self._av.open(
            file, "w", self._format, container_options=self._format_options | {"flush_packets": "1"}
        )
        try:
            stream = container.add_stream(self._codec, self._rate, self._codec_options | _CHROMA)
            codec = stream.codec_context
            codec.width, codec.height, codec.pix_fmt, codec.bit_rate = *size, "yuv420p", 0
            codec.colorspace = codec.color_primaries = _BT709
            codec.color_trc, codec.color_range = _SRGB_CURVE, _LIMITED_RANGE
            codec.gop_size = math.ceil(2 * self._rate)
            codec.open()
        except (ValueError, self._av.FFmpegError) as cause:
            raise ArgumentError(
                f"PyAV's {self._codec} cannot record {size[0]}×{size[1]} pixels in {self._path}: {cause}. "
                "Pass a smaller size=, or name another kind of file."
            ) from cause
        return container, stream

    def start(self) -> None:
        self._worker = Worker("recorder", self._write)

    def capture(self, painter: Painter) -> NDArray[np.uint8]:
        """With the painter's context current."""
        size = self._size or painter.own_size
        width, height = padded = _even(size)
        if self._output is None:
            self._size, self._output = size, self._open(f"file:{self._path}", padded)
        return painter.pixels(size, padded).read(np.empty((height * 3 // 2, width), np.uint8), channels="I420")

    def add(self, frame: NDArray[np.uint8]) -> None:
        """No frame is dropped, so this waits while the encoder is behind."""
        assert self._worker
        deadline = time.monotonic() + _DEADLINE_SECONDS
        while self._frames.qsize() >= _MOST_WAITING and not self._worker.is_done:
            if time.monotonic() > deadline:
                raise self._stalled()
            time.sleep(0.001)
        if self._worker.error:
            self._has_raised = True
            raise self._worker.error.with_traceback(None)
        self._frames.put(frame)

    def _write(self) -> None:
        if (planes := self._frames.get()) is None:
            return
        assert self._output
        (container, stream), count = self._output, 0
        if os.path.isfile(self._path):
            with suppress(OSError):
                _replace_with_empty(Path(self._path).resolve())
        try:
            while planes is not None:
                frame = self._av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
                frame.pts, count = count, count + 1
                container.mux(stream.encode(frame))
                planes = self._frames.get()
            container.mux(stream.encode(None))
        except Exception:
            with suppress(self._av.FFmpegError):
                container.close()
            raise
        container.close()

    def close(self) -> None:
        self._frames.put(None)
        if not self._worker:
            return
        if not self._worker.join(_DEADLINE_SECONDS):
            raise self._stalled()
        self._output = None
        if self._worker.error and not self._has_raised:
            self._has_raised = True
            raise self._worker.error

    def _stalled(self) -> DeadlineError:
        return DeadlineError(f"{self._path} has taken no frame for {_DEADLINE_SECONDS} seconds. Check its disk.")


def _even(size: Size) -> Size:
    return size[0] + size[0] % 2, size[1] + size[1] % 2


def _replace_with_empty(file: Path) -> None:
    """An earlier viewer may still have the old one open, and write its end there."""
    mode = stat.S_IMODE(file.stat().st_mode)
    file.unlink()
    file.touch(mode, exist_ok=False)  # A private file is never open to others, even for a moment.
    file.chmod(mode)  # The umask may have taken bits away.


def _require_writable(path: str) -> None:
    try:
        is_new = not os.path.lexists(path)
        with open(path, "ab"):
            pass
        if is_new:
            os.remove(path)
    except OSError as cause:
        raise ArgumentError(
            f"record= cannot write {path}: {cause.strerror}. Pass a path in a folder of yours."
        ) from None
