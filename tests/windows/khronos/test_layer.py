"""A plain C program through the layer, and `gfxbridge run` with the registry.

An elevated run, as every run under Wine is, registers the layer and afterwards puts the registry back.
"""

import ctypes
import os
import shutil
import subprocess
import sys
import winreg
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest

import gfxbridge as gb
from gfxbridge._cli import main
from gfxbridge._layer import environment, windows
from windows.khronos import build

LAYERS, SETTINGS = r"SOFTWARE\Khronos\OpenCL\Layers", r"SOFTWARE\gfxbridge"
CRASH_STATUS = 0xC0000409


def values(path):
    with suppress(FileNotFoundError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
        return {each[0]: each[1:] for each in (winreg.EnumValue(key, at) for at in range(winreg.QueryInfoKey(key)[1]))}
    return None


def write(path, entries):
    with winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
        for name, (value, kind) in entries.items():
            winreg.SetValueEx(key, name, 0, kind, value)


@pytest.fixture
def unregistered():
    saved = {path: values(path) for path in (LAYERS, SETTINGS)}
    windows.unregister()
    yield
    windows.unregister()
    for path, entries in saved.items():
        if entries is not None:
            write(path, entries)


@pytest.fixture
def reachable(request):
    if windows.is_elevated():
        request.getfixturevalue("unregistered")
        windows.register()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    # Wine starts its desktop on first use. If the client started it, it would keep the client's pipes open.
    ctypes.windll.user32.GetDesktopWindow()
    folder = tmp_path_factory.mktemp("a client")
    # NumPy needs more of the C runtime than Wine has, and a program finds a library first in its own folder.
    for runtime in Path(sys.base_prefix).glob("ucrtbase.dll"):
        shutil.copy(runtime, folder)
    return shutil.copy(build.client(), folder)


def run(*command, status=0, **variables):
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", env=os.environ | variables)
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def gfxbridge_run(*arguments, **options):
    return run(sys.executable, "-m", "gfxbridge", "run", *arguments, **options)


def test_direct3d_10_and_11_through_the_command(reachable, client):
    result = gfxbridge_run(client, "dxgi")
    assert result.stdout == "ok\n"
    assert "clCreateFromD3D11Texture2DKHR returns -1007" in result.stderr


@pytest.mark.parametrize("scenario", ["media", "wgl"])
def test_a_program_started_with_the_printed_environment(reachable, client, scenario):
    assert run(client, scenario, **environment.variables({})).stdout == "ok\n"


def test_arguments_and_a_32_bit_status_pass_through(reachable, client):
    arguments = ["two words", 'a "quote"', "", "--env", "%PATH%"]
    assert gfxbridge_run(client, "echo", *arguments, status=CRASH_STATUS).stdout.splitlines() == arguments


def test_a_program_that_does_not_name_the_layer_is_left_alone(reachable, client):
    result = run(client, "report")
    assert result.stdout.endswith("Python 0, ok\n")
    assert not result.stderr


def test_without_the_right_to_write_the_registry_the_cure_is_named():
    with (
        mock.patch("winreg.CreateKey", side_effect=PermissionError),
        mock.patch.object(windows, "unregister"),
        pytest.raises(gb.InteropError, match="elevated prompt"),
    ):
        windows.register()


def test_a_folder_that_the_loader_cannot_spell_is_refused(monkeypatch, tmp_path):
    library = tmp_path / "\U0001f642.dll"
    library.touch()
    monkeypatch.setattr(environment, "LIBRARY", library)
    with pytest.raises(gb.InteropError, match="code page"):
        windows.require_reachable()


if windows.is_elevated():

    def test_run_writes_nothing_unasked_and_says_what_an_elevated_program_needs(unregistered, client, capfd):
        before = values(LAYERS)
        assert main(["run", client, "report"]) == 1
        printed = capfd.readouterr()
        assert "--register" in printed.err
        assert (printed.out, values(LAYERS), values(SETTINGS)) == ("", before, None)

    def test_unregister_undoes_register(unregistered, capsys):
        before = values(LAYERS)
        assert main(["run", "--register"]) == 0
        assert str(environment.LIBRARY) in capsys.readouterr().out
        assert values(LAYERS) == (before or {}) | {str(environment.LIBRARY): (0, winreg.REG_DWORD)}
        assert main(["run", "--unregister"]) == 0
        assert (values(LAYERS), values(SETTINGS)) == (before, None)
        assert "not registered" in windows.unregister()

    def test_register_replaces_another_installation_and_keeps_other_layers(unregistered):
        before, other = values(LAYERS) or {}, {r"C:\other\layer.dll": (3, winreg.REG_DWORD)}
        write(LAYERS, other | {r"C:\old\gfxbridge_layer.dll": (0, winreg.REG_DWORD)})
        write(SETTINGS, {"OPENCL_LAYERS": (r"C:\old\gfxbridge_layer.dll", winreg.REG_SZ)})
        try:
            with pytest.raises(gb.InteropError, match="--register"):
                windows.require_reachable()
            windows.register()
            windows.unregister()
            assert values(LAYERS) == before | other
        finally:
            with winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, LAYERS) as key:
                winreg.DeleteValue(key, *other)

    def test_an_elevated_program_takes_no_code_from_the_environment(reachable, client, tmp_path):
        (tmp_path / "gfxbridge.py").write_text("raise SystemExit(9)")
        misleading = dict.fromkeys(environment.variables({}), str(tmp_path))
        result = run(client, "report", **misleading | {"OPENCL_LAYERS": str(environment.LIBRARY)})
        assert result.stdout == "sharing 1, Python 1, ok\n"

    def test_an_ordinary_program_takes_its_settings_from_the_environment(unregistered, client, monkeypatch):
        """The loader still knows that it is elevated, so it has to find this build in the registry."""
        monkeypatch.setattr(environment, "LIBRARY", build.unelevated_layer())
        windows.require_reachable()
        windows.register()
        write(SETTINGS, {"GFXBRIDGE_PYTHON_LIBRARY": ("no such file", winreg.REG_SZ)})
        assert run(client, "report", **environment.variables({})).stdout == "sharing 1, Python 1, ok\n"
