"""How the cost of a hand-off grows with the number of resources and parts."""

import itertools
from contextlib import ExitStack

import numpy as np

from gfxbridge._cli.bench.timing import medians, pipelined
from peers.bench import OURS, contents, noise, require


def _write_among(bench, count):
    """CPU µs of a write, while each of `count` buffers is written in turn."""
    words = noise((256,))
    with ExitStack() as made:
        buffers = [bench.own(bench.ctx.buffer(reserve=len(words))) for _ in range(count)]
        turns = itertools.cycle([made.enter_context(bench.bridge.share(each)) for each in buffers])
        for _ in range(3 * count):
            next(turns).write(words)
        time = pipelined(lambda: next(turns).write(words), bench.finish, bench.seconds)[0]
    require(buffers[-1].read() == words.cpu().numpy().tobytes(), OURS)
    return time


def _block_of_parts(bench, count):
    texture = bench.texture((16, count), data=bytes(64 * count))
    shared = bench.share(texture)

    def block():
        with bench.bridge.acquire(*[shared[row] for row in range(count)]):
            pass
        bench.finish()

    block()
    require(not np.any(contents(texture)), OURS)
    return block


def growth(bench):
    few, many = (_write_among(bench, count) for count in (10, 5000))
    bench.judge(f"a write: {many:.0f} µs among 5,000 resources, × the {few:.0f} among 10", many / few, most=1.5)
    few, many = medians({count: _block_of_parts(bench, count) for count in (50, 800)}, bench.seconds).values()
    bench.judge(f"a block: {many / 1e3:.1f} ms for 800 parts, × the {few / 1e3:.1f} for 50", many / few, most=24)
