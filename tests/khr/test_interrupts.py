"""Ctrl-C anywhere in an acquire or a release leaves the objects and the queue working."""

import traceback

import numpy as np
import pyopencl as cl
import pytest
from support import interrupts
from support.sides import copy_image

import gfxbridge as gb


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("behind_a_user_event", [False, True])
@pytest.mark.parametrize("next_call", ["acquire", "release"])
def test_ctrl_c_in_a_hand_off(routed, objects, behind_a_user_event, next_call):
    source, texture = objects.buffer(np.zeros(64, "u4")), objects.image()
    shared = routed.share(source), routed.share(texture)
    interrupted, waits = [], []

    def open_and_renew_gate():
        while waits:
            waits.pop().set_status(0)
        if behind_a_user_event:
            waits.append(cl.UserEvent(routed.context))

    def frame():
        interrupted.clear()
        try:
            routed.acquire(*shared, wait_for=waits)
            routed.release(*shared)
        except KeyboardInterrupt as interrupt:
            interrupted.extend(each.f_code.co_name for each, _ in traceback.walk_tb(interrupt.__traceback__))

    for _ in range(8):
        frame()
    for place in interrupts.everywhere(frame, most=60, before=open_and_renew_gate):
        while waits:
            waits.pop().set_status(0)
        try:
            if next_call == "acquire":
                routed.acquire(*shared)
            routed.release(*shared)
        except gb.OwnershipError:
            # Only if it came before or after a hand-off, as it could with a driver's own calls.
            assert "submit" not in interrupted, place
            if next_call == "acquire":
                routed.release(*shared)
        source.fill(np.full(64, place, "u4"))
        with routed.holding(*shared):
            routed.add(shared[0])
            copy_image(routed.queue, shared[1], picture := texture.random(place), inward=True)
        assert (source.read() == place + 1).all(), place
        texture.assert_holds(picture)
