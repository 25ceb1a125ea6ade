"""Programs that insist on a GPU: showing them the CPU devices as GPUs, or saying that this can be done."""

import logging
import threading
from contextlib import suppress

from gfxbridge._compute.opencl.api import OpenCL
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import DriverError

_log = logging.getLogger("gfxbridge")


class DeviceTypes:
    """Translates between the driver's device types and those that the program sees."""

    def __init__(self, api: OpenCL, *, as_gpu: bool) -> None:
        self._api, self._as_gpu = api, as_gpu
        self._unsaid = threading.Semaphore()

    def shown(self, actual: int) -> int:
        return (
            actual & ~CL.DEVICE_TYPE_CPU | CL.DEVICE_TYPE_GPU
            if self._as_gpu and actual & CL.DEVICE_TYPE_CPU
            else actual
        )

    def wanted(self, asked: int) -> int | None:
        """The types to ask the driver for, or None if no device can be of the types that the program asks for."""
        if not self._as_gpu or asked & CL.DEVICE_TYPE_ALL == CL.DEVICE_TYPE_ALL:
            return asked
        if asked == CL.DEVICE_TYPE_CPU:
            return None
        return asked | CL.DEVICE_TYPE_CPU if asked & CL.DEVICE_TYPE_GPU else asked & ~CL.DEVICE_TYPE_CPU

    def is_cpu(self, device: int) -> bool:
        """As a key to sort by, this keeps real GPUs ahead."""
        return bool(self._api.number("clGetDeviceInfo", device, CL.DEVICE_TYPE) & CL.DEVICE_TYPE_CPU)

    def note_request(self, asked: int) -> None:
        """Name the flag, once, to a program that asks for a GPU where there are only CPUs."""
        if (
            self._as_gpu
            or asked & (CL.DEVICE_TYPE_CPU | CL.DEVICE_TYPE_GPU) != CL.DEVICE_TYPE_GPU
            or not self._unsaid.acquire(blocking=False)
        ):
            return
        if self._exists(CL.DEVICE_TYPE_CPU) and not self._exists(CL.DEVICE_TYPE_GPU):
            _log.warning(
                "gfxbridge: the program asks for an OpenCL GPU, and there is none. "
                "`gfxbridge run --as-gpu` shows it the CPU devices as GPUs."
            )

    def _exists(self, kind: int) -> bool:
        with suppress(DriverError):  # Having no platform, or no such device, is an error in OpenCL.
            for platform in self._api.listed("clGetPlatformIDs"):
                with suppress(DriverError):
                    if self._api.listed("clGetDeviceIDs", platform, kind):
                        return True
        return False
