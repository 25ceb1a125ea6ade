"""Memory that arrays still refer to after their block.

Every view is built on its memory's `Keeper`, so whatever is made from a view refers to that keeper too. While it
lives, the memory is not freed, and a hand-off that would overwrite it takes other memory.
"""

import weakref
from collections.abc import Callable
from typing import Protocol, TypeVar

# A frame stack or a sliding window of up to this many pictures allocates nothing. Older ones are left to their arrays.
_MOST_IN_TURN = 18
# Two take turns in a steady loop. More are freed after longer than it takes to fill such a stack again.
_STEADY_TURNS, _MOST_IDLE = 2, _MOST_IN_TURN + 2


class Keeper:
    """`owner` holds the bytes for as long as it lives."""

    __slots__ = ("__weakref__", "owner")

    def __init__(self, owner: object) -> None:
        self.owner = owner


class Owner:
    """Runs `free` when nothing refers to this object any longer."""

    def __init__(self, free: Callable[..., object], *arguments: object) -> None:
        weakref.finalize(self, free, *arguments).atexit = False


class Keepable(Protocol):
    def keeper(self) -> Keeper | None:
        """None unless an array refers to the memory."""

    def close(self) -> None: ...


K = TypeVar("K", bound=Keepable)


class Turns(list[K]):
    """The one in use comes first."""

    _idle = 0  # hand-offs in a row that had some to spare

    def take_unkept(self, make: Callable[[], K], finish: Callable[[], None], reserved: int = 1) -> K:
        """In each hand-off: if an array refers to the first, put another or a new one in its place.

        The first `reserved` are not candidates. `finish` waits for compute, which may still use one that has to go.
        """
        if self[0].keeper():
            free = next((n for n in range(reserved, len(self)) if not self[n].keeper()), -1)
            if free < 0:
                if len(self) >= _MOST_IN_TURN:
                    finish()
                    self.pop(reserved).close()
                self.append(make())
            self[0], self[free] = self[free], self[0]
        if len(self) > _STEADY_TURNS:
            self._shed(finish)
        return self[0]

    def _shed(self, finish: Callable[[], None]) -> None:
        spare = [n for n in range(_STEADY_TURNS, len(self)) if not self[n].keeper()]
        self._idle = self._idle + 1 if spare else 0
        if self._idle >= _MOST_IDLE:
            finish()
            self._idle = 0
            for n in reversed(spare):
                self.pop(n).close()
