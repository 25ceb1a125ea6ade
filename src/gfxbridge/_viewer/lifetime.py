"""Closing what a viewer owns when the viewer is collected, or the program ends."""

import threading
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
