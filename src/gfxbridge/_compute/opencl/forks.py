"""Finding out that a CPU's OpenCL driver was started before this process was forked.

PoCL starts its threads when its devices are first listed. A forked child has the devices but not the threads, so it can
make contexts and enqueue commands, which never run. The threads have no names by which to look for them.
"""

import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from gfxbridge._compute.opencl.api import MEM_FLAGS
from gfxbridge._compute.opencl.context import Context
from gfxbridge._compute.opencl.queue import Queue
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import DeadlineError
from gfxbridge._core.forks import fork_cure, forked_error, is_forked

_QUIET_SECONDS = 0.5
_SLICE_SECONDS = 0.01


def require_own_driver(context: Context) -> None:
    """Raise if a command that waits for nothing does not run, while no thread is at work on anything else."""
    api, device = context.api, context.device
    if not (sys.platform == "linux" and is_forked() and device.number(CL.DEVICE_TYPE) & CL.DEVICE_TYPE_CPU):
        return
    with ExitStack() as undo:
        queue = Queue(api, api.create("clCreateCommandQueue", context.handle, device.handle, 0), _SLICE_SECONDS)
        undo.callback(api.clReleaseCommandQueue, queue.handle)
        buffer = api.create("clCreateBuffer", context.handle, MEM_FLAGS["rw"], 2, None)
        undo.callback(api.clReleaseMemObject, buffer)
        # Intel's driver needs no thread for a marker alone.
        queue.enqueue("clEnqueueCopyBuffer", buffer, buffer, 0, 1, 1)
        fence = queue.fence()
        start = last_busy = time.monotonic()
        while time.monotonic() - start < max(context.queue.timeout, 2 * _QUIET_SECONDS):
            now = time.monotonic()
            with suppress(DeadlineError):
                return fence.wait()
            if _is_another_thread_busy():
                last_busy = time.monotonic()
            elif now - last_busy > _QUIET_SECONDS:
                raise forked_error("OpenCL")
        raise DeadlineError(
            f"OpenCL ran no new command within the timeout, perhaps because of a fork. {fork_cure('OpenCL')}"
        )


def _is_another_thread_busy() -> bool:
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # The thread has ended.
            is_asleep = (task / "stat").read_bytes().rpartition(b")")[2].split()[0] == b"S"
            # PoCL's threads sleep while the linker runs, as their child.
            if int(task.name) != threading.get_native_id() and (not is_asleep or (task / "children").read_bytes()):
                return True
    return False
