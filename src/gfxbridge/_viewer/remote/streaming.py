"""A display whose pictures are encoded on another thread, and only when someone is ready for one.

`show` numbers each picture, and the thread reads the latest back for itself. So nothing queues, a slow watcher skips
frames, and with no watcher `show` costs what it does with no display. Passing the GL context to the thread takes longer
than a copy on the device, so in a quick loop `show` makes that copy itself for an encoder on the device.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import AbstractContextManager, suppress
from typing import Literal, NamedTuple

from gfxbridge._api.bridge import Bridge
from gfxbridge._viewer.caption import Caption
from gfxbridge._viewer.displays import NoDisplay
from gfxbridge._viewer.extras import require
from gfxbridge._viewer.grid import Size
from gfxbridge._viewer.lifetime import Worker
from gfxbridge._viewer.remote import encoders

_STILL_SECONDS = 0.3
_POLL_SECONDS = 0.05
_QUICK_SECONDS = 0.004  # between one `show` and the next
_CLOSING_SECONDS = 10
_REFRESH_SECONDS = 1 / 60
_MOST_AHEAD = 1
# A picture this small is shown enlarged, where JPEG's flaws are plain, and PNG is quick enough.
_ALWAYS_LOSSLESS_PIXELS = 160 * 160


class Frame(NamedTuple):
    number: int
    is_lossless: bool  # PNG, and not JPEG
    data: bytes | bytearray
    caption: str


class Watcher(ABC):
    seen = 0, True  # the first two fields of the last frame that it was sent

    @abstractmethod
    def is_ready(self) -> bool: ...

    @abstractmethod
    def send(self, frame: Frame) -> None: ...


class StreamingDisplay(NoDisplay):
    def __init__(self, size: Size | None, *, vsync: bool) -> None:
        super().__init__(size)
        for module in ("simplejpeg", "PIL.Image"):
            require(module, "A viewer with no window")
        self.watchers: set[Watcher] = set()
        self._number, self._shown_at = 0, 0.0
        self._vsync, self._next_turn = vsync, 0.0
        self._caption = Caption()
        self._latest: Frame | None = None
        self._jpeg: tuple[Bridge, encoders.JpegEncoder] | None = None
        # The thread holds this while it reads, or a tight loop of `show` would never let it have the context.
        self._turnstile = threading.RLock()
        self._awaiting_device, self._captured = threading.Lock(), 0
        # Only the thread captures a copy for the encoder, unless it has offered `show` the next one.
        self._copy: Literal["offered", "filled"] | None = None
        self._asleep = threading.Lock()  # An Event would not survive Ctrl-C in `set`.
        self._is_stopping = False
        self._encoder: Worker | None = None
        self._error: Exception | None = None

    def start(self) -> None:
        self._is_stopping = False
        self._encoder = Worker("encoder", self._run)

    def current(self, compute: Hashable = None) -> AbstractContextManager[object]:
        with self._turnstile:
            return super().current(compute)

    def present(self, *details: str) -> None:
        self._caption.count_frame(*details)
        is_quick = time.monotonic() - self._shown_at < _QUICK_SECONDS
        self._number, self._shown_at = self._number + 1, time.monotonic()
        if self._copy == "offered":
            if not is_quick:
                self._copy = None  # The thread has time for it, and the caller then pays nothing.
            elif any(watcher.is_ready() for watcher in list(self.watchers)):
                self._fill_copy()
        if self.watchers:
            self.nudge()
        if error := self._error:
            self._error = None  # The thread then tries again.
            raise error

    def _fill_copy(self) -> None:
        assert self.painter
        with self._awaiting_device:
            if self._jpeg and self._jpeg[0] is self.painter.bridge:
                self._jpeg[1].capture(self.painter.pixels(self.frame))
                self._captured, self._copy = self._number, "filled"
            else:
                self._copy = None

    def pace(self) -> None:
        if self._number - self._captured > _MOST_AHEAD:
            # As a window's swap does, this keeps the program from queueing many frames behind the one on show.
            with self._awaiting_device:
                pass
        if self._vsync:
            now = time.monotonic()
            self._next_turn = max(self._next_turn + _REFRESH_SECONDS, now)
            time.sleep(self._next_turn - now)

    def nudge(self) -> None:
        """Tell the thread, from any other, that it may have work."""
        with suppress(RuntimeError):  # It has been told already.
            self._asleep.release()

    def _run(self) -> None:
        try:
            while not self._is_stopping:
                if self._copy == "offered" and time.monotonic() - self._shown_at < _QUICK_SECONDS:
                    self._asleep.acquire(timeout=_QUICK_SECONDS)
                    continue
                try:
                    self._serve([each for each in list(self.watchers) if each.is_ready() and not self._error])
                except Exception as error:
                    self._error = error
                self._asleep.acquire(timeout=_POLL_SECONDS if self.watchers else -1)
            self._serve(list(self.watchers), is_last=True)
        finally:
            self._close_encoder()

    def _serve(self, watchers: list[Watcher], *, is_last: bool = False) -> None:
        if is_captured := self._copy == "filled":
            self._copy = None if watchers else "offered"  # By the time that someone is ready, it will be out of date.
        number = self._number
        is_still = is_last or time.monotonic() - self._shown_at > _STILL_SECONDS
        watchers = [watcher for watcher in watchers if watcher.seen < (number, is_still)]
        if not (number and watchers):
            return
        width, height = self.frame
        # Someone who has not seen the picture at all gets the quick form first.
        is_lossless = is_last or width * height <= _ALWAYS_LOSSLESS_PIXELS
        is_lossless |= all(watcher.seen[0] == number for watcher in watchers)
        frame = self._latest
        if not (frame and frame[:2] >= (number, is_lossless)):
            frame = self._lossless_frame() if is_lossless else self._jpeg_frame(is_captured)
        if frame:
            self._latest = frame
            for watcher in watchers:
                if watcher.seen < frame[:2]:
                    watcher.seen = frame[:2]
                    watcher.send(frame)

    def _lossless_frame(self) -> Frame | None:
        with self._turnstile, self.current():
            assert self.painter
            number, rgb = self._number, self.painter.read(self.frame)
        is_large = rgb.size > 3 * _ALWAYS_LOSSLESS_PIXELS
        data = encoders.png(rgb, lambda: is_large and self._number != number)
        return Frame(number, True, data, f"{self._caption.text} | lossless") if data else None

    def _jpeg_frame(self, is_captured: bool) -> Frame:
        if not is_captured:
            with self._turnstile, self.current():
                assert self.painter
                self._copy, bridge = None, self.painter.bridge
                if self._jpeg and self._jpeg[0] is not bridge:
                    self._close_encoder()
                self._jpeg = self._jpeg or (bridge, encoders.jpeg_encoder(bridge))
                self._jpeg[1].capture(self.painter.pixels(self.frame))
                self._captured = self._number
        assert self._jpeg
        number, encoder = self._captured, self._jpeg[1]
        with self._awaiting_device:
            encoder.wait()
        self._copy = "offered" if encoder.is_on_device else None
        jpeg = encoder.encode()
        if number < self._number:
            self.nudge()
        return Frame(number, False, jpeg, f"{self._caption.text} | {encoder.name}")

    def _close_encoder(self) -> None:
        with self._awaiting_device:
            jpeg, self._jpeg, self._copy = self._jpeg, None, None
        if jpeg:
            jpeg[1].close()

    def stop(self) -> None:
        """Send every watcher the last picture, and end the thread."""
        self._is_stopping = True
        self.nudge()
        if self._encoder and self._encoder.join(_CLOSING_SECONDS):
            self._encoder = None

    def close(self) -> None:
        self.stop()
        self._latest = None
        super().close()
