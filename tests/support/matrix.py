"""Runs each test that takes `side` or `side_name` on every compute API and route. Conftests import it.

`@pytest.mark.only(predicate)` keeps the cases for which `predicate(case)` holds. A case has the test's
parameters and the command line's options as attributes, and its side's `compute` and `route`.
"""

from types import SimpleNamespace

import pytest

from support import sides
from support.standins import connect


def pytest_configure(config):
    config.addinivalue_line("markers", "only(predicate): the cases in which a test applies")


def pytest_generate_tests(metafunc):
    option = metafunc.config.option
    # Reliability tests connect many times, which is slow on a GPU, so there they leave out what Mesa shows as well.
    is_slow = metafunc.definition.path.parent.name == "reliability" and not option.exhaustive
    on_gpu = getattr(metafunc.module, "SIDES_ON_GPU", sides.ONLY_ON_GPU if is_slow else sides.ON_GPU)
    usual = on_gpu if option.gpu else sides.ON_MESA + sides.STOOD_IN
    names = option.sides.split(",") if option.sides else usual
    if "side_name" in metafunc.fixturenames:
        metafunc.parametrize("side_name", names)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def applies(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        compute, _, route = str(parameters.get("side_name", "")).partition("-")
        case = SimpleNamespace(**{"compute": compute, "route": route, **vars(config.option), **parameters})
        return all(mark.args[0](case) for mark in item.iter_markers("only"))

    items[:] = filter(applies, items)
    for item in items:
        if config.option.gpu and item.path.parent.name in ("contract", "reliability"):
            item.add_marker("gpu")


@pytest.fixture(scope="session")
def bridges():
    """Connecting and compiling are slow on a GPU, so tests share one bridge for each side."""
    return {}


@pytest.fixture
def side(request, side_name, objects, bridges):
    compute, route = side_name.split("-")
    gpu = request.config.option.gpu
    key = side_name if side_name in sides.STOOD_IN and not gpu else compute
    if key not in bridges:
        bridges[key] = connect(side_name, objects.gl, gpu=gpu)
    side = sides.SIDES[compute](bridges[key], route)
    yield side
    objects.context.make_current()
    side.close_shared()
