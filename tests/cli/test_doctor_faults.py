"""Doctor among drivers that cannot build, that crash and that hang."""

import json
import re
import shutil
import subprocess

import pytest
from support.desktop import python

from gfxbridge._cli.doctor import isolation, survey

pytestmark = pytest.mark.usefixtures("without_wgpu")
POCL = "Portable Computing Language"


def doctor(**variables):
    result = python("-m", "gfxbridge", "doctor", "--json", **variables)
    assert result.stderr == ""
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1)
    return report


def exact_pairs(report):
    return [pair["compute"] for pair in report["pairs"] if not any(trip["error"] for trip in pair["resources"])]


@pytest.fixture
def crashing(tmp_path):
    """A library that aborts as it is loaded."""
    source = "#include <stdlib.h>\n__attribute__((constructor)) static void start(void) { abort(); }"
    library = tmp_path / "libcrashing.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source, text=True, check=True)
    return library


def test_a_device_that_cannot_build_is_quoted_and_the_next_is_tested(faulty):
    report = doctor(**faulty("build", only="basic"))
    assert (report["ok"], exact_pairs(report)) == (True, ["OpenCL device 1", "cpu"])
    assert "unknown target CPU 'generic'" in report["unavailable"]["OpenCL device 0"]


def test_with_no_device_that_builds_the_advice_is_a_driver_that_does(faulty):
    report = doctor(**faulty("build"))
    assert (report["ok"], exact_pairs(report)) == (True, ["cpu"])
    assert "apt install pocl-opencl-icd" in report["advice"][-1]
    assert "pyopencl[pocl]" not in report["advice"][-1]


def test_a_driver_that_exits_with_success(faulty):
    report = doctor(**faulty("exit in build"))
    assert (report["ok"], exact_pairs(report)) == (False, ["cpu"])
    assert report["crashed"][0].startswith(POCL)
    assert "ended the process (status 0) while building a kernel" in report["unavailable"]["OpenCL device 0"]


def test_a_crash_in_a_round_trip_names_the_drivers_and_the_step(faulty):
    report = doctor(**faulty("crash in launch"))
    assert (report["ok"], exact_pairs(report)) == (False, ["cpu"])
    error = report["pairs"][0]["resources"][-1]["error"]
    assert all(words in error for words in (POCL, "llvmpipe", "SIGSEGV", "while sharing the", "last words"))


def test_an_opencl_driver_that_crashes_as_it_loads_is_named_and_the_others_are_tested(tmp_path, crashing):
    shutil.copy("/etc/OpenCL/vendors/pocl.icd", tmp_path)
    (tmp_path / "other.icd").write_text(f"{crashing}\n")
    report = doctor(OCL_ICD_VENDORS=tmp_path)
    assert (report["ok"], exact_pairs(report)) == (False, ["OpenCL device 0", "cpu"])
    assert report["crashed"] == [f"libcrashing.so ({tmp_path / 'other.icd'})"]
    assert "SIGABRT" in report["unavailable"]["OpenCL driver other.icd"]


def test_so_is_an_egl_driver(tmp_path, crashing):
    manifest = tmp_path / "other.json"
    manifest.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": {"library_path": str(crashing)}}))
    report = doctor(__EGL_VENDOR_LIBRARY_DIRS=f"{tmp_path}:/usr/share/glvnd/egl_vendor.d")
    assert (report["crashed"], exact_pairs(report)) == ([f"libcrashing.so ({manifest})"], ["OpenCL device 0", "cpu"])


def test_so_is_cuda_s(tmp_path, crashing):
    crashing.rename(tmp_path / "libcuda.so.1")
    report = doctor(LD_LIBRARY_PATH=tmp_path)
    assert (report["crashed"], exact_pairs(report)) == (["The CUDA driver"], ["OpenCL device 0", "cpu"])


def test_drivers_are_not_blamed_for_a_layer(crashing):
    report = doctor(OPENCL_LAYERS=crashing)
    assert not any("pocl" in driver for driver in report["crashed"])
    assert f"(SIGABRT) while loading, with OPENCL_LAYERS={crashing}" in report["unavailable"]["OpenCL"]


def test_a_driver_that_hangs_is_named(faulty, command, monkeypatch):
    for name, value in faulty("hang in launch").items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(isolation, "PATIENCE_SECONDS", 20)
    result = command("doctor")
    assert result.status == 1
    assert re.search(f"FAILED: {POCL} .* gave no answer for 20 seconds while sharing the", result.out)
    assert result.out.endswith("A driver CRASHED or hung.\n")


def test_pairs_that_fail_only_beside_others_are_not_blamed(command, monkeypatch):
    """As on a GPU that admits one process at a time."""

    def crowded(probes, variables):
        if probes[0].func is survey._round_trips:
            return [isolation.Outcome([], "crashed (SIGSEGV) while connecting") for _ in probes]
        return isolation.side_by_side(probes, variables)

    monkeypatch.setattr(survey, "side_by_side", crowded)
    result = command("doctor")
    assert (result.status, result.out.splitlines()[-1]) == (0, "Every round trip was exact.")
