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
STEADY_TURNS, _MOST_IDLE = 2, _MOST_IN_TURN + 2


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

    def shed(self, finish: Callable[[], None]) -> None:
        """In each hand-off with more than `STEADY_TURNS`, once it has its own: close what has long been spare."""
        spare = [n for n in range(STEADY_TURNS, len(self)) if not self[n].keeper()]
        self._idle = self._idle + 1 if spare else 0
        if self._idle >= _MOST_IDLE:
            finish()
            self._idle = 0
            for n in reversed(spare):
                self.pop(n).close()


def take_unkept(turns: list[K], make: Callable[[], K], finish: Callable[[], None], reserved: int = 1) -> K:
    """Put first one of `turns` that no array refers to, or a new one. The first `reserved` are not candidates.

    `finish` waits for compute, whose work may still use one that has to be closed.
    """
    free = next((n for n in range(reserved, len(turns)) if not turns[n].keeper()), None)
    if free is None:
        if len(turns) >= _MOST_IN_TURN:
            finish()
            turns.pop(reserved).close()
        turns.append(make())
        free = -1
    turns[0], turns[free] = turns[free], turns[0]
    return turns[0]
