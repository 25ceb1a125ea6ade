"""A C client, and a loader that takes layers."""

import importlib.util
import os
import subprocess
from pathlib import Path

import pytest

from gfxbridge._layer import environment

BUNDLED_LOADER = next(Path(importlib.util.find_spec("pyopencl").origin).parent.glob(".libs/libOpenCL*"))


def compile_c(source, target, *options):
    subprocess.run(["gcc", "-Wall", "-Werror", source, "-o", target, *options, "-ldl", "-pthread"], check=True)
    return target


def layered(*command, **variables):
    """Run a command with the layer. A variable that is None is left out."""
    merged = {**os.environ, **environment.variables(os.environ), **variables}
    kept = {name: str(value) for name, value in merged.items() if value is not None}
    return subprocess.run(list(map(str, command)), env=kept, capture_output=True, text=True, timeout=120)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if config.option.gpu and item.path.parent.name == "layer" and item.path.name == "test_client.py":
            item.add_marker("gpu")


@pytest.fixture(scope="session")
def loader():
    return BUNDLED_LOADER if environment.loader_without_layers() else "libOpenCL.so.1"


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    return compile_c(Path(__file__).with_name("client.c"), tmp_path_factory.mktemp("layer") / "client")


@pytest.fixture
def client(program, loader):
    return lambda case, loader=loader, **variables: layered(program, loader, case, **variables)
