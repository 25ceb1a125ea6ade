"""Waiting with a deadline, for drivers whose own waits have none."""

import os
import sys
import time
from collections.abc import Callable
from typing import Protocol

from gfxbridge._core.errors import DeadlineError

DEFAULT_TIMEOUT = 60.0

# A sleep overshoots by about 60 µs, which would dominate a GPU hand-off.
_SPIN_SECONDS = 1e-3
# No nap is shorter on Windows. Until one may be that long, only give up the processor.
_SHORTEST_NAP = 1e-3 if sys.platform == "win32" else 0.0


class Fence(Protocol):
    """A point in one side's work."""

    def wait(self) -> None:
        """Wait on the host, with a deadline, until the work before it is done."""


def deadline_error(what: str, timeout: float) -> DeadlineError:
    return DeadlineError(
        f"{what} did not finish within {timeout:g} s. "
        "If the work really takes that long, pass a larger timeout= to connect()."
    )


def wait_until(done: Callable[[], bool], what: str, timeout: float, spin: float = _SPIN_SECONDS) -> None:
    """Poll `done`, first in a tight loop, then with naps that add at most about 3% to the wait."""
    start = time.perf_counter()
    while not done():
        waited = time.perf_counter() - start
        if waited > timeout:
            raise deadline_error(what, timeout)
        if waited > spin:
            nap = min(waited / 32, 2e-3)
            time.sleep(nap if nap >= _SHORTEST_NAP else 0)
        elif sys.platform != "win32":
            # A CPU driver's own threads may need this core.
            os.sched_yield()
