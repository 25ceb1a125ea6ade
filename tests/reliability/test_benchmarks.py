"""The long runs, cut short."""

import pytest
from support.desktop import ROOT, python

pytestmark = pytest.mark.only(lambda case: not case.gpu)


def test_soak():
    child = python(ROOT / "benchmarks/soak.py", "--frames", 200, "--lives", 60)
    assert (child.returncode, child.stdout.count(" 0 wrong pixels")) == (0, 8), child.stdout + child.stderr


def test_size():
    child = python(ROOT / "benchmarks/size.py", "--most-mib", 64, "--sides", "opencl-staged")
    assert (child.returncode, child.stdout.count(" 0 wrong words")) == (0, 3), child.stdout + child.stderr


def test_batch_renderer():
    words = "--worlds", 2, "--sizes", 16, "--seconds", 0, "--segmentation"
    child = python(ROOT / "benchmarks/batch_renderer.py", *words, MUJOCO_GL="egl")
    assert (child.returncode, child.stdout.count("(target ≥")) == (0, 3), child.stdout + child.stderr
