"""What a hand-off costs the calling thread, and what the first one costs."""

import statistics
import time
from collections import defaultdict

import torch

import gfxbridge as gb
from gfxbridge._cli.bench import table
from gfxbridge._ffi import call_list
from peers.bench import OURS, SIZES, contents, noise, require
from peers.buffers import empty_frames
from peers.contenders import MOVERS, RAW, ROUTES, SHARING_PEERS
from peers.textures import writing

_ROUNDS = 5
# Few enough that no driver's queue fills and blocks the caller.
_BURST = 8


def _timed(call, samples):
    def timed(*arguments):
        start = time.perf_counter()
        call(*arguments)
        samples.append(time.perf_counter() - start)

    return timed


def _medians(bench, frames, samples):
    """The µs of the timed call in each frame. The frames take turns, in bursts."""
    for _ in range(_ROUNDS):
        for frame in frames.values():
            deadline = time.perf_counter() + bench.seconds / _ROUNDS
            while True:
                for _ in range(_BURST):
                    frame()
                bench.finish()
                if time.perf_counter() > deadline:
                    break
    return {name: statistics.median(samples[name]) * 1e6 for name in frames}


def _writes(bench, names=(*ROUTES, *SHARING_PEERS)):
    frames, samples = {}, {name: [] for name in names}
    for name in samples:
        texture = bench.texture(SIZES["1080p"])
        frames[name] = writing(bench, name, texture, _timed(MOVERS[name](bench, texture, True), samples[name]))
    return _medians(bench, frames, samples)


def _empty_acquires(bench):
    samples = defaultdict(list)
    return _medians(bench, empty_frames(bench, lambda name, call: _timed(call, samples[name])), samples)


def cpu_times(bench):
    return {"write": _writes(bench), "acquire": _empty_acquires(bench)}


def cpu_time(bench):
    runs = {"with the C helper": cpu_times(bench)} if call_list.compiled_replay() else {}
    runs["without the C helper"] = bench.children.run("no helper")
    for call, title, peer, most in ("write", "a 1080p write", "torchgl", 0.8), ("acquire", "an empty acquire", RAW, 2):
        names = runs["without the C helper"][call]
        lines = [(name, *(f"{run[call][name]:.1f}" for run in runs.values())) for name in names]
        print(table([(f"CPU µs of {title}, between a kernel and a draw", *runs), *lines]))
        for label, run in runs.items():
            bench.judge(f"{label}, × {peer}", run[call][OURS] / run[call][peer], most=most)


def _reading(bench, name, into_out, samples):
    """A draw, a timed read on a bridge of its own, and a kernel on the result."""
    bridge = gb.connect(compute="cuda", arrays=name)
    bench.later(bridge.close)
    pixels = noise((*SIZES["1080p"][::-1], 4))
    texture = bench.texture(SIZES["1080p"], data=pixels.cpu().numpy().tobytes())
    shared, canvas, out = bridge.share(texture), bench.canvas(texture), pixels if into_out else None

    def frame():
        bench.draw(target=canvas)
        start = time.perf_counter()
        result = shared.read(out) if name or into_out else torch.from_dlpack(shared.read())
        samples.append(time.perf_counter() - start)
        return result.clone()

    require((frame().cpu().numpy() == contents(texture)).all(), "read")
    return frame


def result_time(bench):
    into_out, with_arrays = "read(out=)", 'read() with arrays="torch"'
    ways = {into_out: (None, True), with_arrays: ("torch", False), "torch.from_dlpack(read())": (None, False)}
    samples = defaultdict(list)
    times = _medians(bench, {way: _reading(bench, *ways[way], samples[way]) for way in ways}, samples)
    lines = [(way, f"{time:.1f}") for way, time in times.items()]
    print(table([("a 1080p read, between a draw and a kernel", "CPU µs"), *lines]))
    bench.judge(f"{into_out}, × a write", times[into_out] / _writes(bench, [OURS])[OURS], most=1.3)
    bench.judge(f"{with_arrays}, × {into_out}", times[with_arrays] / times[into_out], most=1.2)


def first_writes(bench):
    """The ms of the first write, and the second, of each type of array."""
    texture = bench.texture(SIZES["256"])
    shared, times = bench.share(texture), {}
    kinds = {
        "uint8 HWC": (torch.uint8, "HWC"),
        "float32 CHW": (torch.float32, "CHW"),
        "float16 HWC": (torch.half, "HWC"),
    }
    for number, (name, (dtype, layout)) in enumerate(kinds.items()):
        samples, shape = [], (4, 256, 256) if layout == "CHW" else (256, 256, 4)
        tensor = torch.full(shape, number / 5 if dtype.is_floating_point else 7, dtype=dtype, device="cuda")

        def frame(tensor=tensor, layout=layout):
            shared.write(tensor, layout=layout)
            bench.draw(texture)
            bench.finish()

        bench.floor()
        for _ in range(2):
            _timed(frame, samples)()
        require((contents(texture) == (51 * number or 7)).all(), name)
        times[name] = [sample * 1e3 for sample in samples]
    return times


def first_write(bench):
    cold, warm = (bench.children.run(f"{state} cache") for state in ("cold", "warm"))
    lines = [(name, f"{cold[name][0]:.1f}", f"{warm[name][0]:.1f}", f"{warm[name][1]:.1f}") for name in cold]
    print(table([("ms of a new process's first write → draw", "cold cache", "warm cache", "the second"), *lines]))
