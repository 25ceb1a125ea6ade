"""Intel's and Mesa's own drivers on simulated GPUs. They move no data, and show routes, crashes and kernel builds."""

import json
import sys
from functools import cache
from pathlib import Path

import pytest
from support.desktop import ROOT, python, the_desktop

_INTEL = {
    "OCL_ICD_VENDORS": "intel.icd",
    "NEOReadDebugKeys": 1,
    "ProductFamilyOverride": "tgllp",
    "HardwareInfoOverride": "1x6x16",
    "SetCommandStreamReceiver": 1,
    "UseAubStream": 0,
}
_RADEON = {"LD_PRELOAD": f"{ROOT}/build/drivers/shim_gaps.so libamdgpu_noop_drm_shim.so", "AMDGPU_GPU_ID": "renoir"}
# For each machine: its environment, and a word of its OpenCL device's name.
MACHINES = {
    # Intel's driver shares only with a GL that has its name and exports buffers. Mesa's shim does the exporting.
    "intel": (_INTEL | _RADEON | {"force_gl_vendor": "Intel"}, "Intel(R) Graphics"),
    "intel-beside-another-gl": (_INTEL, "Intel(R) Graphics"),
    "radeon": (_RADEON | {"OCL_ICD_VENDORS": "rusticl.icd", "RUSTICL_ENABLE": "radeonsi"}, "radeonsi"),
}
HEADLESS = ["moderngl-egl", "pyglet-egl"]
# Xvfb has no GPU, so GL is llvmpipe's there.
ON_XVFB = ["moderngl-glx", "glfw-egl", "glfw-glx", "pyglet-glx"]


def cases(machines, libraries):
    return pytest.mark.parametrize(("machine", "library"), [(m, each) for m in machines for each in libraries])


anywhere = cases(MACHINES, HEADLESS + ON_XVFB)
on_one_gpu = cases(["intel", "radeon"], HEADLESS)


@cache
def _run(machine, library, first):
    display = the_desktop().display if library in ON_XVFB else None
    launcher = ("-m", "gfxbridge", "run", sys.executable) if first == "layer" else ()
    program = Path(__file__).with_name("program.py")
    return python(*launcher, program, library, first, display=display, **MACHINES[machine][0])


def outcome(machine, library, first="connect"):
    result = _run(machine, library, first)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


@anywhere
def test_connect_takes_the_gpu_although_gl_was_loaded_privately(machine, library):
    found = outcome(machine, library)
    assert not found["was_global"]
    assert MACHINES[machine][1] in found["device"]


@anywhere
def test_kernels_build(machine, library):
    assert outcome(machine, library)["conversions"] == ["float16", "float32"]


@on_one_gpu
def test_the_driver_agrees_to_share_and_the_trial_declines_it(machine, library):
    for route in outcome(machine, library)["tried"].values():
        assert "Not native: the driver failed a trial round trip" in route["reason"]


@on_one_gpu
def test_past_the_trial_the_route_is_native(machine, library):
    routes = {kind: (route["name"], route["copies"]) for kind, route in outcome(machine, library)["trusted"].items()}
    assert routes == {"buffer": ("native", "none"), "texture": ("native", "device")}


@on_one_gpu
def test_close_leaves_no_memory_for_the_next_share_to_inherit(machine, library):
    assert outcome(machine, library)["lives"]["view"] == ["native", "native"]


@on_one_gpu
def test_memory_that_the_program_holds_is_not_handed_out_again(machine, library):
    second = {"intel": "staged", "radeon": "native"}[machine]
    assert outcome(machine, library)["lives"]["memory"] == ["native", second]


@pytest.mark.parametrize(
    ("machine", "library"),
    [*(("intel-beside-another-gl", each) for each in HEADLESS + ON_XVFB), *(("radeon", each) for each in ON_XVFB)],
)
def test_gl_on_another_device_is_named_as_the_cause(machine, library):
    for route in outcome(machine, library)["trusted"].values():
        assert route["name"] == "staged"
        assert "cannot share with this GL context; put both on one GPU" in route["reason"]


@cases(MACHINES, ["moderngl-egl", "glfw-glx"])
def test_the_khronos_calls_find_the_device_from_any_thread(machine, library):
    found = outcome(machine, library, "khr")
    for key in "here", "elsewhere", "context":
        assert [MACHINES[machine][1] in name for name in found[key]] == [True]


@cases(MACHINES, ["moderngl-egl", "glfw-glx"])
def test_the_layer_makes_a_sharing_context(machine, library):
    assert outcome(machine, library, "layer")["errors"] == [0, 0]


@pytest.mark.parametrize("machine", MACHINES)
def test_doctor_reports_the_gpu_and_that_it_moves_no_data(machine, tmp_path):
    variables, name = MACHINES[machine]
    # wgpu is hidden. It polls fences, and on the shim only a wait in the kernel ever finds one signalled.
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['wgpu'] = None")
    result = python("-m", "gfxbridge", "doctor", "--json", PYTHONPATH=tmp_path, **variables)
    assert result.returncode == 1, result.stderr
    report = json.loads(result.stdout)
    [device] = [each for each in report["compute"] if name in each["name"]]
    trips = [trip for pair in report["pairs"] if pair["compute"] == device["id"] for trip in pair["resources"]]
    assert trips and all(trip["route"] and trip["error"] for trip in trips)
