"""Links that change hands together, with everything that can be worked out ahead of the first frame."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from gfxbridge._core.compute import Queue
from gfxbridge._core.errors import InteropError
from gfxbridge._routes.base import BaseRoute, Handoff, Link

Links = tuple[Link, ...]
# For each link, whether kernels use its memory as an image; None for what each one asked for.
Forms = tuple[bool, ...] | None

# A program may combine its resources in endless ways, so the oldest batches make room.
_SPARE_BATCHES, _BATCHES_FOR_EACH_LINK = 256, 8


class Batch:
    """`on_use` hears of each link that is about to be handed over, as against one that only graphics works on."""

    def __init__(self, links: Links, forms: Forms, on_use: Callable[[Link], None]) -> None:
        self.links, self.forms, self._on_use = links, forms, on_use
        self.roots = tuple(dict.fromkeys([link.root for link in links]))
        # True only if graphics can be called and no resource has changed. If not, the slow checks say why.
        self.is_ready = self._quick_check(lent=False)

    @cached_property
    def is_still_ready(self) -> Callable[[], bool]:
        return self._quick_check(lent=True)

    def _quick_check(self, *, lent: bool) -> Callable[[], bool]:
        resources = [link.resource for link in self.links]
        return self.links[0].route.graphics.quick_check(resources, lent=lent) or (lambda: False)

    @cached_property
    def handoff(self) -> Handoff:
        links = self.links
        positions: dict[BaseRoute[Any], list[int]] = {}
        for position, link in enumerate(links):
            self._on_use(link)
            link.reserve()
            positions.setdefault(link.route, []).append(position)
        groups = [(route.handoff([links[n] for n in members]), members) for route, members in positions.items()]
        forms = self.forms or [link.request.image for link in links]
        copied = {n: link for n, link in enumerate(links) if link.image_copy(forms[n])}
        flushes = [root.resource.flush for root in self.roots if root.resource.flush]
        return _Combined(groups, copied, flushes) if copied or flushes or len(groups) > 1 else groups[0][0]

    def recover(self, queue: Queue) -> None:
        if "handoff" in vars(self):
            self.handoff.recover(queue)

    def check_and_release(self, queue: Queue, store: tuple[bool, ...]) -> None:
        """Hand everything back, but store nothing into an object that changed while compute had it."""
        failure, sound = None, list(store)
        for position, link in enumerate(self.links):
            try:
                if store[position]:
                    link.check_held()
            except InteropError as error:
                failure, sound[position] = failure or error, False
        try:
            self.handoff.release(queue, tuple(sound))
            if failure:
                raise failure
        finally:
            del failure  # Its traceback holds this frame.


class Batches(dict[tuple[Links, Forms], Batch]):
    def __init__(self) -> None:
        self._of_link: dict[Link, set[Batch]] = {}

    def add(self, batch: Batch, open_links: int) -> Batch:
        if len(self) >= _SPARE_BATCHES + _BATCHES_FOR_EACH_LINK * open_links:
            self._drop(next(iter(self.values())))
        for link in batch.links:
            self._of_link.setdefault(link, set()).add(batch)
        self[batch.links, batch.forms] = batch
        return batch

    def forget(self, link: Link) -> None:
        for batch in self._of_link.pop(link, ()):
            self._drop(batch)

    def _drop(self, batch: Batch) -> None:
        self.pop((batch.links, batch.forms), None)
        for link in batch.links:
            self._of_link.get(link, set()).discard(batch)


class _Combined(Handoff):
    """Several routes' hand-offs, each with its links' positions, and the links that kernels use in their other form."""

    def __init__(
        self, groups: list[tuple[Handoff, list[int]]], copied: dict[int, Link], flushes: list[Callable[[], None]]
    ) -> None:
        self._groups, self._copied, self._flushes = groups, copied, flushes

    def acquire(self, queue: Queue, load: bool, one_way: bool) -> None:
        for flush in self._flushes:
            flush()
        for handoff, _ in self._groups:
            handoff.acquire(queue, load, one_way)
        for link in self._copied.values():
            copy = link.unkept_image_copy()
            if load:
                copy.load(queue)

    def release(self, queue: Queue, store: tuple[bool, ...]) -> None:
        for position, link in self._copied.items():
            if store[position]:
                link.image_copies[0].store(queue)
        for handoff, members in self._groups:
            handoff.release(queue, tuple([store[n] for n in members]))

    def recover(self, queue: Queue) -> None:
        with ExitStack() as each:
            for handoff, _ in self._groups:
                each.callback(handoff.recover, queue)
