"""What the tests of the Khronos calls have in common."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import pyopencl as cl
import pytest

import gfxbridge as gb
from gfxbridge import khr
from gfxbridge.khr import _edge

READ_WRITE, WRITE_ONLY, READ_ONLY = 1, 2, 4
# For tests that no driver changes, and that make contexts, which takes seconds on a GPU.
ON_CPU = pytest.mark.needs("cpu")

_SOURCE = """
kernel void add(global uint *words, uint amount, int turns) {
    uint x = 1;
    for (int i = 0; i < turns; i++) { x ^= x << 13; x ^= x >> 17; x ^= x << 5; }
    if (x) words[get_global_id(0)] += amount;
}
kernel void sample(read_only image2d_t image, global float4 *texels) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    texels[at.y * get_global_size(0) + at.x] = read_imagef(image, at);
}
kernel void dot_at(write_only image2d_t image, int x, int y) { write_imagef(image, (int2)(x, y), (float4)(1.0f)); }
"""


def first_platform(*, gpu):
    return next(each for each in cl.get_platforms() if ("NVIDIA" in each.name) == gpu)


@contextmanager
def fails(code, match=None):
    with pytest.raises(gb.InteropError, match=match) as caught:
        yield
    assert caught.value.code == code, caught.value


def elsewhere(action):
    """Run `action` on a thread that has no GL context."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(action).result()


def pretend(info, answers):
    """`Calls.info`, but with `answers[handle][parameter]`, a number or a text, in place of the driver's."""

    def replaced(name, *arguments):
        value = answers.get(arguments[0], {}).get(arguments[-1]) if isinstance(arguments[0], int) else None
        if value is None:
            return info(name, *arguments)
        return value.encode() if isinstance(value, str) else value.to_bytes(8, sys.byteorder)

    return replaced


def route_of(memory):
    return _edge.registry().records[memory.int_ptr].link.choice.name


class Sharing:
    def __init__(self, properties, devices, route=None):
        self.context = khr.create_context(properties, devices)
        self.queue = cl.CommandQueue(self.context, devices[0])
        self._route = route

    @cached_property
    def kernels(self):
        return {kernel.function_name: kernel for kernel in cl.Program(self.context, _SOURCE).build().all_kernels()}

    def share(self, source, flags=READ_WRITE):
        """Of one of the oracle's objects."""
        if isinstance(source.handle, gb.gl.Buffer):
            memory = khr.create_from_gl_buffer(self.context, flags, source.name)
        elif isinstance(source.handle, gb.gl.Renderbuffer):
            memory = khr.create_from_gl_renderbuffer(self.context, flags, source.name)
        else:
            memory = khr.create_from_gl_texture(
                self.context, flags, source.handle.target, source.handle.level, source.name
            )
        assert not self._route or route_of(memory) == self._route
        return memory

    def acquire(self, *memories, wait_for=None, queue=None):
        return khr.enqueue_acquire_gl_objects(queue or self.queue, memories, wait_for)

    def release(self, *memories, wait_for=None, queue=None):
        return khr.enqueue_release_gl_objects(queue or self.queue, memories, wait_for)

    @contextmanager
    def holding(self, *memories):
        self.acquire(*memories)
        try:
            yield
        finally:
            self.release(*memories)

    def add(self, buffer, amount=1, *, turns=0, queue=None, wait_for=None):
        """Enqueue a kernel that idles for `turns`, then adds to each 32-bit word."""
        arguments = buffer, np.uint32(amount), np.int32(turns)
        return self.kernels["add"](queue or self.queue, (buffer.size // 4,), None, *arguments, wait_for=wait_for)

    def sample(self, image):
        """What a kernel reads from a 2D image."""
        texels = np.empty((image.height, image.width, 4), "f4")
        result = cl.Buffer(self.context, READ_WRITE, texels.nbytes)
        self.kernels["sample"](self.queue, image.shape, None, image, result)
        cl.enqueue_copy(self.queue, texels, result)
        return texels


def fence(gl):
    sync = gl.FenceSync(0x9117, 0)  # SYNC_GPU_COMMANDS_COMPLETE
    gl.Flush()
    return sync
