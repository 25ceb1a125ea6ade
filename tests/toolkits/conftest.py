"""A toolkit keeps its context for the life of the process, so `make test-toolkits` gives each file a process."""

import pytest

import gfxbridge as gb


@pytest.fixture(params=["cpu", "opencl"])
def bridge(request, host):
    """A bridge to the context of `host`, which each toolkit's tests define."""
    with gb.connect(compute=request.param) as made:
        yield made


@pytest.fixture
def cpu(host):
    """For what does not depend on the compute side."""
    with gb.connect(compute="cpu") as made:
        yield made
