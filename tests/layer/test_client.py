"""A plain C program under the layer. It checks its own results, and exits with 1 at the first wrong one."""

import shutil
import time

import pytest

from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._layer import environment
from layer.conftest import BUNDLED_LOADER


@pytest.mark.parametrize(
    "case", ["frames", "textures", "errors", "queries", "events", "references", "threads", "waits"]
)
def test_the_contract_holds(client, case):
    result = client(case)
    assert result.returncode == 0, result.stderr
    assert "internal error" not in result.stderr


def test_a_release_outwaits_slow_work_beside_a_user_event_that_is_not_in_its_way(client, pytestconfig):
    if pytestconfig.option.gpu:
        pytest.skip("Only a CPU's driver runs native kernels.")
    result = client("slow")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(("case", "releases"), [("held_up", 2), ("held_up_unseen", 1)])
def test_a_release_that_a_user_event_holds_up_soon_returns(client, case, releases):
    start, result = time.monotonic(), client(case)
    assert time.monotonic() - start < DEFAULT_TIMEOUT
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("still waiting, perhaps for a user event") == releases


@pytest.mark.parametrize("case", ["gl_ends_first", "gl_ends_under_the_worker"])
def test_gl_may_be_torn_down_before_opencl(client, case):
    result = client(case)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_second_loader_takes_the_layer_and_the_fastest_route_is_used(client, pytestconfig):
    result = client("frames", BUNDLED_LOADER, GFXBRIDGE_VERBOSE=1)
    assert result.returncode == 0, result.stderr
    assert f"takes the {'external' if pytestconfig.option.gpu else 'mapped'} route" in result.stderr


def test_only_what_works_is_advertised(client):
    device, platform, versioned = (line.split() for line in client("advertised").stdout.splitlines())
    expected = ["cl_khr_gl_sharing", "cl_khr_gl_event", *["cl_khr_gl_depth_images"] * ("cl_khr_depth_images" in device)]
    for names in (device, platform, versioned):
        sharing = [name for name in names if name.startswith(("cl_khr_gl_", "cl_khr_d3d", "cl_khr_dx9"))]
        assert sorted(sharing) == sorted(expected)


def test_an_error_comes_with_a_line_that_says_why(client):
    assert "clEnqueueReleaseGLObjects returns -59: GL buffer 1 is not acquired" in client("errors").stderr


def test_a_second_acquire_logs_the_call_that_is_missing(client):
    result = client("unreleased")
    assert result.returncode == 0 and "already acquired. Call clEnqueueReleaseGLObjects after" in result.stderr


def test_a_c_programs_exit_handler_is_served_and_its_status_kept(client):
    result = client("exiting")
    assert (result.returncode, result.stdout) == (7, "released at exit\n"), result.stderr


def test_the_hidden_context_ends_before_earlier_exit_handlers_and_returns_for_them(client):
    result = client("exiting_with_a_worker")
    assert (result.returncode, result.stdout) == (0, "released at exit\n"), result.stderr


def test_python_starts_late_and_leaves_the_locale_signals_and_environment_alone(client):
    for locale, threads in (("C", None), ("C.UTF-8", 3)):
        result = client("undisturbed", OPENBLAS_NUM_THREADS=threads, LANG=locale, LC_ALL=None, LC_CTYPE=None)
        assert result.returncode == 0, result.stdout + result.stderr


def test_the_programs_python_settings_do_not_matter(client, tmp_path):
    (tmp_path / "numpy.py").write_text("raise ImportError")
    result = client("frames", PYTHONHOME=tmp_path / "absent", PYTHONPATH=tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "broken",
    [{"GFXBRIDGE_PYTHON_LIBRARY": "absent.so"}, {"GFXBRIDGE_PYTHON_LIBRARY": None}, {"GFXBRIDGE_PYTHON": None}],
)
def test_without_its_python_the_layer_says_so_and_advertises_nothing(client, broken):
    result = client("frames", **broken)
    assert result.returncode == 1
    assert result.stderr.count("the OpenCL layer is off") == 1 and "finding cl_khr_gl_sharing failed" in result.stderr


@pytest.mark.parametrize("case", ["frames", "threads", "queries"])
def test_a_driver_that_shares_is_passed_through(client, tmp_path, case):
    # A second copy of the layer plays that driver. If both served the object, each would log its route.
    below = shutil.copy(environment.LIBRARY, tmp_path / "driver.so")
    result = client(case, OPENCL_LAYERS=f"{below}:{environment.LIBRARY}", GFXBRIDGE_VERBOSE=1)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count(" takes the ") == 1
