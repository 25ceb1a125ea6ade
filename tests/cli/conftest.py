import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from gfxbridge._cli import main


@pytest.fixture
def command(capfd, monkeypatch, tmp_path):
    """Runs `gfxbridge` in this process, in an empty folder and with no display."""
    monkeypatch.chdir(tmp_path)
    # Wine needs its display in every process that it starts.
    for name in ("DISPLAY", "WAYLAND_DISPLAY") if os.name != "nt" else ():
        monkeypatch.delenv(name, raising=False)

    def run(*words):
        try:
            status = main(list(map(str, words)))
        except SystemExit as usage:
            status = usage.code
        out, err = capfd.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture(scope="module")
def without_wgpu(tmp_path_factory):
    """doctor sees no wgpu, in this process or a new one. wgpu's own tests show it one."""
    folder = tmp_path_factory.mktemp("without-wgpu")
    (folder / "sitecustomize.py").write_text("import sys; sys.modules['wgpu'] = None")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "wgpu", None)
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def faulty(tmp_path_factory):
    """Gives the variables under which PoCL has one of the faults of faulty_layer.c."""
    layer = tmp_path_factory.mktemp("layer") / "libfaulty.so"
    subprocess.run(["cc", "-shared", "-fPIC", Path(__file__).with_name("faulty_layer.c"), "-o", layer], check=True)

    def variables(fault, only=None):
        """With `only`, PoCL has two devices, "pthread" and the weaker "basic", and that one has the fault."""
        two = {"POCL_DEVICES": "basic pthread", "FAULTY_DEVICE": only} if only else {}
        return {"OPENCL_LAYERS": layer, "FAULT": fault, **two}

    return variables
