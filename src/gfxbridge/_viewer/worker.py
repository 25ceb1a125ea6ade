"""A background thread that Ctrl-C on the caller's thread cannot confuse."""

import threading
import time
from collections.abc import Callable


class Worker:
    """It is a daemon, so that the program's end closes the viewer and does not wait for it."""

    def __init__(self, name: str, work: Callable[[], None]) -> None:
        self.is_done = False
        self.error: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=(work,), name=f"gfxbridge viewer's {name}", daemon=True)
        self._thread.start()

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self.error = error
        finally:
            self.is_done = True

    def join(self, seconds: float) -> bool:
        """Before Python 3.13, a thread whose own `join` is interrupted passes for finished."""
        deadline = time.monotonic() + seconds
        while not self.is_done and time.monotonic() < deadline:
            time.sleep(0.002)
        if self.is_done:
            self._thread.join()
        return self.is_done
