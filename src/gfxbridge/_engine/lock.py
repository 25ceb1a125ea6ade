"""One call at a time, with clean-ups that may arrive from any thread, a finalizer or a signal handler.

A signal handler can raise on entry to any function, after any call, and where a loop turns. So the lock is taken by a
`with` that runs no Python, and `busy` changes only where none of those can come between it and its `try`.
"""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from gfxbridge._core.errors import ArgumentError, OwnershipError
from gfxbridge._core.graphics import Graphics
from gfxbridge._engine.process import require_unforked

T = TypeVar("T")


class CallLock:
    """A clean-up that meets a call runs as that call ends. `recover` runs after a call that raises."""

    def __init__(self, graphics: Graphics, recover: Callable[[], None]) -> None:
        self._graphics, self._recover = graphics, recover
        # A finalizer or a signal handler can interrupt the thread that holds it, which is then `busy`.
        self._lock = threading.RLock()
        self._clean_ups: deque[Callable[[], None]] = deque()
        self.busy = self.closed = self.forked = False

    def require_open(self) -> None:
        if self.forked:
            require_unforked()
        if self.closed:
            raise OwnershipError("The bridge is closed. Call connect() again.")

    def call(self, work: Callable[..., T], *arguments: Any) -> T:
        if self.forked:
            require_unforked()
        try:
            with self._lock:
                if self.busy or self.closed:
                    self.require_open()
                    raise OwnershipError(
                        "The bridge was called in the middle of another of its calls, as by a signal handler "
                        "or a __del__. Only close() may be called there."
                    )
                try:
                    self.busy = True
                    return work(*arguments)
                except BaseException as error:
                    self._recover()
                    is_misuse = isinstance(error, ArgumentError | OwnershipError)
                    if isinstance(error, Exception) and not (is_misuse or self._graphics.is_current()):
                        # A lost context denies that its objects exist, which is not the cause to report.
                        self._graphics.require_current()
                    raise
                finally:
                    self.busy = False
        finally:
            if self._clean_ups:
                self._run_clean_ups(wait=False)

    def clean_up(self, action: Callable[[], None], *, wait: bool) -> None:
        """Run `action` alone. Without `wait`, another thread's call is left to run it."""
        self._clean_ups.append(action)
        self._run_clean_ups(wait=wait)

    def _run_clean_ups(self, *, wait: bool) -> None:
        while self._clean_ups and not self.forked:
            try:
                if not self._lock.acquire(wait) or self.busy:
                    return
                try:
                    self.busy = True
                    while self._clean_ups:
                        self._clean_ups.popleft()()
                except BaseException:
                    self._recover()
                    raise
                finally:
                    self.busy = False
            finally:
                try:  # noqa: SIM105, since entering `suppress` could be interrupted
                    self._lock.release()
                except RuntimeError:
                    pass  # It was not taken.
