"""Links that change hands together, with everything that can be worked out ahead of the first frame."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from gfxbridge._core.compute import ImageCopy, Queue
from gfxbridge._core.errors import InteropError
from gfxbridge._routes.base import BaseRoute, Handoff, Link


class Batch:
    """`images` says for each link whether kernels will want an image or linear memory."""

    def __init__(self, links: Sequence[Link], images: Sequence[bool]) -> None:
        self.links = links
        self.roots = tuple(dict.fromkeys([link.root for link in links]))
        graphics, resources = links[0].route.graphics, [root.resource for root in self.roots]
        # True only if graphics can be called and no resource has changed. If not, the slow checks say why.
        self.is_ready = graphics.quick_check(resources, lent=False) or _never
        self.is_still_ready = graphics.quick_check(resources, lent=True) or _never
        for link in links:
            link.reserve()
        positions: dict[BaseRoute[Any], list[int]] = {}
        for position, link in enumerate(links):
            positions.setdefault(link.route, []).append(position)
        groups = [(route.handoff([links[n] for n in members]), members) for route, members in positions.items()]
        copies = {n: copy for n, link in enumerate(links) if (copy := link.image_copy(images[n]))}
        flushes = [resource.flush for resource in resources if resource.flush]
        self.handoff = _Combined(groups, copies, flushes) if copies or flushes or len(groups) > 1 else groups[0][0]

    def check_and_release(self, queue: Queue, store: tuple[bool, ...]) -> None:
        """Hand everything back, but store nothing into an object that changed while compute had it."""
        with _first_failure() as succeeds:
            sound = [keep and succeeds(link.check_held) for link, keep in zip(self.links, store, strict=True)]
            succeeds(partial(self.handoff.release, queue, tuple(sound)))


def _never() -> bool:
    return False


class _Combined(Handoff):
    """Several routes' hand-offs, each with its links' positions, and the copies between images and linear memory."""

    def __init__(
        self,
        groups: list[tuple[Handoff, list[int]]],
        copies: dict[int, ImageCopy[Any]],
        flushes: list[Callable[[], None]],
    ) -> None:
        self._groups, self._copies, self._flushes = groups, copies, flushes

    def acquire(self, queue: Queue, load: bool, one_way: bool) -> None:
        for flush in self._flushes:
            flush()
        acquired = 0
        try:
            for handoff, _ in self._groups:
                handoff.acquire(queue, load, one_way)
                acquired += 1
            for copy in self._copies.values() if load else ():
                copy.load(queue)
        except BaseException:
            for handoff, members in self._groups[:acquired]:
                with suppress(InteropError):
                    handoff.release(queue, (False,) * len(members))
            raise

    def release(self, queue: Queue, store: tuple[bool, ...]) -> None:
        wanted = list(store)
        with _first_failure() as succeeds:
            for position, copy in self._copies.items():
                wanted[position] = store[position] and succeeds(partial(copy.store, queue))
            for handoff, members in self._groups:
                succeeds(partial(handoff.release, queue, tuple([wanted[n] for n in members])))


@contextmanager
def _first_failure() -> Iterator[Callable[[Callable[[], None]], bool]]:
    """Yields a function that tries one step. Whatever fails, every step is tried; then the first failure is raised."""
    failures: list[BaseException] = []

    def succeeds(step: Callable[[], None]) -> bool:
        try:
            step()
        except BaseException as failure:
            failures.append(failure)
            return False
        return True

    try:
        yield succeeds
        if failures:
            raise failures[0]
    finally:
        failures.clear()
