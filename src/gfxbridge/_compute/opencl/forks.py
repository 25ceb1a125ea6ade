"""Finding out that a CPU's OpenCL driver was started before this process was forked.

PoCL starts its threads when its devices are first listed. A forked child has the devices but not the threads, so it can
make contexts and enqueue commands, which never run. The threads have no names by which to look for them.
"""

import ctypes
import sys
from contextlib import ExitStack

from gfxbridge._compute.opencl.api import MEM_FLAGS, words
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._core import cl as CL
from gfxbridge._core.forks import is_forked, run_watched, wait_for_driver
from gfxbridge._ffi import PTR

_UNFINISHED = (1, 2, 3)  # running, submitted, queued


def require_own_driver(device: Device, timeout: float) -> None:
    """Call it before making or releasing any context, which takes a lock that the fork may have left locked."""
    if not (sys.platform == "linux" and is_forked() and device.number(CL.DEVICE_TYPE) & CL.DEVICE_TYPE_CPU):
        return
    api, event, made = device.api, PTR(), ExitStack()

    def start_a_copy() -> None:
        context = api.create("clCreateContext", None, 1, words(device.handle), None, None)
        made.callback(api.clReleaseContext, context)
        queue = api.create("clCreateCommandQueue", context, device.handle, 0)
        made.callback(api.clReleaseCommandQueue, queue)
        buffer = api.create("clCreateBuffer", context, MEM_FLAGS["rw"], 2, None)
        made.callback(api.clReleaseMemObject, buffer)
        api.call("clEnqueueCopyBuffer", queue, buffer, buffer, 0, 1, 1, 0, None, ctypes.byref(event))
        made.callback(api.clReleaseEvent, event)
        api.call("clFlush", queue)

    def has_ended() -> bool:
        return api.number("clGetEventInfo", event, CL.EVENT_COMMAND_EXECUTION_STATUS) not in _UNFINISHED

    # Intel's driver needs no thread of its own for a marker, nor for a command that the caller blocks on.
    run_watched("OpenCL", start_a_copy, timeout)
    wait_for_driver("OpenCL", has_ended, timeout)
    made.close()  # Only now: a driver that has failed may never return from a release.
