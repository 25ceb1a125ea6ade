"""Whole 4K frames of video, beside plain RGBA8 frames and beside converting with torch, in one run.

Needs an NVIDIA GPU, and torch, moderngl and cuda-bindings. Every frame has the same kernel and the same draw, and its
result is checked before it is timed. A wrong result ends the run with status 1. A missed target is only reported.
"""

import argparse
from functools import partial
from operator import methodcaller

import torch
from peers.bench import SIZES, Bench, contents, noise, require

WIDTH, HEIGHT = SIZES["4k"]
ROUTES = "external", "native"
PLAIN, TUNED = "torch, then RGBA8", "tuned torch, then RGBA8"


def planes(nv12):
    return nv12[:HEIGHT], nv12[HEIGHT:].view(HEIGHT // 2, WIDTH // 2, 2)


def decode(nv12):
    """BT.709 as it is commonly written. It is also what the others are checked against."""
    luma, chroma = planes(nv12)
    y = (luma.float() - 16) * (255 / 219)
    cb, cr = ((chroma.float() - 128) * (255 / 224)).repeat_interleave(2, 0).repeat_interleave(2, 1).unbind(-1)
    rgba = y + 1.5748 * cr, y - 0.1873 * cb - 0.4681 * cr, y + 1.8556 * cb, torch.full_like(y, 255)
    return torch.stack(rgba, -1).round_().clamp_(0, 255).byte()


def tuned_decoder():
    """In float16, with chroma left at its own size, so that only three passes cover the whole picture."""
    of_cb, of_cr = torch.tensor([[0, -0.1873, 1.8556, 0], [1.5748, -0.4681, 0, 0]]) * (255 / 224)
    constant = torch.tensor([0.5, 0.5, 0.5, 300]) - 16 * 255 / 219  # It rounds, and makes alpha opaque.
    of_cb, of_cr, constant = (each.cuda().half() for each in (of_cb, of_cr, constant))

    def convert(nv12):
        luma, chroma = planes(nv12.half())
        cb, cr = (chroma - 128).view(HEIGHT // 2, 1, WIDTH // 2, 1, 2).split(1, -1)
        tint = constant.addcmul(cb, of_cb).addcmul_(cr, of_cr)
        rgba = tint.add(luma.view(HEIGHT // 2, 2, WIDTH // 2, 2, 1), alpha=255 / 219)
        return rgba.clamp_(0, 255).byte().view(HEIGHT, WIDTH, 4)

    return convert


def encode(rgba):
    r, g, b, _ = rgba.float().unbind(-1)
    y = 0.2126 * r + 0.7152 * g + 0.0722 * b
    cb, cr = torch.nn.functional.avg_pool2d(torch.stack([(b - y) / 1.8556, (r - y) / 1.5748]), 2) * (224 / 255) + 128
    return torch.cat([y * (219 / 255) + 16, torch.stack([cb, cr], -1).flatten(1)]).round_().byte()


def require_near(actual, expected, name):
    require(actual.shape == expected.shape and (actual.short() - expected).abs().max() <= 1, name)


def seen(texture):
    return torch.tensor(contents(texture), device="cuda")


def write(bench, route):
    nv12, scratch, tuned = noise((HEIGHT * 3 // 2, WIDTH)), noise((HEIGHT * 3 // 2, WIDTH)), tuned_decoder()
    rgba, (luma, chroma) = decode(nv12), planes(nv12)
    i420 = torch.cat([luma, chroma.permute(2, 0, 1).reshape(-1, WIDTH)])
    tall = chroma.repeat_interleave(2, 0)
    alternating = tall.reshape(HEIGHT, WIDTH)
    layouts = {
        "NV21": torch.cat([luma, chroma.flip(-1).flatten(1)]),
        "P010": nv12.short() << 8,
        "I420": i420,
        "I010": i420.short() << 2,
        "I422": torch.cat([luma, tall.permute(2, 0, 1).reshape(-1, WIDTH)]),
        "I444": torch.cat([luma, *tall.repeat_interleave(2, 1).unbind(-1)]),
        "YUYV": torch.stack([luma, alternating], -1),
        "UYVY": torch.stack([alternating, luma], -1),
    }
    writes = {
        "RGBA8": lambda shared: shared.write(rgba),
        "NV12": lambda shared: shared.write(nv12, channels="NV12"),
        "NV12 as planes": lambda shared: shared.write((luma, chroma), channels="NV12"),
        **{name: methodcaller("write", array, channels=name) for name, array in layouts.items()},
        PLAIN: lambda shared: shared.write(decode(nv12)),
        TUNED: lambda shared: shared.write(tuned(nv12)),
    }

    def frame(move, shared, texture):
        scratch.add_(1)
        move(shared)
        bench.draw(texture)

    frames = {}
    for name, move in writes.items():
        texture = bench.texture(SIZES["4k"])
        frames[name] = partial(frame, move, bench.share(texture, route=route), texture)
        frames[name]()
        require_near(seen(texture), rgba, name)
    times, _ = bench.compare(f"{route}: kernel → write → draw", frames)
    bench.judge("NV12, × RGBA8", times["NV12"] / times["RGBA8"], most=1.1)
    for name in layouts:
        bench.judge(f"{name}, × NV12", times[name] / times["NV12"], most=1.15)
    for name in PLAIN, TUNED:
        bench.judge(f"NV12, × as fast as {name}", times[name] / times["NV12"], least=2)


def read(bench, route):
    texture = bench.texture(SIZES["4k"], data=noise((HEIGHT, WIDTH, 4)).cpu().numpy())
    shared, canvas = bench.share(texture, route=route), bench.canvas(texture)
    rgba, nv12, scratch = noise((HEIGHT, WIDTH, 4)), noise((HEIGHT * 3 // 2, WIDTH)), noise((HEIGHT * 3 // 2, WIDTH))
    reads = {
        "RGBA8": lambda: shared.read(rgba),
        "NV12": lambda: shared.read(nv12, channels="NV12"),
        "RGBA8, then torch": lambda: encode(shared.read(rgba)),
    }

    def frame(move):
        bench.draw(target=canvas)
        result = move()
        scratch.add_(1)
        return result

    for name, move in reads.items():
        result, drawn = frame(move), seen(texture)
        require_near(result, drawn if name == "RGBA8" else encode(drawn), name)
    bench.compare(f"{route}: draw → read → kernel", {name: partial(frame, move) for name, move in reads.items()})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.1, help="how long to time each contender (default 0.1)")
    with Bench(parser.parse_args().seconds) as bench:
        print(bench.machine(("torch", "cuda-bindings", "moderngl")), end="\n\n")
        for row in write, read:
            for route in ROUTES:
                with bench.row():
                    row(bench, route)
                print(flush=True)
        print(bench.summary())


if __name__ == "__main__":
    main()
