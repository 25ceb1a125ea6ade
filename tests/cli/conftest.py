from types import SimpleNamespace

import pytest

from gfxbridge._cli import main


@pytest.fixture
def command(capfd, monkeypatch, tmp_path):
    """Runs `gfxbridge` in this process, in an empty folder and with no display."""
    monkeypatch.chdir(tmp_path)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)

    def run(*words):
        try:
            status = main(list(map(str, words)))
        except SystemExit as usage:
            status = usage.code
        out, err = capfd.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run
