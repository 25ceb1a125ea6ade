import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image
from support.desktop import ROOT, environment, eventually, python, the_desktop


def assert_is_the_readme_s_picture(path):
    made, shown = (np.asarray(Image.open(each).convert("RGB"), float) for each in (path, ROOT / "docs/particles.jpg"))
    assert made.shape == shown.shape
    assert np.abs(made - shown).mean() < 0.1 * shown.std()


def test_with_no_display_the_particles_go_to_a_file(tmp_path):
    result = python("-m", "gfxbridge", "demo", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert "goes to gfxbridge-particles.png" in result.stdout
    assert_is_the_readme_s_picture(tmp_path / "gfxbridge-particles.png")


@pytest.mark.gpu
def test_on_a_gpu_the_particles_are_never_copied(command):
    result = command("demo", "--out", "particles.png")
    assert (result.status, result.err) == (0, "")
    assert "external (copies: none)" in result.out
    assert_is_the_readme_s_picture("particles.png")


@contextmanager
def playing(*words):
    desktop, command = the_desktop(), [sys.executable, "-m", "gfxbridge", "demo", *words]
    with subprocess.Popen(command, env=environment(desktop.display), stderr=subprocess.PIPE, text=True) as demo:
        try:
            yield demo, desktop, desktop.find("gfxbridge demo.*fps")
        finally:
            demo.kill()


def test_particles_move_in_a_window_until_escape():
    with playing() as (demo, desktop, window):
        eventually(lambda: desktop.screenshot(window).max() > 200)
        first = desktop.screenshot(window)
        assert first.shape == (720, 1280, 3)
        eventually(lambda: (desktop.screenshot(window) != first).any())
        desktop.press(window, "Escape")
        assert (demo.communicate(timeout=60)[1], demo.returncode) == ("", 0)


def test_a_picture_in_a_window_is_the_one_that_is_saved_and_ctrl_c_is_quiet(command):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (330, 401, 3), np.uint8)).save("in.png")
    command("demo", "in.png", "--out", "out.png")
    with playing("in.png") as (demo, desktop, window):
        eventually(lambda: np.array_equal(desktop.screenshot(window), Image.open("out.png")))
        desktop.resize(window, 601, 330)
        barred = np.pad(Image.open("out.png"), ((0, 0), (100, 100), (0, 0)))
        eventually(lambda: np.array_equal(desktop.screenshot(window), barred))
        demo.send_signal(signal.SIGINT)
        assert (demo.communicate(timeout=60)[1], demo.returncode) == ("", 130)


def test_a_missing_gl_driver_is_named(tmp_path):
    result = python("-m", "gfxbridge", "demo", "--out", "out.png", cwd=tmp_path, __EGL_VENDOR_LIBRARY_DIRS=tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith("gfxbridge demo: ")
    assert "libgl1-mesa-dri" in result.stderr
    assert not list(tmp_path.iterdir())


def test_with_a_driver_that_cannot_build_numpy_moves_the_particles(tmp_path, faulty):
    result = python("-m", "gfxbridge", "demo", "--out", "out.png", cwd=tmp_path, **faulty("build"))
    assert (result.returncode, result.stderr) == (0, "")
    assert "runs on NumPy" in result.stdout
    assert "unknown target CPU 'generic'" in result.stdout
    assert_is_the_readme_s_picture(tmp_path / "out.png")


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"OCL_ICD_VENDORS": "."}, ["Compute:  NumPy", "pocl-opencl-icd"]),
        ({"POCL_EXTRA_BUILD_FLAGS": "-Dphoto=1"}, ["Compute:  NumPy", "cannot build the kernel paint"]),
        ({"HOME": os.devnull}, ["Compute:  NumPy", "POCL_CACHE_DIR"]),
        ({"HOME": os.devnull, "POCL_CACHE_DIR": "cache"}, ["Compute:  pthread"]),
    ],
    ids=["no driver", "only simple kernels build", "no home", "no home but a cache"],
)
def test_a_picture_is_painted_on_whatever_works(tmp_path, monkeypatch, variables, said):
    for name in ("PYOPENCL_NO_CACHE", "XDG_CACHE_HOME", "POCL_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    Image.new("RGB", (9, 7), "teal").save(tmp_path / "in.png")
    result = python("-m", "gfxbridge", "demo", "in.png", "--out", "out.png", cwd=tmp_path, **variables)
    assert result.returncode == 0, result.stderr
    assert all(words in result.stdout for words in said), result.stdout
    assert Image.open(tmp_path / "out.png").tobytes() == Image.open(tmp_path / "in.png").tobytes()


def test_a_missing_extra_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    result = command("demo")
    assert result.status == 1
    assert "needs Pillow" in result.err
    assert "pip install '.[demo]'" in result.err
