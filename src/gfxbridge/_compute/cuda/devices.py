"""CUDA devices and their identities. It imports without the bindings."""

from typing import NamedTuple

from gfxbridge._core.errors import DriverError, UnavailableError
from gfxbridge._core.identity import Adapter

INSTALL_HINT = (
    "In a clone of gfxbridge, run: pip install '.[cuda]' (the gfxbridge[cuda] extra). "
    "With a driver before 580, or beside a torch for CUDA 12, install '.[cuda12]' instead."
)
_ELSEWHERE = 'Without an NVIDIA GPU, connect with compute="opencl" or "cpu".'


class Device(NamedTuple):
    ordinal: int
    adapter: Adapter


def list_devices() -> list[Device]:
    """At least one device, or `UnavailableError` with what is missing."""
    try:
        from gfxbridge._compute.cuda import driver
    except ImportError as cause:
        raise UnavailableError(
            f"CUDA needs an NVIDIA GPU and the cuda-bindings package. {_ELSEWHERE} {INSTALL_HINT}"
        ) from cause
    try:
        adapters = driver.start()
    except DriverError as cause:
        raise UnavailableError(f"The CUDA driver did not start: {cause} {_ELSEWHERE}") from cause
    except (RuntimeError, OSError) as cause:
        # The bindings' own message says to install NVIDIA's driver, whatever the machine's GPU.
        raise UnavailableError(
            f"No working CUDA driver was found. {_ELSEWHERE} With one, {driver.needed_driver()}"
        ) from cause
    if not adapters:
        raise UnavailableError(f"The CUDA driver lists no device. {_ELSEWHERE} With one, check CUDA_VISIBLE_DEVICES.")
    return [Device(*numbered) for numbered in enumerate(adapters)]


def by_ordinal(devices: list[Device], ordinal: int) -> Device:
    if ordinal >= len(devices):
        raise UnavailableError(f'There is no "cuda:{ordinal}". Use "cuda:0" to "cuda:{len(devices) - 1}".')
    return devices[ordinal]
