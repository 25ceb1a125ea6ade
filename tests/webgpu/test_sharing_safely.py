"""Kept slices, twins and threads, on wgpu."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from contract import test_kept_views as kept
from contract import test_twins as twins

test_each_keeps_its_own_frame = kept.test_each_keeps_its_own_frame
test_a_later_write_to_it_changes_no_frame = kept.test_a_later_write_to_it_changes_no_frame
test_two_writable_shares_are_refused = twins.test_two_writable_shares_are_refused


def test_a_slice_of_a_new_buffer_outlives_it(side):
    with side.buffer(1 << 22, "u4") as shared, shared.acquire() as view:
        side.put(array := kept.keep(side, view), np.arange(4, dtype="u4"))
    del view
    assert side.get(array)[:5].tolist() == [0, 1, 2, 3, 0]


def test_threads_on_disjoint_parts_keep_to_their_own(side, objects):
    shared = side.share(objects.image(extents=(4, 64)))

    def wrong_rows(row):
        wrong, out = 0, np.empty((64, 4), "u1")
        for turn in range(25):
            shared[row].write(np.full_like(out, 4 * turn + row))
            wrong += (shared[row].read(out) != 4 * turn + row).any()
        return wrong

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(wrong_rows, range(4))) == [0] * 4
