"""Every Direct3D call that can fail does so, one at a time, through a whole life from connect to close."""

import ctypes
import itertools
from contextlib import ExitStack

import pytest

import gfxbridge as gb
from gfxbridge._ffi import I32
from gfxbridge._graphics import com
from windows import direct3d as d3d
from windows.direct3d import references, same

E_FAIL = ctypes.c_int32(0x80004005).value
RESOURCES = {
    "d3d9": [lambda d: d.texture((8, 8), d3d.TEXELS[d3d.NV12]), lambda d: d.texture_level()],
    "d3d9ex": [lambda d: d.render_target().filled()],
    "d3d10": [lambda d: d.texture(mips=2), lambda d: d.buffer(usage=d3d.DYNAMIC, cpu=d3d.CPU_WRITE)],
    "d3d11": [
        lambda d: d.texture((3, 5, 7)),
        lambda d: d.texture((2, 256)),
        lambda d: d.texture(usage=d3d.STAGING, bind=0, cpu=d3d.CPU_READ),
        lambda d: d.buffer(usage=d3d.STAGING, bind=0, cpu=d3d.CPU_READ | d3d.CPU_WRITE),
    ],
}


class Saboteur:
    """Makes the call numbered `failing`, of those that return an HRESULT, fail."""

    def __init__(self, monkeypatch):
        self.calls, self.failing, self.failed = 0, 0, None
        bind = com.Reference.__getattr__

        def bind_sabotaged(reference, name):
            method = bind(reference, name)
            if reference.interface.methods[name][1] is I32:
                setattr(reference, name, lambda *arguments: self._call(name, method, arguments))
            return getattr(reference, name)

        monkeypatch.setattr(com.Reference, "__getattr__", bind_sabotaged)

    def _call(self, name, method, arguments):
        self.calls += 1
        if self.calls != self.failing:
            return method(*arguments)
        self.failed = name
        if name == "UnlockRect":  # The oracle could not read a surface that stayed locked.
            method(*arguments)
        return E_FAIL


def invert(device, resource, route, saboteur):
    """The error that the failure caused, if any. A resource that it interrupted must go on working."""
    with ExitStack() as opened:
        shared, original = None, resource.data.copy()
        try:
            shared = opened.enter_context(gb.connect(device.handle, "cpu")).share(resource.handle, route=route)
            with shared.acquire() as view:
                assert same(view, original)
                view ^= 255
        except gb.InteropError as caught:
            error = str(caught)
        else:
            error = None
        saboteur.failing = 0
        now = resource.read()
        assert same(now, ~original) or (error and same(now, original))
        assert shared is None or same(shared.read(), now)
        resource.data[...] = now
    return error


@pytest.mark.parametrize("route", ["mapped", "staged"])
@pytest.mark.parametrize(
    ("device", "make"),
    [pytest.param(api, make, id=f"{api}-{n}") for api, makers in RESOURCES.items() for n, make in enumerate(makers)],
    indirect=["device"],
)
def test_each_call_failing_in_turn(device, make, route, monkeypatch):
    resource, saboteur, unnoticed = make(device), Saboteur(monkeypatch), set()
    counts = references(device.pointer), references(resource.pointer)
    for failing in itertools.count(1):
        saboteur.calls, saboteur.failing, saboteur.failed = 0, failing, None
        error = invert(device, resource, route, saboteur)
        assert (references(device.pointer), references(resource.pointer)) == counts, saboteur.failed
        if not saboteur.failed:
            break
        if not error:
            unnoticed.add(saboteur.failed)
    assert (error, failing > 10) == (None, True)
    # These ask questions to which failure is an answer.
    assert unnoticed <= {"QueryInterface", "GetAdapterLUID", "TestCooperativeLevel", "CheckDeviceState"}
