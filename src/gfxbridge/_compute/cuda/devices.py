"""CUDA devices and their identities. This is the one CUDA module that imports without the bindings."""

from typing import NamedTuple

from gfxbridge._core.errors import DriverError, UnavailableError
from gfxbridge._core.identity import Adapter

INSTALL_HINT = "In a clone of gfxbridge, run: pip install '.[cuda]' (the gfxbridge[cuda] extra)."


class Device(NamedTuple):
    ordinal: int
    adapter: Adapter


def list_devices() -> list[Device]:
    """At least one device, or `UnavailableError` with what is missing."""
    try:
        from gfxbridge._compute.cuda import driver
    except ImportError as cause:
        raise UnavailableError(f"CUDA needs NVIDIA's cuda-bindings package. {INSTALL_HINT}") from cause
    try:
        adapters = driver.start()
    except (DriverError, RuntimeError, OSError) as cause:
        raise UnavailableError(
            f"No working CUDA driver was found ({str(cause).splitlines()[0]}). "
            'Install NVIDIA\'s driver, or connect with compute="opencl" or "cpu".'
        ) from cause
    if not adapters:
        raise UnavailableError('The CUDA driver lists no device. Connect with compute="opencl" or "cpu".')
    return [Device(*numbered) for numbered in enumerate(adapters)]


def by_ordinal(devices: list[Device], ordinal: int) -> Device:
    if ordinal >= len(devices):
        raise UnavailableError(f'There is no "cuda:{ordinal}". Use "cuda:0" to "cuda:{len(devices) - 1}".')
    return devices[ordinal]
