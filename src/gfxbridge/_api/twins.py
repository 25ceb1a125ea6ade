"""One object that is shared more than once, alone or in lists, by one bridge or several.

Each share has its own copy on the compute side, so if compute wrote to two at once, one would be stored over the other.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any
from weakref import WeakValueDictionary, finalize

from gfxbridge._api.linked_array import LinkedArray
from gfxbridge._core.errors import OwnershipError
from gfxbridge._core.records import Box, NativeContext
from gfxbridge._core.region import Region
from gfxbridge._core.resource import Resource
from gfxbridge._core.stack import Stack
from gfxbridge._engine.engine import Engine
from gfxbridge._routes.base import Link


class Twins:
    """The shares of one graphics context. Its bridges have no lock in common, so no step here may need one."""

    def __init__(self) -> None:
        self.engines: set[Engine] = set()
        self.later: set[Link] = set()  # Of any two roots with an object in common, this has the later one.
        self._roots: dict[Hashable, set[Link]] = {}

    def add(self, root: Link) -> None:
        """Note a new share that compute may write, or whose views are the object's own memory."""
        sharers = {identity: self._roots.setdefault(identity, set()) for identity, _ in _boxes(root.resource)}
        if any(sharers.values()):
            self.later.add(root)
        for roots in sharers.values():
            roots.add(root)

        def remove() -> None:
            if keeper := root.is_alias and root.memory.keeper():
                finalize(keeper, remove).atexit = False  # Its arrays go on being the object.
                return
            self.later.discard(root)
            for identity, roots in sharers.items():
                roots.discard(root)
                if not roots:
                    self._roots.pop(identity, None)

        root.on_close.append(remove)

    def is_kept_by_another(self, root: Link) -> bool:
        """Whether arrays that came from another share refer to the memory of `root`'s object."""
        others = (each for identity, _ in _boxes(root.resource) for each in tuple(self._roots.get(identity, ())))
        return any(each is not root and each.is_alias and each.memory.keeper() for each in others)

    def require_apart(self, members: Sequence[LinkedArray]) -> None:
        """Raise if compute would write the same texels twice, through `members` or the blocks that are open."""
        held: list[LinkedArray] = []
        for engine in tuple(self.engines):
            if engine.holders:
                holders: set[Any] = set(engine.holders.values()) - {None}
                held += [m for hold in holders if not hold.is_over() for m in hold.members if engine.holds(m.link)]
        if not held and len(members) == 1:
            return
        links = {each.link: None for each in (*held, *members) if each.writable and not each.is_empty}
        if self.later.isdisjoint(link.root for link in links):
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


_by_context: WeakValueDictionary[NativeContext, Twins] = WeakValueDictionary()


def twins_of(engine: Engine) -> Twins:
    twins = _by_context.setdefault(engine.graphics.native, Twins())
    twins.engines.add(engine)
    engine.on_close.append(partial(twins.engines.discard, engine))
    return twins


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
