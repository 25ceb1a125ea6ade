"""A vertex buffer that a kernel advances in place."""

from functools import partial
from itertools import starmap

import numpy as np
import torch
import torchgl
from cuda.bindings import driver as cu

from peers.bench import OURS, require
from peers.contenders import RAW, RawResource, checked, register_with_core, register_with_torchgl, tensor_at

SHAPE = (1_000_000, 4)


def _by_gfxbridge(bench, buffer):
    shared = bench.share(buffer, dtype="f4", shape=SHAPE)

    def advance():
        with shared.acquire() as view:
            torch.from_dlpack(view).add_(1)

    return advance


def _by_raw(bench, buffer):
    raw = RawResource(bench, cu.cuGraphicsGLRegisterBuffer, buffer.glo, 0)

    def advance():
        with raw as resource:
            tensor_at(checked(cu.cuGraphicsResourceGetMappedPointer, resource)[0], SHAPE, "<f4").add_(1)

    return advance


def _by_core(bench, buffer):
    mapping = register_with_core(bench, buffer)

    def advance():
        with mapping() as mapped:
            torch.from_dlpack(mapped).view(torch.float32).add_(1)

    return advance


def _by_torchgl(bench, buffer):
    """It only copies, so its particles live in a tensor, as NumPy's do."""
    register_with_torchgl(bench, buffer, "w")
    state = torch.zeros(SHAPE, device="cuda")

    def advance():
        state.add_(1)
        torchgl.map(buffer)
        torchgl.to_buffer(state, buffer)
        torchgl.unmap(buffer)

    return advance


def _by_numpy(bench, buffer):
    state, host = torch.zeros(SHAPE, device="cuda"), torch.empty(SHAPE, pin_memory=True)
    return lambda: buffer.write(host.copy_(state.add_(1)).numpy())


_ADVANCERS = {OURS: _by_gfxbridge, RAW: _by_raw, "torchgl": _by_torchgl, "cuda.core": _by_core, "NumPy": _by_numpy}


def particles(bench):
    frames = {}
    for name, advancer in _ADVANCERS.items():
        buffer = bench.own(bench.ctx.buffer(np.zeros(SHAPE, "f4")))
        frames[name] = partial(
            lambda advance, draw: (advance(), draw()), advancer(bench, buffer), bench.plotter(buffer)
        )
        for _ in range(2):
            frames[name]()
        require((np.frombuffer(buffer.read(), "f4") == 2).all(), name)
    bench.compare("a million particles: kernel in a vertex buffer → draw", frames)


def empty_frames(bench, wrap=lambda name, hand_over: hand_over):
    """Frames that hand a buffer over and back with nothing in between. `wrap` lets a caller time that step."""
    ours, raws, cores = (bench.own(bench.ctx.buffer(np.zeros(SHAPE, "f4"))) for _ in range(3))
    raw = RawResource(bench, cu.cuGraphicsGLRegisterBuffer, raws.glo, 0)

    def frame_of(name, buffer, block):
        def empty():
            with block():
                pass

        hand_over, draw = wrap(name, empty), bench.plotter(buffer)
        return name, lambda: (bench.kernel(), hand_over(), draw())

    blocks = (OURS, ours, bench.share(ours).acquire), (RAW, raws, lambda: raw)
    return dict(starmap(frame_of, (*blocks, ("cuda.core", cores, register_with_core(bench, cores)))))


def empty_acquire(bench):
    bench.compare("a vertex buffer: kernel → empty acquire → draw", empty_frames(bench))
