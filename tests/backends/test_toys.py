"""A back end costs one module and one line in the table."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.desktop import python

import gfxbridge as gb
from gfxbridge._api import backends
from gfxbridge._viewer import images

HERE = Path(__file__).parent
FIRST, SECOND = np.random.default_rng(0).integers(0, 256, (2, 5, 3, 4), np.uint8)


@pytest.fixture
def toys(monkeypatch):
    """The toys, in the table for one test."""
    monkeypatch.syspath_prepend(HERE)
    monkeypatch.setattr(backends, "GRAPHICS", backends.GRAPHICS[:])
    monkeypatch.setattr(backends, "COMPUTE", backends.COMPUTE[:])
    from toys.compute import Beads
    from toys.graphics import Easel, Picture

    yield SimpleNamespace(Beads=Beads, Easel=Easel, Picture=Picture)
    for name in ("toys", "toys.compute", "toys.graphics"):
        del sys.modules[name]


@pytest.mark.parametrize("compute", ["abacus", "cpu", "opencl", None])
def test_toy_graphics_with_each_compute_side(toys, compute):
    picture = toys.Picture(FIRST)
    with gb.connect(toys.Easel(), compute) as bridge:
        shared = bridge.share(picture)
        assert bridge.compute == (compute or "opencl")
        assert shared.read(np.zeros_like(FIRST)).tobytes() == FIRST.tobytes()
        shared.write(SECOND, flip=True)
        assert picture.bytes == SECOND[::-1].tobytes()


def test_gl_with_toy_compute(toys, objects):
    image = objects.image("RGBA8")
    with gb.connect(compute="abacus") as bridge:
        shared = bridge.share(image.handle)
        assert np.array_equal(shared.read().values, image.data)
        with shared.acquire() as beads:
            beads.values[...] = ~beads.values
        image.assert_holds(~image.data)
        shared.write(toys.Beads(image.data), flip=True)
        image.assert_holds(image.data[::-1])


@pytest.mark.parametrize("route", ["native", "external"])
@pytest.mark.parametrize("compute", ["abacus", "opencl"])
def test_a_missing_pairing_is_a_route_error(toys, compute, route):
    with gb.connect(toys.Easel(), compute) as bridge, pytest.raises(gb.RouteError, match=f"Not {route}: "):
        bridge.share(toys.Picture(FIRST), route=route)


def test_another_back_end_does_not_take_the_toy_s_objects(toys, context):
    with gb.connect(compute="cpu") as bridge, pytest.raises(gb.ArgumentError, match=r"toys\.graphics\.Picture"):
        bridge.share(toys.Picture(FIRST))


def test_errors_name_what_the_toys_take(toys):
    with pytest.raises(gb.ContextError, match=r"^No OpenGL context is current.* To paint, pass the easel\.$"):
        gb.connect()
    with pytest.raises(gb.ArgumentError, match="an Easel"):
        gb.connect("easel")
    with pytest.raises(gb.ArgumentError, match='Pass "abacus", "cuda"'):
        gb.connect(toys.Easel(), "slide rule")


def test_a_bridge_has_what_its_back_end_offers(toys):
    with gb.connect(toys.Easel(), "abacus") as bridge:
        assert type(bridge.queue).__module__ == "toys.compute"
        with pytest.raises(gb.ArgumentError, match=r'"abacus" has no stream\. Connect with compute="cuda"'):
            _ = bridge.stream


def test_the_viewer_finds_where_a_toy_array_lies(toys):
    found = [images.inspect(array, None, None, is_grey=False) for array in (toys.Beads(FIRST), FIRST)]
    assert [image.compute for image in found] == ["abacus", "cpu"]


def test_doctor_lists_and_proves_them():
    """A probe's process imports the toys as it unpickles one."""
    program = "import sys, toys, gfxbridge._cli as cli; sys.exit(cli.main(['doctor', '--json']))"
    result = python("-c", program, cwd=HERE)
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads(result.stdout)
    assert (report["graphics"][-1]["name"], report["compute"][0]["name"]) == ("Easel", "Abacus")
    trips = {(pair["graphics"], pair["compute"]): pair["resources"] for pair in report["pairs"]}
    for compute in ("abacus", "OpenCL device 0", "cpu"):
        assert [(trip["kind"], trip["error"]) for trip in trips["easel 0", compute]] == [("picture", None)]
    assert [trip["error"] for trip in trips[report["graphics"][0]["id"], "abacus"]] == [None] * 6
