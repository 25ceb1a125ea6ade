"""Freeing links once compute has let go of them and its work is done."""

import logging
from contextlib import ExitStack
from typing import Any

from gfxbridge._core.compute import Compute
from gfxbridge._core.errors import DeadlineError, InteropError, OutOfMemoryError, OwnershipError
from gfxbridge._engine.process import never_freed
from gfxbridge._routes.base import Link

_log = logging.getLogger("gfxbridge")


class OpenLinks:
    """A link is `usable` until it is asked to close, and then `closing` until it can be freed."""

    def __init__(self, compute: Compute[Any]) -> None:
        self._compute = compute
        self.usable: set[Link] = set()
        self.closing: set[Link] = set()

    def require_usable(self, link: Link) -> None:
        if link.root not in self.usable:
            label = link.description.label
            raise OwnershipError(f"{label} is no longer shared: it or its bridge was closed. Share it again.")

    def start_closing(self, link: Link) -> None:
        if link in self.usable:
            self.closing.add(link)
            self.usable.discard(link)

    def free(self, links: list[Link]) -> bool:
        """Whether compute came to rest. If not, a leak is better than a kernel's write to freed memory."""
        for link in links:
            link.prepare_to_close()
        is_idle = self.wait_for_compute()
        self.closing.difference_update(links)
        if not is_idle:
            never_freed.extend(links)
            return False
        with ExitStack() as closing:  # Closing one may wait, and a Ctrl-C there must not leak the rest.
            for link in reversed(links):
                closing.callback(link.close)
        return True

    def wait_for_compute(self) -> bool:
        try:
            try:
                self._compute.finish()
            except OutOfMemoryError:
                # It may be the wait itself that failed, with the work still running.
                self._compute.finish()
        except (DeadlineError, OutOfMemoryError) as error:
            _log.warning("Shared memory was not freed, because a kernel may still use it: %s", error)
            return False
        except InteropError as error:
            _log.debug("Compute work failed before close: %s", error)
        return True
