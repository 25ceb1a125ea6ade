"""CUDA, OpenCL and NumPy, for the survey."""

import os
from collections.abc import Iterator
from contextlib import suppress

from gfxbridge._cli.doctor.apis.base import ComputeAPI, Found, Unavailable
from gfxbridge._cli.doctor.isolation import Step
from gfxbridge._cli.doctor.registries import OpenCLRegistry
from gfxbridge._compute.cuda import devices as cuda_devices
from gfxbridge._compute.opencl import absence
from gfxbridge._compute.opencl.api import loader, words
from gfxbridge._compute.opencl.devices import list_devices
from gfxbridge._compute.opencl.embedded import require_linker
from gfxbridge._compute.opencl.programs import require_compiler
from gfxbridge._core.errors import DriverError, UnavailableError
from gfxbridge._core.identity import Adapter

_DRIVER_VERSION, _CONTEXT_PLATFORM, _ANY_TYPE = 0x102D, 0x1084, 0xFFFFFFFF
_LOADER_VARIABLES = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "OPENCL_LAYERS")


class CUDA(ComputeAPI):
    name, title = "cuda", "CUDA"

    def devices(self) -> Iterator[Found | Step]:
        yield Step("starting NVIDIA's driver")
        for device in cuda_devices.list_devices():
            name = f"cuda:{device.ordinal}"
            yield Found(name, name, device.adapter)


class OpenCL(ComputeAPI):
    name, title = "opencl", "OpenCL"
    registry = OpenCLRegistry()
    needs_check = True

    def devices(self) -> Iterator[Found | Unavailable | Step]:
        settings = [f"{name}={value}" for name in _LOADER_VARIABLES if (value := os.environ.get(name))]
        yield Step(", with ".join(["loading", *settings]))
        try:
            api = loader()
        except (ImportError, OSError) as cause:
            raise UnavailableError(f"PyOpenCL does not start ({cause}). {absence.INSTALL_HINT}") from cause
        names = {}
        with suppress(DriverError):
            names = {each: absence.platform_name(api, each) for each in api.listed("clGetPlatformIDs")}
        for platform, name in names.items():
            # Most drivers start at this call.
            yield Step(f"listing the devices of {name}")
            with suppress(DriverError):
                api.listed("clGetDeviceIDs", platform, _ANY_TYPE)
        yield Step("describing the devices")
        devices = list_devices(api)
        if not devices:
            raise UnavailableError(f"No driver offers a device. {absence.why_no_device(api)}")
        for platform, name in names.items():
            if name in absence.CURES and all(device.platform != platform for device in devices):
                yield Unavailable(name, absence.CURES[name])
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

    def open(self, key: int) -> object:
        import pyopencl

        return pyopencl.Device.from_int_ptr(list_devices(loader())[key].handle)


class NumPy(ComputeAPI):
    name, title = "cpu", "NumPy"

    def devices(self) -> Iterator[Found]:
        yield Found("cpu", "cpu", Adapter("NumPy", is_gpu=False))
