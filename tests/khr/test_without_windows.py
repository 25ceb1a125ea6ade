"""The Direct3D calls on other systems. tests/windows/khronos has them on Windows."""

import inspect
import re

import pytest

import gfxbridge as gb
from gfxbridge import khr
from gfxbridge._cli import main


@pytest.mark.parametrize("name", [name for name in khr.__all__ if re.search("d3d|dx9", name)])
def test_each_call_says_that_it_needs_windows(name):
    function = getattr(khr, name)
    with pytest.raises(gb.InteropError, match="needs Windows"):
        function(*[None] * len(inspect.signature(function).parameters))


@pytest.mark.parametrize("option", ["--register", "--unregister"])
def test_there_is_no_registry(option, capsys):
    assert main(["run", option]) == 1
    assert "Only Windows" in capsys.readouterr().err
