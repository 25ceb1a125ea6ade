"""`Viewer`: from an image array to the screen."""

import operator
import time
from collections.abc import Sequence
from functools import partial
from types import TracebackType
from typing import Any, Literal

from typing_extensions import Self

from gfxbridge._core.conversion import Channels, Layout, Matrix
from gfxbridge._core.errors import ArgumentError
from gfxbridge._routes.base import Route
from gfxbridge._viewer import lifetime
from gfxbridge._viewer.controls import Events, Mouse
from gfxbridge._viewer.grid import Size
from gfxbridge._viewer.painter import Painter
from gfxbridge._viewer.window import Window

_IDLE_SECONDS = 0.05
_LARGEST_SIDE = 32767  # X11's limit


class Viewer:
    """A resizable window that shows image arrays from the device on which they lie. Needs the [viewer] extra.

    `size` is the window's first (width, height); by default it suits the first image. With `vsync`,
    `show` waits for the display's refresh. A GL context that is current on the thread stays current.
    """

    def __init__(self, title: str = "gfxbridge", size: tuple[int, int] | None = None, *, vsync: bool = False) -> None:
        if not isinstance(title, str):
            raise ArgumentError(f"title is a {type(title).__name__}. Pass text here, size= by name, images to show().")
        self._first_size = None if size is None else _window_size(size)
        self._frame: Size | None = None
        self._events = Events()
        lifetime.close_dropped()
        self._window = Window(title, vsync=vsync)
        try:
            self._controls = self._window.listen()
            with self._window.current():
                self._painter = Painter()
        except BaseException:
            self._window.close()
            raise
        self._open = True
        lifetime.close_with(self, partial(_close, self._window, self._painter))

    @property
    def is_open(self) -> bool:
        """False after `close()`, or once `show` or `wait` has seen the user close the window or press Escape."""
        return self._open

    @property
    def route(self) -> Route | None:
        """The route that the latest image took, or None before the first."""
        return self._painter.picture.route if self._painter.picture else None

    @property
    def mouse(self) -> Mouse:
        """What the mouse did between the latest `show` and the one before it."""
        return self._events.mouse

    @property
    def keys(self) -> frozenset[str]:
        """The keys that are down, or were tapped since the previous `show`, such as "w", "space" or "left_shift"."""
        return self._events.keys

    @property
    def pressed(self) -> tuple[str, ...]:
        """The keys that went down since the previous `show`, in order. A key that is held appears once."""
        return self._events.pressed

    def show(
        self,
        array: Any,
        *,
        layout: Layout | None = None,
        flip: bool = False,
        channels: Channels | None = None,
        matrix: Matrix = "bt709",
        full_range: bool = False,
        range: Sequence[float] | Literal["auto"] | None = None,
        colormap: object = None,
        columns: int | None = None,
    ) -> bool:
        """Draw an (H, W), (H, W, C) or (C, H, W) array with row 0 at the top, and return `is_open`.

        A batch has one more axis in front, and is drawn as a grid of `columns`. Without `layout`, a last axis of
        4 or less holds the channels. `flip`, `channels`, `matrix` and `full_range` are those of `Shared.write`.

        `range` gives the values of black and white, and "auto" takes the least and greatest finite ones. By
        default floats run from 0 to 1, 8 and 16-bit integers to their type's maximum, and wider integers to 255.
        `colormap` colours one channel. It is a name such as "turbo", or anything else that `cmap.Colormap` takes.

        A closed viewer draws nothing.

        Raises:
            ArgumentError: The array or an option cannot be shown. The previous picture stays.

        Example:
            viewer.show(depths, range="auto", colormap="turbo")
        """
        if not self._open:
            return False
        lifetime.close_dropped()
        self._window.require_own_thread()
        with self._window.current():
            picture = self._painter.take(
                array,
                layout=layout,
                flip=flip,
                channels=channels,
                matrix=matrix,
                full_range=full_range,
                range=range,
                colormap=colormap,
                columns=columns,
            )
            if self._frame is None:
                self._window.reveal(self._first_size or self._window.size_for(picture.grid.size))
            self._draw()
        images, (width, height) = picture.grid.images, picture.grid.image_size
        self._window.count_frame(f"{images} of " * (images > 1) + f"{width}×{height}", picture.route.name)
        return self._handle_events()

    def wait(self) -> None:
        """Keep the latest image on screen until the user closes the window."""
        self._window.require_own_thread()
        while self._open and self._frame and self._handle_events():
            with self._window.current():
                self._draw()
            # Waiting inside GLFW would deliver a Ctrl-C to its next callback, which cannot raise.
            time.sleep(_IDLE_SECONDS)

    def _draw(self) -> None:
        frame = self._window.pixels
        # A driver may resize its buffers only at a swap, which spoils the first frame at each new size.
        for _ in range(1 if frame == self._frame else 2):
            self._painter.draw(frame)
            self._window.swap()
        self._frame = frame

    def _handle_events(self) -> bool:
        if self._window.handle_events():
            events = self._controls.take()
            self._events = events._replace(mouse=events.mouse._replace(pixel=self._pixel_under_cursor()))
        else:
            self.close()
        return self._open

    def _pixel_under_cursor(self) -> tuple[int, ...] | None:
        picture, cursor = self._painter.picture, self._controls.cursor
        if not (picture and cursor and self._frame):
            return None
        pixel = picture.grid.pixel_at(*self._window.to_pixels(*cursor), self._frame)
        return pixel if pixel is None or picture.grid.is_batch else pixel[1:]

    def close(self) -> None:
        """Close the window. Repeatable, on the thread that opened it."""
        if self._window.is_open:
            self._window.require_own_thread()
            self._open, self._events = False, Events()
            _close(self._window, self._painter)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()


def _close(window: Window, painter: Painter) -> None:
    if window.is_open:
        with window.current():
            painter.close()
        window.close()


def _window_size(size: Any) -> Size:
    try:
        width, height = map(operator.index, size)
    except (TypeError, ValueError):
        width = height = 0
    if not (0 < width <= _LARGEST_SIDE and 0 < height <= _LARGEST_SIDE):
        raise ArgumentError(f"size is {size!r}. Pass (width, height) in pixels, each from 1 to {_LARGEST_SIDE}.")
    return width, height
