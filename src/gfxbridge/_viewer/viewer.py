"""`Viewer`: from an image array to the screen."""

import operator
from collections.abc import Hashable
from contextlib import ExitStack
from types import TracebackType
from typing import Any, NamedTuple, Self

from gfxbridge._api.bridge import Bridge
from gfxbridge._api.connect import connect
from gfxbridge._api.shared import Shared
from gfxbridge._core.conversion import Layout
from gfxbridge._core.errors import ArgumentError
from gfxbridge._graphics.gl import handles
from gfxbridge._routes.base import Route
from gfxbridge._viewer import images
from gfxbridge._viewer.painter import Painter
from gfxbridge._viewer.window import Size, Window

_IDLE_SECONDS = 0.1
_MOST_BRIDGES = 8
_LARGEST_SIDE = 32767  # X11's limit


class _Screen(NamedTuple):
    """A texture for images of one size from one compute side."""

    size: Size
    compute: Hashable
    texture: int
    shared: Shared
    cleanup: ExitStack


class Viewer:
    """A resizable window that shows image arrays from the device on which they lie. Needs the [viewer] extra.

    `size` is the window's first (width, height); by default it suits the first image. With `vsync`,
    `show` waits for the display's refresh. A GL context that is current on the thread stays current.

    Raises:
        UnavailableError: The extra is not installed, or no window can be opened.
        ArgumentError: `title` or `size` is wrong, or `show` was given something that is not one image.
        ContextError: It was used on another thread than the one that opened it.

    Example:
        with gb.Viewer("Training") as viewer:
            while viewer.show(model.sample()):
                model.step()
    """

    def __init__(self, title: str = "gfxbridge", size: tuple[int, int] | None = None, *, vsync: bool = False) -> None:
        if not isinstance(title, str):
            raise ArgumentError(f"title is a {type(title).__name__}. Pass text here, size= by name, images to show().")
        self._first_size = None if size is None else _window_size(size)
        self._bridges: dict[Hashable, Bridge] = {}
        self._screen: _Screen | None = None
        self._frame: Size | None = None
        self._window = Window(title, vsync=vsync)
        self._open = True
        try:
            with self._window.current():
                self._painter = Painter()
        except BaseException:
            self.close()
            raise

    @property
    def is_open(self) -> bool:
        """False after `close()`, or once `show` or `wait` has seen the user close the window or press Escape."""
        return self._open

    @property
    def route(self) -> Route | None:
        """The route that the latest image took, or None before the first."""
        return self._screen.shared.route if self._screen else None

    def show(
        self, array: Any, *, layout: Layout | None = None, flip: bool = False, channels: str | None = None
    ) -> bool:
        """Draw an (H, W), (H, W, C) or (C, H, W) array with row 0 at the top, and return `is_open`.

        Without `layout`, a last axis of 4 or less holds the channels. Floats run from 0 to 1, 8 and
        16-bit integers from 0 to their type's maximum, and wider integers from 0 to 255. `flip` and
        `channels` are those of `Shared.write`. A closed viewer draws nothing.
        """
        if not self._open:
            return False
        self._window.require_own_thread()
        image = images.inspect(array, layout)
        if channels is None and image.channels == 2:
            channels = "LA"
        with self._window.current():
            first = self._screen is None
            screen = self._upload(image, flip, channels)
            if first:
                self._window.reveal(self._first_size or self._window.size_for(image.size))
            self._draw(screen)
        self._window.count_frame(f"{image.size[0]}×{image.size[1]}", screen.shared.route.name)
        return self._handle_events()

    def wait(self) -> None:
        """Keep the latest image on screen until the user closes the window."""
        self._window.require_own_thread()
        while self._open and self._screen and self._handle_events(_IDLE_SECONDS):
            with self._window.current():
                self._draw(self._screen)

    def _upload(self, image: images.Image, flip: bool, channels: str | None) -> _Screen:
        """The picture on screen is replaced only once the new one is in."""
        old = self._screen
        screen = old if old and (old.size, old.compute) == (image.size, image.compute) else self._new_screen(image)
        try:
            screen.shared.write(image.array, layout=image.layout, flip=flip, channels=channels)
            self._screen = screen
        finally:
            if screen is not old and (unused := old if self._screen is screen else screen):
                unused.cleanup.close()
        return screen

    def _new_screen(self, image: images.Image) -> _Screen:
        with ExitStack() as cleanup:
            texture = self._painter.create_texture(image.size)
            cleanup.callback(self._painter.delete_texture, texture)
            shared = cleanup.enter_context(self._bridge(image.compute).share(handles.Texture(texture), access="w"))
            return _Screen(image.size, image.compute, texture, shared, cleanup.pop_all())

    def _bridge(self, compute: Hashable) -> Bridge:
        if compute not in self._bridges:
            if len(self._bridges) >= _MOST_BRIDGES:
                in_use = self._screen and self._screen.compute
                self._bridges.pop(next(key for key in self._bridges if key != in_use)).close()
            self._bridges[compute] = connect(compute=compute)
        return self._bridges[compute]

    def _draw(self, screen: _Screen) -> None:
        frame = self._window.pixels
        # A driver may resize its buffers only at a swap, which spoils the first frame at each new size.
        for _ in range(1 if frame == self._frame else 2):
            self._painter.draw(screen.texture, screen.size, frame)
            self._window.swap()
        self._frame = frame

    def _handle_events(self, wait_seconds: float = 0) -> bool:
        if not self._window.handle_events(wait_seconds):
            self.close()
        return self._open

    def close(self) -> None:
        """Close the window. Repeatable, on the thread that opened it."""
        if not self._open:
            return
        self._window.require_own_thread()
        self._open = False
        try:
            with self._window.current():
                for bridge in self._bridges.values():
                    bridge.close()
        finally:
            self._window.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()


def _window_size(size: Any) -> Size:
    try:
        width, height = map(operator.index, size)
    except (TypeError, ValueError):
        width = height = 0
    if not (0 < width <= _LARGEST_SIDE and 0 < height <= _LARGEST_SIDE):
        raise ArgumentError(f"size is {size!r}. Pass (width, height) in pixels, each from 1 to {_LARGEST_SIDE}.")
    return width, height
