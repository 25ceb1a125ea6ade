"""Compiling kernels with NVRTC. It is slow to load, so a kernel that is found on disk leaves it unloaded."""

import ctypes
from functools import cache
from pathlib import Path
from typing import Any

from gfxbridge._compute.cuda import disk_cache
from gfxbridge._compute.cuda.devices import INSTALL_HINT
from gfxbridge._compute.cuda.driver import cu
from gfxbridge._core.errors import DriverError, UnavailableError

_CUDA_MAJOR: int = cu.CUDA_VERSION // 1000
_SITE_PACKAGES = Path(cu.__file__).parents[2]
_CUDA_12_LIBRARIES = ("nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll")


def compile_for(architecture: int, text: str) -> bytes:
    """Machine code where NVRTC knows the GPU, else PTX for the driver to finish."""
    key = f"NVRTC {_version()} for sm_{architecture}\n{text}"
    return disk_cache.cached(key, lambda: _compile(architecture, text))


def _version() -> str:
    """The bindings prefer the NVRTC of a wheel, which states its version. Any other must be loaded and asked."""
    return _wheel_version() or "{1}.{2}".format(*_nvrtc().nvrtcVersion())


@cache
def _wheel_version() -> str | None:
    # Importing `importlib.metadata` to ask would take longer than loading NVRTC.
    wheel = "nvidia_cuda_nvrtc_cu12" if _CUDA_MAJOR == 12 else "nvidia_cuda_nvrtc"
    records = [*_SITE_PACKAGES.glob(f"{wheel}-*.dist-info")]
    return records[0].stem.removeprefix(f"{wheel}-") if len(records) == 1 else None


def _nvrtc() -> Any:
    from cuda.bindings import nvrtc

    try:
        # CUDA 12's bindings take NVRTC 13 if it is installed too, and their driver may refuse its machine code.
        for name in _CUDA_12_LIBRARIES if _CUDA_MAJOR == 12 else ():
            if (_SITE_PACKAGES / name).exists():
                ctypes.CDLL(str(_SITE_PACKAGES / name))
        _checked(nvrtc.nvrtcVersion())
    except (RuntimeError, OSError) as cause:
        raise UnavailableError(f"CUDA conversions need NVIDIA's NVRTC library. {INSTALL_HINT}") from cause
    return nvrtc


def _compile(architecture: int, text: str) -> bytes:
    nvrtc = _nvrtc()
    known = _checked(nvrtc.nvrtcGetSupportedArchs())
    if architecture < min(known):
        raise UnavailableError(
            f"This NVRTC compiles for sm_{min(known)} and newer, but the GPU is sm_{architecture}. "
            "In a clone of gfxbridge, run: pip install '.[cuda12]'"
        )
    exact = architecture in known
    older = max(number for number in known if number <= architecture)
    target = f"--gpu-architecture={'sm' if exact else 'compute'}_{older}".encode()
    program = _checked(nvrtc.nvrtcCreateProgram(text.encode(), b"convert.cu", 0, [], []))

    def output(kind: str) -> bytes:
        data = bytes(_checked(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)))
        _checked(getattr(nvrtc, f"nvrtcGet{kind}")(program, data))
        return data

    try:
        if nvrtc.nvrtcCompileProgram(program, 1, [target])[0]:
            raise DriverError(f"NVRTC refused a conversion kernel: {output('ProgramLog').decode(errors='replace')}")
        return output("CUBIN" if exact else "PTX")
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise DriverError(f"NVRTC failed with {result[0].name}. Reinstall it. {INSTALL_HINT}")
    return result[-1]
