"""`gfxbridge run --as-gpu`, on a machine whose only OpenCL device is a CPU."""

import subprocess
import sys

import pytest
from support.desktop import python

RUN = "-m", "gfxbridge", "run"
SCRIPT = """
import moderngl, pyopencl as cl, pyopencl.array, gfxbridge as gb
from gfxbridge._compute.opencl import api, devices
from pyopencl.tools import get_gl_sharing_context_properties

gl = moderngl.create_context(standalone=True, backend="egl")
platform, kinds = cl.get_platforms()[0], cl.device_type
[device] = platform.get_devices(device_type=kinds.GPU)
assert device.type & ~kinds.DEFAULT == device.get_info(cl.device_info.TYPE) & ~kinds.DEFAULT == kinds.GPU
assert platform.get_devices(kinds.CPU) == [] and platform.get_devices() == [device]
assert cl.Context(dev_type=kinds.GPU).devices == [device]
context = cl.Context(dev_type=kinds.GPU, properties=get_gl_sharing_context_properties())
queue, source = cl.CommandQueue(context), gl.buffer(b"....")
buffer = cl.GLBuffer(context, cl.mem_flags.READ_WRITE, source.glo)
cl.enqueue_acquire_gl_objects(queue, [buffer])
cl.enqueue_copy(queue, buffer, b"data")
cl.enqueue_release_gl_objects(queue, [buffer])
print(source.read(), "engine sees a GPU:", devices.Device(api.loader(), device.int_ptr).adapter.is_gpu)
"""
either_way = pytest.mark.parametrize("interpreter", [[], [sys.executable]], ids=["script", "layer"])


@pytest.fixture(autouse=True)
def one_device(monkeypatch):
    monkeypatch.delenv("POCL_DEVICES", raising=False)


def test_a_c_program_finds_a_gpu_and_the_engine_still_maps_its_memory(program, loader):
    result = python(*RUN, "--as-gpu", "--verbose", program, loader, "as_gpu")
    assert result.returncode == 0 and "takes the mapped route" in result.stderr, result.stderr


def test_the_printed_environment_carries_the_flag(program, loader):
    script = f"{python(*RUN, '--as-gpu', '--env').stdout}\n{program} {loader} as_gpu"
    result = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_c_program_that_finds_no_gpu_is_told_of_the_flag_once(program, loader):
    result = python(*RUN, program, loader, "no_gpu")
    assert (result.returncode, result.stderr.count("--as-gpu")) == (0, 1), result.stderr


@either_way
def test_a_script_finds_a_gpu_and_the_engine_does_not(tmp_path, interpreter):
    (tmp_path / "script.py").write_text(SCRIPT)
    result = python(*RUN, "--as-gpu", *interpreter, tmp_path / "script.py")
    assert (result.stdout, result.stderr) == ("b'data' engine sees a GPU: False\n", "")


@either_way
def test_a_script_that_finds_no_gpu_is_told_of_the_flag_once(tmp_path, interpreter):
    asking = "print(cl.get_platforms()[0].get_devices(cl.device_type.GPU))\n"
    (tmp_path / "script.py").write_text(f"import pyopencl as cl\n{asking * 2}")
    result = python(*RUN, *interpreter, tmp_path / "script.py")
    assert (result.stdout, result.stderr.count("--as-gpu")) == ("[]\n[]\n", 1), result.stderr
