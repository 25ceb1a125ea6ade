"""Finding out that a GL driver was started before this process was forked, perhaps before we were imported.

llvmpipe draws on threads that it starts once for each display. A forked child has the display but not the threads,
so it can make a context and issue commands, and then waits for ever for the first result. A child of NVIDIA's driver
talks to the GPU through its parent's open files. It may even draw, but the parent's pictures then come out black.
"""

import ctypes
import os
import re
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from gfxbridge._core.errors import ContextError, DeadlineError
from gfxbridge._core.forks import forked_error, is_forked, run_watched
from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._ffi import I32, PTR, TEXT, U32, U64, Functions, Resolver, Signatures

_SIGNATURES: Signatures = {
    "glGetString": (TEXT, U32),
    "glGenQueries": (None, I32, PTR),
    "glDeleteQueries": (None, I32, PTR),
    "glQueryCounter": (None, U32, U32),
    "glFenceSync": (PTR, U32, U32),
    "glClientWaitSync": (U32, PTR, U32, U64),
    "glDeleteSync": (None, PTR),
}
_RENDERER, _TIMESTAMP, _COMMANDS_COMPLETE, _FLUSH_COMMANDS, _TIMEOUT_EXPIRED = 0x1F01, 0x8E28, 0x9117, 1, 0x911B
_PATIENCE_NANOSECONDS = 10**9

_DEVICES = ("/dev/nvidia", "/dev/dri/")
_DRIVER_MAPPING = re.compile(rb"^\w+-.*(?:libnvidia-e?glcore|libgallium|_dri\.so)", re.MULTILINE)

_driver_works_in: dict[int, bool] = {}


def refuse_if_inherited() -> None:
    """Raise if this process has the files through which its parent's driver reaches a GPU, or its driver has failed."""
    if _has_parent_s_gpu(os.getpid()) or _driver_works_in.get(os.getpid()) is False:
        raise forked_error("GL")


def require_own_driver(resolve: Resolver) -> None:
    """Raise if the driver of the current context was started before a fork. The context must then be left alone."""
    refuse_if_inherited()
    if os.getpid() not in _driver_works_in:
        _driver_works_in[os.getpid()] = not (is_forked() and _has_lost_its_threads(Functions(_SIGNATURES, resolve)))
        refuse_if_inherited()


def try_software_driver(first_calls: Callable[[], None]) -> None:
    """If this raises, the context must be left alone. Making one current takes the lock under which llvmpipe draws."""
    if sys.platform == "linux" and is_forked() and os.getpid() not in _driver_works_in:
        try:
            run_watched("GL", first_calls, DEFAULT_TIMEOUT)
        except (ContextError, DeadlineError):
            _driver_works_in[os.getpid()] = False
            raise


@cache
def _has_parent_s_gpu(process: int) -> bool:
    if not is_forked():
        return False
    ours, theirs = Path("/proc", str(process)), Path("/proc", str(os.getppid()))
    try:
        # CUDA opens the same devices, and a child's GL is none the worse for that.
        drivers = [set(_DRIVER_MAPPING.findall((each / "maps").read_bytes())) for each in (ours, theirs)]
        return bool(drivers[0] & drivers[1]) and any(_is_one_device(ours, theirs, fd) for fd in os.listdir(ours / "fd"))
    except OSError:  # The parent has ended, or is another user's.
        return False


def _is_one_device(ours: Path, theirs: Path, descriptor: str) -> bool:
    """Both may have opened a device since the fork. Only if it is one open file does a lock on ours show on theirs."""
    if sys.platform == "linux":
        import fcntl

        def lock(kind: int) -> None:
            with suppress(OSError):  # gVisor has no such locks, so there the number and the path decide.
                fcntl.fcntl(int(descriptor), fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", kind, 0, byte, 1, 0))

        # Sibling workers lock bytes that are not adjacent, which the kernel would merge.
        path, byte = os.path.realpath(ours / "fd" / descriptor), 2 * os.getpid()
        if path.startswith(_DEVICES) and path == os.path.realpath(theirs / "fd" / descriptor):
            lock(fcntl.F_RDLCK)
            shown = {f" {byte} {byte}\n" in (each / "fdinfo" / descriptor).read_text() for each in (ours, theirs)}
            lock(fcntl.F_UNLCK)
            return len(shown) == 1
    return False


def _has_lost_its_threads(gl: Functions) -> bool:
    if b"llvmpipe" not in (gl.glGetString(_RENDERER) or b"") or _has_llvmpipe_threads():
        return False
    # On one core llvmpipe starts no threads, and has then done this before the wait begins.
    query = U32()
    gl.glGenQueries(1, ctypes.byref(query))
    gl.glQueryCounter(query, _TIMESTAMP)
    fence = gl.glFenceSync(_COMMANDS_COMPLETE, 0)
    # A thread that has only just been started names itself during the wait.
    if (
        gl.glClientWaitSync(fence, _FLUSH_COMMANDS, _PATIENCE_NANOSECONDS) == _TIMEOUT_EXPIRED
        and not _has_llvmpipe_threads()
    ):
        return True
    gl.glDeleteSync(fence)
    gl.glDeleteQueries(1, ctypes.byref(query))
    return False


def _has_llvmpipe_threads() -> bool:
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # The thread has ended.
            if name.read_bytes().startswith(b"llvmpipe-"):
                return True
    return False
