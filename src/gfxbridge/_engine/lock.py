"""One call at a time, with clean-ups that may arrive from any thread, a finalizer or a signal handler."""

import threading
from collections import deque
from collections.abc import Callable

from gfxbridge._core.errors import OwnershipError
from gfxbridge._core.graphics import Graphics
from gfxbridge._engine.process import require_unforked


class CallLock:
    """`with lock:` is one call. A clean-up that meets a call runs as that call ends."""

    def __init__(self, graphics: Graphics) -> None:
        self._graphics = graphics
        # A finalizer or a signal handler can interrupt the thread that holds it, which is then `busy`.
        self._lock = threading.RLock()
        self._clean_ups: deque[Callable[[], None]] = deque()
        self.busy = self.closed = self.forked = False

    def require_open(self) -> None:
        if self.forked:
            require_unforked()
        if self.closed:
            raise OwnershipError("The bridge is closed. Call connect() again.")

    def __enter__(self) -> None:
        if self.forked:
            require_unforked()
        self._lock.acquire()
        if self.busy or self.closed:
            self._lock.release()
            self.require_open()
            raise OwnershipError(
                "The bridge was called in the middle of another of its calls, as by a signal handler "
                "or a __del__. Only close() may be called there."
            )
        self.busy = True

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.busy = False
        self._lock.release()
        if self._clean_ups:
            self._run_clean_ups(wait=False)
        if kind and issubclass(kind, Exception) and not (self.closed or self._graphics.is_current()):
            # A lost context denies that its objects exist, which is not the cause to report.
            self._graphics.require_current()

    def clean_up(self, action: Callable[[], None], *, wait: bool) -> None:
        """Run `action` alone. Without `wait`, another thread's call is left to run it."""
        self._clean_ups.append(action)
        self._run_clean_ups(wait=wait)

    def _run_clean_ups(self, *, wait: bool) -> None:
        while self._clean_ups and not self.forked and self._lock.acquire(blocking=wait):
            if self.busy:
                self._lock.release()
                return
            try:
                self.busy = True
                while self._clean_ups:
                    self._clean_ups.popleft()()
            finally:
                self.busy = False
                self._lock.release()
