"""Runs each test that takes `side` on wgpu. Without a GPU, no test may draw a complaint from Vulkan's validation."""

import os
from pathlib import Path
from unittest import mock

import pytest
from support.matrix import pytest_collection_modifyitems  # noqa: F401

import gfxbridge as gb
from webgpu import sides, validation
from webgpu.objects import Objects, new_device


def pytest_generate_tests(metafunc):
    option = metafunc.config.option
    if "side_name" in metafunc.fixturenames:
        usual = sides.ON_GPU if option.gpu else sides.ON_MESA
        metafunc.parametrize("side_name", option.sides.split(",") if option.sides else usual)


@pytest.fixture(scope="session")
def complaints(pytestconfig, tmp_path_factory):
    """Makes wgpu's instance. Gives a function that lists what validation has said since its last call."""
    if pytestconfig.option.gpu:
        gb.wgpu.enable()
        return list
    folder, known = Path(tmp_path_factory.mktemp("validation")), []
    os.environ.setdefault("XDG_RUNTIME_DIR", str(folder))
    with mock.patch.dict(os.environ, validation.variables(folder)):
        gb.wgpu.enable()

    def new():
        fresh = validation.complaints(folder)[len(known) :]
        known.extend(fresh)
        return fresh

    return new


@pytest.fixture
def validated(complaints):
    yield
    assert not complaints()


@pytest.fixture(scope="session")
def device(complaints):
    return new_device()


@pytest.fixture
def objects(device, validated):
    return Objects(device)


@pytest.fixture(scope="session")
def bridges():
    return {}


@pytest.fixture
def side(pytestconfig, side_name, objects, bridges):
    if (side_name, objects.device) not in bridges:
        bridges[side_name, objects.device] = sides.connect(side_name, objects.device, gpu=pytestconfig.option.gpu)
    side = sides.side_on(bridges[side_name, objects.device], side_name.partition("-")[2])
    yield side
    side.close_shared()
