"""The picture as a cell's output, updated in place through the kernel's own connection.

It is a plain image and no widget, so the notebook's server needs no extension, and the saved notebook keeps it.
"""

import base64
import gc
import sys
import threading
import time
import uuid
from contextlib import suppress
from typing import Any

from gfxbridge._core.errors import UnavailableError
from gfxbridge._viewer.grid import Size
from gfxbridge._viewer.remote import encoders
from gfxbridge._viewer.remote.streaming import Frame, StreamingDisplay, Watcher

# A busy kernel hears no acknowledgement, so the pace is one that a browser can keep up with.
_MOST_FRAMES_A_SECOND = 30
_MOST_BYTES_A_SECOND = 4 << 20


def kernel_shell() -> Any:
    """IPython's shell, if this program runs in a notebook's kernel."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return shell if hasattr(shell, "kernel") else None


class _Output(Watcher):
    def __init__(self, shell: Any, title: str) -> None:
        self._publish, self._title = shell.display_pub.publish, title
        self._id, self._is_placed = uuid.uuid4().hex, False
        self._ready_at = 0.0

    def is_ready(self) -> bool:
        return time.monotonic() >= self._ready_at

    def send(self, frame: Frame) -> None:
        self._ready_at = time.monotonic() + max(1 / _MOST_FRAMES_A_SECOND, len(frame.data) / _MOST_BYTES_A_SECOND)
        kind = "image/png" if frame.is_lossless else "image/jpeg"
        bundle = {kind: base64.b64encode(frame.data).decode(), "text/plain": self._title}
        self._publish(bundle, transient={"display_id": self._id}, update=self._is_placed)
        self._is_placed = True


class NotebookDisplay(StreamingDisplay):
    def __init__(self, title: str, size: Size | None, *, vsync: bool) -> None:
        self._shell, self._title = kernel_shell(), title
        if self._shell is None:
            raise UnavailableError('display="notebook" needs a Jupyter kernel. Elsewhere, use display="browser".')
        gc.collect()  # The tracebacks of interrupted cells hold their viewers in cycles.
        super().__init__(size, vsync=vsync)
        self._is_placed = False
        self._shower: threading.Thread | None = None
        self._hooks = {"pre_run_cell": self._on_cell_start, "post_run_cell": self._on_cell_end}

    def start(self) -> None:
        """The thread waits for a picture."""
        for event, hook in self._hooks.items():
            self._shell.events.register(event, hook)

    def present(self, *details: str) -> None:
        self._shower = threading.current_thread()
        if not self._is_placed:
            # This one is sent from here, so that it lies in order with the cell's text.
            assert self.painter
            output, data = _Output(self._shell, self._title), encoders.png(self.painter.read(self.frame))
            output.seen = self._number + 1, True
            output.send(Frame(*output.seen, data or b"", ""))
            self._is_placed, self.watchers = True, {output}
        if not self._encoder or self._encoder.is_done:
            super().start()
        super().present(*details)

    def _on_cell_start(self, _: object) -> None:
        """A cell that shows a picture gets an output of its own. A background thread keeps the one that it has."""
        if self._shower is threading.current_thread():
            self._is_placed = False

    def _on_cell_end(self, _: object) -> None:
        if self._shower is threading.current_thread():
            self.stop()

    def close(self) -> None:
        for event, hook in self._hooks.items():
            with suppress(ValueError):
                self._shell.events.unregister(event, hook)
        super().close()
