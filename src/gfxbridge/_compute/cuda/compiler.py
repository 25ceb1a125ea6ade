"""Compiling kernels with NVRTC."""

from typing import Any

from cuda.bindings import nvrtc

from gfxbridge._compute.cuda.devices import INSTALL_HINT
from gfxbridge._core.errors import DriverError, UnavailableError


def compile_for(architecture: int, text: str) -> bytes:
    """Machine code where NVRTC knows the GPU, else PTX for the driver to finish."""
    try:
        known = _checked(nvrtc.nvrtcGetSupportedArchs())
    except (RuntimeError, OSError) as cause:
        raise UnavailableError(f"CUDA conversions need NVIDIA's NVRTC library. {INSTALL_HINT}") from cause
    if architecture < min(known):
        raise UnavailableError(
            f"This NVRTC compiles for sm_{min(known)} and newer, but the GPU is sm_{architecture}. "
            "Run: pip install 'cuda-bindings[all]<13'"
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
