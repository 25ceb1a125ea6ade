"""The GPU memory that sharing a texture takes, beyond the texture's own. The driver counts it for the whole device."""

import torch

from gfxbridge._cli.bench import table
from peers.bench import noise
from peers.contenders import ROUTES

_MIB = 2**20
_PART = 256
_COPIES, _LEAST_MIB = 2, 16


def _whole(shared, tensor):
    for _ in range(3):
        shared.write(tensor)
    for _ in range(3):
        shared.read(tensor)
    with shared.acquire():
        pass


def _parts(shared, tensor):
    for corner in range(0, shared.shape[0] - _PART, 149):
        _whole(shared[corner : corner + _PART, corner : corner + _PART], tensor)


_CASES = {
    "a 256² texture": (256, _whole, _LEAST_MIB),
    "a 4096² texture of 64 MiB": (4096, _whole, _COPIES * 64),
    "moving 256² parts of an 8192² texture": (8192, _parts, _LEAST_MIB),
}


def _grown_mib(bench, route, side, use):
    texture = bench.texture((side, side))
    # GL allocates a texture at its first use.
    bench.canvas(texture).clear(0.2, 0.4, 0.6, 0.8, viewport=texture.size)
    bench.draw(texture)
    tensor = noise((side, side, 4) if use is _whole else (_PART, _PART, 4))
    bench.finish()
    free = torch.cuda.mem_get_info()[0]
    use(bench.share(texture, route=route), tensor)
    bench.finish()
    return (free - torch.cuda.mem_get_info()[0]) / _MIB


def growth(bench):
    """GL frees memory late, which would hide growth. So this has a process of its own, and deletes nothing."""
    # A route's first use also loads its kernels and shaders.
    for route in ROUTES.values():
        _grown_mib(bench, route, 2 * _PART, _whole)
        _grown_mib(bench, route, 2 * _PART, _parts)
    return {case: [_grown_mib(bench, route, *_CASES[case][:2]) for route in ROUTES.values()] for case in _CASES}


def extra_copies(bench):
    grown = bench.children.run("memory")
    lines = [(case, *(f"{mib:.0f}" for mib in figures)) for case, figures in grown.items()]
    print(table([("Extra MiB after writes, reads and acquires", *ROUTES), *lines]))
    if min(map(min, grown.values())) < -1:
        raise RuntimeError("Something else freed GPU memory meanwhile, so these figures mean nothing.")
    for case, figures in grown.items():
        bench.judge(f"{case}, MiB on the worst route", max(figures), most=_CASES[case][2])
