"""What the soak and size benchmarks share. They use the test suite's GL calls, which owe nothing to gfxbridge."""

import argparse
import ctypes
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import contexts, sides, standins
from support import enums as GL
from support.objects import Objects
from webgpu import objects as wgpu_objects

import gfxbridge as gb

__all__ = ["GL", "MIB", "Usage", "add", "each_side", "each_side_on_wgpu", "options"]

MIB = 1 << 20
_AVAILABLE_VIDEO_KIB = 0x9049  # GL_NVX_gpu_memory_info
_BODY = "if (i < count) target[i] = source[i] + 1 + (unsigned)i * slope;"
_CHUNK = 1 << 22

warnings.filterwarnings("ignore", "Non-empty compiler output")


def options(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--gpu", action="store_true", help="run on an NVIDIA GPU, not on Mesa")
    parser.add_argument("--sides", help="compute APIs and routes, as in opencl-external,cuda-native")
    return parser


def each_side_on_wgpu(arguments: argparse.Namespace) -> Iterator[tuple[sides.Side, wgpu_objects.Objects]]:
    from webgpu import sides as wgpu_sides  # This needs wgpu.

    gb.wgpu.enable()
    objects = wgpu_objects.Objects(wgpu_objects.new_device())
    print(objects.device.adapter.summary)
    usual = wgpu_sides.ON_GPU if arguments.gpu else wgpu_sides.ON_MESA
    for name in arguments.sides.split(",") if arguments.sides else usual:
        compute, route = name.split("-")
        with wgpu_sides.connect(name, objects.device, gpu=arguments.gpu) as bridge:
            yield sides.SIDES[compute](bridge, route), objects


def each_side(arguments: argparse.Namespace) -> Iterator[tuple[sides.Side, Objects]]:
    usual = sides.ON_GPU if arguments.gpu else sides.ON_MESA
    with contexts.BINDINGS["nvidia" if arguments.gpu else "egl"]() as context:
        print(context.gl.text("GetString", GL.RENDERER))
        for name in arguments.sides.split(",") if arguments.sides else usual:
            compute, route = name.split("-")
            with closing(Objects(context)) as objects, standins.connect(name, context.gl, gpu=arguments.gpu) as bridge:
                yield sides.SIDES[compute](bridge, route), objects


class _Heap(ctypes.Structure):
    """glibc's mallinfo2, of which two counts matter."""

    _fields_ = (
        ("before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("in_use", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


_mallinfo = ctypes.CFUNCTYPE(_Heap)(("mallinfo2", ctypes.CDLL(None)))


def _free_gpu_kib(objects: Objects | wgpu_objects.Objects) -> int:
    """Once graphics is idle."""
    if isinstance(objects, wgpu_objects.Objects):
        objects.finish()
        if objects.device.adapter.info["adapter_type"] == "CPU":
            return 0
        import cupy

        return cupy.cuda.runtime.memGetInfo()[0] // 1024
    objects.gl.Finish()
    tells = "GL_NVX_gpu_memory_info" in objects.context.extensions
    return objects.gl.ask("GetIntegerv", _AVAILABLE_VIDEO_KIB) if tells else 0


class Usage(NamedTuple):
    """Host memory is what is resident. The C heap's count shows a small leak sooner, since free space hides none.

    GPU memory is the whole device's, so other programs count too. It is 0 where no driver tells.
    """

    host_mib: float
    heap_mib: float
    gpu_mib: float
    descriptors: int

    @classmethod
    def now(cls, objects: Objects | wgpu_objects.Objects) -> "Usage":
        free_kib = _free_gpu_kib(objects)
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        heap = _mallinfo()
        return cls(
            resident / MIB, (heap.in_use + heap.mapped) / MIB, -free_kib / 1024, len(os.listdir("/proc/self/fd"))
        )

    def since(self, earlier: "Usage") -> "Usage":
        return Usage(*(now - then for now, then in zip(self, earlier, strict=True)))


@cache
def _opencl_kernel(context):
    import pyopencl as cl

    head = "kernel void add(global unsigned *source, global unsigned *target, ulong count, unsigned slope)"
    kernel = cl.Program(context, f"{head} {{ ulong i = get_global_id(0); {_BODY} }}").build().add
    kernel.set_scalar_arg_dtypes([None, None, np.uint64, np.uint32])
    return kernel


@cache
def _cuda_kernel():
    import cupy

    head = 'extern "C" __global__ void add(unsigned *source, unsigned *target, size_t count, unsigned slope)'
    return cupy.RawKernel(f"{head} {{ size_t i = (size_t)blockIdx.x * 256 + threadIdx.x; {_BODY} }}", "add")


def add(bridge, source, target, slope: int = 0) -> None:
    """Enqueue `target[i] = source[i] + 1 + slope * i` over two views' 32-bit words."""
    count = int(np.prod(source.shape))
    groups = -(-count // 256)
    if bridge.compute == "opencl":
        _opencl_kernel(bridge.context)(bridge.queue, (groups * 256,), (256,), source.data, target.data, count, slope)
    elif bridge.compute == "cuda":
        import cupy

        arguments = cupy.from_dlpack(source), cupy.from_dlpack(target), np.uint64(count), np.uint32(slope)
        _cuda_kernel()((groups,), (256,), arguments)
    else:
        for start in range(0, count, _CHUNK):
            part = slice(start, min(count, start + _CHUNK))
            target.reshape(-1)[part] = source.reshape(-1)[part] + 1 + np.arange(start, part.stop, dtype="u4") * slope
