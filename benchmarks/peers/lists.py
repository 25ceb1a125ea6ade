"""Many small textures as one array. The baseline runs this file too."""

import numpy as np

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


def times(bench):
    return bench.time({verb: checked_frame(bench, OURS, by_gfxbridge, verb == "write") for verb in ("write", "read")})
