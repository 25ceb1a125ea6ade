"""What to install or set, given what doctor found."""

import sys
from collections.abc import Iterator

from gfxbridge._cli.doctor.registries import is_installed, manifests_of
from gfxbridge._cli.doctor.report import Device, Report
from gfxbridge._compute.opencl import backend as opencl_backend
from gfxbridge._compute.opencl import install_hints
from gfxbridge._graphics.gl.window_system import headless

_NVIDIA_OPENCL, _NVIDIA_EGL = "libnvidia-opencl.so.1", "libEGL_nvidia.so.0"
_CUDA = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_RUSTICL = "Mesa's OpenCL driver offers a GPU only if RUSTICL_ENABLE names it, as in RUSTICL_ENABLE=radeonsi,iris."
_CHOOSE_GL = (
    "Choose GL's GPU with gb.egl_device_index(), or on a laptop with DRI_PRIME=1 or "
    "__NV_PRIME_RENDER_OFFLOAD=1 __GLX_VENDOR_LIBRARY_NAME=nvidia."
)
_CHOOSE_ADAPTER = "Choose wgpu's from wgpu.gpu.enumerate_adapters_sync()."


def of(report: Report) -> Iterator[str]:
    for driver in report.crashed:
        yield f"{driver} can crash or hang any program that uses it. Update the driver, or remove it."
    yield from _for_graphics(report)
    yield from _for_compute(report)
    yield from _for_pairs(report)


def _has_nvidia(devices: list[Device]) -> bool:
    # Quadro and Tesla cards leave the vendor out of their names.
    return any(word in device.name for device in devices for word in ("NVIDIA", "Quadro", "Tesla", "GeForce"))


def _for_graphics(report: Report) -> Iterator[str]:
    gpus = [device for device in report.compute if device.gpu]
    gl = [device for device in report.graphics if device.api == "gl"]
    if not _has_nvidia(gl) and is_installed(_NVIDIA_EGL):
        yield (
            "NVIDIA's EGL driver is installed, but EGL offers no device of it. Check that libegl1 is installed "
            f"and that a file in /usr/share/glvnd/egl_vendor.d names {_NVIDIA_EGL}."
        )
    elif gpus and not any(device.gpu for device in gl):
        yield (
            f"OpenGL does not run on {gpus[0].name}. Install that GPU's graphics driver; in an NVIDIA container, "
            "set NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics."
        )
    elif not gl:
        yield f"No OpenGL context can be made. {headless.INSTALL_HINT}"
    elif not any(device.gpu for device in gl):
        yield "OpenGL runs in software. If this machine has a GPU, install its driver."


def _for_compute(report: Report) -> Iterator[str]:
    opencl = [device for device in report.compute if device.api == "opencl"]
    if not _has_nvidia(opencl) and not _is_broken(report) and is_installed(_NVIDIA_OPENCL):
        yield _for_unlisted_nvidia_opencl()
    elif not opencl and _is_broken(report):
        yield f"There is no OpenCL device that works. {install_hints.REPLACE_HINT}"
    elif not opencl:
        cure = report.unavailable.get("OpenCL", install_hints.INSTALL_HINT)
        yield f"There is no OpenCL device. {cure}"
        if sys.platform != "win32" and "RUSTICL_ENABLE" not in cure:
            yield _RUSTICL
    elif not any(device.gpu for device in opencl) and (gpus := [each for each in report.graphics if each.gpu]):
        packages = f" On Debian or Ubuntu it is intel-opencl-icd, mesa-opencl-icd or nvidia-opencl-icd. {_RUSTICL}"
        where = "" if sys.platform == "win32" else packages
        yield f"OpenCL runs only on the CPU. Install the OpenCL driver for {gpus[0].name}.{where}"
    if "CUDA" in report.unavailable and is_installed(_CUDA):
        yield f"NVIDIA's driver is installed, but CUDA cannot be used. {report.unavailable['CUDA']}"


def _is_broken(report: Report) -> bool:
    """Whether an OpenCL driver was found, and failed."""
    return any(what.startswith(("OpenCL device", "OpenCL driver")) for what in report.unavailable)


def _for_unlisted_nvidia_opencl() -> str:
    if any(b"libnvidia-opencl" in path.read_bytes() for path in manifests_of(opencl_backend.BACKEND)):
        return "NVIDIA's OpenCL driver is registered but offers no device. Check nvidia-smi and CUDA_VISIBLE_DEVICES."
    folder = opencl_backend.manifest_folder()
    return (
        f"NVIDIA's OpenCL driver is installed, but no .icd file in {folder} names it. Write the line "
        f"{_NVIDIA_OPENCL} into nvidia.icd there, or set OCL_ICD_VENDORS={_NVIDIA_OPENCL}"
    )


def _for_pairs(report: Report) -> Iterator[str]:
    gpus = {device.id for device in (*report.graphics, *report.compute) if device.gpu}
    for pair in report.pairs:
        both = f"{pair.graphics} and {pair.compute}"
        through_host = [trip for trip in pair.resources if trip.copies == "host"]
        if failed := [trip.kind for trip in pair.resources if trip.error]:
            yield f"{both} failed a round trip ({', '.join(failed)}). Update the drivers, or use another pair."
        elif pair.same_device and pair.compute in gpus and through_host:
            yield f"{both} are one GPU, yet copy through host memory. {through_host[0].reason}"
        elif not pair.same_device and through_host and {pair.graphics, pair.compute} <= gpus:
            cure = _CHOOSE_ADAPTER if pair.graphics.startswith("wgpu") else _CHOOSE_GL
            yield f"{both} are different GPUs, so they copy through host memory. {cure}"
