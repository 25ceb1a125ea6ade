"""The mouse and keys. Events are gathered as they come, so a click or a tap within one slow frame is not lost."""

import threading
from collections import deque
from collections.abc import Hashable
from typing import Any, NamedTuple

BUTTONS = ("left", "right", "middle", "back", "forward")
_MOST_KEYS = 256


class Mouse(NamedTuple):
    """What the mouse did between the latest `show` and the one before it."""

    pixel: tuple[Any, ...] | None = None
    """The array's (row, column) under it, after the panel's label and the image's number, if any. None elsewhere."""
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
    """Any thread may report to it. `who` tells a page's visitors apart."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.place: tuple[float, float] | None = None  # of the pointer that moved last, in its display's terms
        self._mover: Hashable = None
        self._pointers: dict[Hashable, tuple[float, float]] = {}
        self._held_keys: dict[Hashable, dict[Hashable, str]] = {}
        self._held_buttons: set[tuple[Hashable, str]] = set()
        self._pressed: deque[str] = deque(maxlen=_MOST_KEYS)
        self._clicked: set[str] = set()
        self._drag, self._scroll = (0.0, 0.0), 0.0

    def take(self) -> Events:
        """Everything since the previous call. The caller finds the mouse's pixel."""
        with self._lock:
            buttons = frozenset(self._clicked.union(name for _, name in self._held_buttons))
            keys = frozenset(self._pressed).union(*(held.values() for held in self._held_keys.values()))
            events = Events(Mouse(None, self._drag, self._scroll, buttons), keys, tuple(self._pressed))
            self._pressed.clear()
            self._clicked, self._drag, self._scroll = set(), (0.0, 0.0), 0.0
        return events

    def key(self, code: Hashable, name: str | None, who: Hashable = None) -> None:
        """With no name, the key goes up."""
        with self._lock:
            held = self._held_keys.setdefault(who, {})
            if name is None:
                held.pop(code, None)
            elif len(held) < _MOST_KEYS:
                held[code] = name
                self._pressed.append(name)

    def button(self, name: str, is_down: bool, who: Hashable = None) -> None:
        with self._lock:
            # A release counts too, since the last stretch of a drag belongs to its button.
            self._clicked.add(name)
            (self._held_buttons.add if is_down else self._held_buttons.discard)((who, name))

    def move(self, x: float, y: float, place: tuple[float, float], who: Hashable = None) -> None:
        with self._lock:
            if self._is_dragging(who) and (last := self._pointers.get(who)):
                self._drag = self._drag[0] + x - last[0], self._drag[1] + y - last[1]
            self._pointers[who], self._mover, self.place = (x, y), who, place

    def scroll(self, notches: float) -> None:
        with self._lock:
            self._scroll += notches

    def leave(self, who: Hashable = None) -> None:
        with self._lock:
            if not self._is_dragging(who):  # A drag goes on outside the window.
                self._pointers.pop(who, None)
                self.place = None if who == self._mover else self.place

    def let_go(self, who: Hashable) -> None:
        """Of every key and button, whose release will not be heard."""
        with self._lock:
            self._held_keys.pop(who, None)
            self._held_buttons = {held for held in self._held_buttons if held[0] != who}
        self.leave(who)

    def _is_dragging(self, who: Hashable) -> bool:
        return any(holder == who for holder, _ in self._held_buttons)
