"""Sharing contexts on the machine's driver, and on each route.

`@pytest.mark.needs(name)` keeps a test only in the runs that have what it names. `.ci/run` has a run for each.
"""

import gc
import os

import pyopencl as cl
import pytest
from support.standins import ImportsMemory

from gfxbridge import khr
from gfxbridge._khronos.calls import Calls
from gfxbridge._khronos.registry import Registry
from gfxbridge.khr import _edge
from khr.helpers import Sharing, first_platform, pretend

_TYPE, _HOST_UNIFIED_MEMORY, _ACCELERATOR = 0x1000, 0x1035, 8


def _present(option):
    driver = "nvidia" if option.gpu else "intel" if "intel" in os.environ.get("OCL_ICD_VENDORS", "") else "pocl"
    several = driver == "pocl" and " " in os.environ.get("POCL_DEVICES", "")
    return {driver, "glx" if option.binding == "glx" else "egl", not option.gpu and "cpu", several and "two devices"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    present = _present(config.option)
    items[:] = [item for item in items if all(set(mark.args) <= present for mark in item.iter_markers("needs"))]
    for item in items:
        if config.option.gpu and item.path.parent.name == "khr":
            item.add_marker("gpu")


@pytest.fixture(scope="session")
def platform(pytestconfig):
    return first_platform(gpu=pytestconfig.option.gpu)


@pytest.fixture(scope="session")
def device(platform):
    return platform.get_devices()[0]


@pytest.fixture
def api():
    """The function table under `khr`, for tests that inject a fault or watch the driver's calls."""
    return _edge.registry().api


@pytest.fixture
def properties(context, platform):
    return [(khr.CONTEXT_PLATFORM, platform), *khr.get_gl_sharing_context_properties()]


@pytest.fixture(scope="session")
def plain(device):
    return cl.Context([device])


@pytest.fixture(scope="session")
def _lasting():
    return {}


@pytest.fixture
def sharing(objects, properties, device, _lasting):
    """One context for the session, so that its kernels are built once."""
    if "usual" not in _lasting:
        _lasting["usual"] = Sharing(properties, [device])
    return _lasting["usual"]


def pytest_generate_tests(metafunc):
    if "routed" in metafunc.fixturenames:
        routes = ["external", "staged"] if metafunc.config.option.gpu else ["mapped", "staged", "external"]
        metafunc.parametrize("routed", routes, indirect=True)


@pytest.fixture
def routed(request, objects, properties, device, monkeypatch, _lasting):
    """A context whose objects take each route in turn. Without a GPU, `external` runs on a stand-in."""
    route, usual = request.param, _edge.registry()
    if route not in _lasting:
        driver = ImportsMemory(objects.gl) if route == "external" and not request.config.option.gpu else None
        api = Calls(driver._resolve if driver else usual.api.resolve)
        if route == "staged":
            hidden = {_TYPE: _ACCELERATOR, _HOST_UNIFIED_MEMORY: 0, cl.device_info.EXTENSIONS: ""}
            api.info = pretend(api.info, {device.int_ptr: hidden})
        monkeypatch.setattr(_edge, "_registry", Registry(api, find_user_events=usual.find_user_events))
        _lasting[route] = Sharing(properties, [device], route), _edge.registry(), driver
    sharing, registry, _ = _lasting[route]
    monkeypatch.setattr(_edge, "_registry", registry)
    yield sharing
    objects.context.make_current()
    gc.collect(0)
