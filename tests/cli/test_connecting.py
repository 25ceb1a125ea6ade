"""What `connect` makes of drivers that cannot serve, and of other libraries' devices."""

import sys

import numpy as np
import pytest
import torch
from support.desktop import python

import gfxbridge as gb

COMPILER_S_WORDS = "unknown target CPU 'generic'"
PRELUDE = """
import numpy as np, gfxbridge as gb
context = gb.gl.Context()
context.__enter__()
def reverse(bridge):
    shared, result = bridge.buffer((3, 2), "f4"), np.zeros((3, 2), "f4")
    shared.write(np.arange(6.0).reshape(3, 2)[::-1])
    assert shared.read(result).tolist() == [[4, 5], [2, 3], [0, 1]]
    return shared.route
"""


def program(source, **variables):
    result = python("-c", PRELUDE + source, **variables)
    return result.returncode, result.stdout + result.stderr.rpartition("\ngfxbridge._core.errors.")[2]


def test_a_device_that_cannot_build_gives_way_to_a_weaker_one(faulty):
    source = "bridge = gb.connect(compute='opencl'); reverse(bridge); print(bridge.queue.device.name)"
    for broken, chosen in (("basic", "pthread"), ("pthread", "basic")):
        status, said = program(source, **faulty("build", only=broken))
        assert (status, said.partition("-")[0]) == (0, chosen), said


def test_with_no_device_that_builds_the_default_is_numpy_and_the_route_says_why(faulty):
    status, said = program("bridge = gb.connect(); print(bridge.compute, reverse(bridge).reason)", **faulty("build"))
    assert (status, said.split()[0]) == (0, "cpu"), said
    assert COMPILER_S_WORDS in said


def test_asking_for_opencl_gives_the_compiler_s_words_and_a_driver_that_works(faulty):
    _, said = program("gb.connect(compute='opencl')", **faulty("build"))
    assert said.startswith("UnavailableError")
    assert COMPILER_S_WORDS in said
    assert "pocl-opencl-icd" in said
    assert "pyopencl[pocl]" not in said


def test_a_named_device_is_taken_and_its_build_error_has_the_real_compiler_s_words():
    source = """
import pyopencl as cl
try:
    reverse(gb.connect(compute=cl.get_platforms()[0].get_devices()[0]))
except gb.DriverError as error:
    print(error.code, error)
"""
    _, said = program(source, POCL_EXTRA_BUILD_FLAGS="-DPOCL_DEVICE_ADDRESS_BITS=7")
    assert said.startswith("-11 pthread")
    assert "Unsupported POCL_DEVICE_ADDRESS_BITS value" in said


def test_a_device_is_tried_once_in_a_process(faulty):
    source = """
import os
gb.connect(compute="opencl").close()
os.environ["FAULT"] = "exit in build"
print(gb.connect(compute="opencl").compute)
"""
    assert program(source, **faulty("none")) == (0, "opencl\n")


def test_pocl_with_no_cache_folder_is_not_called_missing():
    _, said = program("gb.connect(compute='opencl')", POCL_CACHE_DIR="/dev/null/cache")
    assert "POCL_CACHE_DIR" in said
    assert "install " not in said.lower()


@pytest.mark.parametrize(
    ("compute", "back_end"),
    [
        (torch.device("cuda", 1), "ROCm"),
        ("cuda", "ROCm"),
        ("cuda:0", "ROCm"),
        (torch.device("xpu", 0), "XPU"),
        (torch.device("mps"), "MPS"),
    ],
)
def test_other_vendors_torch_devices_work_through_the_host(monkeypatch, compute, back_end):
    monkeypatch.setattr(torch.version, "hip", "6.4" if back_end == "ROCm" else None)
    with gb.gl.Context(), gb.connect(compute=compute) as bridge:
        shared = bridge.buffer(4, "f4")
        shared.write(torch.arange(4.0))
        assert np.array_equal(shared.read(), range(4))
        assert back_end in shared.route.reason
        assert "NVIDIA" not in shared.route.reason


def test_cuda_s_torch_with_no_driver_is_still_refused():
    with gb.gl.Context(), pytest.raises(gb.UnavailableError, match="NVIDIA"):
        gb.connect(compute=torch.device("cuda"))


def test_macos_is_said_to_be_unsupported(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(gb.UnavailableError, match="macOS is not supported"):
        gb.connect()


def test_without_an_opencl_loader_the_default_is_numpy(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    with gb.gl.Context(), gb.connect() as bridge:
        assert "PyOpenCL does not start" in bridge.buffer(4, "f4").route.reason


@pytest.mark.parametrize(
    ("lack", "has_torch", "cure"),
    [
        ("a new driver", False, "580 or later"),
        ("a new driver", True, "580 or later"),
        ("the bindings", True, "pip install"),
        ("the same GPU", True, 'compute="cuda"'),
        ("the bindings", False, None),
        ("the same GPU", False, None),
    ],
)
def test_a_gpu_that_is_passed_over_is_named_once_with_the_cure(monkeypatch, caplog, lack, has_torch, cure):
    from gfxbridge._compute import cuda
    from gfxbridge._compute.cuda import backend, driver
    from gfxbridge._core.identity import Adapter

    backend._warn_of_passing_over.cache_clear()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_torch)
    if lack == "a new driver":
        monkeypatch.setattr(driver.cu, "cuDriverGetVersion", lambda: (0, 12040))
    elif lack == "the same GPU":
        monkeypatch.setattr(driver, "start", lambda: [Adapter("Another GPU")])
    else:
        monkeypatch.delattr(cuda, "driver")
        monkeypatch.setitem(sys.modules, driver.__name__, None)
    for _ in range(2):
        with gb.gl.Context(), gb.connect() as bridge:
            assert bridge.compute == "opencl"
    assert ["not using CUDA" in said and cure in said for said in caplog.messages] == [True] * bool(cure)


def test_numpy_s_arrays_mean_the_cpu():
    with gb.gl.Context():
        with gb.connect(arrays="numpy") as bridge:
            assert type(bridge.buffer(4, "f4").read()) is np.ndarray
        with pytest.raises(gb.ArgumentError, match="Drop compute="):
            gb.connect(compute="opencl", arrays="numpy")


def test_warp_s_device_names_the_compute_side(tmp_path):
    import warp

    warp.config.kernel_cache_dir = str(tmp_path)
    with gb.gl.Context(), gb.connect(compute=warp.get_device("cpu")) as bridge:
        assert bridge.compute == "cpu"


def test_an_unknown_device_is_not_quoted_as_a_name_that_would_do():
    device = type("Device", (), {"__repr__": lambda _: "'cpu'", "__module__": "other"})()
    with gb.gl.Context(), pytest.raises(gb.ArgumentError, match=r"compute is of type other\.Device"):
        gb.connect(compute=device)


def test_a_new_texture_with_no_channel_axis_has_one_channel():
    picture = np.arange(48 * 64, dtype="f4").reshape(48, 64)
    with gb.gl.Context(), gb.connect(compute="cpu") as bridge:
        shared = bridge.texture((48, 64), "f4")
        shared.write(picture)
        assert np.array_equal(shared.read(), picture[..., None])
