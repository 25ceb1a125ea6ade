"""Where a picture goes: here to a window, or nowhere. `remote` has the other displays."""

import atexit
import os
import time
from collections.abc import Hashable
from contextlib import AbstractContextManager, suppress

from gfxbridge._api.viewing import attach_moderngl
from gfxbridge._core.errors import ContextError, OwnershipError
from gfxbridge._viewer.controls import Controls
from gfxbridge._viewer.extras import require
from gfxbridge._viewer.grid import Size
from gfxbridge._viewer.painter import Painter
from gfxbridge._viewer.window import Window
from gfxbridge.gl import Context

_IDLE_SECONDS = 0.05


class Display:
    url: str | None = None
    has_user = False  # who could end `wait`

    def __init__(self, size: Size | None) -> None:
        require("moderngl", "The viewer")
        self.size = size
        self.controls = Controls()
        self.painter: Painter | None = None  # from the first `current` on

    def start(self) -> None:
        """Start what only `close` ends, now that `close` is sure to be called."""

    def require_usable(self) -> None:
        """Raise if this thread may not use it."""

    def current(self, compute: Hashable = None) -> AbstractContextManager[object]:
        """Its GL context, for one thread at a time. The first call says where the first image lies."""
        raise NotImplementedError

    @property
    def frame(self) -> Size:
        """The size at which the picture is shown."""
        assert self.painter
        return self.size or self.painter.own_size

    def present(self, *details: str) -> None:
        """Show the painter's new picture. The context is current."""

    def pace(self) -> None:
        """Wait for the next frame's turn, if that is wanted and `present` does not."""

    def idle(self) -> None:
        time.sleep(_IDLE_SECONDS)

    def handle_events(self) -> bool:
        """Whether the user wants to go on."""
        return True

    @property
    def pointer(self) -> tuple[float, float] | None:
        """In the frame's pixels, from its top left."""
        return None

    def close(self) -> None:
        """Repeatable."""


class WindowDisplay(Display):
    has_user = True

    def __init__(self, title: str, size: Size | None, *, vsync: bool) -> None:
        super().__init__(size)
        self._window = window = Window(title, vsync=vsync)
        self._drawn: Size | None = None
        self._is_open = True
        try:
            window.report_to(self.controls)
            with window.current():
                self.painter = Painter(attach_moderngl())
        except BaseException:
            window.close()
            raise

    def require_usable(self) -> None:
        self._window.require_own_thread()

    def current(self, compute: Hashable = None) -> AbstractContextManager[object]:
        return self._window.current()

    @property
    def frame(self) -> Size:
        return self._drawn or super().frame

    def present(self, *details: str) -> None:
        assert self.painter and self.painter.picture
        if self._drawn is None:
            self._window.reveal(self.size or self._window.size_for(self.painter.picture.size))
        self._draw()
        self._window.count_frame(*details)

    def _draw(self) -> None:
        assert self.painter
        width, height = self._window.pixels
        frame = max(1, width), max(1, height)  # A minimised window may have no pixels.
        # A driver may resize its buffers only at a swap, which spoils the first frame at each new size.
        for _ in range(1 if frame == self._drawn else 2):
            self.painter.draw_window(frame)
            self._window.swap()
        self._drawn = frame

    def idle(self) -> None:
        with self.current():
            self._draw()
        # Waiting inside GLFW would deliver a Ctrl-C to its next callback, which cannot raise.
        super().idle()

    def handle_events(self) -> bool:
        return self._window.handle_events()

    @property
    def pointer(self) -> tuple[float, float] | None:
        return self.controls.place and self._window.to_pixels(*self.controls.place)

    def close(self) -> None:
        if self._is_open and self.painter:
            with self.current():
                self.painter.close()
            self._is_open = False
        self._window.close()


class NoDisplay(Display):
    """Its context waits for the first image, so that it can lie on that image's GPU."""

    def __init__(self, size: Size | None) -> None:
        super().__init__(size)
        self._context: Context | None = None
        self._process = os.getpid()

    def current(self, compute: Hashable = None) -> AbstractContextManager[object]:
        if self._context is None:
            context = Context(None if compute == "cpu" else compute)
            with context:
                self.painter, self._context = Painter(context.moderngl), context
            atexit.register(self._close_at_exit)  # Only now, so that it runs before the context's own.
        return self._context

    def _close_at_exit(self) -> None:
        if self._process == os.getpid():
            self.close()

    def close(self) -> None:
        if self._context and self.painter:
            with suppress(ContextError, OwnershipError), self._context:  # It may be gone, or closed already.
                self.painter.close()
            self._context.close()
        atexit.unregister(self._close_at_exit)
