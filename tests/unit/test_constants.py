"""Our names for OpenCL's and GL's numbers, against Khronos' own headers."""

import subprocess

import pytest

from gfxbridge._core import cl
from gfxbridge._graphics.gl.calls import enums

CL_HEADERS = ["CL/opencl.h", "CL/cl_d3d10.h", "CL/cl_d3d11.h", "CL/cl_dx9_media_sharing.h"]
GL_HEADERS = ["GL/gl.h", "GL/glext.h", "GLES2/gl2.h", "GLES2/gl2ext.h"]


def macros(headers, folder):
    """The `#define` lines that `headers` amount to. Those need nothing of Direct3D's own headers."""
    for absent in "d3d10.h", "d3d11.h":
        (folder / absent).touch()
    includes = "".join(f"#include <{header}>\n" for header in headers)
    command = ["cc", "-E", "-dM", "-w", "-DCL_TARGET_OPENCL_VERSION=300", f"-I{folder}", "-"]
    return subprocess.run(command, input=includes, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("module", "prefix", "headers"), [(cl, "CL", CL_HEADERS), (enums, "GL", GL_HEADERS)], ids=["OpenCL", "GL"]
)
def test_every_name_has_the_value_that_khronos_gives_it(module, prefix, headers, tmp_path):
    ours = {f"{prefix}_{name}": value for name, value in vars(module).items() if not name.startswith("_")}
    assert len(ours) > 100
    claims = "".join(f'_Static_assert({name} == {value}LL, "{name}");\n' for name, value in ours.items())
    compiled = subprocess.run(
        ["cc", "-fsyntax-only", "-w", "-xc", "-"],
        input=macros(headers, tmp_path) + claims,
        capture_output=True,
        text=True,
    )
    assert not compiled.returncode, compiled.stderr
