"""A viewer's threads, and closing what it owns when it is collected or the program ends."""

import threading
import time
import weakref
from collections.abc import Callable

_dropped: list[tuple[threading.Thread, Callable[[], None]]] = []


def close_with(viewer: object, close: Callable[[], None], *, is_tied_to_thread: bool) -> None:
    """Call `close`, which must not refer to `viewer`, once `viewer` is gone."""
    weakref.finalize(viewer, _drop, threading.current_thread(), close, is_tied_to_thread)


def _drop(owner: threading.Thread, close: Callable[[], None], is_tied_to_thread: bool) -> None:
    main = threading.main_thread()
    # At exit, a daemon thread that owns it will not come round again.
    _dropped.append((owner if is_tied_to_thread or main.is_alive() else main, close))
    close_dropped()


def close_dropped() -> None:
    """A finalizer may run on any thread, even one that `close` waits for. It then leaves the work to the owner."""
    for entry in _dropped[:]:
        owner, close = entry
        if owner is threading.current_thread() or not owner.is_alive():
            try:
                _dropped.remove(entry)
            except ValueError:  # Another call has taken it.
                continue
            close()


class Worker:
    """A background thread. It is a daemon, so that the program's end closes the viewer and does not wait for it."""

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
