"""The frame rate and other details that follow a viewer's title."""

import time

_SECONDS = 0.5


class Caption:
    def __init__(self) -> None:
        self.text = ""
        self._frames, self._since = 0, time.perf_counter()
        self._details: tuple[str, ...] = ()

    def count_frame(self, *details: str) -> bool:
        """Whether `text` has changed."""
        self._frames += 1
        now = time.perf_counter()
        if now - self._since < _SECONDS and details == self._details:
            return False
        self.text = " | ".join([f"{self._frames / (now - self._since):.1f} fps", *details])
        self._frames, self._since, self._details = 0, now, details
        return True
