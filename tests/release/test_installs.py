"""Each way to install, in a new environment outside the checkout. Needs the package index.

GFXBRIDGE_TEST_PYTHON names another interpreter to install into.
"""

import hashlib
import io
import json
import os
import platform
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from PIL import Image, ImageOps
from support.desktop import ROOT, environment

pytestmark = pytest.mark.timeout(900)
PYTHON = os.environ.get("GFXBRIDGE_TEST_PYTHON", sys.executable)
LAYER = "gfxbridge/_layer/libgfxbridge_layer.so"
MANYLINUX = f"manylinux_2_17_{platform.machine()}"
BUILDS = """
import pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
try:
    print(bool(cl.Program(context, "kernel void nothing() {}").build()))
except cl.RuntimeError:
    print(False)
"""
CUDA_VERSIONS = """
from gfxbridge._compute.cuda import compiler
print(compiler.cu.CUDA_VERSION // 1000, compiler._nvrtc().nvrtcVersion()[1])
"""
# PoCL has no GL sharing of its own. A list that is replayed from Python has no ctypes function in it.
USES_THE_C_PARTS = """
import ctypes
import pyopencl as cl
from gfxbridge._ffi.call_list import CallList, expect_equal

assert "cl_khr_gl_sharing" in cl.get_platforms()[0].get_devices()[0].extensions
one, same, other = (ctypes.create_string_buffer(text) for text in (b"one", b"one", b"two"))
calls = CallList([expect_equal(one, same), expect_equal(one, other)])
assert isinstance(calls.run.func, ctypes._CFuncPtr) and calls.run() == 2
"""


def run(*words, cwd=None, status=0, **variables):
    setting = environment(PYTHONPATH="", **variables)
    result = subprocess.run(list(map(str, words)), cwd=cwd, env=setting, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + (result.stderr if status else "")


class User:
    """Someone with a virtual environment and a folder."""

    def __init__(self, home):
        self.home, self.bin = home, home / "venv/bin"
        run(PYTHON, "-m", "venv", "--without-pip", home / "venv")

    def pip(self, *words, **variables):
        run(sys.executable, "-m", "pip", "--python", self.bin / "python", *words, cwd=self.home, **variables)

    def install(self, requirement, **variables):
        self.pip("uninstall", "--yes", "gfxbridge")
        self.pip("install", "--no-compile", requirement, **variables)

    def gfxbridge(self, *words, **options):
        return run(self.bin / "gfxbridge", *words, cwd=self.home, **options)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a clone would have it, with no build products."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ("-c", "user.name=tests", "-c", "user.email=", "-c", "commit.gpgsign=false")
    for words in (("init",), ("add", "."), (*author, "commit", "--message", "Everything")):
        run("git", *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def sdist(repository):
    run(sys.executable, "-m", "build", "--sdist", repository)
    return next(repository.glob("dist/*.tar.gz"))


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    return User(tmp_path_factory.mktemp("user"))


@pytest.fixture(scope="module")
def wheel(user, sdist):
    """As a release makes it: built from the sdist, which must therefore be complete, then tagged by auditwheel."""
    user.pip("wheel", "--no-deps", "--no-cache-dir", sdist)
    auditwheel(
        "repair", "--plat", MANYLINUX, "--only-plat", "--wheel-dir", user.home / "dist", *user.home.glob("*.whl")
    )
    return next(user.home.glob("dist/*.whl"))


def auditwheel(*words):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])  # for patchelf
    return run(sys.executable, "-m", "auditwheel", *words, PATH=path)


def c_parts(wheel):
    with zipfile.ZipFile(wheel) as packed:
        return {name: ELFFile(io.BytesIO(packed.read(name))) for name in packed.namelist() if name.endswith(".so")}


def test_the_wheel_holds_the_package_and_nothing_else(wheel, repository):
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name and name[-1] != "/"}
    sources = set(run("git", "ls-files", cwd=repository / "src").splitlines())
    built = set(c_parts(wheel))
    assert {name for name in sources if not name.endswith((".c", ".h"))} <= packed <= sources | built
    # A part that fails to compile is left out in silence, so look for one beside each C file.
    assert "gfxbridge/_graphics/wgpu/libgfxbridge_vulkan.so" in built
    assert sorted(map(os.path.dirname, built)) == sorted(os.path.dirname(name) for name in sources if name[-2:] == ".c")


def test_one_manylinux_wheel_serves_every_python(wheel):
    python, abi, platforms = wheel.stem.split("-")[2:]
    assert (python, abi) == ("py3", "none")
    assert MANYLINUX in platforms.split(".")
    assert f'consistent with the following platform tag: "{MANYLINUX}"' in " ".join(auditwheel("show", wheel).split())


def test_the_c_parts_need_only_glibc(wheel):
    """They do not name the Python that built them, and they name the libraries in which an old glibc has functions."""
    for name, part in c_parts(wheel).items():
        tags = list(part.get_section_by_name(".dynamic").iter_tags())
        needed = {tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"}
        others = {each for each in needed if not each.startswith(("libc.so", "ld-linux"))}
        assert others == {"libdl.so.2", "libpthread.so.0"}, name
        assert not [tag for tag in tags if tag.entry.d_tag in ("DT_RPATH", "DT_RUNPATH")], name
        symbols = part.get_section_by_name(".dynsym").iter_symbols()
        assert not [each.name for each in symbols if each.name.startswith(("Py", "_Py"))], name


def test_with_no_extra_doctor_works_and_the_rest_names_its_extra(wheel, tmp_path):
    user = User(tmp_path)
    user.install(wheel)
    report = json.loads(user.gfxbridge("doctor", "--json"))
    assert (report["ok"], report["version"]) == (True, wheel.name.split("-")[1])
    assert "[cuda]" in report["unavailable"]["CUDA"]
    assert "[demo]" in user.gfxbridge("demo", status=1)
    assert "[viewer]" in run(user.bin / "python", "-c", "import gfxbridge; gfxbridge.Viewer()", status=1)


def test_cuda_12_can_follow_the_default_cuda_and_brings_only_what_is_loaded(wheel, tmp_path):
    """That is the cure for an old driver. NVRTC 13 stays installed, and such a driver would refuse its kernels."""
    user = User(tmp_path)
    for extra, major in (("cuda", "13"), ("cuda12", "12")):
        user.install(f"gfxbridge[{extra}] @ {wheel.as_uri()}")
        assert run(user.bin / "python", "-c", CUDA_VERSIONS).split() == [major, major]
    brought = {each.name.split("-")[0].removesuffix("_cu12") for each in tmp_path.glob("venv/lib/*/*/nvidia_*-info")}
    assert brought == {"nvidia_cuda_nvrtc", "nvidia_nvjpeg"}


@pytest.mark.parametrize("source", ["wheel", "sdist with no compiler", "git URL"])
def test_doctor_and_demo_run(user, source, wheel, sdist, repository, tmp_path):
    compiler = "no compiler" not in source
    # Without the digest, pip could reuse a wheel that it built from an earlier sdist at this path.
    archive = f"{sdist.as_uri()}#sha256={hashlib.sha256(sdist.read_bytes()).hexdigest()}"
    url = {"wheel": wheel.as_uri(), "git URL": f"git+{repository.as_uri()}"}.get(source, archive)
    missing = {} if source == "git URL" else {"CC": tmp_path / "cc", "LDSHARED": tmp_path / "ld"}
    user.install(f"gfxbridge[demo] @ {url}", **missing)

    # Where the extra brings an OpenCL driver, that one alone must do, unless it does not know this CPU.
    drivers = {"OCL_ICD_VENDORS": tmp_path} if platform.machine() == "x86_64" else {}
    builds = run(user.bin / "python", "-c", BUILDS, **drivers).strip() == "True"
    report = json.loads(user.gfxbridge("doctor", "--json", **drivers))
    assert [pair["compute"] for pair in report["pairs"]] == ["OpenCL device 0"] * builds + ["cpu"]
    assert builds or "Its compiler says: " in report["unavailable"]["OpenCL device 0"]

    ImageOps.expand(Image.new("RGB", (9, 7), "teal"), 8, "gold").save(tmp_path / "in.png")
    demo = ("demo", tmp_path / "in.png", "--out", tmp_path / "out.png")
    # With the system's driver in sight, as under `make demo`, there is always one that works.
    assert "Compute:  NumPy" not in user.gfxbridge(*demo)
    assert ("Compute:  NumPy" not in user.gfxbridge(*demo, **drivers)) == builds
    # The filter keeps flat areas and their edges.
    assert Image.open(tmp_path / "out.png").tobytes() == Image.open(tmp_path / "in.png").tobytes()

    if drivers and not compiler:
        # It needs a linker too. Without one it would abort the process.
        bare = {**drivers, "PATH": user.bin}
        assert "apt install gcc libc6-dev" in " ".join(user.gfxbridge("doctor", **bare).split())
        assert "apt install gcc libc6-dev" in user.gfxbridge(*demo, **bare)
    layers = list(user.home.glob(f"venv/lib/*/site-packages/{LAYER}"))
    assert len(layers) == compiler
    if not compiler:
        assert "no C compiler" in user.gfxbridge("run", "--env", status=1)
    elif sys.executable == PYTHON:  # Another may have no shared library.
        assert f"OPENCL_LAYERS={layers[0]}" in user.gfxbridge("run", "--env")
        user.gfxbridge("run", user.bin / "python", "-c", USES_THE_C_PARTS)
