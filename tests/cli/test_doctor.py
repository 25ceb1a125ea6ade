import io
import json
import os
import re
import sys
from contextlib import redirect_stdout

import pytest
from support.desktop import python, the_desktop

from gfxbridge._cli import main

pytestmark = pytest.mark.usefixtures("without_wgpu")
KINDS = ["bridge.buffer", "buffer", "RGBA8 texture", "RGBA32F texture", "depth texture", "renderbuffer"]
BUFFER_COPIES = "host" if sys.platform == "win32" else "none"


@pytest.fixture
def hidden(tmp_path):
    """Variables that hide every driver from a loader."""
    return {"gl": {"__EGL_VENDOR_LIBRARY_FILENAMES": tmp_path / "none.json"}, "opencl": {"OCL_ICD_VENDORS": tmp_path}}


def doctor(*words, **variables):
    result = python("-m", "gfxbridge", "doctor", *words, **variables)
    assert "Traceback" not in result.stderr, result.stderr
    return result.returncode, json.loads(result.stdout) if words else " ".join(result.stdout.split())


def printed(*words):
    with redirect_stdout(io.StringIO()) as out:
        assert main(["doctor", *words]) == 0, out.getvalue()
    return out.getvalue()


@pytest.fixture(scope="module")
def report():
    report = json.loads(printed("--json"))
    assert (report["ok"], report["crashed"]) == (True, [])
    return report


@pytest.fixture(scope="module")
def text():
    return printed()


def routes(report, compute):
    pair = next(pair for pair in report["pairs"] if pair["compute"].startswith(compute))
    return [(trip["route"], trip["copies"]) for trip in pair["resources"]]


def test_every_kind_of_resource_is_proven_on_every_pair(report):
    assert {device["api"] for device in report["compute"]} >= {"opencl", "cpu"}
    for pair in report["pairs"]:
        kinds = KINDS[1:4] if pair["graphics"].startswith("DXGI") else KINDS
        assert [trip["kind"] for trip in pair["resources"]] == kinds
        assert all(trip["reason"] and not trip["error"] for trip in pair["resources"])
    assert routes(report, "cpu") == [("mapped", BUFFER_COPIES)] * 2 + [("mapped", "host")] * 4


def test_the_text_has_the_devices_and_the_routes(report, text):
    for device in report["graphics"] + report["compute"]:
        assert device["name"] in text
    assert re.search(rf"^  bridge\.buffer +mapped +{BUFFER_COPIES} +exact$", text, re.M)
    assert text.endswith("Every round trip was exact.\n")
    assert ("DXGI adapters" in text) == (os.name == "nt")


@pytest.mark.parametrize(("broken", "error"), [("write", "GL did not see"), ("read", "Compute did not see")])
def test_a_route_that_loses_data_is_caught(command, monkeypatch, tmp_path, broken, error):
    # The round trips run in other processes.
    (tmp_path / "sitecustomize.py").write_text(f"import gfxbridge; gfxbridge.Shared.{broken} = lambda _, array: array")
    monkeypatch.syspath_prepend(tmp_path)
    result = command("doctor")
    assert result.status == 1
    assert all(re.search(rf"^  {kind} .*FAILED: {error}", result.out, re.M) for kind in KINDS)
    assert "failed a round trip" in result.out
    assert not re.search(" exact$", result.out, re.M)


if os.name == "nt":

    def test_dxgi_adapters_are_listed(report, text):
        adapter = report["dxgi"][0]
        assert int(adapter["luid"], 16)
        assert f"{adapter['name']}, LUID {adapter['luid']}" in text

    def test_direct3d_makes_round_trips(report):
        pairs = report["pairs"]
        trips = {pair["compute"]: pair["resources"] for pair in pairs if pair["graphics"] == "DXGI adapter 0"}
        assert set(trips) == {"OpenCL device 0", "cpu"}
        assert all(trip["route"] and not trip["error"] for each in trips.values() for trip in each)

else:

    def test_no_driver_at_all(hidden):
        status, text = doctor(**hidden["gl"], **hidden["opencl"])
        assert status == 1
        assert "apt install libegl1 libgl1 libgl1-mesa-dri" in text
        assert "pip install 'pyopencl[pocl]'" in text
        assert "RUSTICL_ENABLE" in text
        assert doctor("--json", **hidden["gl"], **hidden["opencl"])[1]["graphics"] == []

    @pytest.mark.parametrize("library", ["libEGL.so.1", "libOpenCL.so.1", "libcuda.so.1"])
    def test_a_library_that_does_not_load(tmp_path, library):
        (tmp_path / library).write_text("not a library")
        status, text = doctor(LD_LIBRARY_PATH=tmp_path)
        assert (status, "apt install libegl1" in text) == ((1, True) if "EGL" in library else (0, False))

    def test_without_opencl_numpy_still_works(hidden):
        status, report = doctor("--json", **hidden["opencl"])
        assert status == 0
        assert [pair["compute"] for pair in report["pairs"]] == ["cpu"]
        assert any("no OpenCL device" in advice for advice in report["advice"])

    def test_without_egl_it_uses_glx(hidden):
        status, report = doctor("--json", display=the_desktop().display, **hidden["gl"])
        assert (status, [device["id"] for device in report["graphics"]]) == (0, ["GLX"])

    def test_a_display_that_does_not_answer():
        status, report = doctor("--json", display="malformed")
        assert status == 0
        assert "no X server answers" in report["unavailable"]["GLX"]

    @pytest.mark.parametrize(("version", "status"), [("3.3", 0), ("2.1", 1)])
    def test_an_old_driver(version, status):
        result = doctor(MESA_GL_VERSION_OVERRIDE=version)
        assert result[0] == status
        assert "OpenGL 3.3" in result[1]


@pytest.mark.gpu
def test_on_a_gpu_nothing_goes_through_the_host():
    status, report = doctor("--json")
    assert status == 0
    paired = {"pairs": [pair for pair in report["pairs"] if pair["same_device"]]}
    assert routes(paired, "OpenCL") == [("external", "none")] + [("external", "device")] * 5
    assert "host" not in {copies for _, copies in routes(paired, "cuda")}
