"""The `with` block in which compute owns resources."""

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from types import TracebackType
from typing import Any

from gfxbridge._api.linked_array import LinkedArray
from gfxbridge._api.placement import Target, arrays_of
from gfxbridge._api.transfer import Transfers
from gfxbridge._core.conversion import packed
from gfxbridge._core.errors import InteropError, OwnershipError
from gfxbridge._engine.leases import Lease
from gfxbridge._integrations.torch_compile import graph_break
from gfxbridge._routes.base import Link


class _Hold:
    """One pass through a block, as the engine's `Holder`. Both of its ends run inside the engine's call."""

    __slots__ = ("_arrays", "_engine", "_has_ended", "_queue", "_views", "exit", "members", "stores", "targets")

    def __init__(self, transfers: Transfers, targets: Sequence[Target], exit_: object) -> None:
        self._engine, self._arrays, self.targets = transfers.engine, transfers.arrays, targets
        self.exit: Callable[[], object] | None = weakref.ref(exit_, self._engine.settle_soon)
        self.members: list[LinkedArray] = []
        self._views: dict[LinkedArray, list[Any]] = {}  # Read-only parts may come twice.
        self._queue: Any = None
        self.stores = self._has_ended = False

    def is_over(self) -> bool:
        return self._has_ended or not (self.exit and self.exit())

    @property
    def is_open(self) -> bool:
        return self._queue is not None

    def begin(self, transfers: Transfers, discard: bool, stream: object) -> list[Any]:
        engine, arrays, load = self._engine, self._arrays, not discard
        members = arrays_of(self.targets, exclusive=True)
        for member in members:
            engine.require_usable(member.link)
            member.check_alive()
            if not member.writable and (discard or member.link.request.access != "r"):
                raise member.not_writable()
            load = load or member.shares_memory
        if len(members) > 1 or engine.holders:
            transfers.twins.require_apart(members)
        self.members = members
        try:
            self._queue = queue = arrays.begin(stream, gives_arrays=True)
            if links := _links_of(members):
                engine.hand_over(links, queue, self, load=load)
            views = [self._open(member, discard) for member in members]
            arrays.opened(queue)
        except BaseException:
            self._has_ended = True
            if not self._held():  # The engine ends it otherwise, once it has put back what the exception left.
                self.end()
            raise
        return views

    def _open(self, member: LinkedArray, discard: bool) -> Any:
        queue = self._queue
        if member.is_empty:
            return self._arrays.empty(packed(member.stored.element, member.shape), member.dtype, queue)[0]
        if member.packing and not discard:
            member.packing.copy(member.link.memory, queue, packs=True)
        view = member.view.open(member.memory(member.link.request.image, queue), queue)
        self._views.setdefault(member, []).append(view)
        return view

    def end(self, root: Link | None = None) -> None:
        # What fails once is not stored by a second attempt.
        stores, self.stores = self.stores or bool(root), False
        self._has_ended = self._has_ended or not root
        try:
            if members := [each for each in self._held() if root in (None, each.link.root)]:
                self._give_back(members, stores)
        finally:
            if self._queue and not self._held():
                self._arrays.end(self._queue)
                self._queue = None

    def _held(self) -> list[LinkedArray]:
        holders = self._engine.holders
        return [each for each in self.members if holders.get(each.link.root) is self and not each.is_empty]

    def _give_back(self, members: list[LinkedArray], stores: bool) -> None:
        queue, stored, is_reachable, misused = self._queue, set(), False, None
        try:
            for member in members:
                link, views = member.link, self._views.pop(member, ())
                while views:
                    if not member.writable and link.is_alias and member.view.was_written(views[-1]):
                        misused = member
                    is_reachable |= member.view.expire(views.pop()) and stores and member.writable and link.stores_later
                if link.memory.keeper():
                    link.outlive_block()
            self._arrays.closing(queue)
            for member in members if stores else ():
                if member.writable:
                    if member.packing:
                        member.packing.copy(member.link.memory, queue, packs=False)
                    stored.add(member.link)
        finally:
            links = _links_of(members)
            self._engine.take_back(Lease(links, queue, tuple(map(stored.__contains__, links))))
        if is_reachable:
            # A write through what the program kept would otherwise overtake the copy into the resource.
            self._engine.graphics.finish()
        for member in members if stores else ():
            if member.writable:
                member.announce_write()
        if misused:
            raise OwnershipError(
                f'{misused.label} is shared with access="r", but its view was written to, which changed the buffer. '
                'Work on a copy of the view, or share it with "rw".'
            )


def _links_of(members: Sequence[LinkedArray]) -> tuple[Link, ...]:
    """Parts may have a link in common."""
    return tuple({member.link: None for member in members if not member.is_empty})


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
        views = transfers.engine.call(hold.begin, transfers, self._discard, self._stream)
        self._hold = hold
        return views[0] if self._alone else tuple(views)

    @_WatchedExit
    @graph_break
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        hold, self._hold = self._hold, None
        if hold is None or not hold.is_open:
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
