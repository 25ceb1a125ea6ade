"""Off Windows, the Direct3D modules import, and using them says what they need."""

import sys

import pytest

import gfxbridge as gb
from gfxbridge._cli.dxgi import adapter_rows

HANDLES = [getattr(module, name) for module in (gb.d3d9, gb.d3d10, gb.d3d11) for name in module.__all__]


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch):
    if sys.platform == "win32":
        monkeypatch.setattr(sys, "platform", "linux")


@pytest.mark.parametrize("handle", HANDLES, ids=lambda handle: f"{handle.api}.{handle.__name__}")
def test_a_handle_needs_windows(handle):
    with pytest.raises(gb.UnavailableError, match="Direct3D needs Windows"):
        handle(0x1000)


def test_doctor_finds_no_dxgi_adapters():
    assert adapter_rows({}) == []
