"""Memory that arrays still refer to after their block.

Every view is built on its memory's `Keeper`, so whatever is made from a view refers to that keeper too. While it
lives, the memory is not freed, and a hand-off that would overwrite it takes other memory.
"""

import weakref
from collections.abc import Callable
from typing import Protocol, TypeVar

# A frame stack or a sliding window of up to this many pictures allocates nothing. Older ones are left to their arrays.
_MOST_IN_TURN = 18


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
