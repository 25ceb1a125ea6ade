"""Running a probe in a child process, so that a driver's crash or hang ends only that probe."""

import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, TypeVar

from gfxbridge._core.backend import Step

T = TypeVar("T")

PATIENCE_SECONDS = 40.0  # from one thing that a probe yields to the next
_START_SECONDS = 300.0  # for Python's imports, whose slowness is no driver's fault
_LAST_CHARACTERS = 300
_SIGNALS = {each.value: each.name for each in signal.Signals}


@dataclass
class Outcome(Generic[T]):
    results: list[T]  # those that came before any failure
    failure: str | None  # as in "crashed (SIGSEGV) while connecting"


def isolated(probe: Callable[[], Iterable[T | Step]], variables: Mapping[str, str]) -> Outcome[T]:
    """Run `probe`, which must pickle, with `variables` added to the environment."""
    environment = {**os.environ, **variables, "PYTHONPATH": os.pathsep.join(sys.path)}
    # Results go through a file of their own, since drivers print.
    with TemporaryDirectory(prefix="gfxbridge-", ignore_cleanup_errors=True) as folder:
        results, printed = Path(folder, "results"), Path(folder, "printed")
        results.touch()
        with printed.open("wb") as output:
            command = [sys.executable, "-P", "-c", f"import {__name__} as child; child.serve()", str(results)]
            status = _run(command, environment, pickle.dumps(probe), output.fileno(), results)
        items = list(_unpickled(results))
        last_words = " ".join(printed.read_text(errors="replace").split())[-_LAST_CHARACTERS:]
    finished = bool(items) and items[-1] is None
    found = [item for item in items if not isinstance(item, Step | None)]
    if finished and status == 0:
        return Outcome(found, None)
    steps = ["starting Python", *(item.doing for item in items if isinstance(item, Step))]
    failure = f"{_ending(status)} while {'exiting' if finished else steps[-1]}"
    return Outcome(found, f'{failure}, after printing "{last_words}"' if last_words else failure)


def _run(command: list[str], environment: dict[str, str], request: bytes, output: int, results: Path) -> int | None:
    """The exit status, or None if `results` stopped growing first."""
    child = subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=output, stderr=output)
    try:
        assert child.stdin
        with suppress(OSError), child.stdin:
            child.stdin.write(request)
        size, since = 0, time.monotonic()
        while time.monotonic() - since < (PATIENCE_SECONDS if size else _START_SECONDS):
            with suppress(subprocess.TimeoutExpired):
                return child.wait(1)
            if (grown := results.stat().st_size) > size:
                size, since = grown, time.monotonic()
        return None
    finally:
        child.kill()
        # A process that is stuck inside a kernel driver cannot be killed.
        with suppress(subprocess.TimeoutExpired):
            child.wait(5)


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
            results.write(pickle.dumps(Step("starting")))
            for item in probe():
                results.write(pickle.dumps(item))
        except Exception as error:
            # On Windows, ctypes turns a driver's access violation into an exception.
            sys.exit(f"{type(error).__name__}: {error}")
        results.write(pickle.dumps(None))
