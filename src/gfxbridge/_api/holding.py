"""The `with` block in which compute owns resources."""

from collections.abc import Sequence
from types import TracebackType
from typing import Any

from gfxbridge._api.member import Member
from gfxbridge._compute.arrays import Arrays
from gfxbridge._core.errors import ArgumentError, InteropError, OwnershipError
from gfxbridge._routes.engine import Engine


class Session:
    """A bridge's engine and arrays, and the blocks that are open on them."""

    def __init__(self, engine: Engine, arrays: Arrays[Any]) -> None:
        self.engine = engine
        self.arrays = arrays
        self.holds: list[Hold] = []

    def close(self, member: Member | None) -> None:
        """Close one member, or with None the whole engine. What is still held is handed back first."""
        engine = self.engine
        if engine.closed or engine.forked:
            return
        try:
            # On another thread, closing completes when the block ends.
            for hold in list(self.holds) if self.holds and not engine.busy and engine.graphics.is_current() else ():
                hold.end_early(member)
        finally:
            if member is None:
                engine.close()
            else:
                engine.close_link(member.link)


class Hold:
    __slots__ = ("_alone", "_discard", "_held", "_links", "_members", "_owners", "_queue", "_session", "_stream")

    def __init__(
        self,
        session: Session,
        members: list[Member],
        owners: object,
        discard: bool,
        stream: object,
        *,
        alone: bool,
    ) -> None:
        self._session = session
        self._members = members
        self._owners = owners  # Collecting them would close the members.
        self._discard = discard
        self._stream = stream
        self._alone = alone
        self._held: list[Member] = []

    def __enter__(self) -> Any:
        session, members = self._session, self._members
        for member in members:
            member.check_alive()
            if not member.link.writable and (self._discard or member.link.request.access != "r"):
                raise not_writable(member)
        if not members:
            return ()
        engine = session.engine
        if engine.closed or engine.forked:
            engine.require_usable()
        self._links = links = [member.link for member in members]
        queue = session.arrays.begin(self._stream)
        try:
            engine.acquire(links, queue, load=not self._discard)
        except BaseException:
            session.arrays.end(queue)
            raise
        self._queue, self._held = queue, members
        try:
            session.holds.append(self)
            session.arrays.opened(queue)
            if self._alone:
                return members[0].view.open(members[0].link.memory, queue)
            return tuple([member.view.open(member.link.memory, queue) for member in members])
        except BaseException:
            self._release(members, store=False)
            raise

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

    def end_early(self, member: Member | None) -> None:
        if member is None or member in self._held:
            self._release(self._held if member is None else [member], store=True)

    def _release(self, members: Sequence[Member], store: bool) -> None:
        session, queue = self._session, self._queue
        links = self._links if members is self._members else [member.link for member in members]
        try:
            try:
                for member in members:
                    member.view.revoke()
                session.arrays.closing(queue)
            finally:
                session.engine.release(links, queue, store=store)
        except BaseException:
            session.engine.strand(links, queue, store=store)
            raise
        finally:
            self._held = [] if members is self._held else [m for m in self._held if m not in members]
            if not self._held:
                session.holds.remove(self)
                session.arrays.end(queue)


def not_writable(member: Member) -> InteropError:
    if why := member.link.description.read_only:
        return ArgumentError(f'{member.label} is {why}, so it can only be read. Use read(), or access="r".')
    return OwnershipError(f'{member.label} is shared with access="r". Share it with "w" or "rw" to write it.')
