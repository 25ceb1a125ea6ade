"""How the cost of a hand-off grows with the number of resources and parts."""

import itertools
import statistics
from contextlib import ExitStack

import numpy as np

import gfxbridge as gb
from gfxbridge._cli.bench.timing import medians, pipelined
from peers.bench import OURS, contents, noise, require

_TURNS = 10


def _write_among(bench, counts):
    """CPU µs of a write, while each of a bridge's buffers is written in turn. The bridges take turns."""
    words, writes, times = noise((256,)), {}, {count: [] for count in counts}
    buffers = {count: [bench.own(bench.ctx.buffer(reserve=len(words))) for _ in range(count)] for count in counts}
    with ExitStack() as made:
        for count in counts:
            bridge = made.enter_context(gb.connect(compute="cuda"))
            turns = itertools.cycle([*map(bridge.share, buffers[count])])
            writes[count] = lambda turns=turns: next(turns).write(words)
            for _ in range(3 * count):
                writes[count]()
        for count in counts * _TURNS:
            times[count].append(pipelined(writes[count], bench.finish, bench.seconds / _TURNS)[0])
    require(all(each[-1].read() == words.cpu().numpy().tobytes() for each in buffers.values()), OURS)
    return map(statistics.median, times.values())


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
    few, many = _write_among(bench, (10, 5000))
    bench.judge(f"a write: {many:.0f} µs among 5,000 resources, × the {few:.0f} among 10", many / few, most=1.5)
    few, many = medians({count: _block_of_parts(bench, count) for count in (50, 800)}, bench.seconds).values()
    bench.judge(f"a block: {many / 1e3:.1f} ms for 800 parts, × the {few / 1e3:.1f} for 50", many / few, most=24)
