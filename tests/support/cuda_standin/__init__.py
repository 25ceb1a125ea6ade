"""A stand-in for libcuda.so.1, under NVIDIA's real bindings and NVRTC, on which the CUDA back end runs on Mesa.

Work is put off until something waits for it, and kernels really run, with each access checked. A process keeps its CUDA
driver for life, so only a run whose `--sides` name CUDA loads this one.

It has none of the faults of NVIDIA's driver, and no images: CUDA gets GL's as buffers.
"""

import ctypes
import hashlib
import os
import re
import subprocess
from functools import cache
from pathlib import Path

from gfxbridge._ffi import Functions, exports
from gfxbridge._graphics.vulkan import exporter as vulkan
from support import enums as GL

_SOURCES = Path(__file__).parent
_OUTPUT = _SOURCES.parents[2] / "build" / "cuda-standin"

_CHECK_EACH_ACCESS = [
    "-fsanitize=kernel-address,alignment",
    *(f"--param=asan-{each}=0" for each in ("instrumentation-with-call-threshold", "stack", "globals")),
]
_INLINE_PTX = re.compile(r'asm\("([\w.]+) [^"]*" : "=\w"\((\w+)\) : "\w"\((\w+)\)\)')
_KERNEL = re.compile(r"\b(?:KERNEL|__global__) void (\w+)")


class _State(ctypes.Structure):
    _fields_ = (("uuid", ctypes.c_ubyte * 16), ("version", ctypes.c_int), ("fault", ctypes.c_int))


@cache
def _sources():
    return b"".join(path.read_bytes() for path in sorted(_SOURCES.glob("*.[ch]*")))


def _built(command, text=""):
    """The library that `command` makes of `text`, kept for as long as they and the stand-in stay the same."""
    product = _OUTPUT / f"{hashlib.sha256(_sources() + repr((command, text)).encode()).hexdigest()[:16]}.so"
    if not product.exists():
        _OUTPUT.mkdir(parents=True, exist_ok=True)
        unfinished = product.with_suffix(f".{os.getpid()}")
        subprocess.run([*command, "-shared", "-fPIC", "-O1", "-o", unfinished], input=text.encode(), check=True)
        unfinished.replace(product)
    return product


def _driver():
    options = ["-Wall", "-Werror", "-Wl,-soname,libcuda.so.1,-Bsymbolic", "-lGL", "-lEGL"]
    return _built(["gcc", *sorted(_SOURCES.glob("*.c")), *options])


def _host_image(text):
    """What stands for the machine code of `text`: the path of the same kernels, compiled for the host."""
    text = _INLINE_PTX.sub(lambda found: f"{found[2]} = {found[1].replace('.', '_')}({found[3]})", text)
    text += "".join(f"\nEXPORT_KERNEL({name})" for name in _KERNEL.findall(text))
    dialect = ["-std=c++20", "-fvisibility=hidden", "-fno-strict-aliasing", "-include", _SOURCES / "dialect.hpp"]
    command = ["g++", *dialect, *_CHECK_EACH_ACCESS, "-x", "c++", "-", "-x", "none", _driver()]
    return bytes(_built(command, text)) + b"\0"


def _replace_cubins():
    """NVRTC still compiles each kernel, and so still refuses a wrong one."""
    from cuda.bindings import nvrtc

    # A later run on a real driver must not find one of these paths on disk.
    os.environ["GFXBRIDGE_NO_CACHE"] = "1"
    create, texts, success = nvrtc.nvrtcCreateProgram, {}, nvrtc.nvrtcResult.NVRTC_SUCCESS

    def create_program(text, *others):
        code, program = create(text, *others)
        texts[int(program)] = text.decode()
        return code, program

    def get_cubin(program, destination):
        ctypes.memmove(destination, _host_image(texts[int(program)]), len(destination))
        return (success,)

    nvrtc.nvrtcCreateProgram, nvrtc.nvrtcGetCUBIN = create_program, get_cubin
    nvrtc.nvrtcGetCUBINSize = lambda program: (success, len(_host_image(texts[int(program)])))


def _complete_mesa(library):
    """Give gfxbridge's GL and Vulkan the stand-in's semaphores. Nothing else here knows a private name."""
    make_table, allocate, own = Functions.__init__, vulkan.Allocator.memory, exports(library)
    Functions.__init__ = lambda table, signatures, resolve: make_table(
        table, signatures, lambda name: own(f"standin_{name}") or resolve(name)
    )
    vulkan.Allocator.has_semaphores = property(lambda _: True, lambda *_: None)
    # llvmpipe wants 48 bytes to spare after an imported buffer.
    vulkan.Allocator.memory = lambda exporter, nbytes: allocate(exporter, nbytes + 48)


@cache
def load():
    """Make the stand-in this process's CUDA driver. Returns its `version`, and its `fault`, which tests may set."""
    library = ctypes.CDLL(_driver())
    _replace_cubins()
    _complete_mesa(library)
    return _State.in_dll(library, "standin")


def is_loaded():
    return bool(load.cache_info().currsize)


def pair_with(gl):
    """From here on, the stand-in's device is the one that `gl` runs on."""
    load().uuid[:] = gl.ask("GetUnsignedBytei_vEXT", GL.DEVICE_UUID_EXT, 0, count=16, dtype="u1")


def make_current():
    """Leave the primary context current on this thread, as torch and CuPy do."""
    from cuda.bindings import driver as cu

    cu.cuInit(0)
    if not int(cu.cuCtxGetCurrent()[1] or 0):
        cu.cuCtxPushCurrent(cu.cuDevicePrimaryCtxRetain(cu.cuDeviceGet(0)[1])[1])
