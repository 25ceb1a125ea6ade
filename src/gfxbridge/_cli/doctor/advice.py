"""What to install or set, given what doctor found."""

import ctypes
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from gfxbridge._cli import headless
from gfxbridge._cli.doctor.report import Device, Report

_NVIDIA_OPENCL, _NVIDIA_EGL = "libnvidia-opencl.so.1", "libEGL_nvidia.so.0"
_CUDA = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_CPU_OPENCL = (
    "pip install intel-opencl-rt"
    if sys.platform == "win32"
    else "apt install pocl-opencl-icd, or pip install 'pyopencl[pocl]'"
)


def of(report: Report) -> Iterator[str]:
    yield from _for_graphics(report)
    yield from _for_compute(report)
    yield from _for_pairs(report)


def _is_installed(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def _has_nvidia(devices: list[Device]) -> bool:
    # Quadro and Tesla cards leave the vendor out of their names.
    return any(word in device.name for device in devices for word in ("NVIDIA", "Quadro", "Tesla", "GeForce"))


def _for_graphics(report: Report) -> Iterator[str]:
    gpus = [device for device in report.compute if device.gpu]
    if not _has_nvidia(report.graphics) and _is_installed(_NVIDIA_EGL):
        yield (
            "NVIDIA's EGL driver is installed, but EGL offers no device of it. Check that libegl1 is installed "
            f"and that a file in /usr/share/glvnd/egl_vendor.d names {_NVIDIA_EGL}."
        )
    elif gpus and not any(device.gpu for device in report.graphics):
        yield (
            f"OpenGL does not run on {gpus[0].name}. Install that GPU's graphics driver; in an NVIDIA container, "
            "set NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics."
        )
    elif not report.graphics:
        yield f"No OpenGL context can be made. {headless.INSTALL_HINT}"
    elif not any(device.gpu for device in report.graphics):
        yield "OpenGL runs in software. If this machine has a GPU, install its driver."


def _for_compute(report: Report) -> Iterator[str]:
    opencl = [device for device in report.compute if device.api == "opencl"]
    if not _has_nvidia(opencl) and _is_installed(_NVIDIA_OPENCL):
        yield _for_unlisted_nvidia_opencl()
    elif not opencl:
        yield f"There is no OpenCL device. Install your GPU's OpenCL driver, or one for the CPU: {_CPU_OPENCL}"
    elif not any(device.gpu for device in opencl) and (gpus := [each for each in report.graphics if each.gpu]):
        yield (
            f"OpenCL runs only on the CPU. Install the OpenCL driver for {gpus[0].name} "
            "(Debian, Ubuntu: intel-opencl-icd, mesa-opencl-icd or nvidia-opencl-icd)."
        )
    if "CUDA" in report.unavailable and _is_installed(_CUDA):
        yield f"NVIDIA's driver is installed, but CUDA cannot be used. {report.unavailable['CUDA']}"


def _for_unlisted_nvidia_opencl() -> str:
    vendors = Path(os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors")
    readable = (path for path in vendors.glob("*.icd") if path.is_file() and os.access(path, os.R_OK))
    if any(b"libnvidia-opencl" in path.read_bytes() for path in readable):
        return "NVIDIA's OpenCL driver is registered but offers no device. Check nvidia-smi and CUDA_VISIBLE_DEVICES."
    return (
        f"NVIDIA's OpenCL driver is installed, but no .icd file in {vendors} names it. Write the line "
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
        elif not pair.same_device and {pair.graphics, pair.compute} <= gpus:
            yield (
                f"{both} are different GPUs, so they copy through host memory. Choose GL's GPU with "
                "gb.egl_device_index(), or on a laptop with DRI_PRIME=1 or "
                "__NV_PRIME_RENDER_OFFLOAD=1 __GLX_VENDOR_LIBRARY_NAME=nvidia."
            )
