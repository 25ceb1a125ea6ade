import json
import sys

import pytest
from support.desktop import python


@pytest.mark.parametrize(
    "words", [(), ("mend",), ("doctor", "--fix"), ("demo", "a.png", "b.png"), ("--json", "doctor")]
)
def test_wrong_usage_shows_the_right_one(command, words):
    result = command(*words)
    assert (result.status, result.out) == (2, "")
    assert result.err.startswith("usage: gfxbridge")


@pytest.mark.parametrize("name", ["doctor", "demo", "bench", "run"])
def test_each_command_has_help(command, name):
    assert name in command("--help").out
    result = command(name, "--help")
    assert result.status == 0
    assert result.out.startswith(f"usage: gfxbridge {name}")


def test_bench_gives_figures_and_progress(command):
    result = command("bench", "--json", "--seconds", 0)
    assert result.status == 0, result.err
    rows = json.loads(result.out)["rows"]
    assert f"[{len(rows)}/{len(rows)}]" in result.err
    assert any("4K" in row["work"] for row in rows)
    assert all(row["gfxbridge_us"] > 0 and row["baseline_us"] > 0 for row in rows)


def test_bench_s_table_survives_a_pipe_that_takes_only_ascii():
    result = python("-m", "gfxbridge", "bench", "--seconds", 0, PYTHONIOENCODING="ascii")
    assert result.returncode == 0, result.stderr
    assert "Floor" in result.stdout


def test_bench_says_why_there_is_nothing_to_time(faulty):
    result = python("-m", "gfxbridge", "bench", **faulty("build"))
    assert result.returncode == 1
    assert result.stderr.startswith("gfxbridge bench: ")
    assert "unknown target CPU 'generic'" in result.stderr


def test_bench_without_an_opencl_loader():
    result = python("-c", "import sys, gfxbridge._cli as cli; sys.modules['pyopencl'] = None; cli.main(['bench'])")
    assert result.stderr.startswith("gfxbridge bench: PyOpenCL does not start")


@pytest.mark.parametrize("words", [["doctor"], ["demo"], ["bench"], ["run", "--env"]])
def test_macos_is_said_to_be_unsupported(command, monkeypatch, words):
    command(words[0], "--help")  # Other packages must be imported as on the real system.
    monkeypatch.setattr(sys, "platform", "darwin")
    result = command(*words)
    assert result.status == 1
    assert "macOS is not supported" in result.err


@pytest.mark.parametrize("seconds", ["-1", "nan", "1e9"])
def test_bench_refuses_an_absurd_duration(command, seconds):
    result = command("bench", "--seconds", seconds)
    assert result.status == 1
    assert "--seconds" in result.err
