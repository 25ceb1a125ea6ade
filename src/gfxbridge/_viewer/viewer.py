"""`Viewer`: from an image array to a window, a browser, a notebook or a video file."""

import operator
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from types import TracebackType
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from gfxbridge._api.viewing import Channels, Layout, Matrix
from gfxbridge._core.errors import ArgumentError, OwnershipError, UnavailableError
from gfxbridge._routes.base import Route
from gfxbridge._viewer import lifetime
from gfxbridge._viewer.controls import Events, Mouse
from gfxbridge._viewer.displays import Display, NoDisplay, WindowDisplay
from gfxbridge._viewer.extras import require
from gfxbridge._viewer.grid import Size
from gfxbridge._viewer.panels import Options, Subject, subjects_of
from gfxbridge._viewer.recorder import Recorder
from gfxbridge._viewer.remote.notebook import NotebookDisplay, kernel_shell

DisplayName = Literal["auto", "window", "browser", "notebook", "none"]

_LARGEST_SIDE = 32767  # X11's limit


class Viewer:
    """Shows image arrays from the device on which they lie. Needs the [viewer] extra.

    `display` is "window", "browser", "notebook" or "none". "auto" takes a window if one can be opened, else the
    notebook that is running, else a browser. For a browser it serves a page on `host` and `port`, and prints `url`.

    `size` is the (width, height) at which pictures are shown. By default a window suits the first picture, and the
    other displays each one. With `vsync`, `show` keeps to the window's refresh, or elsewhere to 60 frames a second.

    `record` is a video file, in which each `show` becomes one frame at `fps`. It needs the [record] extra.

    A GL context that is current on the thread stays current.

    Raises:
        ArgumentError: An argument is none of the above, or `record` cannot be written.
        UnavailableError: The display cannot be had, or a package is missing. The message says what to do.

    Example:
        with gb.Viewer(record="run.mp4") as viewer:
            while viewer.show(render()):
                pass
    """

    def __init__(
        self,
        title: str = "gfxbridge",
        size: tuple[int, int] | None = None,
        *,
        vsync: bool = False,
        display: DisplayName = "auto",
        host: str = "127.0.0.1",
        port: int = 0,
        record: str | os.PathLike[str] | None = None,
        fps: float = 30,
    ) -> None:
        if not isinstance(title, str):
            raise ArgumentError(
                f"title is of type {type(title).__name__}. Pass text here, size= by name, and images to show()."
            )
        if not (isinstance(display, str) and display in get_args(DisplayName)):
            raise ArgumentError(f"display is {display!r}. Pass one of {', '.join(map(repr, get_args(DisplayName)))}.")
        if not (isinstance(host, str) and isinstance(port, int | np.integer) and 0 <= port <= 65535):
            raise ArgumentError(f"host and port are {host!r} and {port!r}. Pass an address, and a number up to 65535.")
        size = None if size is None else _checked_size(size)
        lifetime.close_dropped()
        self._events, self._open = Events(), True
        self._recorder = None if record is None else Recorder(record, fps, size)
        self._display = _open_display(display, title, size, host, int(port), vsync=vsync)
        self._close = partial(_close, os.getpid(), self._display, self._recorder)
        lifetime.close_with(self, self._close, is_tied_to_thread=isinstance(self._display, WindowDisplay))
        if self._recorder:
            self._recorder.start()
        self._display.start()

    @property
    def is_open(self) -> bool:
        """False after `close()`, or once `show` or `wait` has seen the user close the window or press Escape."""
        return self._open

    @property
    def url(self) -> str | None:
        """The page's address, with the token that lets a visitor in. None unless the display is a browser."""
        return self._display.url

    @property
    def route(self) -> Route | None:
        """The route that the latest image took, or the first of its panels. None before the first."""
        return self._display.painter.route if self._display.painter else None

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
        matrix: Matrix | None = None,
        full_range: bool | None = None,
        range: Sequence[float] | Literal["auto"] | None = None,
        colormap: object = None,
        columns: int | None = None,
    ) -> bool:
        """Draw an (H, W), (H, W, C) or (C, H, W) array with row 0 at the top, and return `is_open`.

        A batch has one more axis in front, and is drawn as a grid of `columns`. Without `layout`, a last axis of
        4 or less holds the channels. `flip`, `channels`, `matrix` and `full_range` are those of `Shared.write`,
        and a PyAV frame is shown as its own tags say.

        A list of arrays is a batch too. A dict is labelled panels, side by side, and a `Panel` in it has options of
        its own.

        `range` gives the values of black and white, and "auto" takes the least and greatest finite ones. By
        default floats run from 0 to 1, 8 and 16-bit integers to their type's maximum, and wider integers to 255.
        `colormap` colours one channel. It is a name such as "turbo", or anything else that `cmap.Colormap` takes.

        A closed viewer draws nothing.

        Raises:
            ArgumentError: The array or an option cannot be shown. The previous picture stays.
            OSError: The recording cannot be written, as on a full disk.

        Example:
            viewer.show(depths, range="auto", colormap="turbo")
        """
        if not self._open:
            return False
        display, recorder = self._display, self._recorder
        display.require_usable()
        lifetime.close_dropped()
        options = Options(
            layout=layout,
            flip=flip,
            channels=channels,
            matrix=matrix,
            full_range=full_range,
            range=range,
            colormap=colormap,
            columns=columns,
        )
        subjects = subjects_of(array, options)
        with display.current(subjects[0].parts[0].compute):
            painter = display.painter
            assert painter
            route = painter.take(subjects)
            frame = recorder.capture(painter) if recorder else None
            display.present(_described(subjects), route.name)
        if recorder and frame is not None:
            recorder.add(frame)
        display.pace()
        return self._handle_events()

    def read(self) -> NDArray[np.uint8]:
        """The latest picture as it is shown: a new NumPy array of shape (H, W, 3), with the top row first.

        Raises:
            OwnershipError: The viewer is closed, or has shown nothing yet.
        """
        display, painter = self._display, self._display.painter
        if not (self._open and painter and painter.picture):
            raise OwnershipError("There is no picture to read. Call read() after show(), while the viewer is open.")
        display.require_usable()
        with display.current():
            return painter.read(display.frame)

    def wait(self) -> None:
        """Keep the latest picture on show until the user closes the window or presses Escape.

        In a notebook and with no display, it returns at once.
        """
        display = self._display
        display.require_usable()
        while self._open and display.has_user and self.route and self._handle_events():
            display.idle()

    def _handle_events(self) -> bool:
        display = self._display
        if not display.handle_events():
            self.close()
        elif display.has_user:
            events, pointer = display.controls.take(), display.pointer
            if pointer and display.painter and display.painter.picture:
                pixel = display.painter.picture.pixel_at(*pointer, display.frame)
                events = events._replace(mouse=events.mouse._replace(pixel=pixel))
            self._events = events
        return self._open

    def close(self) -> None:
        """Finish the recording, and close the display. Repeatable; a window's on the thread that opened it.

        Raises:
            OSError: The recording could not be finished, as on a full disk.
        """
        if self._open:
            self._display.require_usable()
        self._open, self._events = False, Events()
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()


def _open_display(name: DisplayName, title: str, size: Size | None, host: str, port: int, *, vsync: bool) -> Display:
    if name == "auto":
        with suppress(UnavailableError):
            return WindowDisplay(title, size, vsync=vsync)
        name = "notebook" if kernel_shell() else "browser"
    if name == "window":
        return WindowDisplay(title, size, vsync=vsync)
    if name == "notebook":
        return NotebookDisplay(title, size, vsync=vsync)
    if name == "none":
        return NoDisplay(size)
    require("websockets.asyncio", "A viewer in a browser")
    from gfxbridge._viewer.remote.browser import BrowserDisplay

    return BrowserDisplay(title, size, host, port, vsync=vsync)


def _close(process: int, display: Display, recorder: Recorder | None) -> None:
    if process != os.getpid():  # A forked child must leave its parent's window, port and file alone.
        return
    try:
        if recorder:
            recorder.close()
    finally:
        display.close()


def _described(subjects: list[Subject]) -> str:
    if len(subjects) > 1:
        return f"{len(subjects)} panels"
    images, (width, height) = subjects[0].grid.images, subjects[0].grid.image_size
    return f"{images} of " * (images > 1) + f"{width}×{height}"


def _checked_size(size: Any) -> Size:
    try:
        width, height = map(operator.index, size)
    except (TypeError, ValueError):
        width = height = 0
    if not (0 < width <= _LARGEST_SIDE and 0 < height <= _LARGEST_SIDE):
        raise ArgumentError(f"size is {size!r}. Pass (width, height) in pixels, each from 1 to {_LARGEST_SIDE}.")
    return width, height
