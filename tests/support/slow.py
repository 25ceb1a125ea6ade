"""Work that is still running when the next call is made, so that a missing wait shows."""

from functools import cache

import numpy as np

from support import cuda_standin
from support import enums as GL

_COVER = "void main() { gl_Position = vec4(gl_VertexID % 2 * 4 - 1, gl_VertexID / 2 * 4 - 1, 0, 1); }"
# A generator that never reaches 0, which no compiler can know. llvmpipe ends any loop after 65535 turns.
_SPIN = "x ^= x << 13; x ^= x >> 17; x ^= x << 5;"
_SHADER = f"""
uniform int turns; uniform uint value; out uvec4 colour;
void main() {{
    uint x = uint(gl_FragCoord.x) + 1u;
    for (int i = 0; i < turns; i++) {{ {_SPIN} }}
    colour = uvec4(x == 0u ? 0u : value);
}}
"""
_STORES = f"""
#extension GL_ARB_shader_image_load_store : require
#extension GL_ARB_shader_storage_buffer_object : require
layout(r32ui) uniform uimage2D image; buffer Words {{ uint words[]; }}; uniform int turns; uniform uint value;
void main() {{
    uint x = uint(gl_FragCoord.x) + 1u;
    for (int i = 0; i < turns; i++) {{ {_SPIN} }}
    ivec2 at = ivec2(gl_FragCoord.xy);
    imageStore(image, at, uvec4(words[at.y * 64 + at.x] = x == 0u ? 0u : value));
}}
"""
_BODY = f"""
    unsigned x = 1;
    for (int i = 0; i < turns; i++) {{ {_SPIN} }}
    for (int i = 0; i < count; i++) words[i] = x ? words[i] + 1 : 0;
"""
CUDA_SOURCE = f'extern "C" __global__ void slow(unsigned *words, int count, int turns) {{ {_BODY} }}'


def draw_slowly(objects, image, value, *, gpu, shader=_SHADER):
    """Start filling an unsigned integer image of about 256×256 with `value`."""
    if hasattr(image, "fill_slowly"):  # It is not GL's.
        return image.fill_slowly(value, gpu=gpu)
    gl = objects.gl
    program = objects.program(vertex=_COVER, fragment=shader)
    objects.framebuffer(image)
    gl.BindVertexArray(objects.new("VertexArrays"))
    gl.Viewport(0, 0, *image.extents[::-1])
    gl.UseProgram(program)
    gl.Uniform1i(gl.GetUniformLocation(program, b"turns"), 300_000 if gpu else 1000)
    gl.Uniform1ui(gl.GetUniformLocation(program, b"value"), value)
    gl.DrawArrays(GL.TRIANGLES, 0, 3)


def store_slowly(objects, image, buffer, *, gpu):
    """Start filling a 64×64 R32UI image, and a buffer of that size, by a shader's stores."""
    gl, canvas = objects.gl, objects.image("R32UI", extents=(64, 64))
    gl.BindImageTexture(0, image.name, 0, 0, 0, GL.READ_WRITE, image.format.internal)
    gl.BindBufferBase(GL.SHADER_STORAGE_BUFFER, 0, buffer.name)
    draw_slowly(objects, canvas, 1, gpu=gpu, shader=_STORES)


@cache
def _opencl_kernel(context):
    import pyopencl as cl

    source = f"kernel void slow(global unsigned *words, int count, int turns) {{ {_BODY} }}"
    return cl.Program(context, source).build().slow


@cache
def _cuda_kernel():
    import cupy

    return cupy.RawKernel(CUDA_SOURCE, "slow")


def increment_slowly(bridge, view, turns=5_000_000):
    """Enqueue a kernel that idles, then adds 1 to each of a view's 32-bit words."""
    sizes = np.int32(np.prod(view.shape)), np.int32(turns)
    if bridge.compute == "opencl":
        _opencl_kernel(bridge.context)(bridge.queue, (1,), None, view.data, *sizes)
    elif bridge.compute == "cuda" and cuda_standin.is_loaded():
        from support import raw_cuda

        # The stand-in puts all work off, so there is no need to idle.
        raw_cuda.launch(CUDA_SOURCE, "slow", view, sizes[0], 0)
    elif bridge.compute == "cuda":
        import cupy

        _cuda_kernel()((1,), (1,), (cupy.from_dlpack(view), *sizes))
    else:
        view += 1
