"""Runs cuda_cases.py, whose stand-in driver must be the first nvcuda.dll of its process."""

from pathlib import Path

from windows.cases import python


def test_cuda_cases():
    output = python("-m", "pytest", "-q", "-p", "no:hypothesispytest", Path(__file__).with_name("cuda_cases.py"))
    assert " passed" in output
    assert "skipped" not in output
