"""Finding out that this process was forked, perhaps before we were imported, and whether a driver still answers."""

import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from gfxbridge._core.errors import ContextError, DeadlineError

_PF_FORKNOEXEC = 0x40
_QUIET_SECONDS = 1.0
_SLICE_SECONDS = 0.01


def is_forked() -> bool:
    """Whether this process may have been forked, with no `exec` since."""
    if sys.platform == "win32":
        return False
    with suppress(OSError):
        if flags := int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]):
            return bool(flags & _PF_FORKNOEXEC)
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(multiprocessing and multiprocessing.parent_process())  # gVisor reports no flags.


def fork_cure(api: str) -> str:
    return f'Start the worker with the "spawn" method, or fork it before the first use of {api}.'


def forked_error(api: str) -> ContextError:
    return ContextError(
        f"This process was forked from one that had used {api}, and drivers do not survive a fork. {fork_cure(api)}"
    )


def run_watched(api: str, calls: Callable[[], object], timeout: float) -> None:
    """Make a forked process's first calls to a CPU's driver, and raise if they stall.

    A lock that another thread held at the fork stays locked, so any call may never return. They therefore run on a
    thread that can be left behind.
    """
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(calls())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="gfxbridge-fork-check", daemon=True).start()
    wait_for_driver(api, outcome.done, timeout)
    outcome.result()


def wait_for_driver(api: str, is_done: Callable[[], bool], timeout: float) -> None:
    """Raise if nothing is done while every other thread sleeps."""
    deadline, quiet = time.monotonic() + max(timeout, 2 * _QUIET_SECONDS), 0.0
    while not is_done():
        time.sleep(_SLICE_SECONDS)
        # Counted in slices, since a process that was stopped or starved has not seen the time between them.
        quiet = 0.0 if _is_another_thread_busy() else quiet + _SLICE_SECONDS
        if quiet > _QUIET_SECONDS:
            raise forked_error(api)
        if not quiet and time.monotonic() > deadline:
            raise DeadlineError(
                f"{api} ran no new command within the timeout, perhaps because of a fork. {fork_cure(api)}"
            )


def _is_another_thread_busy() -> bool:
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # The thread has ended.
            is_asleep = (task / "stat").read_bytes().rpartition(b")")[2].split()[0] == b"S"
            # PoCL's threads sleep while the linker runs, as their child.
            if int(task.name) != threading.get_native_id() and (not is_asleep or (task / "children").read_bytes()):
                return True
    return False
