"""Importing the package loads no driver and no optional package, and changes nothing in the process."""

import json
import re

import pytest
from support.desktop import python

import gfxbridge as gb

from .surface import MODULES

PROGRAM = """
import json, logging, os, sys, threading, numpy
def libraries():
    with open("/proc/self/maps") as maps:
        return {line.split()[-1].rpartition("/")[2] for line in maps if ".so" in line}
def state():
    return dict(os.environ), threading.active_count(), list(logging.root.handlers), list(sys.path)
before, was, had = libraries(), state(), set(sys.modules)
for name in sys.argv[1:]:
    exec(f"from {name} import *")
packages = {name.partition(".")[0] for name in sys.modules.keys() - had} - sys.stdlib_module_names
print(json.dumps([sorted(libraries() - before), sorted(packages), state() == was]))
"""
DRIVERS = re.compile(r"GL|OpenCL|pocl|cuda|nvidia|nvrtc|vulkan|X11|glfw|_dri")


def imported(*modules):
    result = python("-W", "error", "-c", PROGRAM, *modules)
    assert result.stderr == ""
    libraries, packages, unchanged = json.loads(result.stdout)
    return (
        list(filter(DRIVERS.search, libraries)),
        set(packages) - {"numpy", "platformdirs", "typing_extensions"},
        unchanged,
    )


def test_importing_loads_nothing():
    assert imported("gfxbridge", "gfxbridge._cli") == ([], {"gfxbridge"}, True)


def test_the_fronts_on_pyopencl_load_its_loader_but_no_driver():
    (library,) = imported(*(name for name in MODULES if name != "gfxbridge.mujoco"))[0]
    assert library.startswith("libOpenCL")


def test_every_public_module_is_an_attribute_of_the_package():
    result = python("-c", f"import gfxbridge; print({', '.join(f'{name}.__name__' for name in MODULES)})")
    assert result.stdout.split() == MODULES


def test_numpy_waits_until_it_is_needed():
    """`gfxbridge run` only sets variables before it starts a program."""
    result = python("-c", "import sys, gfxbridge._cli.run; print('numpy' in sys.modules, 'connect' in dir(gfxbridge))")
    assert result.stdout == "False True\n"


def test_amds_module_loads_nothing_and_says_that_it_needs_windows():
    assert imported("gfxbridge.amd") == ([], {"gfxbridge"}, True)
    with pytest.raises(gb.UnavailableError, match="need Windows"):
        gb.amd.WGLInterop(1, 1)


def test_a_bridge_to_numpy_loads_no_other_compute_api():
    program = """
import sys, gfxbridge as gb
with gb.gl.Context(compute="cpu"), gb.connect(compute="cpu") as bridge:
    print(bridge.buffer(2, "u1").read(), gb.DeviceArray.__name__, sys.modules.keys() & {"cuda", "pyopencl"})
"""
    result = python("-c", program)
    assert result.stdout == "[0 0] DeviceArray set()\n", result.stderr
