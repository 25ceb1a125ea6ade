"""What the floor is made of."""

import torch
from cuda.bindings import driver as cu

from gfxbridge._cli.bench import table
from gfxbridge._cli.bench.timing import medians
from peers.contenders import checked


def explain(bench):
    word, pinned = torch.zeros(1, device="cuda"), torch.zeros(1).pin_memory()
    primary = checked(cu.cuCtxGetCurrent)
    second = checked(cu.cuCtxCreate, None, 0, 0)
    bench.later(cu.cuCtxSetCurrent, primary)
    bench.later(cu.cuCtxDestroy, second)
    other_word = checked(cu.cuMemAlloc, 1 << 16)
    checked(cu.cuCtxSetCurrent, primary)

    def graphics():
        bench.draw()
        bench.ctx.finish()

    def kernel():
        bench.kernel()
        torch.cuda.synchronize()

    def transfer():
        word.copy_(pinned, non_blocking=True)
        torch.cuda.synchronize()

    def other_context():
        checked(cu.cuCtxSetCurrent, second)
        checked(cu.cuMemsetD16, other_word, 7, 1 << 15)
        checked(cu.cuCtxSynchronize)
        checked(cu.cuCtxSetCurrent, primary)

    turns = {
        "GL, then GL": (graphics, graphics),
        "a kernel, then a kernel": (kernel, kernel),
        "GL, then a kernel": (graphics, kernel),
        "a kernel, then one in a second CUDA context (no GL)": (kernel, other_context),
        "GL, then a copy-engine transfer": (graphics, transfer),
    }
    times = medians({name: lambda pair=pair: (pair[0](), pair[1]()) for name, pair in turns.items()}, bench.seconds)
    print(table([("Two least steps, each waited for", "µs"), *((name, f"{t:.0f}") for name, t in times.items())]))
