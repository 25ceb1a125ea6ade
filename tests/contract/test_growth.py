"""The work of a hand-off follows what it moves, however much else is shared. Work is counted in calls."""

import sys
from contextlib import ExitStack

import numpy as np
import pytest

pytestmark = pytest.mark.only(lambda case: case.side_name in ("cpu-mapped", "cuda-native") and not case.gpu)


def calls(work, warm_ups=3):
    for _ in range(warm_ups):
        work()
    events = []
    sys.setprofile(lambda _, event, __: events.append(event))
    try:
        work()
    finally:
        sys.setprofile(None)
    return len(events)


def each_written(side, objects, count):
    shared, data = [side.buffer(4, "u1") for _ in range(count)], np.zeros(4, "u1")
    return calls(lambda: [each.write(data) for each in shared])


def each_closed(side, objects, count):
    shared = [side.buffer(4, "u1") for _ in range(count)]
    for each in shared:
        each.read()
    return calls(lambda: [each.close() for each in shared], warm_ups=0)


def each_in_a_nested_block(side, objects, count):
    shared = [side.buffer(4, "u1") for _ in range(count)]

    def nest():
        with ExitStack() as blocks:
            for each in shared:
                blocks.enter_context(each.acquire())

    return calls(nest, warm_ups=1)


def each_member_written(side, objects, count):
    shared = side.share([objects.image(extents=(1, 1)) for _ in range(count)])
    return calls(lambda: [shared[number].write(np.zeros((1, 1, 4), "u1")) for number in range(count)], warm_ups=1)


def _parts_in_a_block(side, parts):
    def block():
        with side.bridge.acquire(*parts):
            pass

    return calls(block, warm_ups=1)


def columns_in_a_block(side, objects, count):
    shared = side.share(objects.image(extents=(2, count)))
    return _parts_in_a_block(side, [shared[:, column] for column in range(count)])


def rows_of_a_buffer_in_a_block(side, objects, count):
    shared = side.buffer((count, 4), "u1")
    return _parts_in_a_block(side, [shared[row] for row in range(count)])


@pytest.mark.parametrize(
    "job",
    [
        each_written,
        each_closed,
        each_in_a_nested_block,
        each_member_written,
        columns_in_a_block,
        rows_of_a_buffer_in_a_block,
    ],
)
def test_thirty_times_as_many_cost_thirty_times_as_much(side, objects, job):
    few = job(side, objects, 10)
    assert job(side, objects, 300) < 36 * few
