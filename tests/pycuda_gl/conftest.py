"""With `--gpu` these tests use the real PyCUDA. With `--sides cuda` they use a stand-in, on that for libcuda."""

import sys
from functools import partialmethod
from pathlib import Path

import pytest
from support import cuda_standin

import gfxbridge as gb
from gfxbridge import compat

HERE = Path(__file__).parent


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if config.option.gpu or "cuda" not in (config.option.sides or ""):
        for item in items:
            if item.path.parent == HERE:
                item.add_marker("gpu")


@pytest.fixture(scope="session")
def pycuda_folder(pytestconfig):
    if not pytestconfig.option.gpu:
        sys.path.insert(0, str(HERE / "standin"))
    return Path(pytest.importorskip("pycuda").__file__).parents[1]


@pytest.fixture(scope="session")
def cuda(pytestconfig, pycuda_folder):
    if not pytestconfig.option.gpu:
        cuda_standin.load()
    from pycuda import driver

    compat.install()
    driver.init()
    return driver


@pytest.fixture(scope="session")
def cuda_gl(cuda):
    import pycuda.gl

    return pycuda.gl


@pytest.fixture(scope="session")
def lasting_cuda_context(cuda, cuda_gl):
    context = cuda_gl.make_context(cuda.Device(0))
    context.pop()
    return context


@pytest.fixture(params=[None, "native", "staged"], ids=["best", "native", "staged"])
def cuda_context(request, lasting_cuda_context, objects, monkeypatch):
    """Current for one test. `staged` is the route of a machine whose GL and CUDA cannot share."""
    if not request.config.option.gpu:
        cuda_standin.pair_with(objects.gl)
    monkeypatch.setattr(gb.Bridge, "share", partialmethod(gb.Bridge.share, route=request.param))
    lasting_cuda_context.push()
    yield lasting_cuda_context
    lasting_cuda_context.pop()
