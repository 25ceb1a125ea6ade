"""The CUDA source of conversion kernels, and launching them."""

import ctypes
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from gfxbridge._compute import kernel_source, video_source
from gfxbridge._compute.cuda.compiler import compile_for
from gfxbridge._compute.cuda.driver import CUDAContext, cu
from gfxbridge._compute.cuda.memory import Linear, Surface
from gfxbridge._compute.cuda.streams import Stream
from gfxbridge._compute.decoder import Decoder
from gfxbridge._compute.decoder import source as decoder_source
from gfxbridge._compute.kernel_source import Variant
from gfxbridge._compute.video_source import VideoVariant
from gfxbridge._core.compute import Memory
from gfxbridge._core.conversion import Plan
from gfxbridge._core.errors import ArgumentError
from gfxbridge._core.video import VideoPlan

_MOST_BLOCKS = 65535

_PREAMBLE = """
#define KERNEL extern "C" __global__
#define GLOBAL
#define INLINE __device__ inline
#define ALIGNED(n) __align__(n)
#define AXIS_0(of) of.x
#define AXIS_1(of) of.y
#define AXIS_2(of) of.z
#define FOR(name, axis, extent) \\
    for (i64 name = (i64)AXIS_##axis(blockIdx) * AXIS_##axis(blockDim) + AXIS_##axis(threadIdx); \\
         name < extent; name += (i64)AXIS_##axis(gridDim) * AXIS_##axis(blockDim))
#define from_bits __uint_as_float
#define to_bits __float_as_uint
typedef long long i64;
typedef unsigned long long u64;
INLINE float from_half(unsigned short h) { float v; asm("cvt.f32.f16 %0, %1;" : "=f"(v) : "h"(h)); return v; }
INLINE unsigned short to_half(float v) { unsigned short h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(v)); return h; }
INLINE unsigned short to_half(double v) { unsigned short h; asm("cvt.rn.f16.f64 %0,%1;" : "=h"(h) : "d"(v)); return h; }
"""

_SURFACE_ACCESS = """
#define STORED cudaSurfaceObject_t stored
union Bits {{ Stored texel; {raw} raw; }};
INLINE Stored load(STORED, int x, int y, int z) {{
    Bits bits;
    bits.raw = surf{dimensions}Dread<{raw}>(stored, {place});
    return bits.texel;
}}
INLINE void store(STORED, int x, int y, int z, Stored texel) {{
    Bits bits;
    bits.texel = texel;
    surf{dimensions}Dwrite(bits.raw, stored, {place});
}}
#define LOAD(x, y, z) load(stored, x, y, z)
#define STORE(x, y, z, texel) store(stored, x, y, z, texel)
"""
_RAW_TYPES = {1: "unsigned char", 2: "unsigned short", 4: "unsigned int", 8: "uint2", 16: "uint4"}

# Takes the stream, the address of the array's first element, and the resource's memory.
Launcher = Callable[[Stream, int, Any], None]
# The same, with an address for each of a frame's arrays.
VideoLauncher = Callable[[Stream, Sequence[int], Any], None]


def source(variant: Variant | VideoVariant | Decoder, surface_dimensions: int = 0) -> str:
    if isinstance(variant, Decoder):
        return decoder_source(variant, _PREAMBLE)
    access = kernel_source.LINEAR_ACCESS
    if surface_dimensions:
        place = ", ".join(["x * (int)sizeof(Stored)", "y", "z"][:surface_dimensions])
        raw = _RAW_TYPES[variant.stored_bytes]
        access = _SURFACE_ACCESS.format(raw=raw, dimensions=surface_dimensions, place=place)
    if isinstance(variant, VideoVariant):
        return video_source.source(variant, _PREAMBLE, access)
    return kernel_source.source(variant, _PREAMBLE, access)


@cache
def _kernel(device: CUDAContext, variant: Variant | VideoVariant | Decoder, surface_dimensions: int) -> Any:
    image = compile_for(device.architecture, source(variant, surface_dimensions))
    module = device.manage(cu.cuModuleLoadData, image)
    return device.call(cu.cuModuleGetFunction, module, kernel_source.KERNEL_NAME.encode())


def _misaligned(size: int) -> ArgumentError:
    # A misaligned access would end CUDA for the whole process.
    return ArgumentError(f"The array's elements do not lie on multiples of {size} bytes. Pass a contiguous copy.")


def launcher(device: CUDAContext, plan: Plan, memory: Memory[Stream]) -> Launcher:
    recipe = plan.recipe
    dimensions = padding = 0
    if isinstance(memory, Surface):
        dimensions = memory.dimensions
        padding = memory.channels - (len(recipe.picks) if recipe.writes else recipe.source_channels)
    elif plan.is_copy:
        nbytes, offset = plan.stored_bytes, plan.offset

        def copy(stream: Stream, array: int, stored: Linear) -> None:
            ends = (stored.address, array + offset) if recipe.writes else (array + offset, stored.address)
            device.call(cu.cuMemcpyDtoDAsync, *ends, nbytes, stream.handle)

        return copy

    size = (recipe.source if recipe.writes else recipe.target).size
    channels = kernel_source.array_texel_bytes(recipe) // size
    axes = zip((*plan.extents, channels), (*plan.strides, plan.channel_stride), strict=True)
    if any(extent > 1 and stride % size for extent, stride in axes):
        raise _misaligned(size)

    usual = Variant(recipe, len(plan.extents), kernel_source.has_whole_texels(plan), padding)
    usual_kernel, texel_bytes = _kernel(device, usual, dimensions), kernel_source.array_texel_bytes(recipe)
    shape = _launch_shape(plan.extents)
    values, pointers = _arguments(0, 0, plan.offset, *kernel_source.scalar_arguments(plan))

    def launch(stream: Stream, array: int, stored: Any) -> None:
        kernel = usual_kernel
        if array % texel_bytes:
            if array % size:
                raise _misaligned(size)
            kernel = _kernel(device, usual._replace(whole_texels=False), dimensions)
        values[0], values[1] = array, stored.handle if dimensions else stored.address
        device.call(cu.cuLaunchKernel, kernel, *shape, 0, stream.handle, ctypes.addressof(pointers), 0)

    return launch


def video_launcher(device: CUDAContext, plan: VideoPlan, memory: Memory[Stream]) -> VideoLauncher:
    recipe, size = plan.recipe, plan.recipe.frame.sample.size
    dimensions, channels = (memory.dimensions, memory.channels) if isinstance(memory, Surface) else (0, 0)
    if any(stride % size for each in plan.components for stride in each.strides):
        raise _misaligned(size)

    @cache
    def prepared(wide: bool) -> tuple[Any, ...]:
        variant = VideoVariant(recipe, wide, channels)
        return _kernel(device, variant, dimensions), *_launch_shape(video_source.threads(plan, variant))

    alignments = video_source.wide_alignments(plan)
    prepared(alignments is not None)
    luma, cb, cr = plan.components
    values, pointers = _arguments(0, 0, 0, 0, 0, 0, 0, *video_source.scalar_arguments(plan))

    def launch(stream: Stream, arrays: Sequence[int], stored: Any) -> None:
        starts = [arrays[luma.array] + luma.offset, arrays[cb.array] + cb.offset, arrays[cr.array] + cr.offset]
        if math.gcd(*starts) % size:
            raise _misaligned(size)
        kernel_and_shape = prepared(video_source.is_wide(alignments, starts))
        values[:4] = [*starts, stored.handle if dimensions else stored.address]
        device.call(cu.cuLaunchKernel, *kernel_and_shape, 0, stream.handle, ctypes.addressof(pointers), 0)

    return launch


def decode(stream: Stream, decoder: Decoder, addresses: Sequence[int], sizes: tuple[int, ...]) -> None:
    kernel, shape = _kernel(stream.device, decoder, 0), _launch_shape(sizes[:2])
    _values, pointers = _arguments(*addresses, *sizes)
    stream.device.call(cu.cuLaunchKernel, kernel, *shape, 0, stream.handle, ctypes.addressof(pointers), 0)


def _launch_shape(threads: tuple[int, ...]) -> tuple[int, ...]:
    """The grid's three sizes, then a block's."""
    *outer, height, width = threads
    across, down = kernel_source.block_shape(width, 256)
    grid = -(-width // across), min(-(-height // down), _MOST_BLOCKS), min(math.prod(outer), _MOST_BLOCKS)
    return *grid, across, down, 1


def _arguments(*initial: int) -> tuple[Any, Any]:
    """64-bit values, and the list of pointers to them that a launch takes."""
    values = (ctypes.c_int64 * len(initial))(*initial)
    return values, (ctypes.c_void_p * len(values))(*(ctypes.addressof(values) + 8 * i for i in range(len(values))))
