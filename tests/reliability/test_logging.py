"""A fall back to host copies on a machine with a GPU is said once, with its cause."""

import re

import pytest
from support.standins import OnAnotherGPU, StandIn

import gfxbridge as gb
from gfxbridge._routes import choice

_AVAILABLE = 0x1027

pytestmark = pytest.mark.only(lambda case: not case.gpu)


@pytest.fixture(autouse=True)
def nothing_said_yet(monkeypatch):
    monkeypatch.setattr(choice, "_warned", set())


def test_it_is_said_once(objects, caplog, capfd):
    for _ in range(2):
        with OnAnotherGPU(objects.gl).connect() as bridge:
            bridge.share(objects.image().handle).read()
            bridge.buffer(4, "u1")
    (record,) = caplog.records
    assert (record.name, record.levelname) == ("gfxbridge", "WARNING")
    assert "host memory" in record.message and f"compute on {OnAnotherGPU.NAME}" in record.message
    assert capfd.readouterr() == ("", "")


def test_it_is_not_said_of_what_was_asked_for_or_cannot_be_helped(objects, caplog):
    handle = objects.image().handle
    with OnAnotherGPU(objects.gl).connect() as bridge:
        bridge.share(handle, route="staged")
    for compute in ("cpu", "opencl"):
        with gb.connect(compute=compute) as bridge:
            assert bridge.share(handle).route.copies == "host"
    assert not caplog.records


def test_it_is_said_when_a_gpu_has_no_compute_driver(objects, caplog, monkeypatch):
    monkeypatch.setattr("gfxbridge._graphics.gl.calls.features._SOFTWARE", re.compile("(?!)"))
    driver = StandIn()
    driver.device_info[_AVAILABLE] = bytes(4)
    for _ in range(2):
        with driver.connect(compute=None) as bridge:
            assert bridge.share(objects.image().handle).route.copies == "host"
    (record,) = caplog.records
    assert "No CUDA or OpenCL driver serves llvmpipe" in record.message
