"""`gfxbridge bench`: OpenCL hand-offs beside a NumPy round trip and an empty turn, in one run."""

import argparse
import dataclasses
import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import gfxbridge as gb
from gfxbridge._cli.bench.stage import Stage

if TYPE_CHECKING:
    from gfxbridge._cli.bench.workloads import Row

_NOTES = """
Medians in µs, each frame waited for. Every frame draws its result.
The floor is a draw and a kernel with nothing shared.
Texture kernels touch every texel; buffer kernels touch one word, to time the hand-off alone."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--seconds", type=float, default=0.5, help="how long to time each contender (default 0.5)")


def main(arguments: argparse.Namespace) -> int:
    if not 0 <= arguments.seconds <= 600:
        raise gb.ArgumentError(f"--seconds is {arguments.seconds}. Pass a number from 0 to 600.")
    with gb.gl.Context(), gb.connect(compute="opencl") as bridge:
        # It imports PyOpenCL, of whose failures `connect` gives the better account.
        from gfxbridge._cli.bench.workloads import Workloads

        stage, device = Stage(), bridge.queue.device
        machine = {
            "graphics": f"{stage.renderer}, OpenGL {stage.version}",
            "compute": f"{device.name}, driver {device.driver_version}",
        }
        jobs = list(Workloads(stage, bridge, arguments.seconds).all())
        rows = []
        for number, (work, measure) in enumerate(jobs, 1):
            print(f"[{number}/{len(jobs)}] {work}", file=sys.stderr, flush=True)
            rows.append(measure(work))
    if arguments.json:
        print(json.dumps({**machine, "rows": [dataclasses.asdict(row) for row in rows]}, indent=2))
    else:
        print(f"Graphics: {machine['graphics']}\nCompute:  {machine['compute']}\n\n{_report(rows)}")
    return 0


def _report(rows: Sequence["Row"]) -> str:
    blocking = [("Work", "Route", "gfxbridge", "Floor", "× floor", "Against", "Its time", "Result")]
    overlapped = [("Pipelined", "CPU time a frame", "Time a frame")]
    for row in rows:
        own, other = row.gfxbridge_us, row.baseline_us
        verdict = f"{other / own:.1f}× faster" if own <= other else f"{own / other:.2f}× slower"
        floor = (f"{row.floor_us:.0f}", f"{own / row.floor_us:.2f}")
        blocking.append((row.work, row.route, f"{own:.0f}", *floor, row.baseline, f"{other:.0f}", verdict))
        if row.pipelined_us is not None:
            overlapped.append((row.work, f"{row.pipelined_cpu_us:.0f}", f"{row.pipelined_us:.0f}"))
    return f"{table(blocking)}\n\n{table(overlapped)}\n{_NOTES}"


def table(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) for line in lines)
