"""Legitimate input in an unusual form gives the usual result, and the rest a message that names the cause."""

import numpy as np
import pytest
from support.formats import assert_same_bits, random_array

import gfxbridge as gb

pytestmark = pytest.mark.only(lambda case: case.profile == "core")
RECORD = np.dtype([("position", "f4", 3), ("age", "u4")])


@pytest.mark.parametrize("form", ["record array", "big-endian"])
def test_records(side, objects, form):
    buffer, records = objects.buffer(np.zeros(64, "u1")), np.ones(4, RECORD)
    given = records.view(np.recarray) if form == "record array" else records.astype(RECORD.newbyteorder(">"))
    side.share(buffer, dtype=RECORD, shape=np.array([4])).write(given)
    assert buffer.read().tobytes() == records.tobytes()


def test_an_endless_timeout(objects):
    image = objects.image()
    with gb.connect(compute="cpu", timeout=float("inf")) as bridge:
        assert_same_bits(bridge.share(image.handle).read(), image.data)


def test_malformed_options(side, objects):
    shared = side.share(objects.image())
    with pytest.raises(gb.ArgumentError, match="up to four"):
        shared.read(channels="RGBAL")
    for out in (3, np.zeros(shared.shape, "u1")):
        with pytest.raises(gb.ArgumentError, match="Pass a list"):
            side.bridge.read(shared, out=out)


@pytest.mark.only(lambda case: case.route == "mapped")
def test_one_buffer_shared_twice_is_acquired_once(side, objects):
    buffer = objects.buffer(random_array(64))
    first, second = side.share(buffer), side.share(buffer)
    with pytest.raises(gb.OwnershipError, match="another share"), side.bridge.acquire(first, second):
        pass
    assert_same_bits(side.get(second.read()), buffer.read())


def test_a_numpy_view_of_freed_memory_is_empty(context):
    with gb.connect(compute="cpu") as bridge:
        shared = bridge.buffer(1 << 20, "u1", route="mapped")
        with shared.acquire() as earlier:
            pass
        with shared.acquire() as view:
            shared.close()
            assert (view.size, earlier.size) == (0, 0)
