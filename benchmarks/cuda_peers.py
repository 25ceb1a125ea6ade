"""Whole frames with gfxbridge beside torchgl, cuda.core, raw cuGraphics calls and NumPy, in one run.

Needs an NVIDIA GPU, and torch, moderngl, torchgl, cuda-core, cuda-bindings and PyOpenCL. Every frame has a
kernel and a draw. Every contender registers its objects once, and its result is checked before it is timed.
The exit status is 1 if a row could not run or gave a wrong result. A missed target is only reported.
"""

import argparse
import sys
import time
import traceback
from contextlib import ExitStack
from functools import partial

from peers import batches, buffers, counts, floor, lists, memory, opencl, overhead, textures
from peers.bench import SIZES, Bench
from peers.child import Children

ROWS = {
    **{f"write-{name}": partial(textures.write, name) for name in SIZES},
    **{f"read-{name}": partial(textures.read, name) for name in SIZES},
    "float-chw": textures.write_planes,
    "formats": textures.other_formats,
    "parts": textures.parts,
    "particles": buffers.particles,
    "empty-acquire": buffers.empty_acquire,
    "frames": batches.captured_frames,
    "list": batches.small_textures,
    "list-first-frames": lists.first_frames,
    "list-member": lists.one_member,
    "counts": counts.growth,
    "cameras-textures": partial(batches.cameras, "textures"),
    "cameras-renderbuffers": partial(batches.cameras, "renderbuffers"),
    "memory": memory.extra_copies,
    "cpu-time": overhead.cpu_time,
    "torch-results": overhead.result_time,
    "first-write": overhead.first_write,
    "floor": floor.explain,
    **{f"opencl-{name}": partial(opencl.write, name) for name in SIZES},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"names, or their beginnings, among: {', '.join(ROWS)} (default: all)")
    parser.add_argument("--seconds", type=float, default=0.1, help="how long to time each contender (default 0.1)")
    arguments = parser.parse_args()
    if unknown := [word for word in arguments.rows if not any(name.startswith(word) for name in ROWS)]:
        parser.error(f"no row begins with {unknown[0]!r}")
    chosen = [name for name in ROWS if name.startswith(tuple(arguments.rows) or "")]

    start, failed = time.perf_counter(), []
    with ExitStack() as stack:
        children = stack.enter_context(Children(chosen, arguments.seconds))
        bench = stack.enter_context(Bench(arguments.seconds, children))
        print(bench.machine(), end="\n\n")
        children.wait_until_idle()
        for name in chosen:
            print(f"[{name}]", flush=True)
            try:
                with bench.row():
                    ROWS[name](bench)
            except Exception:
                traceback.print_exc(file=sys.stdout)
                failed.append(name)
            print(flush=True)
        print(f"{bench.summary()} Failed: {', '.join(failed) or 'none'}. {time.perf_counter() - start:.0f} s.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
