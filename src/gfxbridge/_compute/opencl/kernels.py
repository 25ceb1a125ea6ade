"""Compiling and launching conversion kernels on OpenCL."""

import ctypes
import math
import threading
from collections.abc import Callable
from functools import cache

from gfxbridge._compute import kernel_source
from gfxbridge._compute.kernel_source import Variant
from gfxbridge._compute.opencl.api import words
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._compute.opencl.programs import built
from gfxbridge._compute.opencl.queue import Queue
from gfxbridge._core import cl as CL
from gfxbridge._core.conversion import Plan
from gfxbridge._ffi import SIZE

_MOST_THREADS = 256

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
                start = offset + plan.offset
                ends = (array, stored, start, 0) if plan.recipe.writes else (stored, array, 0, start)
                queue.enqueue("clEnqueueCopyBuffer", *ends, nbytes)

            return copy

        @cache
        def prepared(whole_texels: bool) -> tuple[int, tuple[object, object]]:
            kernel = self._kernel(Variant(plan.recipe, len(plan.extents), whole_texels))
            return kernel, self._work_sizes(kernel, plan.extents)

        packed, texel_bytes = kernel_source.has_whole_texels(plan), kernel_source.array_texel_bytes(plan.recipe)
        prepared(packed)
        scalars = kernel_source.scalar_arguments(plan)
        values = (ctypes.c_int64 * (3 + len(scalars)))(0, 0, 0, *scalars)
        addresses = [ctypes.addressof(values) + 8 * index for index in range(len(values))]

        def launch(queue: Queue, array: int, offset: int, stored: int) -> None:
            kernel, sizes = prepared(packed and not (self._host_address(array) + offset) % texel_bytes)
            with self._lock:
                values[:3] = [array, stored, offset + plan.offset]
                for index, address in enumerate(addresses):
                    self._api.call("clSetKernelArg", kernel, index, 8, address)
                queue.enqueue("clEnqueueNDRangeKernel", kernel, 3, None, *sizes)

        return launch

    def _host_address(self, buffer: int) -> int:
        """0, unless the buffer lies in the caller's host memory, which need not be aligned."""
        address = SIZE()
        self._api.call(
            "clGetMemObjectInfo", buffer, CL.MEM_HOST_PTR, ctypes.sizeof(address), ctypes.byref(address), None
        )
        return address.value

    def _work_sizes(self, kernel: int, extents: tuple[int, ...]) -> tuple[object, object]:
        api, device = self._api, self._device.handle
        in_a_group = api.number("clGetKernelWorkGroupInfo", kernel, device, CL.KERNEL_WORK_GROUP_SIZE)
        on_each_axis = api.numbers("clGetDeviceInfo", device, CL.DEVICE_MAX_WORK_ITEM_SIZES)[:2]
        *outer, height, width = extents
        across, down = kernel_source.block_shape(width, min(_MOST_THREADS, in_a_group, *on_each_axis))
        return words(-(-width // across) * across, -(-height // down) * down, math.prod(outer)), words(across, down, 1)

    def _kernel(self, variant: Variant) -> int:
        if variant not in self._compiled:
            self._compiled[variant] = self._compile(kernel_source.source(variant, _PREAMBLE))
        return self._compiled[variant]

    def _compile(self, source: str) -> int:
        api, device = self._api, self._device
        exact = device.number(CL.DEVICE_SINGLE_FP_CONFIG) & CL.FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
        options = b"-w -cl-fp32-correctly-rounded-divide-sqrt" if exact else b"-w -DROUGH_DIVISION"
        with built(device, self._context, source, options) as program:
            return api.create("clCreateKernel", program, kernel_source.KERNEL_NAME.encode())

    def close(self) -> None:
        while self._compiled:
            self._api.clReleaseKernel(self._compiled.popitem()[1])
