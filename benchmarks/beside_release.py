"""Whole frames on this checkout and on another version of gfxbridge, which take turns in one run.

Each version runs in a process of its own, and uses only the public API. With an NVIDIA GPU it needs torch, and without
one it times OpenCL and NumPy alone. With a GPU and a display, it also times the viewer's window.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import moderngl
import numpy as np
from peers.shaders import COVER, PLOT, SAMPLE, WHITE

SIZES = {"64": (64, 64), "256": (256, 256), "1080p": (1920, 1080), "4k": (3840, 2160)}
_ROUNDS, _BURST = 20, 16
_ADD = "kernel void add(global uchar16 *bytes) { bytes[get_global_id(0)] += (uchar)1; }"


class Scene:
    """Each method that a row names gives its frame. A draw covers 64² pixels or fewer."""

    def __init__(self, has_gpu):
        self.ctx = ctx = moderngl.create_context(standalone=True, backend="egl", require=430)
        self._screen = ctx.framebuffer(ctx.texture((64, 64), 4))
        self._cover, self._pattern = ctx.vertex_array(ctx.program(COVER, SAMPLE), []), ctx.texture((64, 64), 4)
        self.made, self.wait_for_compute = ExitStack(), None
        if has_gpu:
            import torch

            self.torch = torch
        self._bridges = cache(self._connect)

    @staticmethod
    def _connect(compute, arrays):
        import gfxbridge as gb

        return gb.connect(compute=compute, arrays=arrays)

    def _share(self, resource, compute="cuda", arrays=None, **options):
        bridge = self._bridges(compute, arrays)
        waits = {"cuda": lambda: self.torch.cuda.synchronize(), "opencl": lambda: bridge.queue.finish()}
        self.wait_for_compute = waits.get(compute, lambda: None)
        return bridge, self.made.enter_context(bridge.share(resource, **options))

    def _own(self, made):
        self.made.callback(made.release)
        return made

    def _texture(self, size, components=4):
        return self._own(self.ctx.texture(SIZES[size], components))

    def _canvas(self, *attachments):
        canvas = self._own(self.ctx.framebuffer(*attachments))
        canvas.viewport = 0, 0, 32, 32
        return partial(self._draw, self._pattern, canvas)

    def _draw(self, texture, target=None):
        (target or self._screen).use()
        texture.use()
        self._cover.render(moderngl.TRIANGLES, 3)

    def _tensor(self, shape, dtype="uint8"):
        return self.torch.zeros(shape, dtype=getattr(self.torch, dtype), device="cuda")

    def write(self, size, planar=False, part=False, components=4, **options):
        texture = self._texture(size, components)
        shared = self._share(texture, **options)[1]
        shared = shared[:256, :256] if part else shared
        tensor = self._tensor((3, *shared.shape[:2]), "float32") if planar else self._tensor(shared.shape)
        return lambda: (tensor.add_(1), shared.write(tensor, layout="CHW" if planar else "HWC"), self._draw(texture))

    def read(self, size, new=False, **options):
        texture = self._texture(size)
        shared, draw = self._share(texture, **options)[1], self._canvas(texture)
        out = None if new else self._tensor(shared.shape)
        return lambda: (draw(), shared.read(out).add_(1))

    def many(self, count, writes):
        textures = [self._texture("64") for _ in range(count)]
        shared, draw = self._share(textures)[1], self._canvas(textures[0])
        tensor = self._tensor(shared.shape)
        if writes:
            return lambda: (tensor.add_(1), shared.write(tensor), self._draw(textures[0]))
        return lambda: (draw(), shared.read(tensor).add_(1))

    def captures(self, count):
        texture = self._texture("256")
        (bridge, shared), draw = self._share(texture, arrays="torch"), self._canvas(texture)
        frames = self.made.enter_context(bridge.frames(shared, count))
        return lambda: ([(draw(), frames.capture(slot)) for slot in range(count)], frames.read().add_(1))

    def block(self, size, compute="cuda", leaves_a_slice=False, discard=False, access="rw"):
        """`size` is a texture's, or a buffer's in bytes."""
        if size in SIZES:
            resource = self._texture(size)
            draw = partial(self._draw, resource) if access == "rw" else self._canvas(resource)
        else:
            resource = self._own(self.ctx.buffer(reserve=size))
            points = self._own(self.ctx.vertex_array(self.ctx.program(PLOT, WHITE), [(resource, "4f1", "point")]))
            draw = lambda: (self._screen.use(), points.render(moderngl.POINTS, 4096))  # noqa: E731
        bridge, shared = self._share(resource, compute, "torch" if compute == "cuda" else None, access=access)
        kernel, kept = self._opencl_kernel(bridge) if compute == "opencl" else None, [None, None]

        def frame():
            with shared.acquire(discard) as view:
                if kernel:
                    kernel(bridge.queue, (view.nbytes // 16 if size in SIZES else 1,), None, view.data)
                elif access == "r":
                    view + 1
                else:
                    view += 1
                rest = view[1:] if leaves_a_slice else None
            kept[:] = view, rest  # A loop's own variables would last until its next turn.
            draw()

        return frame

    def window(self, size):
        import gfxbridge as gb

        viewer = self.made.enter_context(gb.Viewer(size=(640, 360)))
        tensor = self._tensor((3, *SIZES[size][::-1]), "float32")
        self.wait_for_compute = self.torch.cuda.synchronize
        return lambda: (tensor.add_(0.001), viewer.show(tensor))

    def opencl_write(self, size):
        from pyopencl.array import zeros

        texture = self._texture(size)
        bridge, shared = self._share(texture, "opencl")
        array, kernel = zeros(bridge.queue, shared.shape, np.uint8), self._opencl_kernel(bridge)
        step = partial(kernel, bridge.queue, (array.nbytes // 16,), None, array.data)
        return lambda: (step(), shared.write(array), self._draw(texture))

    @staticmethod
    def _opencl_kernel(bridge):
        import pyopencl as cl

        return cl.Program(bridge.context, _ADD).build().add

    def finish(self):
        self.ctx.finish()
        self.wait_for_compute()


_THREE = "256", "1080p", "4k"
ON_A_GPU = {
    **{f"write {size}": partial(Scene.write, size=size) for size in _THREE},
    "write 4k float32 CHW": partial(Scene.write, size="4k", planar=True),
    "write 4k RGB8": partial(Scene.write, size="4k", components=3),
    "write 1080p, native": partial(Scene.write, size="1080p", route="native"),
    "write a part": partial(Scene.write, size="4k", part=True),
    "write 256 textures": partial(Scene.many, count=256, writes=True),
    **{f"read {size}": partial(Scene.read, size=size) for size in _THREE},
    **{f"read {size}, native": partial(Scene.read, size=size, route="native") for size in _THREE},
    "read 1080p, a new tensor": partial(Scene.read, size="1080p", new=True, arrays="torch"),
    "read 256 textures": partial(Scene.many, count=256, writes=False),
    "read 16 captures": partial(Scene.captures, count=16),
    "block, 16 MB buffer": partial(Scene.block, size=16_000_000),
    "block, 16 MB buffer, slice left": partial(Scene.block, size=16_000_000, leaves_a_slice=True),
    **{
        f"block {size}{name}": partial(Scene.block, size=size, **options)
        for size in ("256", "4k")
        for name, options in {
            "": {},
            ", slice left": {"leaves_a_slice": True},
            ", read-only, slice left": {"leaves_a_slice": True, "access": "r"},
            ", discard, slice left": {"leaves_a_slice": True, "discard": True},
        }.items()
    },
}
if "DISPLAY" in os.environ:
    ON_A_GPU |= {f"window {size}": partial(Scene.window, size=size) for size in _THREE}
ON_THE_HOST = {
    **{f"NumPy block {size}": partial(Scene.block, size=size, compute="cpu") for size in ("256", "1080p")},
    "NumPy block 256, slice left": partial(Scene.block, size="256", compute="cpu", leaves_a_slice=True),
}
ANYWHERE = {
    **{f"OpenCL block {size}": partial(Scene.block, size=size, compute="opencl") for size in ("64", "256", "4k")},
    "OpenCL block, 1 MiB buffer": partial(Scene.block, size=1 << 20, compute="opencl"),
    **{f"OpenCL write {size}": partial(Scene.opencl_write, size=size) for size in ("256", "4k")},
}


def _samples(seconds, step):
    deadline, samples = time.perf_counter() + seconds, []
    while not samples or time.perf_counter() < deadline:
        start = time.perf_counter()
        step()
        samples.append((time.perf_counter() - start) * 1e6)
    return samples


def serve(has_gpu, seconds):
    """Each line of input names a row, and is answered with the µs of frames that are waited for, and of bursts."""
    scene, name, frame = Scene(has_gpu), None, None
    for line in sys.stdin:
        if name != line.strip():
            scene.made.close()
            frame = (ON_A_GPU | ON_THE_HOST | ANYWHERE)[name := line.strip()](scene)
        for _ in range(8):
            frame()
        scene.finish()
        waited = _samples(seconds, lambda frame=frame: (frame(), scene.finish()))
        bursts = _samples(seconds / 2, lambda frame=frame: ([frame() for _ in range(_BURST)], scene.finish()))
        print(json.dumps([waited, [each / _BURST for each in bursts]]), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="the other version's src folder, with its C parts built")
    parser.add_argument("rows", nargs="*", help="words in the rows' names (default: all)")
    parser.add_argument("--gpu", action="store_true", help="time CUDA too")
    parser.add_argument("--seconds", type=float, default=0.1, help="how long to time each frame (default 0.1)")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        return serve(arguments.gpu, arguments.seconds / _ROUNDS)
    rows = [*(ON_A_GPU if arguments.gpu else ON_THE_HOST), *ANYWHERE]
    with ExitStack() as stack:
        children = []
        for source in Path(__file__).parents[1] / "src", arguments.release:
            path = os.pathsep.join([str(source), os.environ.get("PYTHONPATH", "")])
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
            child = subprocess.Popen(
                [sys.executable, *sys.argv, "--serve"], env=os.environ | {"PYTHONPATH": path}, **pipes
            )
            children.append(stack.enter_context(child))
        print(f"{'µs':36}{'waited':>8}{'release':>8}{'×':>6}{'no wait':>10}{'release':>8}{'×':>6}")
        for row in (row for row in rows if any(word in row for word in arguments.rows or [""])):
            waited, bursts = ([], []), ([], [])
            for turn in list(range(2)) * _ROUNDS:
                print(row, file=children[turn].stdin)
                for samples, more in zip((waited, bursts), json.loads(children[turn].stdout.readline()), strict=True):
                    samples[turn].extend(more)
            pairs = (map(statistics.median, samples) for samples in (waited, bursts))
            print(f"{row:36}" + "  ".join(f"{new:8.0f}{old:8.0f}{new / old:6.2f}" for new, old in pairs), flush=True)


if __name__ == "__main__":
    main()
