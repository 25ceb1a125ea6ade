"""What depends on the whole process: turning the layer on, ending, and the commands."""

import json
import os
import sys
from pathlib import Path

import pytest
from support.desktop import ROOT, python

from webgpu import validation
from webgpu.programs import STATUS

on_external = pytest.mark.only(lambda case: case.route == "external")
# On a GPU, where each side has a run of its own.
once = pytest.mark.only(lambda case: not case.gpu or case.sides in (None, "cuda-external"))


@pytest.fixture
def run(pytestconfig, tmp_path):
    """Without a GPU the program is validated, up to its exit."""

    def run(*words, **variables):
        variables |= {"XDG_RUNTIME_DIR": tmp_path} | ({} if pytestconfig.option.gpu else validation.variables(tmp_path))
        child = python(*words, PYTHONPATH=os.pathsep.join([str(Path(__file__).parents[1]), *sys.path]), **variables)
        assert pytestconfig.option.gpu or not validation.complaints(tmp_path)
        return child

    return run


@pytest.fixture
def program(run, side_name, pytestconfig):
    def program(name, **variables):
        words = name, side_name, *["gpu"] * pytestconfig.option.gpu
        child = run("-X", "faulthandler", "-m", "webgpu.programs", *words, **variables)
        assert (child.returncode, child.stdout) == (STATUS, ""), child.stderr
        return child.stderr

    return program


@on_external
@pytest.mark.parametrize("name", ["every_order", "endings"])
def test_a_program_ends_with_its_own_status_and_prints_nothing(program, name):
    assert program(name) == ""


@on_external
@pytest.mark.parametrize("name", ["enabling_too_late", "extras_before_enabling", "extras_after_enabling"])
def test_the_order_of_enabling(program, name):
    program(name)


@on_external
def test_enabling_after_all_that_can_go_wrong(program, tmp_path):
    """With VK_LAYER_PATH, which hides the usual places from the loader."""
    program("enabling_after_all_that_can_go_wrong", VK_LAYER_PATH="/usr/share/vulkan/explicit_layer.d")


@once
def test_doctor_lists_the_adapters_and_proves_round_trips(tmp_path, pytestconfig):
    no_gl = {"__EGL_VENDOR_LIBRARY_FILENAMES": tmp_path / "none.json"}
    child = python("-m", "gfxbridge", "doctor", "--json", **({} if pytestconfig.option.gpu else no_gl))
    report = json.loads(child.stdout)
    assert (child.returncode, report["crashed"]) == (0, []), child.stdout
    (adapter, *_) = (each for each in report["graphics"] if each["driver"] == "wgpu on Vulkan")
    pairs = [pair for pair in report["pairs"] if pair["graphics"] == adapter["id"]]
    assert len(pairs) >= 2
    for pair in pairs:
        assert [(trip["kind"], trip["error"]) for trip in pair["resources"]] == [
            (kind, None) for kind in ("buffer", "RGBA8 texture", "RGBA32F texture")
        ]
    routes = {trip["route"] for pair in pairs if pair["same_device"] for trip in pair["resources"]}
    assert not pytestconfig.option.gpu or routes == {"external"}


@pytest.mark.only(lambda case: not case.gpu)
def test_soak(run):
    words = "--wgpu", "--sides", "opencl-external", "--frames", 200, "--lives", 60
    child = run(ROOT / "benchmarks/soak.py", *words)
    assert (child.returncode, child.stdout.count(" 0 wrong pixels")) == (0, 2), child.stdout + child.stderr
