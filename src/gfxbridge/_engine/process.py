"""What a fork and the process's exit mean for open engines."""

import atexit
import os
from contextlib import suppress
from typing import Protocol

from gfxbridge._core.errors import InteropError
from gfxbridge._core.forks import forked_error


class _Engine(Protocol):
    def prepare_for_exit(self) -> None: ...

    def disown(self) -> None: ...


# Open engines stay referenced here: a driver may still be working in their memory.
open_engines: set[_Engine] = set()
never_freed: list[object] = []
_drivers_started_in: set[int] = set()


def register(engine: _Engine) -> None:
    open_engines.add(engine)
    note_driver_start()


def note_driver_start() -> None:
    _drivers_started_in.add(os.getpid())


def require_unforked() -> None:
    if _drivers_started_in - {os.getpid()}:
        raise forked_error("gfxbridge")


@atexit.register
def _prepare_for_exit() -> None:
    for engine in list(open_engines):
        with suppress(InteropError):
            engine.prepare_for_exit()


def _disown_engines() -> None:
    while open_engines:
        never_freed.append(engine := open_engines.pop())
        engine.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_engines)
