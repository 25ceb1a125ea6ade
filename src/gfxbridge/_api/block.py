"""The `with` block in which compute owns resources."""

from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any, Protocol

from gfxbridge._api.indexing import Selection
from gfxbridge._api.linked_array import LinkedArray
from gfxbridge._api.placement import Parts, place
from gfxbridge._compute.arrays import Arrays
from gfxbridge._core.conversion import packed
from gfxbridge._core.errors import InteropError
from gfxbridge._engine.engine import Engine
from gfxbridge._engine.leases import Lease
from gfxbridge._integrations.torch_compile import graph_break
from gfxbridge._routes.base import Link


class Target(Protocol):
    """What a hand-off takes. Collecting it may close the resource."""

    _parts: Parts
    _selection: Selection | None


def arrays_of(targets: Sequence[Target], *, exclusive: bool) -> list[LinkedArray]:
    if len(targets) == 1:
        parts, selection = targets[0]._parts, targets[0]._selection
        return [parts.place_alone(selection) if selection else parts.whole]
    return place([(target._parts, target._selection) for target in targets], exclusive=exclusive)


def links_of(members: Sequence[LinkedArray]) -> tuple[Link, ...]:
    """Parts may have a link in common."""
    return tuple(dict.fromkeys([member.link for member in members if not member.is_empty]))


class Block:
    """Yields a tuple of views or, if `alone`, the one view."""

    __slots__ = ("_alone", "_arrays", "_discard", "_engine", "_held", "_links", "_queue", "_stream", "_targets")

    def __init__(
        self, engine: Engine, arrays: Arrays[Any], targets: Sequence[Target], discard: bool, stream: object, alone: bool
    ) -> None:
        self._engine, self._arrays, self._targets = engine, arrays, targets
        self._discard, self._stream, self._alone = discard, stream, alone
        self._held: list[LinkedArray] = []

    @graph_break
    def __enter__(self) -> Any:
        engine, arrays, load = self._engine, self._arrays, not self._discard
        members = arrays_of(self._targets, exclusive=True)
        for member in members:
            member.check_alive()
            if not member.writable and (self._discard or member.link.request.access != "r"):
                raise member.not_writable()
            engine.require_usable(member.link)
            load = load or member.shares_memory
        if not members:
            return ()
        self._links = links = (member.link,) if len(members) == 1 and not member.is_empty else links_of(members)
        queue = arrays.begin(self._stream)
        try:
            if links:
                engine.acquire(links, queue, load=load, recall=self._recall)
        except BaseException:
            arrays.end(queue)
            raise
        self._queue, self._held = queue, members
        try:
            views = []
            for member in members:
                if member.is_empty:
                    views.append(arrays.empty(packed(member.stored.element, member.shape), member.dtype, queue)[0])
                    continue
                if member.packing and not self._discard:
                    member.packing.copy(member.link.memory, queue, packs=True)
                views.append(member.view.open(member.memory(member.link.request.image, queue), queue))
            arrays.opened(queue)
            return views[0] if self._alone else tuple(views)
        except BaseException:
            self._release(members, store=False)
            raise

    @graph_break
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if not self._held:
            return
        try:
            # After a failure, a discarded resource's memory may hold anything.
            self._release(self._held, store=error is None or not self._discard)
        except InteropError as failure:
            if error is None:
                raise
            # This is `add_note`, which Python 3.10 lacks.
            vars(error).setdefault("__notes__", []).append(f"Handing the resources back also failed: {failure}")

    def _recall(self, root: Link) -> None:
        if members := [member for member in self._held if member.link.root is root]:
            self._release(members, store=True)

    def _release(self, members: list[LinkedArray], store: bool) -> None:
        queue, links = self._queue, self._links
        if members is self._held:
            self._held = []
        else:
            self._held = [each for each in self._held if each not in members]
            links, self._links = links_of(members), links_of(self._held)
        stored = []
        announcements: list[Callable[[], None]] = []
        try:
            try:
                for member in members:
                    member.view.revoke()
                self._arrays.closing(queue)
                for member in members if store else ():
                    if member.writable:
                        if member.packing:
                            member.packing.copy(member.link.memory, queue, packs=False)
                        stored.append(member.link)
                        announcements += member.after_write
            finally:
                if links:
                    self._engine.release(Lease(links, queue, tuple(map(stored.__contains__, links))))
            for announce in announcements:
                announce()
        finally:
            if not self._held:
                self._arrays.end(queue)
