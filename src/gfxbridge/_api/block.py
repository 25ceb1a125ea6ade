"""The `with` block in which compute owns resources."""

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from types import TracebackType
from typing import Any

from gfxbridge._api.linked_array import LinkedArray
from gfxbridge._api.packed_copy import PackedCopy
from gfxbridge._api.placement import Target, arrays_of
from gfxbridge._api.transfer import Transfers
from gfxbridge._core.conversion import packed
from gfxbridge._core.errors import InteropError, OwnershipError
from gfxbridge._engine.leases import Lease
from gfxbridge._integrations.torch_compile import graph_break
from gfxbridge._routes.base import Link


class _Hold:
    """One pass through a block, as the engine's `Holder`. Both of its ends run inside the engine's call."""

    queue: Any = None  # until the block has ended
    members: Sequence[LinkedArray] = ()
    stores = _has_ended = False

    def __init__(self, transfers: Transfers, targets: Sequence[Target], exit_: object) -> None:
        self._engine, self._arrays, self._twins = transfers.engine, transfers.arrays, transfers.twins
        self._detaching = transfers.detaching
        self._targets = targets  # Collecting them would close the resources.
        self._exit = weakref.ref(exit_, self._engine.settle_soon)
        self._views: dict[LinkedArray, Any] = {}
        self._copies: dict[LinkedArray, PackedCopy] = {}  # for views that are not of their link's own memory

    def is_over(self) -> bool:
        return self._has_ended or not self._exit()

    def begin(self, discard: bool, stream: object) -> list[Any]:
        engine, arrays, load = self._engine, self._arrays, not discard
        if load:
            engine.graphics.submit()
        members, views = arrays_of(self._targets, exclusive=True), []
        links: dict[Link, None] = {}
        for member in members:
            engine.require_usable(member.link)
            member.check_alive()
            if not member.writable and (discard or member.link.request.access != "r"):
                raise member.not_writable()
            load = load or member.shares_memory
            if not member.is_empty:
                links[member.link] = None  # Parts may have a link in common.
        if self._twins.later:
            self._twins.require_apart(members)
        self.members = members
        try:
            self.queue = queue = arrays.begin(stream, True)
            if links:
                engine.hand_over(tuple(links), queue, self, load=load)
            for member in members:
                if member.is_empty:
                    views.append(arrays.empty(packed(member.stored.element, member.shape), member.dtype, queue)[0])
                    continue
                link, copy = member.link, member.packed_copy
                if not copy and link in self._detaching.links:
                    copy = self._detaching.copy_for(member)
                if copy:
                    self._copies[member] = copy
                    if not discard:
                        copy.copy(link.memory, queue, packs=True)
                memory = copy.memory(queue) if copy else link.memory_as(link.request.image)
                self._views[member] = member.view.open(memory, queue)
                views.append(self._views[member])
            arrays.opened(queue)
        except BaseException:
            self._has_ended = True
            if self not in engine.holders.values():  # Or the engine ends it, once it has repaired the rest.
                self.end()
            raise
        return views

    def end(self, root: Link | None = None) -> None:
        holders, members = self._engine.holders, []
        # What fails once is not stored by a second attempt.
        stores, self.stores = self.stores or bool(root), False
        self._has_ended = self._has_ended or not root
        for member in self.members:
            if holders.get(member.link.root) is self and root in (None, member.link.root) and not member.is_empty:
                members.append(member)
        try:
            if members:
                self._give_back(members, stores)
        finally:
            if self.queue and not (holders and self in holders.values()):
                self._arrays.end(self.queue)
                self.queue = None

    def _give_back(self, members: list[LinkedArray], stores: bool) -> None:
        queue, stored, is_reachable, misused = self.queue, {}, False, None
        for member in members:
            stored[member.link] = False
        try:
            for member in members:
                link = member.link
                if member not in self._views:
                    continue
                if link.is_alias and not member.writable and member.view.was_written(self._views[member]):
                    misused = member
                if member.view.expire(self._views.pop(member)) and member.writable and link.stores_later:
                    is_reachable = is_reachable or (stores and member not in self._copies)
                    self._detaching.start(link)
                else:
                    self._detaching.links.discard(link)
                if link.memory.keeper():
                    link.outlive_block()
            self._arrays.closing(queue)
            for member in members if stores else ():
                if member.writable and member in self._copies:
                    self._copies[member].copy(member.link.memory, queue, packs=False)
                stored[member.link] = member.writable
        finally:
            self._engine.take_back(Lease(tuple(stored), queue, tuple(stored.values())))
        if is_reachable:
            self._engine.graphics.finish()
        for member in members if stores else ():
            for announce in member.after_write if member.writable else ():
                announce()
        if misused:
            raise OwnershipError(
                f'{misused.label} is shared with access="r", but its view was written to, which changed the buffer. '
                'Work on a copy of the view, or share it with "rw".'
            )


class _WatchedExit:
    """Ctrl-C can skip an `__exit__`, by raising at its first line.

    But a `with` statement looks its `__exit__` up before it calls `__enter__`, and drops it however the statement ends.
    So each lookup gives a new object, and the engine ends a block whose object has gone.
    """

    def __init__(self, method: Callable[..., None]) -> None:
        self._method = method

    @graph_break
    def __get__(self, block: "Block | None", owner: object = None) -> Callable[..., None]:
        if block is None:
            return self._method
        bound = partial(self._method, block)
        block.next_exit = weakref.ref(bound)
        return bound


class Block:
    """Yields a tuple of views or, if `alone`, the one view. Entered by hand, it lasts until it is left or dropped."""

    __slots__ = ("__weakref__", "_alone", "_discard", "_hold", "_stream", "_targets", "_transfers", "next_exit")

    def __init__(
        self, transfers: Transfers, targets: Sequence[Target], discard: bool, stream: object, alone: bool
    ) -> None:
        self._transfers, self._targets = transfers, targets
        self._discard, self._stream, self._alone = discard, stream, alone
        self._hold: _Hold | None = None
        self.next_exit: Callable[[], object] = type(None)

    @graph_break
    def __enter__(self) -> Any:
        if not self._targets:
            return ()
        transfers = self._transfers
        # No variable may name the `__exit__`, or a traceback would keep it alive.
        hold = _Hold(transfers, self._targets, self.next_exit() or self)
        views = transfers.engine.call(hold.begin, self._discard, self._stream)
        self._hold = hold
        return views[0] if self._alone else tuple(views)

    @_WatchedExit
    @graph_break
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        hold, self._hold = self._hold, None
        if hold is None or not hold.queue:
            return
        # After a failure, a discarded resource's memory may hold anything.
        hold.stores = error is None or not self._discard
        try:
            self._transfers.engine.call(hold.end)
        except InteropError as failure:
            if error is None:
                raise
            # This is `add_note`, which Python 3.10 lacks.
            vars(error).setdefault("__notes__", []).append(f"Handing the resources back also failed: {failure}")
