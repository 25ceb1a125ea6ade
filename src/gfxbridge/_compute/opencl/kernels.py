"""Compiling and launching conversion kernels on OpenCL."""

import ctypes
import math
import threading
from collections.abc import Callable
from contextlib import suppress

from gfxbridge._compute import kernel_source
from gfxbridge._compute.kernel_source import Variant
from gfxbridge._compute.opencl.api import failure, words
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._compute.opencl.queue import Queue
from gfxbridge._core.conversion import Plan
from gfxbridge._core.errors import DriverError
from gfxbridge._ffi import TEXT

_SINGLE_FP_CONFIG, _ROUNDED_DIVISION, _MAX_WORK_GROUP, _BUILD_LOG = 0x101B, 1 << 7, 0x1004, 0x1183

_PREAMBLE = """
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define KERNEL __kernel
#define GLOBAL __global
#define INLINE
#define ALIGNED(n) __attribute__((aligned(n)))
#define FOR(name, axis, extent) for (i64 name = get_global_id(axis), once = 1; once && name < extent; once = 0)
#define from_bits as_float
#define to_bits as_uint
typedef long i64;
typedef ulong u64;
float from_half(ushort bits) { return vload_half(0, (const __private half *)&bits); }
ushort to_half(real value) { ushort bits; vstore_half_rte(value, 0, (__private half *)&bits); return bits; }
"""

# Takes the queue, the array's buffer, the offset of its first element, and the resource's buffer.
Launcher = Callable[[Queue, int, int, int], None]


class Kernels:
    def __init__(self, device: Device, context: int) -> None:
        self._device = device
        self._api = device.api
        self._context = context
        self._compiled: dict[Variant, int] = {}
        # A kernel's arguments are shared state until it is enqueued.
        self._lock = threading.Lock()

    def launcher(self, plan: Plan) -> Launcher:
        if plan.is_copy:
            nbytes = plan.stored_bytes

            def copy(queue: Queue, array: int, offset: int, stored: int) -> None:
                ends = (array, stored, offset, 0) if plan.recipe.writes else (stored, array, 0, offset)
                queue.enqueue("clEnqueueCopyBuffer", *ends, nbytes)

            return copy

        usual = Variant(plan.recipe, len(plan.extents), kernel_source.has_whole_texels(plan))
        usual_kernel, texel_bytes = self._kernel(usual), kernel_source.array_texel_bytes(plan.recipe)
        *outer, height, width = plan.extents
        across, down = kernel_source.block_shape(width, min(256, self._device.number(_MAX_WORK_GROUP)))
        block = words(across, down, 1)
        grid = words(-(-width // across) * across, -(-height // down) * down, math.prod(outer))
        scalars = kernel_source.scalar_arguments(plan)
        values = (ctypes.c_int64 * (3 + len(scalars)))(0, 0, 0, *scalars)
        addresses = [ctypes.addressof(values) + 8 * index for index in range(len(values))]

        def launch(queue: Queue, array: int, offset: int, stored: int) -> None:
            kernel = self._kernel(usual._replace(whole_texels=False)) if offset % texel_bytes else usual_kernel
            with self._lock:
                values[:3] = [array, stored, offset + plan.offset]
                for index, address in enumerate(addresses):
                    self._api.call("clSetKernelArg", kernel, index, 8, address)
                queue.enqueue("clEnqueueNDRangeKernel", kernel, 3, None, grid, block)

        return launch

    def _kernel(self, variant: Variant) -> int:
        if variant not in self._compiled:
            self._compiled[variant] = self._compile(kernel_source.source(variant, _PREAMBLE))
        return self._compiled[variant]

    def _compile(self, source: str) -> int:
        api, device = self._api, self._device
        exact = device.number(_SINGLE_FP_CONFIG) & _ROUNDED_DIVISION
        options = b"-w -cl-fp32-correctly-rounded-divide-sqrt" if exact else b"-w"
        program = api.create("clCreateProgramWithSource", self._context, 1, (TEXT * 1)(source.encode()), None)
        try:
            if code := api.clBuildProgram(program, 1, words(device.handle), options, None, None):
                error = failure("clBuildProgram", code)
                with suppress(DriverError):
                    error.add_note(api.text("clGetProgramBuildInfo", program, device.handle, _BUILD_LOG))
                raise error
            return api.create("clCreateKernel", program, kernel_source.KERNEL_NAME.encode())
        finally:
            api.clReleaseProgram(program)

    def close(self) -> None:
        while self._compiled:
            self._api.clReleaseKernel(self._compiled.popitem()[1])
