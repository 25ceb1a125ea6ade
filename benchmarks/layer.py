"""Time one C program with the OpenCL layer and without it: `python benchmarks/layer.py`.

It needs a C compiler, EGL and an OpenCL driver, and uses an NVIDIA GPU if there is one.
"""

import importlib.util
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from gfxbridge._layer import environment

ROUNDS = 5
WORKLOADS = {
    "texture": "4K RGBA8 texture",
    "whole": "64 MiB buffer, kernel updates every word",
    "sparse": "64 MiB buffer, kernel updates one word in each 4 KiB",
}


def compile_c(source, target, *options):
    subprocess.run([os.environ.get("CC", "gcc"), "-O2", source, "-o", target, *options, "-ldl"], check=True)
    return target


def loader():
    """The system's, unless it predates layers, as those of GPU drivers may. Then PyOpenCL's."""
    if not environment.loader_without_layers():
        return "libOpenCL.so.1"
    return next(Path(importlib.util.find_spec("pyopencl").origin).parent.glob(".libs/libOpenCL*"))


class Client:
    def __init__(self, program, loader):
        self._command = [program, loader]
        self._layered = {**os.environ, **environment.variables(os.environ)}

    def run(self, mode, *, layer, verbose=False):
        variables = (self._layered | ({"GFXBRIDGE_VERBOSE": "1"} if verbose else {})) if layer else None
        command = [*self._command, mode, *(() if layer else ["copy"])]
        output = subprocess.run(command, env=variables, stdout=subprocess.PIPE, text=True, check=True).stdout
        return dict(line.split(" ", 1) for line in output.splitlines())

    def medians(self, *names):
        """For each figure, its value without the layer and with it, from runs that alternate."""
        pairs = [[self.run("launch", layer=layer) for layer in (False, True)] for _ in range(ROUNDS)]
        sides = list(zip(*pairs, strict=True))
        return [[statistics.median(float(run[name]) for run in side) for side in sides] for name in names]


def report(client):
    copying, sharing = client.run("frames", layer=False), client.run("frames", layer=True, verbose=True)
    for name, label in WORKLOADS.items():
        copied, shared, kernel = float(copying[name]), float(sharing[name]), float(copying[f"{name}-kernel"])
        print(
            f"{label}: {copied / shared:.1f}× the speed of copying through the host "
            f"({shared:.0f} µs against {copied:.0f} µs; the kernel alone takes {kernel:.0f} µs)",
            flush=True,
        )
    start, (bare, layered) = client.medians("start", "launch")
    print(f"Start-up, to the first context: {(start[1] - start[0]) / 1000:+.0f} ms ({start[0] / 1000:.0f} ms without)")
    print(f"Kernel launch: {layered / bare:.2f}× the time without the layer ({layered:.2f} µs against {bare:.2f} µs)")


def main():
    with tempfile.TemporaryDirectory() as folder:
        if not environment.LIBRARY.is_file():  # a checkout that was never installed
            source = environment.LIBRARY.with_name("layer.c")
            environment.LIBRARY = compile_c(source, Path(folder, "layer.so"), "-shared", "-fPIC", "-pthread")
        program = compile_c(Path(__file__).with_name("layer_client.c"), Path(folder, "client"))
        client = Client(program, loader())
        found = client.run("probe", layer=True)
        if found["shares"] != "1":
            raise SystemExit(f"{loader()} did not load the layer.")
        print(f"{found['graphics']} + {found['compute']}, through {Path(loader()).name}", flush=True)
        report(client)


if __name__ == "__main__":
    main()
