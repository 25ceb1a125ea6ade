"""Resources that change hands together."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from gfxbridge._core.compute import Queue
from gfxbridge._core.errors import InteropError, OwnershipError
from gfxbridge._routes.base import Handoff, Transport
from gfxbridge._routes.link import Link


class Batch:
    """The ownership rules, with everything that can be worked out ahead of the first frame.

    `images` says for each link whether kernels will want an image or linear memory.
    """

    def __init__(self, links: Sequence[Link], images: Sequence[bool]) -> None:
        for position, link in enumerate(links):
            if link in links[:position]:
                raise OwnershipError(f"{link.description.label} is in the batch twice. List it once.")
        self.links = links
        self._unchanged = links[0].transport.graphics.quick_check([link.resource for link in links]) if links else None
        self._writes = any(link.writable for link in links)
        self._mirrors = [
            (position, mirror)
            for position, (link, image) in enumerate(zip(links, images, strict=True))
            if (mirror := link.mirror(image))
        ]
        positions: dict[Transport[Any], list[int]] = {}
        for position, link in enumerate(links):
            positions.setdefault(link.transport, []).append(position)
        self._groups: list[tuple[Handoff, list[int]]] = [
            (transport.handoff([links[position].passage for position in members]), members)
            for transport, members in positions.items()
        ]

    def acquire(self, queue: Queue, load: bool) -> None:
        checked = self._unchanged and self._unchanged()
        for link in self.links:
            if link.held or link.closing:
                raise unavailable(link)
            if not checked:
                link.resource.check()
        entered = 0
        try:
            for handoff, _ in self._groups:
                handoff.acquire(queue, load)
                entered += 1
            if load:
                for _, mirror in self._mirrors:
                    mirror.fill(queue)
            for link in self.links:
                link.held = True
        except BaseException:
            for link in self.links:
                link.held = False
            for handoff, members in self._groups[:entered]:
                with suppress(InteropError):
                    handoff.release(queue, [False] * len(members))
            raise

    def release(self, queue: Queue, store: bool) -> None:
        """Hand everything back, whatever fails on the way; then raise the first failure."""
        for link in self.links:
            if not link.held:
                raise OwnershipError(f"{link.description.label} is not acquired. Acquire it first.")
        failures: list[BaseException] = []
        wanted = []
        checked = store and self._unchanged and self._writes and self._unchanged()
        for link in self.links:
            link.held = False
            keep = store and link.writable
            if keep and not checked:
                try:
                    link.passage.check_held()
                except BaseException as failure:
                    failures.append(failure)
                    keep = False
            wanted.append(keep)
        for position, mirror in self._mirrors:
            if wanted[position]:
                try:
                    mirror.drain(queue)
                except BaseException as failure:
                    failures.append(failure)
                    wanted[position] = False
        for handoff, members in self._groups:
            try:
                handoff.release(queue, wanted if len(members) == len(wanted) else [wanted[i] for i in members])
            except BaseException as failure:
                failures.append(failure)
        if failures:
            try:
                raise failures[0]
            finally:
                failures.clear()


def unavailable(link: Link) -> OwnershipError:
    label = link.description.label
    if link.closing:
        return OwnershipError(f"{label} is no longer shared: it or its bridge was closed. Share it again.")
    return OwnershipError(f"{label} is already acquired. Leave that `with` block first, or use its view.")
