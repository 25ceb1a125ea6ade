"""The Direct3D calls on other systems. tests/windows/khronos has them on Windows."""

import inspect
import re

import pytest

import gfxbridge as gb
from gfxbridge import khr
from gfxbridge._cli import main
from khr.helpers import fails


@pytest.mark.parametrize("name", [name for name in khr.__all__ if re.search("d3d|dx9", name)])
def test_each_call_says_that_it_needs_windows(name):
    function = getattr(khr, name)
    with pytest.raises(gb.InteropError, match="needs Windows"):
        function(*[None] * len(inspect.signature(function).parameters))


def test_the_queries_are_unknown(sharing, objects):
    image = sharing.share(objects.image())
    for query, subject, parameters in (
        (khr.get_mem_object_info, image, (0x4015, 0x401E, 0x2028, 0x2029)),
        (khr.get_image_info, image, (0x4016, 0x401F, 0x202A)),
        (khr.get_context_info, sharing.context, (0x402C, 0x402D)),
    ):
        for parameter in parameters:
            with fails(-30):
                query(subject, parameter)


@pytest.mark.parametrize("option", ["--register", "--unregister"])
def test_there_is_no_registry(option, capsys):
    assert main(["run", option]) == 1
    assert "Only Windows" in capsys.readouterr().err
