"""One object that a bridge has shared more than once, alone or in lists.

Each share has its own copy on the compute side, so if compute wrote to two at once, one would be stored over the other.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from gfxbridge._api.linked_array import LinkedArray
from gfxbridge._core.errors import OwnershipError
from gfxbridge._core.records import Box
from gfxbridge._core.region import Region
from gfxbridge._core.resource import Resource
from gfxbridge._core.stack import Stack
from gfxbridge._engine.engine import Engine
from gfxbridge._routes.base import Link


class Twins:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._shares: Counter[Hashable] = Counter()
        self._later: set[Link] = set()  # Of any two roots with an object in common, this has the later one.

    def add(self, root: Link) -> None:
        """Note a new share that compute may write."""
        identities = {identity for identity, _ in _boxes(root.resource)}
        if not self._shares.keys().isdisjoint(identities):
            self._later.add(root)
        self._shares.update(identities)

        def remove() -> None:
            self._later.discard(root)
            for identity in identities:
                self._shares[identity] -= 1
                if not self._shares[identity]:
                    del self._shares[identity]

        root.on_close.append(remove)

    def require_apart(self, members: Sequence[LinkedArray]) -> None:
        """Raise if compute would write the same texels twice, through `members` or the blocks that are open."""
        if not self._later:
            return
        holders: set[Any] = set(self._engine.holders.values()) - {None}
        held = [each for hold in holders if not hold.is_over() for each in hold.members]
        held = [each for each in held if self._engine.holds(each.link)]
        links = {each.link: None for each in (*held, *members) if each.writable and not each.is_empty}
        if self._later.isdisjoint(link.root for link in links):
            return
        seen: dict[Hashable, dict[Link, list[Box]]] = {}
        for link in links:
            for identity, box in _boxes(link.resource):
                roots = seen.setdefault(identity, {})
                for root, boxes in roots.items():
                    is_own_memory = root.is_alias and link.is_alias
                    if root is not link.root and not is_own_memory and any(_overlap(box, each) for each in boxes):
                        raise OwnershipError(
                            f"{link.root.description.label} overlaps another share of the same object, so one's "
                            'writes would undo the other\'s. Use one share, or give the other access="r".'
                        )
                roots.setdefault(link.root, []).append(box)


def _boxes(resource: Resource, box: Box | None = None) -> Iterator[tuple[Hashable, Box]]:
    """Each object that `resource` has texels of, and their place in it."""
    own = resource.description
    box = box or Box(0, 0, 0, own.width, own.height, own.depth)
    if isinstance(resource, Region):
        x, y, z = resource.box[:3]
        yield from _boxes(resource.whole, box._replace(x=x + box.x, y=y + box.y, z=z + box.z))
    elif isinstance(resource, Stack):
        for member in resource.members[box.z : box.z + box.depth]:
            yield from _boxes(member, box._replace(z=0, depth=1))
    else:
        yield resource.place_of(box)


def _overlap(first: Box, second: Box) -> bool:
    spans = zip(first[:3], first[3:], second[:3], second[3:], strict=True)
    return all(max(a, b) < min(a + m, b + n) for a, m, b, n in spans)
