"""Which links compute holds, and the rules for taking them and giving them back."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from gfxbridge._core.compute import Queue
from gfxbridge._core.errors import OwnershipError
from gfxbridge._routes.base import Link


class Holder(Protocol):
    """A `with` block, which the engine may have to end."""

    def is_over(self) -> bool:
        """Whether the program has left the block."""

    def end(self, root: Link | None = None) -> None:
        """Under the lock: give back all that it still holds, or one resource that is being closed. Repeatable."""


class Lease(NamedTuple):
    """Links to be given back from `queue`, and for each whether what compute wrote is stored."""

    links: tuple[Link, ...]
    queue: Queue
    store: tuple[bool, ...]


class Leases:
    """Only the engine changes these, under its lock."""

    def __init__(self) -> None:
        self.held: dict[Link, Holder | None] = {}  # by root
        # Their releases were asked for where graphics could not be reached.
        self.stranded: deque[Lease] = deque()

    def require(self, links: Sequence[Link], *, held: bool) -> None:
        for link in links:
            if (link.root in self.held) != held:
                label = link.description.label
                raise OwnershipError(
                    f"{label} is not acquired. Acquire it first."
                    if held
                    else f"{label} is already acquired. Leave that `with` block first, or use its view."
                )

    def end(self, links: Iterable[Link]) -> None:
        for link in links:
            self.held.pop(link.root, None)

    def strand(self, lease: Lease) -> None:
        self.stranded.append(lease)
        for link in lease.links:
            self.held[link.root] = None

    def still_held(self, lease: Lease) -> Lease | None:
        kept = [(link, store) for link, store in zip(lease.links, lease.store, strict=True) if link.root in self.held]
        return (
            Lease(tuple([link for link, _ in kept]), lease.queue, tuple([store for _, store in kept])) if kept else None
        )


def first_repeated(links: Sequence[Link]) -> Link | None:
    """A batch may name each link once."""
    seen: set[Link] = set()
    for link in links:
        if link in seen:
            return link
        seen.add(link)
    return None
