"""One texture a frame: written, read, in other formats, and by parts."""

import itertools
from functools import partial

import numpy as np
import torch

from gfxbridge._ffi import I32, U32, Functions
from gfxbridge._graphics.gl.window_system import current_binding
from peers.bench import FLOOR, OURS, SIZES, contents, noise, require
from peers.contenders import MOVERS, RAW, ROUTES, SHARING_PEERS, upright

_TEXTURE_2D, _SRGB = 0x0DE1, 0x8C43
_PART, _ATLAS = 256, 8192


def _shape(texture):
    return texture.height, texture.width, texture.components


def _seen(bench, texture, place):
    if not place:
        return contents(texture)
    y, x = place()
    pixels = bench.canvas(texture).read((x, y, _PART, _PART), components=4)
    return np.frombuffer(pixels, np.uint8).reshape(_PART, _PART, 4)


def writing(bench, name, texture, write, place=None):
    """A checked frame: a kernel, `write` and a draw of the texture. For a part, `place()` gives its latest corner."""
    tensor = noise((_PART, _PART, 4) if place else _shape(texture))

    def frame():
        tensor.add_(1)
        write(tensor)
        bench.draw(texture)

    for _ in range(3):
        frame()
    require(np.array_equal(upright(name, _seen(bench, texture, place)), tensor.cpu().numpy()), name)
    return frame


def reading(bench, name, texture, read, place=None):
    """A checked frame: a draw into the texture, `read` and a kernel on the result."""
    canvas = bench.canvas(texture)
    tensor = noise((_PART, _PART, 4) if place else _shape(texture))

    def frame():
        bench.draw(target=canvas)
        read(tensor)
        tensor.add_(1)

    frame()
    if not place:
        texture.write(noise(_shape(texture)).cpu().numpy())
    frame()
    expected = _seen(bench, texture, place)
    require(expected.any() and np.array_equal(upright(name, tensor.cpu().numpy()), expected + 1), name)
    return frame


def _contenders(bench, size, make_frame):
    textures = {name: bench.texture(SIZES[size]) for name in MOVERS}
    movers = {name: MOVERS[name](bench, texture, make_frame is writing) for name, texture in textures.items()}
    return {name: make_frame(bench, name, textures[name], move) for name, move in movers.items()}


def write(size, bench):
    times, bursts = bench.compare(f"{size}: kernel → write → draw", _contenders(bench, size, writing))
    for peers, kind in (SHARING_PEERS, "that shares"), ((*SHARING_PEERS, "NumPy"), "of all"):
        best = min(peers, key=times.get)
        bench.judge(f"× as fast as the best peer {kind}, {best}", times[best] / times[OURS], least=1.6)
    for name in ROUTES:
        bench.judge(f"{name}, × the floor", times[name] / times[FLOOR], most=1.25)
    for name in filter(bursts.get, ROUTES) if size == "1080p" else ():
        bench.judge(f"{name}, with no wait, × the floor", bursts[name] / times[FLOOR], most=0.7)


def read(size, bench):
    times, _ = bench.compare(f"{size}: draw → read → kernel", _contenders(bench, size, reading))
    bench.judge("× raw calls", times[OURS] / times[RAW], most=1.08)


def write_planes(bench):
    """A model's output. The others convert it with torch."""
    width, height = SIZES["4k"]
    planes = torch.rand((3, height, width), device="cuda")
    rgba = torch.full((height, width, 4), 255, dtype=torch.uint8, device="cuda")

    def converted():
        rgba[..., :3] = planes.clamp(0, 1).mul_(255).round_().permute(1, 2, 0)
        return rgba

    def frame(texture, move, converts):
        planes.mul_(0.99999)
        move(planes, layout="CHW") if converts else move(converted())
        bench.draw(texture)

    frames = {}
    for name, mover in MOVERS.items():
        texture = bench.texture((width, height))
        frames[name] = partial(frame, texture, mover(bench, texture, True), name in ROUTES)
        frames[name]()
        require(np.array_equal(upright(name, contents(texture)), converted().cpu().numpy()), name)
    bench.compare("4k float32 CHW: kernel → write → draw", frames)


def _immutable_srgb(bench, size):
    """moderngl never calls glTexStorage2D."""
    texture = bench.texture(size, internal_format=_SRGB)
    texture.use()
    gl = Functions({"glTexStorage2D": (None, U32, I32, U32, I32, I32)}, current_binding().resolve)
    gl.glTexStorage2D(_TEXTURE_2D, 1, _SRGB, *size)
    return texture


def other_formats(bench):
    makers = {
        "RGBA8": bench.texture,
        "sRGB": partial(bench.texture, internal_format=_SRGB),
        "immutable sRGB": partial(_immutable_srgb, bench),
        "RGB8": partial(bench.texture, components=3),
    }
    for verb, make_frame in ("write", writing), ("read", reading):
        frames = {}
        for name, make in makers.items():
            texture = make(SIZES["4k"])
            frames[name] = make_frame(bench, name, texture, getattr(bench.share(texture), verb))
        times, _ = bench.compare(f"4k, {verb}", frames)
        for name in list(makers)[1:]:
            bench.judge(f"{name}, × RGBA8", times[name] / times["RGBA8"], most=1.3)


def parts(bench):
    small, atlas = bench.texture((_PART, _PART)), bench.texture((_ATLAS, _ATLAS))
    # GL allocates a texture at its first use.
    bench.own(bench.ctx.framebuffer(atlas)).clear(0.2, 0.4, 0.6, 0.8)
    shared, steps, corner = bench.share(atlas), itertools.cycle(range(1, _ATLAS - _PART, 37)), []
    fixed = shared[:_PART, :_PART]

    def moved():
        step = next(steps)
        corner[:] = y, x = step, _ATLAS - _PART - step
        return shared[y : y + _PART, x : x + _PART]

    whole = bench.share(small)
    for verb, make_frame in ("write", writing), ("read", reading):
        contenders = {
            "a 256² texture": (small, getattr(whole, verb)),
            "a fixed part": (atlas, getattr(fixed, verb), lambda: (0, 0)),
            "a moving part": (atlas, lambda tensor, verb=verb: getattr(moved(), verb)(tensor), lambda: corner),
        }
        frames = {name: make_frame(bench, name, *contender) for name, contender in contenders.items()}
        times, _ = bench.compare(f"256² of an 8192² texture, {verb}", frames)
        for name in "a fixed part", "a moving part":
            bench.judge(f"{name}, × a 256² texture", times[name] / times["a 256² texture"], most=1.1)
