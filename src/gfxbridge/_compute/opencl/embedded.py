"""The PoCL of `pyopencl[pocl]` links each kernel with the system's tools, and aborts the process if one is missing."""

import shutil
from glob import glob

from gfxbridge._compute.opencl.devices import Device
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import UnavailableError

_EMBEDDED_VERSION = "3.0-rc2"
_LIBRARIES = (
    ("/usr/lib*/gcc/*/*/libgcc.a", "/opt/rh/*/root/usr/lib/gcc/*/*/libgcc.a"),
    ("/usr/lib*/libc.so", "/usr/lib/*/libc.so"),
)


def require_linker(device: Device) -> None:
    if device.text(CL.DRIVER_VERSION) == _EMBEDDED_VERSION and not _can_link():
        raise UnavailableError(
            "The OpenCL driver of pyopencl[pocl] needs ld, libgcc and the C library's development files to run a "
            "kernel. On Debian or Ubuntu: apt install gcc libc6-dev"
        )


def _can_link() -> bool:
    return bool(shutil.which("ld")) and all(any(map(glob, places)) for places in _LIBRARIES)
