"""However a program ends, it keeps its own exit status and prints nothing stray."""

import os
import sys
from pathlib import Path

import pytest
from support.desktop import python

from reliability.programs import STATUS


def run(program, binding, side, **variables):
    path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    child = python(
        "-X", "faulthandler", "-m", "reliability.programs", program, binding, side, PYTHONPATH=path, **variables
    )
    assert (child.returncode, child.stdout, child.stderr) == (STATUS, "", ""), child.stderr


@pytest.mark.only(lambda case: case.gpu or case.side_name in ("cpu-mapped", "opencl-mapped", "opencl-external"))
@pytest.mark.only(lambda case: case.side_name != "cuda-staged")
@pytest.mark.parametrize(
    "program",
    [
        "every_order",
        "exit_under_running_kernels",
        "exit_while_acquired_with_no_context",
        "exit_beside_another_thread_s_context",
        "exit_while_another_thread_has_the_context",
        "ctrl_c_in_a_block",
        "fork",
    ],
)
def test_a_program_ends_cleanly(program, side_name, pytestconfig):
    run(program, "nvidia" if pytestconfig.option.gpu else "egl", side_name)


@pytest.mark.only(lambda case: not case.gpu)
def test_vulkan_s_validation_layer_has_no_complaint():
    run("validated", "egl", "opencl-external", VK_INSTANCE_LAYERS="VK_LAYER_KHRONOS_validation")


@pytest.mark.only(lambda case: not case.gpu)
def test_with_no_vulkan_driver_another_route_serves():
    run("without_vulkan", "egl", "opencl-external", VK_ICD_FILENAMES=os.devnull)
