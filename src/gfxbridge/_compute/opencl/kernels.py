"""Compiling and launching conversion kernels on OpenCL."""

import ctypes
import math
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from gfxbridge._compute import kernel_source, video_source
from gfxbridge._compute.decoder import Decoder
from gfxbridge._compute.decoder import source as decoder_source
from gfxbridge._compute.kernel_source import Variant
from gfxbridge._compute.opencl.api import words
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._compute.opencl.programs import built
from gfxbridge._compute.opencl.queue import Queue
from gfxbridge._compute.video_source import VideoVariant
from gfxbridge._core import cl as CL
from gfxbridge._core.conversion import Plan
from gfxbridge._core.video import VideoPlan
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
# The same, with a buffer and an offset for each of a frame's arrays.
VideoLauncher = Callable[[Queue, Sequence[tuple[int, int]], int], None]


class Kernels:
    def __init__(self, device: Device, context: int) -> None:
        self._device = device
        self._api = device.api
        self._context = context
        self._compiled: dict[Variant | VideoVariant | Decoder, int] = {}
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
        enqueue = self._enqueuer(3, kernel_source.scalar_arguments(plan))

        def launch(queue: Queue, array: int, offset: int, stored: int) -> None:
            kernel, sizes = prepared(packed and not (self._host_address(array) + offset) % texel_bytes)
            enqueue(queue, kernel, sizes, [array, stored, offset + plan.offset])

        return launch

    def video_launcher(self, plan: VideoPlan) -> VideoLauncher:
        @cache
        def prepared(wide: bool) -> tuple[int, tuple[object, object]]:
            variant = VideoVariant(plan.recipe, wide)
            kernel = self._kernel(variant)
            return kernel, self._work_sizes(kernel, video_source.threads(plan, variant))

        alignments = video_source.wide_alignments(plan)
        prepared(alignments is not None)
        enqueue = self._enqueuer(7, video_source.scalar_arguments(plan))

        def launch(queue: Queue, arrays: Sequence[tuple[int, int]], stored: int) -> None:
            buffers = [arrays[each.array][0] for each in plan.components]
            offsets = [arrays[each.array][1] + each.offset for each in plan.components]
            bases = {buffer: self._host_address(buffer) for buffer in set(buffers)}
            starts = [bases[buffer] + offset for buffer, offset in zip(buffers, offsets, strict=True)]
            kernel, sizes = prepared(video_source.is_wide(alignments, starts))
            enqueue(queue, kernel, sizes, [*buffers, stored, *offsets])

        return launch

    def decode(self, queue: Queue, decoder: Decoder, buffers: list[int], sizes: tuple[int, ...]) -> None:
        kernel = self._kernel(decoder)
        self._enqueuer(len(buffers), sizes)(queue, kernel, self._work_sizes(kernel, sizes[:2]), buffers)

    def _enqueuer(self, varying: int, scalars: tuple[int, ...]) -> Callable[..., None]:
        """Enqueues kernels whose 64-bit arguments are `varying` that each launch gives, and then `scalars`."""
        values = (ctypes.c_int64 * (varying + len(scalars)))(*[0] * varying, *scalars)
        addresses = [ctypes.addressof(values) + 8 * index for index in range(len(values))]

        def enqueue(queue: Queue, kernel: int, sizes: tuple[object, object], first: list[Any]) -> None:
            with self._lock:
                values[:varying] = first
                for index, address in enumerate(addresses):
                    self._api.call("clSetKernelArg", kernel, index, 8, address)
                queue.enqueue("clEnqueueNDRangeKernel", kernel, 3, None, *sizes)

        return enqueue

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

    def _kernel(self, variant: Variant | VideoVariant | Decoder) -> int:
        if variant not in self._compiled:
            if isinstance(variant, Decoder):
                self._compiled[variant] = self._compile(decoder_source(variant, _PREAMBLE))
            elif isinstance(variant, VideoVariant):
                self._compiled[variant] = self._compile(video_source.source(variant, _PREAMBLE))
            else:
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
