"""A kernel, a write and a draw on OpenCL. NVIDIA's driver has no sharing of its own there, so NumPy is the one peer."""

from functools import cache, partial

import numpy as np

import gfxbridge as gb
from gfxbridge._cli.bench.timing import medians
from peers.bench import FLOOR, OURS, SIZES, contents, require

_KERNEL = "kernel void add_one(global uchar16 *bytes) { bytes[get_global_id(0)] += (uchar)1; }"


@cache
def _connected(bench):
    import pyopencl as cl

    bridge = bench.enter_context(gb.connect(compute="opencl"))
    return bridge, cl.Program(bridge.context, _KERNEL).build().add_one


def write(size, bench):
    import pyopencl as cl
    from pyopencl.array import to_device

    bridge, kernel = _connected(bench)
    queue, (width, height) = bridge.queue, SIZES[size]
    host = np.random.default_rng(0).integers(0, 256, (height, width, 4), np.uint8)
    array, ours, theirs = to_device(queue, host), bench.texture((width, height)), bench.texture((width, height))
    shared = bridge.share(ours)
    bench.later(shared.close)
    kernel.set_arg(0, array.data)

    def frame(texture, move):
        cl.enqueue_nd_range_kernel(queue, kernel, (host.nbytes // 16,), None)
        move()
        bench.draw(texture)

    def finish():
        bench.ctx.finish()
        queue.finish()

    def floor():
        cl.enqueue_nd_range_kernel(queue, kernel, (1,), None)
        queue.finish()
        bench.draw()
        bench.ctx.finish()

    frames = {
        OURS: partial(frame, ours, lambda: shared.write(array)),
        "NumPy": partial(frame, theirs, lambda: theirs.write(array.get(ary=host))),
    }
    for name, texture in (OURS, ours), ("NumPy", theirs):
        for _ in range(3):
            frames[name]()
        require(np.array_equal(contents(texture), array.get()), name)
    waited = {name: lambda each=each: (each(), finish()) for name, each in frames.items()}
    times = medians(waited | {FLOOR: floor}, bench.seconds)
    title = f"{size}, OpenCL by {shared.route.name}: kernel → write → draw"
    _, bursts = bench.compare(title, frames, finish=finish, times=times)
    bench.judge("× the floor", times[OURS] / times[FLOOR], most=1.25)
    if size == "1080p" and OURS in bursts:
        bench.judge("with no wait, × the floor", bursts[OURS] / times[FLOOR], most=0.7)
