"""Finding the devices, and testing those that `connect` would put together."""

import platform
from collections.abc import Iterator
from typing import NamedTuple

from gfxbridge import __version__
from gfxbridge._api.connect import best_opencl_device, connect
from gfxbridge._cli import headless
from gfxbridge._cli.doctor.report import Device, Pair, Report, Trip
from gfxbridge._cli.doctor.round_trips import round_trips
from gfxbridge._cli.dxgi import adapter_rows
from gfxbridge._compute.cuda import devices as cuda_devices
from gfxbridge._compute.opencl import devices as opencl_devices
from gfxbridge._compute.opencl.api import loader
from gfxbridge._core.errors import InteropError
from gfxbridge._core.identity import Adapter, same_device
from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._graphics.gl.context import GLContext


class _Compute(NamedTuple):
    api: str
    id: str
    adapter: Adapter
    opencl: opencl_devices.Device | None = None

    def argument(self) -> object:
        """What `connect` takes for this device."""
        if self.opencl is None:
            return self.id
        import pyopencl

        return pyopencl.Device.from_int_ptr(self.opencl.handle)


def examine() -> Report:
    report = Report(__version__, platform.python_version(), platform.platform())
    compute = list(_compute_devices(report))
    report.compute = [Device.of(each.api, each.id, each.adapter) for each in compute]
    try:
        report.dxgi = adapter_rows({each.id: each.adapter for each in compute})
    except InteropError as failure:
        report.unavailable["DXGI"] = str(failure)
    for name, context in headless.candidates():
        try:
            with context:
                _examine_context(report, name, compute)
        except InteropError as failure:
            report.unavailable[name] = str(failure)
    return report


def _compute_devices(report: Report) -> Iterator[_Compute]:
    try:
        for cuda in cuda_devices.list_devices():
            yield _Compute("cuda", f"cuda:{cuda.ordinal}", cuda.adapter)
    except InteropError as failure:
        report.unavailable["CUDA"] = str(failure)
    try:
        found = opencl_devices.list_devices(loader())
        if not found:
            report.unavailable["OpenCL"] = "No driver offers a device."
        for index, device in enumerate(found):
            yield _Compute("opencl", f"OpenCL device {index}", device.adapter, device)
    except InteropError as failure:
        report.unavailable["OpenCL"] = str(failure)
    except (ImportError, OSError) as failure:
        report.unavailable["OpenCL"] = f"PyOpenCL does not start: {failure}"
    yield _Compute("cpu", "cpu", Adapter("NumPy", is_gpu=False))


def _examine_context(report: Report, name: str, compute: list[_Compute]) -> None:
    graphics = GLContext(DEFAULT_TIMEOUT)
    try:
        partners = [each for each in compute if same_device(graphics.adapter, each.adapter)]
        if not report.graphics:
            paired_apis = {each.api for each in partners}
            partners += [each for each in _defaults(graphics, compute) if each.api not in paired_apis]
        report.graphics.append(Device.of("gl", name, graphics.adapter, graphics.features.version_text))
    finally:
        graphics.close()
    for partner in partners:
        try:
            with connect(compute=partner.argument()) as bridge:
                trips = round_trips(bridge)
        except InteropError as failure:
            trips = [Trip("connect", error=str(failure))]
        report.pairs.append(Pair(name, partner.id, same_device(graphics.adapter, partner.adapter), trips))


def _defaults(graphics: GLContext, compute: list[_Compute]) -> list[_Compute]:
    """The device that each bare API name gets when none is on the graphics GPU."""
    opencl = [each.opencl for each in compute if each.opencl]
    best = best_opencl_device(opencl, graphics) if opencl else None
    return [each for each in compute if each.id in ("cuda:0", "cpu") or (best and each.opencl is best)]
