"""The `with` block in which compute owns resources."""

from types import TracebackType
from typing import Any

from gfxbridge._api.linked_array import LinkedArray
from gfxbridge._compute.arrays import Arrays
from gfxbridge._core.errors import InteropError
from gfxbridge._engine.engine import Engine
from gfxbridge._engine.leases import Lease
from gfxbridge._integrations.torch_compile import graph_break
from gfxbridge._routes.base import Link


class Block:
    """Yields a tuple of views or, if `alone`, the one view. It keeps `owners`, whose collection would close them."""

    __slots__ = ("_alone", "_arrays", "_discard", "_engine", "_held", "_members", "_owners", "_queue", "_stream")

    def __init__(
        self,
        engine: Engine,
        arrays: Arrays[Any],
        members: list[LinkedArray],
        owners: object,
        discard: bool,
        stream: object,
        alone: bool,
    ) -> None:
        self._engine, self._arrays, self._members, self._owners = engine, arrays, members, owners
        self._discard, self._stream, self._alone = discard, stream, alone
        self._held: list[LinkedArray] = []

    @graph_break
    def __enter__(self) -> Any:
        arrays, members = self._arrays, self._members
        for member in members:
            member.check_alive()
            if not member.writable and (self._discard or member.link.request.access != "r"):
                raise member.not_writable()
        if not members:
            return ()
        self._engine.require_open()
        queue = arrays.begin(self._stream)
        try:
            links = tuple([member.link for member in members])
            self._engine.acquire(links, queue, load=not self._discard, recall=self._recall)
        except BaseException:
            arrays.end(queue)
            raise
        self._queue, self._held = queue, members
        try:
            arrays.opened(queue)
            views = [member.view.open(member.link.memory_as(member.link.request.image), queue) for member in members]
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
            error.add_note(f"Handing the resources back also failed: {failure}")

    def _recall(self, link: Link) -> None:
        if members := [member for member in self._held if member.link is link]:
            self._release(members, store=True)

    def _release(self, members: list[LinkedArray], store: bool) -> None:
        queue, stored = self._queue, tuple([store and member.writable for member in members])
        self._held = [] if members is self._held else [each for each in self._held if each not in members]
        try:
            try:
                for member in members:
                    member.view.revoke()
                self._arrays.closing(queue)
            finally:
                self._engine.release(Lease(tuple([member.link for member in members]), queue, stored))
        finally:
            if not self._held:
                self._arrays.end(queue)
