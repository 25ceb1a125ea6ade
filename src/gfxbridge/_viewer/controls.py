"""The mouse and keys. Events are gathered as they come, so a click or a tap within one slow frame is not lost."""

from typing import Any, NamedTuple

_BUTTONS = ("left", "right", "middle", "back", "forward")


class Mouse(NamedTuple):
    """What the mouse did between the latest `show` and the one before it."""

    pixel: tuple[int, ...] | None = None
    """The (row, column) under it in the array, with the image's number first in a batch. None outside an image."""
    drag: tuple[float, float] = (0.0, 0.0)
    """How far it moved with a button down, to the right and downwards, in the window's coordinates."""
    scroll: float = 0.0
    """The wheel's notches, positive away from the user."""
    buttons: frozenset[str] = frozenset()
    """Those of "left", "right", "middle", "back" and "forward" that were down at any time."""


class Events(NamedTuple):
    mouse: Mouse = Mouse()
    keys: frozenset[str] = frozenset()
    pressed: tuple[str, ...] = ()


class Controls:
    def __init__(self, glfw: Any, window: Any) -> None:
        self._glfw = glfw
        self._key_names = {code: name[4:].lower() for name, code in vars(glfw).items() if name.startswith("KEY_")}
        self._key_names[glfw.KEY_MENU] = "menu"  # KEY_LAST has the same code.
        self.cursor: tuple[float, float] | None = None
        self._held_keys: dict[int, str] = {}  # by scancode
        self._held_buttons: set[str] = set()
        self._reset()
        glfw.set_key_callback(window, self._on_key)
        glfw.set_mouse_button_callback(window, self._on_button)
        glfw.set_cursor_pos_callback(window, self._on_move)
        glfw.set_cursor_enter_callback(window, self._on_crossing)
        glfw.set_scroll_callback(window, self._on_scroll)

    def take(self) -> Events:
        """Everything since the previous call. The caller finds the mouse's pixel."""
        mouse = Mouse(None, self._drag, self._scroll, frozenset(self._held_buttons | self._clicked))
        events = Events(mouse, frozenset((*self._held_keys.values(), *self._pressed)), tuple(self._pressed))
        self._reset()
        return events

    def _reset(self) -> None:
        self._pressed: list[str] = []
        self._clicked: set[str] = set()
        self._drag, self._scroll = (0.0, 0.0), 0.0

    def _on_key(self, window: Any, key: int, scancode: int, action: int, modifiers: int) -> None:
        if action == self._glfw.RELEASE:
            self._held_keys.pop(scancode, None)
        elif action == self._glfw.PRESS:
            # glfw's codes are places on a US keyboard, so a key that prints is named by what it prints.
            self._held_keys[scancode] = name = self._glfw.get_key_name(key, scancode) or self._key_names[key]
            self._pressed.append(name)

    def _on_button(self, window: Any, button: int, action: int, modifiers: int) -> None:
        if button < len(_BUTTONS):
            # A release counts too, since the last stretch of a drag belongs to its button.
            self._clicked.add(_BUTTONS[button])
            (self._held_buttons.add if action == self._glfw.PRESS else self._held_buttons.discard)(_BUTTONS[button])

    def _on_move(self, window: Any, x: float, y: float) -> None:
        if self._held_buttons and self.cursor:
            self._drag = self._drag[0] + x - self.cursor[0], self._drag[1] + y - self.cursor[1]
        self.cursor = x, y

    def _on_crossing(self, window: Any, entered: int) -> None:
        # A drag goes on outside the window.
        if not (entered or self._held_buttons):
            self.cursor = None

    def _on_scroll(self, window: Any, across: float, down: float) -> None:
        self._scroll += down
