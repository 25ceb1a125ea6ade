"""Many small textures as one array."""

import itertools
import time

import numpy as np

from gfxbridge._cli.bench.timing import pipelined
from peers.bench import OURS, contents, noise, require

COUNT, SIDE = 1024, 64


def by_gfxbridge(bench, textures, tensor, writes):
    shared = bench.share(textures)
    move = shared.write if writes else shared.read
    return lambda: move(tensor)


def checked_frame(bench, name, mover, writes, upright=np.asarray):
    tensor = noise((COUNT, SIDE, SIDE, 4))
    textures = [bench.texture((SIDE, SIDE), data=pixels) for pixels in noise(tensor.shape).cpu().numpy()]
    move, canvas = mover(bench, textures, tensor, writes), bench.canvas(textures[-1])

    def write():
        tensor.add_(1)
        move()
        bench.draw(textures[-1])

    def read():
        bench.draw(target=canvas)
        move()
        tensor.add_(1)

    frame, added = (write, 0) if writes else (read, 1)
    frame()
    require(np.array_equal(np.stack([*map(contents, textures)]) + added, upright(tensor.cpu().numpy())), name)
    return frame


def first_frames(bench):
    """What a user waits for before a list reaches its speed. Kernels and shaders have been compiled by a short list."""
    expected = noise((COUNT, SIDE, SIDE, 4))
    textures = [bench.texture((SIDE, SIDE), data=pixels) for pixels in expected.cpu().numpy()]
    tensor, host = expected.clone().zero_(), np.empty(expected.shape, np.uint8)
    bench.share(textures[:8]).read(tensor[:8])

    def timed(work):
        bench.finish()
        start = time.perf_counter()
        result = work()
        bench.finish()
        return result, (time.perf_counter() - start) * 1e3

    shared, sharing = timed(lambda: bench.share(textures))
    reads = [timed(lambda: shared.read(tensor))[1] for _ in range(5)]
    require(bool((tensor == expected).all()), OURS)
    _, to_host = timed(lambda: [texture.read_into(array) for texture, array in zip(textures, host, strict=True)])
    print(f"{COUNT} textures of {SIDE}², ms: share {sharing:.0f}, reads {', '.join(f'{each:.1f}' for each in reads)}.")
    print(f"moderngl reads them all to the host in {to_host:.0f} ms.")
    bench.judge("share and the first five reads, ms", sharing + sum(reads), most=250)


def one_member(bench):
    """CPU time of a write to one member, which is the same one or the next of ten in each frame."""
    picture, times = noise((8, 8, 4)), {}
    for count in 10, 5000:
        textures = [bench.texture((8, 8)) for _ in range(count)]
        shared, turns = bench.share(textures), itertools.cycle(range(10))
        frames = {
            "one member": lambda shared=shared: shared[3].write(picture),
            "members in turn": lambda shared=shared, turns=turns: shared[next(turns)].write(picture),
        }
        for name, frame in frames.items():
            for _ in range(20):
                frame()
            times[name, count] = pipelined(frame, bench.finish, bench.seconds)[0]
        require(np.array_equal(contents(textures[3]), picture.cpu().numpy()), OURS)
    for name in frames:
        few, many = times[name, 10], times[name, 5000]
        bench.judge(f"{name}: {many:.0f} µs among 5,000, × the {few:.0f} among 10", many / few, most=1.5)
