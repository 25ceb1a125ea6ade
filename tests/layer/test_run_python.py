"""`gfxbridge run` on scripts and on other Pythons. Plain Python is the oracle."""

import importlib.util
import sys
import venv
from pathlib import Path

import pytest
from support.desktop import python

RUN = "-m", "gfxbridge", "run"
SCRIPTS = {
    "open file": "log = open('log', 'w'); log.write('kept')\ndef cycle(): pass",
    "exit handler": "import atexit, pickle\nclass Own: pass\natexit.register(lambda: print(pickle.dumps(Own())))",
    "surroundings": "import sys; print(sys.path, sys.argv, __file__, __spec__, sorted(globals()))",
    "interrupt": "raise KeyboardInterrupt",
    "syntax error": "1 +",
}
ASK_THE_LAYER = """
import ctypes
opencl, platform, text = ctypes.CDLL("libOpenCL.so.1"), ctypes.c_void_p(), ctypes.create_string_buffer(9999)
opencl.clGetPlatformIDs(1, ctypes.byref(platform), None)
opencl.clGetPlatformInfo(platform, 0x0904, ctypes.c_size_t(9999), text, None)
print(b"cl_khr_gl_sharing" in text.value)
"""


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_runs_and_ends_as_under_python(tmp_path, name):
    (tmp_path / "script.py").write_text(SCRIPTS[name])

    def outcome(*prefix):
        (tmp_path / "log").write_text("")
        result = python(*prefix, "script.py", "-x", cwd=tmp_path)
        return result.returncode, result.stdout, result.stderr, (tmp_path / "log").read_text()

    assert outcome(*RUN) == outcome()


def test_the_programs_own_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("mark = 'own'")
    program = "import sitecustomize; print(sitecustomize.mark)"
    assert python(*RUN, sys.executable, "-c", program, PYTHONPATH=tmp_path).stdout == "own\n"


@pytest.mark.parametrize(
    "start",
    [
        "from gfxbridge import khr",
        "from gfxbridge import compat; compat.install()",
        "import importlib.util; importlib.util.find_spec('pyopencl')",
    ],
)
def test_the_names_are_there_however_pyopencl_is_first_reached(start):
    result = python(*RUN, sys.executable, "-c", f"{start}\nfrom pyopencl import GLBuffer")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.fixture
def other_python(tmp_path):
    """Makes a virtual environment with only the packages named."""

    def make(*packages):
        venv.create(tmp_path / "other", symlinks=True)
        [site] = tmp_path.glob("other/lib/*/site-packages")
        for package in packages:
            home = Path(importlib.util.find_spec(package).origin).parent
            home = home.parent if (home / "__init__.py").exists() else home
            for part in home.glob(f"{package}*"):
                (site / part.name).symlink_to(part)
        return tmp_path / "other/bin/python"

    return make


def test_a_python_without_gfxbridge_gets_the_layer_and_the_names(other_python):
    other = other_python("numpy", "pyopencl", "pytools", "platformdirs", "siphash24", "typing_extensions")
    result = python(*RUN, other, "-c", f"{ASK_THE_LAYER}import pyopencl; print(pyopencl.have_gl())", PYTHONPATH="")
    assert (result.stdout, result.stderr) == ("True\nTrue\n", "")


@pytest.mark.parametrize(("options", "missing"), [([], "numpy"), (["-I"], "gfxbridge")])
def test_a_python_that_cannot_load_the_layer_is_told_what_to_install(other_python, options, missing):
    other = other_python()
    result = python(*RUN, other, *options, "-c", ASK_THE_LAYER, PYTHONPATH="")
    [line] = result.stderr.splitlines()
    assert result.stdout == "False\n"
    assert f"{other} cannot load it (No module named '{missing}'). Install gfxbridge in that Python" in line
