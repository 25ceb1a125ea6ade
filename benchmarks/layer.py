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

ROUNDS = 7


def compile_c(source, target, *options):
    subprocess.run([os.environ.get("CC", "gcc"), "-O2", source, "-o", target, *options, "-ldl"], check=True)
    return target


def loaders():
    """The system's loader, then PyOpenCL's: those that come with GPU drivers may predate layers."""
    yield "libOpenCL.so.1"
    yield from Path(importlib.util.find_spec("pyopencl").origin).parent.glob(".libs/libOpenCL*")


class Client:
    def __init__(self, program, loader):
        self._command = [program, loader]
        self._layered = {**os.environ, **environment.variables(os.environ)}

    def run(self, mode, *, layer, verbose=False):
        variables = (self._layered | ({"GFXBRIDGE_VERBOSE": "1"} if verbose else {})) if layer else None
        command = [*self._command, mode, *(() if layer else ["copy"])]
        output = subprocess.run(command, env=variables, stdout=subprocess.PIPE, text=True, check=True).stdout
        return dict(line.split(" ", 1) for line in output.splitlines())

    def can_share(self):
        try:
            return self.run("probe", layer=True)["shares"] == "1"
        except subprocess.CalledProcessError:
            return False

    def medians(self, mode):
        """Without the layer and with it, from runs that alternate."""
        pairs = [[float(self.run(mode, layer=layer)[mode]) for layer in (False, True)] for _ in range(ROUNDS)]
        return [statistics.median(side) for side in zip(*pairs, strict=True)]


def report(client):
    devices = client.run("probe", layer=False)
    print(f"{devices['graphics']} + {devices['compute']}", flush=True)
    for mode, label in (("texture", "4K RGBA8 texture"), ("buffer", "64 MiB buffer")):
        copying = client.run(mode, layer=False)
        copied, kernel = float(copying["frame"]), float(copying["kernel"])
        shared = float(client.run(mode, layer=True, verbose=True)["frame"])
        print(
            f"{label}: {copied / shared:.1f}× faster than copying through the host "
            f"({shared:.0f} µs against {copied:.0f} µs; the kernel alone takes {kernel:.0f} µs)",
            flush=True,
        )
    bare, layered = client.medians("start")
    print(f"Start-up, to the first context: {(layered - bare) / 1000:+.0f} ms ({bare / 1000:.0f} ms without the layer)")
    bare, layered = client.medians("launch")
    print(f"Kernel launch: {layered / bare:.2f}× the time without the layer ({layered:.2f} µs against {bare:.2f} µs)")


def main():
    with tempfile.TemporaryDirectory() as folder:
        if not environment.LIBRARY.is_file():  # a checkout that was never installed
            source = environment.LIBRARY.with_name("layer.c")
            environment.LIBRARY = compile_c(source, Path(folder, "layer.so"), "-shared", "-fPIC", "-pthread")
        program = compile_c(Path(__file__).with_name("layer_client.c"), Path(folder, "client"))
        for loader in loaders():
            client = Client(program, loader)
            if client.can_share():
                print(f"Loader: {Path(loader).name}")
                return report(client)
        raise SystemExit("No OpenCL loader here loaded the layer.")


if __name__ == "__main__":
    main()
