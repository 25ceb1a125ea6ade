"""Running a probe in a child process, so that a driver's crash or hang ends only that probe."""

import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, TypeVar

from gfxbridge._core.backend import Progress

T = TypeVar("T")
Probe = Callable[[], Iterable[T | Progress]]

PATIENCE_SECONDS = 40.0  # from one thing that a probe yields to the next
_START_SECONDS = 300.0  # for Python's imports, whose slowness is no driver's fault
AT_ONCE = min(4, os.cpu_count() or 1)  # Each may hold contexts on a GPU.
_POLL_SECONDS = 0.02
_LAST_CHARACTERS = 300
# `-c` puts the current folder first on the path, where a user's file could hide one of our imports.
_SERVE = f"import sys; sys.path = [*filter(None, sys.path)]; import {__name__} as child; child.serve()"
_SIGNALS = {each.value: each.name for each in signal.Signals}


@dataclass
class Outcome(Generic[T]):
    results: list[T]  # those that came before any failure
    failure: str | None  # as in "crashed (SIGSEGV) while connecting"
    has_hung: bool = False


def isolated(probe: Probe[T], variables: Mapping[str, str]) -> Outcome[T]:
    """Run `probe`, which must pickle, with `variables` added to the environment."""
    return side_by_side([probe], variables)[0]


def side_by_side(probes: Sequence[Probe[T]], variables: Mapping[str, str]) -> list[Outcome[T]]:
    """Likewise, several at a time. Most of a probe's time goes on starting Python and the drivers."""
    environment = {**os.environ, **variables, "PYTHONPATH": os.pathsep.join(sys.path)}
    children: list[_Child] = []
    running: list[_Child] = []
    with TemporaryDirectory(prefix="gfxbridge-", ignore_cleanup_errors=True) as folder:
        try:
            while running or len(children) < len(probes):
                while len(running) < AT_ONCE and (index := len(children)) < len(probes):
                    children.append(_Child(probes[index], environment, Path(folder, str(index))))
                    running.append(children[-1])
                time.sleep(_POLL_SECONDS)
                running = [child for child in running if child.goes_on()]
        finally:
            for child in running:
                child.end()
        return [child.outcome() for child in children]


class _Child:
    def __init__(self, probe: Probe[Any], environment: dict[str, str], stem: Path) -> None:
        # Results go through a file of their own, since drivers print.
        request, self._results, self._printed = map(stem.with_suffix, (".request", ".results", ".printed"))
        request.write_bytes(pickle.dumps(probe))
        self._results.touch()
        command = [sys.executable, "-c", _SERVE, str(self._results)]
        with request.open("rb") as source, self._printed.open("wb") as output:
            self._process = subprocess.Popen(command, env=environment, stdin=source, stdout=output, stderr=output)
        self._status: int | None = None
        self._size, self._since = 0, time.monotonic()

    def goes_on(self) -> bool:
        """False once it has exited. One whose results have stopped growing is ended, and has no status."""
        self._status = self._process.poll()
        if (size := self._results.stat().st_size) > self._size:
            self._size, self._since = size, time.monotonic()
        if self._status is None and time.monotonic() - self._since < (PATIENCE_SECONDS if size else _START_SECONDS):
            return True
        self.end()
        return False

    def end(self) -> None:
        self._process.kill()
        # A process that is stuck inside a kernel driver cannot be killed.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)

    def outcome(self) -> Outcome[Any]:
        items = list(_unpickled(self._results))
        finished = bool(items) and items[-1] is None
        found = [item for item in items if not isinstance(item, Progress | None)]
        if finished and self._status == 0:
            return Outcome(found, None)
        steps = ["starting Python", *(item.doing for item in items if isinstance(item, Progress))]
        failure = f"{_ending(self._status)} while {'exiting' if finished else steps[-1]}"
        if last_words := " ".join(self._printed.read_text(errors="replace").split())[-_LAST_CHARACTERS:]:
            failure += f', after printing "{last_words}"'
        return Outcome(found, failure, has_hung=self._status is None)


def _unpickled(path: Path) -> Iterator[Any]:
    with path.open("rb") as file, suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(file)


def _ending(status: int | None) -> str:
    if status is None:
        return f"gave no answer for {PATIENCE_SECONDS:.0f} seconds"
    if status < 0:
        return f"crashed ({_SIGNALS.get(-status, f'signal {-status}')})"
    # Windows ends a process that crashed with the exception's code.
    return f"crashed ({status:#x})" if status > 255 else f"ended the process (status {status})"


def serve() -> None:
    """The child's side. None marks the end of the results."""
    with open(sys.argv[1], "wb", buffering=0) as results:
        try:
            probe = pickle.load(sys.stdin.buffer)
            results.write(pickle.dumps(Progress("starting")))
            for item in probe():
                results.write(pickle.dumps(item))
        except Exception as error:
            # On Windows, ctypes turns a driver's access violation into an exception.
            sys.exit(f"{type(error).__name__}: {error}")
        results.write(pickle.dumps(None))
