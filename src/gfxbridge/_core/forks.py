"""Finding out that this process was forked, perhaps before we were imported."""

import sys
from contextlib import suppress
from pathlib import Path

from gfxbridge._core.errors import ContextError

_PF_FORKNOEXEC = 0x40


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
