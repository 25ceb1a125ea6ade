"""Building OpenCL programs, and finding out whether a device can."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gfxbridge._compute.opencl.api import failure, words
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import DriverError, UnavailableError
from gfxbridge._ffi import TEXT

_COMPILER_FAULTS = (CL.COMPILER_NOT_AVAILABLE, CL.BUILD_PROGRAM_FAILURE, CL.INVALID_BUILD_OPTIONS)
_TRIAL = "kernel void trial(global int *number) { *number = 1; }"

_have_built: set[int] = set()


@contextmanager
def built(device: Device, context: int, source: str, options: bytes) -> Iterator[int]:
    """A program, for the length of the block. A build error's message ends with the compiler's log."""
    api = device.api
    program = api.create("clCreateProgramWithSource", context, 1, (TEXT * 1)(source.encode()), None)
    try:
        if code := api.clBuildProgram(program, 1, words(device.handle), options, None, None):
            raise _build_error(device, program, code)
        yield program
    finally:
        api.clReleaseProgram(program)


def _build_error(device: Device, program: int, code: int) -> DriverError:
    log = ""
    with suppress(DriverError):
        log = device.api.text("clGetProgramBuildInfo", program, device.handle, CL.PROGRAM_BUILD_LOG)
    error = failure("clBuildProgram", code)
    what = f"{device.adapter.name} cannot build a kernel (OpenCL error {code})." if code in _COMPILER_FAULTS else error
    return type(error)(f"{what} Its compiler says: {log}" if log else str(what), code)


def require_compiler(device: Device, context: int) -> None:
    """Raise `UnavailableError` if even a one-line kernel does not build. A device need pass only once."""
    if device.handle in _have_built:
        return
    try:
        with built(device, context, _TRIAL, b"-w"):
            _have_built.add(device.handle)
    except DriverError as error:
        if error.code not in _COMPILER_FAULTS:
            raise
        raise UnavailableError(str(error)) from error
