"""Runs each test that takes `side` on every compute API and route of the machine.

`@pytest.mark.only(predicate)` keeps the cases for which `predicate(case)` holds. A case has the test's
parameters and the command line's options as attributes, and its side's `compute` and `route`.
"""

from types import SimpleNamespace

import pytest
from support import sides
from support.standins import ImportsMemory

import gfxbridge as gb


def pytest_configure(config):
    config.addinivalue_line("markers", "only(predicate): the cases in which a contract test applies")


def pytest_generate_tests(metafunc):
    option = metafunc.config.option
    names = option.sides.split(",") if option.sides else sides.ON_GPU if option.gpu else sides.ON_MESA
    if "side" in metafunc.fixturenames:
        metafunc.parametrize("side", names, indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def applies(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        compute, _, route = str(parameters.get("side", "")).partition("-")
        case = SimpleNamespace(**{"compute": compute, "route": route, **vars(config.option), **parameters})
        return all(mark.args[0](case) for mark in item.iter_markers("only"))

    items[:] = filter(applies, items)
    for item in items:
        if config.option.gpu and item.path.parent.name == "contract":
            item.add_marker("gpu")


@pytest.fixture(scope="session")
def bridges():
    """Connecting and compiling are slow on a GPU, so tests share one bridge for each side."""
    return {}


@pytest.fixture
def side(request, objects, bridges):
    compute, route = request.param.split("-")
    stood_in = route == "external" and not request.config.option.gpu
    key = compute, stood_in
    if key not in bridges:
        bridges[key] = ImportsMemory(objects.gl).connect() if stood_in else gb.connect(compute=compute)
    side = sides.SIDES[compute](bridges[key], route)
    yield side
    objects.context.make_current()
    side.close_shared()
