"""Runs each test that takes `side` or `side_name` on every compute API and route. Conftests import it.

`@pytest.mark.only(predicate)` keeps the cases for which `predicate(case)` holds. A case has the test's
parameters and the command line's options as attributes, and its side's `compute` and `route`. A test that no side
and no options would keep fails collection.
"""

import itertools
from types import SimpleNamespace

import pytest

from support import cuda_standin, sides
from support.contexts import BINDINGS, PROFILES
from support.standins import connect

_CHOICES = {
    "gpu": (False, True),
    "profile": PROFILES,
    "binding": BINDINGS,
    "exhaustive": (False, True),
    "gl_debug": (False, True),
}


def pytest_configure(config):
    if "cuda" in (config.option.sides or "") and not config.option.gpu:
        cuda_standin.load()


def pytest_generate_tests(metafunc):
    option = metafunc.config.option
    # Reliability tests connect many times, which is slow on a GPU, so there they leave out what Mesa shows as well.
    is_slow = metafunc.definition.path.parent.name == "reliability" and not option.exhaustive
    on_gpu = getattr(metafunc.module, "SIDES_ON_GPU", sides.ONLY_ON_GPU if is_slow else sides.ON_GPU)
    usual = on_gpu if option.gpu else sides.ON_MESA + sides.STOOD_IN
    names = option.sides.split(",") if option.sides else usual
    if "side_name" in metafunc.fixturenames:
        metafunc.parametrize("side_name", names)


def _parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def _applies(item, **changes):
    values = vars(item.config.option) | _parameters(item) | changes
    compute, _, route = str(values.get("side_name", "")).partition("-")
    case = SimpleNamespace(**{"compute": compute, "route": route, **values})
    return all(mark.args[0](case) for mark in item.iter_markers("only"))


def _every_run(*, takes_a_side):
    """The options, and the side, of each way in which a test can be run."""
    for chosen in itertools.product(*_CHOICES.values()):
        options = dict(zip(_CHOICES, chosen, strict=True))
        usual = sides.ON_GPU if options["gpu"] else sides.ON_MESA + sides.STOOD_IN
        for name in dict.fromkeys(usual + sides.ON_CUDA):
            side = {"side_name": name} if takes_a_side else {}
            yield options | side | {"sides": name}
            if name in usual:
                yield options | side | {"sides": None}


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(collector, name):
    """Here a test still has all its cases, whichever of them the command line selects."""
    items = yield
    if isinstance(items, list) and items and not any(map(_applies, items)):
        runs = _every_run(takes_a_side="side_name" in _parameters(items[0]))
        if not any(_applies(item, **run) for run in runs for item in items):
            raise collector.CollectError(f"{name} can never run: mark.only holds on no side, with no options.")
    return items


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    items[:] = filter(_applies, items)
    for item in items:
        if config.option.gpu and item.path.parent.name in ("contract", "reliability", "webgpu"):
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
    on_standin = compute == "cuda" and not gpu
    if key not in bridges:
        if on_standin:
            cuda_standin.pair_with(objects.gl)
        bridges[key] = connect(side_name, objects.gl, gpu=gpu)
    side = (sides.RawCUDASide if on_standin else sides.SIDES[compute])(bridges[key], route)
    yield side
    objects.context.make_current()
    side.close_shared()
