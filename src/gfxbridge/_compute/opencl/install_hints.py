"""Saying why there is no OpenCL device to use."""

import sys
from contextlib import suppress

from gfxbridge._compute.opencl.api import OpenCL
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import DriverError

_POCL = "Portable Computing Language"

_CPU_DRIVER = (
    "pip install intel-opencl-rt"
    if sys.platform == "win32"
    else "apt install pocl-opencl-icd, or pip install 'pyopencl[pocl]'"
)
INSTALL_HINT = f"Install your GPU's OpenCL driver, or one for the CPU: {_CPU_DRIVER}"
# pip's PoCL is the usual driver that lists a device and builds nothing, so it is no cure for one.
REPLACE_HINT = f"Install your GPU's OpenCL driver, or a current one for the CPU: {_CPU_DRIVER.partition(',')[0]}"

# For a platform, by name, that lists no device.
CURES = {
    _POCL: "PoCL is installed, but offers no device. It needs a cache folder that it can write, and takes one in "
    "the home folder unless POCL_CACHE_DIR names another.",
    "rusticl": "Mesa's rusticl is installed, but offers only the devices of the drivers that RUSTICL_ENABLE names, "
    "as in RUSTICL_ENABLE=radeonsi,iris.",
}


def platform_name(api: OpenCL, platform: int) -> str:
    return api.text("clGetPlatformInfo", platform, CL.PLATFORM_NAME)


def why_no_device(api: OpenCL) -> str:
    """What to do about a loader that lists no device."""
    names = []
    with suppress(DriverError):
        names = [platform_name(api, platform) for platform in api.listed("clGetPlatformIDs")]
    cures = [cure for name, cure in CURES.items() if name in names]
    return " ".join(cures if _POCL in names else [*cures, INSTALL_HINT])
