"""Several memory objects of one GL object."""

import numpy as np
import pyopencl as cl
import pytest
from support.sides import copy_image

from khr.helpers import READ_ONLY, READ_WRITE, WRITE_ONLY, fails, route_of

WORDS = np.arange(64, dtype="u4")


@pytest.fixture(params=["image", "buffer"])
def source(request, objects):
    return objects.image() if request.param == "image" else objects.buffer(WORDS)


def write(sharing, memory, data):
    if isinstance(memory, cl.Image):
        copy_image(sharing.queue, memory, data, inward=True)
    else:
        cl.enqueue_copy(sharing.queue, memory, data)


def acquire_both(sharing, first, second):
    """False where that is refused, since GL maps a buffer once."""
    if isinstance(first, cl.Buffer) and route_of(first) == "mapped":
        with fails(-59):
            sharing.acquire(first, second)
        return False
    sharing.acquire(first, second)
    return True


@pytest.mark.parametrize("flags", [READ_ONLY, READ_WRITE])
@pytest.mark.parametrize("batches", ["rw", "wr", "r w", "w r"])
def test_a_twin_that_was_only_read_does_not_undo_what_the_other_wrote(routed, source, batches, flags):
    twins, before = {"r": routed.share(source, flags), "w": routed.share(source, WRITE_ONLY)}, source.read()
    if acquire_both(routed, *twins.values()):
        write(routed, twins["w"], ~before)
        for batch in batches.split():
            routed.release(*map(twins.get, batch))
        assert (source.read() == ~before).all()
        with routed.holding(twins["r"]):
            write(routed, twins["r"], before)
        assert (source.read() == before).all()


@pytest.mark.parametrize("batches", ["ab", "ba", "a b"])
def test_twins_that_write_different_parts_keep_both(routed, source, batches):
    twins = {name: routed.share(source) for name in "ab"}
    for _ in range(2):
        before = source.read()
        if not acquire_both(routed, *twins.values()):
            return
        write(routed, twins["a"], np.concatenate([~before[:3], before[3:]]))
        write(routed, twins["b"], np.concatenate([before[:3], ~before[3:]]))
        for batch in batches.split():
            routed.release(*map(twins.get, batch))
        assert (source.read() == ~before).all()
