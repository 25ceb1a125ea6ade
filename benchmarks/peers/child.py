"""Measurements that need a process of their own.

All start at once, since importing torch is slow. Each then idles until its row asks for its figures.
"""

import json
import os
import pkgutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

_BENCHMARKS = Path(__file__).resolve().parents[1]
_READY = "ready\n"
_MOST_SECONDS = 120


class Children(ExitStack):
    def __init__(self, rows, seconds):
        super().__init__()
        self._seconds, self._started = seconds, {}
        if "memory" in rows:
            self._start("memory", "peers.memory:growth")
        if "cpu-time" in rows:
            self._start("no helper", "peers.overhead:cpu_times")
        if "first-write" in rows:
            cache = self.enter_context(tempfile.TemporaryDirectory())
            for name in "cold cache", "warm cache":
                self._start(name, "peers.overhead:first_writes", GFXBRIDGE_CACHE_DIR=cache, CUDA_CACHE_PATH=cache)

    def _start(self, name, job, **variables):
        search = os.pathsep.join(map(str, [_BENCHMARKS, *filter(None, [os.environ.get("PYTHONPATH")])]))
        command = [sys.executable, "-m", __name__, name, job, str(self._seconds)]
        environment = os.environ | variables | {"PYTHONPATH": search}
        child = subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._started[name] = self.enter_context(child)
        self.callback(child.kill)

    def wait_until_idle(self):
        for child in self._started.values():
            while child.stdout.readline() not in (_READY, ""):
                pass

    def run(self, name):
        child = self._started[name]
        output, _ = child.communicate("\n", _MOST_SECONDS)
        if child.returncode:
            raise RuntimeError(f"The process for {name!r} ended with status {child.returncode}.")
        return json.loads(output.splitlines()[-1])


def _serve(name, job, seconds):
    from peers.bench import Bench

    if name == "no helper":
        from gfxbridge._ffi import call_list

        call_list.compiled_replay = lambda: None
    measure = pkgutil.resolve_name(job)
    with Bench(seconds) as bench:
        print(_READY, end="", flush=True)
        input()
        with bench.row():
            figures = measure(bench)
    print(json.dumps(figures))


if __name__ == "__main__":
    _serve(*sys.argv[1:3], float(sys.argv[3]))
