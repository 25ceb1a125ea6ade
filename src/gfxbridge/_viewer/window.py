"""A glfw window that is a good guest: its context is current only when asked for."""

import re
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from gfxbridge._api.viewing import GL_VERSIONS, WindowContext
from gfxbridge._core.errors import ContextError, UnavailableError
from gfxbridge._viewer import private_glfw
from gfxbridge._viewer.caption import Caption
from gfxbridge._viewer.controls import BUTTONS, Controls
from gfxbridge._viewer.grid import Size

_SMALLEST_SIDE, _SCREEN_SHARE = 320, 0.85


class Window:
    """Hidden until `reveal`."""

    def __init__(self, title: str, *, vsync: bool) -> None:
        self._glfw = glfw = private_glfw.load()
        self._title = title
        self._thread = threading.get_ident()
        self._caption = Caption()
        glfw.ERROR_REPORTING = "raise"
        try:
            with WindowContext():
                self._handle = self._create()
        except glfw.GLFWError as cause:
            # glfw's wrapper formats a message as: (code) b'text'
            reason = re.sub(r"^\(\d+\) b?['\"](.*)['\"]$", r"\1", str(cause))
            raise UnavailableError(
                f"No window can be opened: {reason}. A window needs a display with OpenGL 3.3. "
                'On a machine with none, use display="browser", "notebook" or "none".'
            ) from cause
        finally:
            glfw.ERROR_REPORTING = "log"
        glfw.set_input_mode(self._handle, glfw.STICKY_KEYS, True)
        with self.current():
            glfw.swap_interval(int(vsync))

    def _create(self) -> Any:
        glfw = self._glfw

        def attempt(major: int, minor: int) -> Any:
            glfw.window_hint(glfw.CONTEXT_VERSION_MAJOR, major)
            glfw.window_hint(glfw.CONTEXT_VERSION_MINOR, minor)
            return glfw.create_window(_SMALLEST_SIDE, _SMALLEST_SIDE, self._title, None, None)

        glfw.init()
        glfw.window_hint(glfw.VISIBLE, False)
        glfw.window_hint(glfw.OPENGL_PROFILE, glfw.OPENGL_CORE_PROFILE)
        for version in GL_VERSIONS[:-1]:
            with suppress(glfw.GLFWError):
                return attempt(*version)
        return attempt(*GL_VERSIONS[-1])

    def require_own_thread(self) -> None:
        if threading.get_ident() != self._thread:
            raise ContextError("The window belongs to another thread. Use it on the thread that opened it.")

    def current(self) -> WindowContext:
        return WindowContext(partial(self._glfw.make_context_current, self._handle))

    def size_for(self, picture: Size) -> Size:
        """The picture's own size, enlarged by a whole factor if it is tiny and shrunk to fit the screen."""
        scale: float = -(-_SMALLEST_SIDE // max(picture))
        if monitor := self._glfw.get_primary_monitor():
            screen = self._glfw.get_video_mode(monitor).size
            scale = min(scale, *(_SCREEN_SHARE * room / side for room, side in zip(screen, picture, strict=True)))
        return max(1, round(picture[0] * scale)), max(1, round(picture[1] * scale))

    def reveal(self, size: Size) -> None:
        self._glfw.set_window_size(self._handle, *size)
        self._glfw.show_window(self._handle)
        self._caption = Caption()

    def report_to(self, controls: Controls) -> None:
        glfw, handle = self._glfw, self._handle
        key_names = {code: name[4:].lower() for name, code in vars(glfw).items() if name.startswith("KEY_")}
        key_names[glfw.KEY_MENU] = "menu"  # KEY_LAST has the same code.

        def on_key(_: Any, key: int, scancode: int, action: int, modifiers: int) -> None:
            if action == glfw.RELEASE:
                controls.key(scancode, None)
            elif action == glfw.PRESS:
                # glfw's codes are places on a US keyboard, so a key that prints is named by what it prints.
                controls.key(scancode, glfw.get_key_name(key, scancode) or key_names[key])

        def on_button(_: Any, button: int, action: int, modifiers: int) -> None:
            if button < len(BUTTONS):
                controls.button(BUTTONS[button], action == glfw.PRESS)

        def on_move(_: Any, x: float, y: float) -> None:
            controls.move(x, y, (x, y))

        glfw.set_key_callback(handle, on_key)
        glfw.set_mouse_button_callback(handle, on_button)
        glfw.set_cursor_pos_callback(handle, on_move)
        glfw.set_cursor_enter_callback(handle, lambda _, entered: None if entered else controls.leave())
        glfw.set_scroll_callback(handle, lambda _, across, down: controls.scroll(down))

    def to_pixels(self, x: float, y: float) -> tuple[float, float]:
        """The middle of the pixel at the window's coordinates, which are coarser on some dense displays."""
        (width, height), (across, down) = self._glfw.get_window_size(self._handle), self.pixels
        return x * across // max(width, 1) + 0.5, y * down // max(height, 1) + 0.5

    @property
    def pixels(self) -> Size:
        width, height = self._glfw.get_framebuffer_size(self._handle)
        return width, height

    def swap(self) -> None:
        self._glfw.swap_buffers(self._handle)

    def count_frame(self, *details: str) -> None:
        """Keep the frame rate and `details` in the title."""
        if self._caption.count_frame(*details):
            self._glfw.set_window_title(self._handle, f"{self._title} | {self._caption.text}")

    def handle_events(self) -> bool:
        """Whether the window should stay: neither its close button nor Escape has been pressed."""
        glfw = self._glfw
        glfw.poll_events()
        if glfw.get_key(self._handle, glfw.KEY_ESCAPE):
            glfw.set_window_should_close(self._handle, True)
        return not glfw.window_should_close(self._handle)

    def close(self) -> None:
        with WindowContext():
            handle, self._handle = self._handle, None
            if handle:
                self._glfw.destroy_window(handle)
