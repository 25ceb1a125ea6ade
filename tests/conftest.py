"""Options that choose the driver, and the fixtures that every suite may use."""

import os
from pathlib import Path

import pytest

from gfxbridge._ffi import call_list

pytest.register_assert_rewrite("support")

from support import debug  # noqa: E402
from support.contexts import BINDINGS, PROFILES, Context  # noqa: E402
from support.objects import Objects  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--binding", choices=BINDINGS, help="how GL contexts are made (default: egl)")
    parser.addoption("--profile", choices=PROFILES, default="core", help="the kind of GL context")
    parser.addoption("--gpu", action="store_true", help="run on an NVIDIA GPU, with the tests marked gpu")
    parser.addoption("--sides", help="the contract suite's compute sides, as in opencl-mapped,cpu-staged")
    parser.addoption("--exhaustive", action="store_true", help="try every format on every target, not a sample")
    parser.addoption("--gl-debug", action="store_true", help="use a debug context, and fail on what it reports")
    parser.addoption("--no-helper", action="store_true", help="replay call lists from Python, as with no compiler")
    parser.addoption("--lives", type=int, help="how many programs the model test runs on each side")


def pytest_configure(config):
    os.environ.update(PROFILES[config.option.profile], GFXBRIDGE_NO_CACHE="1")
    if config.option.no_helper:
        call_list.compiled_replay = lambda: None
    usual = "wgl" if os.name == "nt" else "nvidia" if config.option.gpu else "egl"
    config.option.binding = config.option.binding or usual


def pytest_ignore_collect(collection_path):
    """The toolkits have an environment of their own, so their tests run only when they are named."""
    elsewhere = ["toolkits"] if os.name == "nt" else ["toolkits", "windows"]
    return collection_path in map(Path(__file__).with_name, elsewhere) or None


def pytest_collection_modifyitems(config, items):
    if not config.option.gpu:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("gpu")])
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]


@pytest.fixture(scope="session")
def lasting_context(pytestconfig):
    option = pytestconfig.option
    Context.debug = option.gl_debug
    context = BINDINGS[option.binding](option.profile)
    if option.gl_debug:
        context.make_current()
        debug.listen(context.gl)
        context.release()
    return context


@pytest.fixture
def context(lasting_context):
    """The session's GL context, current for one test, which may leave no GL error behind."""
    lasting_context.make_current()
    yield lasting_context
    lasting_context.make_current()
    error = lasting_context.gl.unchecked.GetError()
    lasting_context.release()
    complaints, debug.complaints[:] = debug.complaints[:], []
    assert not error and not complaints


@pytest.fixture
def objects(context):
    made = Objects(context)
    yield made
    context.make_current()
    made.close()
