"""OpenCL's row in the table of back ends."""

import os
import shutil
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from gfxbridge._compute.arrays import Arrays
from gfxbridge._compute.backend import ComputeBackend
from gfxbridge._compute.host_arrays import is_instance
from gfxbridge._compute.opencl import install_hints
from gfxbridge._compute.opencl.api import loader, words
from gfxbridge._compute.opencl.devices import Device, list_devices
from gfxbridge._compute.opencl.embedded import require_linker
from gfxbridge._compute.opencl.programs import require_compiler
from gfxbridge._core.backend import Found, Listing, Progress, Unavailable
from gfxbridge._core.errors import DriverError, UnavailableError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.identity import Adapter

_DRIVER_VERSION, _CONTEXT_PLATFORM, _ANY_TYPE = 0x102D, 0x1084, 0xFFFFFFFF
_LOADER_VARIABLES = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "OPENCL_LAYERS")


def manifest_folder() -> Path:
    return Path(os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors")


class OpenCLBackend(ComputeBackend):
    name, title = "opencl", "OpenCL"
    takes = ('"opencl"', "a PyOpenCL device, context or queue")
    is_automatic = needs_check = True
    offers = ("context", "queue")

    def recognise(self, given: object) -> bool:
        if isinstance(given, str):
            return given == self.name
        return any(is_instance(given, "pyopencl", kind) for kind in ("Device", "Context", "CommandQueue"))

    def open(self, given: Any, graphics: Graphics, timeout: float) -> Arrays[Any]:
        from gfxbridge._compute.opencl.opening import open_arrays

        return open_arrays(None if isinstance(given, str) else given, graphics, timeout)

    def adapter_of(self, given: Any) -> Adapter | None:
        device = given.device if is_instance(given, "pyopencl", "CommandQueue") else given
        return Device(loader(), device.int_ptr).adapter if is_instance(device, "pyopencl", "Device") else None

    def locate(self, array: Any) -> Hashable | None:
        return array.context if is_instance(array, "pyopencl.array", "Array") else None

    def devices(self) -> Listing:
        settings = [f"{name}={value}" for name in _LOADER_VARIABLES if (value := os.environ.get(name))]
        yield Progress(", with ".join(["loading", *settings]))
        try:
            api = loader()
        except (ImportError, OSError) as cause:
            raise UnavailableError(f"PyOpenCL does not start ({cause}). {install_hints.INSTALL_HINT}") from cause
        names = {}
        with suppress(DriverError):
            names = {each: install_hints.platform_name(api, each) for each in api.listed("clGetPlatformIDs")}
        for platform, name in names.items():
            # Most drivers start at this call.
            yield Progress(f"listing the devices of {name}")
            with suppress(DriverError):
                api.listed("clGetDeviceIDs", platform, _ANY_TYPE)
        yield Progress("describing the devices")
        devices = list_devices(api)
        if not devices:
            raise UnavailableError(f"No driver offers a device. {install_hints.why_no_device(api)}")
        for platform, name in names.items():
            if name in install_hints.CURES and all(device.platform != platform for device in devices):
                yield Unavailable(name, install_hints.CURES[name])
        for index, device in enumerate(devices):
            driver = f"{names[device.platform]} {device.text(_DRIVER_VERSION)}"
            yield Found(f"OpenCL device {index}", index, device.adapter, driver)

    def check(self, key: int) -> None:
        api = loader()
        device = list_devices(api)[key]
        require_linker(device)
        properties = words(_CONTEXT_PLATFORM, device.platform, 0)
        context = api.create("clCreateContext", properties, 1, words(device.handle), None, None)
        try:
            require_compiler(device, context)
        finally:
            api.clReleaseContext(context)

    def select(self, key: int) -> object:
        import pyopencl

        return pyopencl.Device.from_int_ptr(list_devices(loader())[key].handle)

    def manifests(self) -> list[Path]:
        return sorted(manifest_folder().glob("*.icd"))

    def only(self, manifests: Sequence[Path], scratch: Path) -> dict[str, str]:
        folder = mkdtemp(dir=scratch)
        for manifest in manifests:
            shutil.copy(manifest, folder)
        return {"OCL_ICD_VENDORS": folder, "OPENCL_LAYERS": ""}


BACKEND = OpenCLBackend()
