"""`gfxbridge run`."""

import os
import signal
import subprocess
import sys
import sysconfig

import pytest
from support.desktop import python

import gfxbridge as gb
from gfxbridge._cli import main
from gfxbridge._layer import environment
from layer.conftest import BUNDLED_LOADER, compile_c

RUN = "-m", "gfxbridge", "run"


def test_a_c_program_gets_sharing_that_it_lacks_otherwise(program, loader):
    assert subprocess.run([program, loader, "frames"], capture_output=True).returncode == 1
    result = python(*RUN, program, loader, "frames")
    assert (result.returncode, result.stderr) == (0, "")


def test_arguments_and_the_exit_status_pass_through():
    words = ["--env", "two words", "", "--", "é$HOME"]
    result = python(*RUN, "sh", "-c", 'printf "%s|" "$@"; exit 42', "sh", *words)
    assert (result.returncode, result.stdout) == (42, "|".join(words) + "|")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGPIPE])
def test_a_signal_reaches_the_program_and_ends_it_as_usual(number):
    with subprocess.Popen(
        [sys.executable, *RUN, "sh", "-c", "echo; exec sleep 100"], stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(60) == -number


def test_the_printed_environment_serves_a_shell_and_keeps_other_layers(program, loader):
    printed = python(*RUN, "--env", OPENCL_LAYERS="/a folder/other.so").stdout
    script = f'{printed}\necho "$OPENCL_LAYERS"; {program} {loader} frames'
    result = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, f"/a folder/other.so:{environment.LIBRARY}\n"), result.stderr


def test_a_program_that_cannot_run_gets_a_shells_status(tmp_path):
    (tmp_path / "data").touch()
    for name, status, cause in (("absent", 127, "no such program"), ("data", 127, "./data"), ("./data", 126, "denied")):
        result = python(*RUN, name, cwd=tmp_path)
        assert result.returncode == status and cause in result.stderr


def test_without_a_compiled_layer_it_says_what_is_missing(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(environment, "LIBRARY", tmp_path / "absent.so")
    assert main(["run", "true"]) == 1
    assert "no C compiler" in capsys.readouterr().err


def test_pythons_shared_library_is_found_though_its_configuration_names_a_static_one(monkeypatch, tmp_path):
    settings = {"LDVERSION": "3.12", "LDLIBRARY": "libpython3.12.a", "LIBDIR": "/where/it/was/built"}
    monkeypatch.setattr(sysconfig, "get_config_var", settings.get)
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    with pytest.raises(gb.UnavailableError, match=r"libpython3\.12"):
        environment.python_library()
    shared = tmp_path / "lib" / "libpython3.12.so.1.0"
    shared.parent.mkdir()
    shared.touch()
    assert environment.python_library() == shared


def test_a_loader_that_would_ignore_the_layer_is_named(tmp_path):
    (tmp_path / "old.c").write_text("int clGetPlatformIDs;")
    old = compile_c(tmp_path / "old.c", tmp_path / "libOpenCL.so.1", "-shared")
    result = python(*RUN, "true", LD_LIBRARY_PATH=tmp_path)
    assert result.returncode == 0 and f"{old} cannot load layers" in result.stderr
    assert environment.loader_without_layers(str(BUNDLED_LOADER)) is None


@pytest.mark.parametrize(
    ("first_line", "said"),
    [
        (b"#!/bin/sh\r\n", "'/bin/sh\\r', is missing. Save it with Unix"),
        (b"#! /no/shell -e\n", "'/no/shell', is missing"),
    ],
)
def test_a_scripts_missing_interpreter_is_named(tmp_path, first_line, said):
    (tmp_path / "tool").write_bytes(first_line)
    (tmp_path / "tool").chmod(0o755)
    for result in python(*RUN, tmp_path / "tool"), python(*RUN, "tool", PATH=tmp_path):
        assert result.returncode == 127 and said in result.stderr


def test_a_program_built_for_another_system_is_not_called_absent(tmp_path):
    (tmp_path / "main.c").write_text("int main(void) { return 0; }")
    result = python(*RUN, compile_c(tmp_path / "main.c", tmp_path / "main", "-Wl,--dynamic-linker=/no/ld.so"))
    assert result.returncode == 127 and "dynamic loader" in result.stderr


def test_an_empty_name_is_no_program(capsys):
    assert main(["run", ""]) == 127
    assert "name is empty" in capsys.readouterr().err


@pytest.mark.parametrize("locale", [{}, {"LANG": "C"}, {"LC_CTYPE": "POSIX"}, {"LC_CTYPE": "C.UTF-8"}])
def test_the_program_gets_the_callers_locale(locale):
    printed = subprocess.check_output([sys.executable, *RUN, "env"], env={"PATH": os.defpath, **locale}, text=True)
    assert dict(line.split("=", 1) for line in printed.splitlines() if line.startswith(("LC_", "LANG"))) == locale
