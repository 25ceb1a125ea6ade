"""After Ctrl-C at any point, GL is as the program left it, and the bridge works on every thread.

GFXBRIDGE_INTERRUPTS raises the number of real signals in each case, and has every place tried.
"""

import os
import threading
from contextlib import ExitStack

import numpy as np
import pytest
from support import interrupts, sides, state
from support.formats import assert_same_bits, random_array

import gfxbridge as gb

MANY = int(os.environ.get("GFXBRIDGE_INTERRUPTS", "0"))
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


class Scene:
    def __init__(self, side, objects):
        self.side, self.gl = side, objects.gl
        self.image, self.buffer = objects.image(), objects.buffer(random_array(64))
        self.screen, self.points, self.own = side.share(self.image), side.share(self.buffer), side.buffer(64, "u1")
        self.frames = side.bridge.frames(self.screen, 2)
        self.array, self.out = (side.device_array(self.image.random(seed)) for seed in (1, 2))

    def write(self):
        self.screen.write(self.array, flip=True)

    def read(self):
        self.screen.read(self.out)

    def block(self):
        with self.side.bridge.acquire(self.screen, self.points, self.own) as views:
            self.kept = views[0]

    def parts(self):
        self.screen[1:3].write(self.image.data[:2])
        with self.screen[2:].acquire(discard=True):
            pass

    def captures(self):
        self.frames.capture(1)
        self.frames.read()

    def assert_works(self, number):
        side, image = self.side, self.image
        # The program's own calls come first, and nothing that was cut short may land on top of them.
        image.fill(picture := image.random(number))
        self.buffer.fill(words := random_array(64, seed=number))
        with side.bridge.acquire(self.screen, self.points) as (pixels, view):
            assert_same_bits(side.get(pixels), picture)
            assert_same_bits(side.get(view), words)
            side.put(view, ~words)
        assert_same_bits(self.buffer.read(), ~words)
        self.screen.write(~picture)
        image.assert_holds(~picture)
        self.frames.capture(0)
        assert_same_bits(self.frames.read(np.empty(self.frames.shape, "u1"))[0], ~picture)


def assert_closes_on_another_thread(shared):
    closer = threading.Thread(target=shared.close, daemon=True)
    closer.start()
    closer.join(30)
    assert not closer.is_alive()


# A real signal would land inside the stand-ins that are written in Python.
@pytest.mark.only(lambda case: case.how == "everywhere" or case.gpu or case.side_name not in sides.STOOD_IN)
@pytest.mark.parametrize("how", ["everywhere", "at_random"])
@pytest.mark.parametrize("work", ["write", "read", "block", "parts", "captures"])
def test_the_bridge_works_afterwards(side, objects, work, how, count):
    scene, total = Scene(side, objects), 0
    run = getattr(scene, work)
    for number in range(4):
        run()
        scene.assert_works(number)
    before = state.snapshot(objects.gl)
    if how == "everywhere":
        trials = interrupts.everywhere(run, None if MANY else 25, before=run)
    else:
        trials = interrupts.at_random(run, MANY or 25)
    for total, number in enumerate(trials, 1):
        if total % 16 == 1 or how == "everywhere":
            assert state.snapshot(objects.gl) == before, number
        scene.assert_works(number)
    assert_closes_on_another_thread(scene.own)
    count(f"interrupts ({how})", total)


def test_a_block_that_an_exit_stack_lost_ends_by_itself(side, objects):
    image = objects.image()
    shared, stack = side.share(image), ExitStack()
    side.put(stack.enter_context(shared.acquire()), image.random(1))
    with pytest.raises(gb.OwnershipError, match="already acquired"):
        shared.read()
    del stack
    assert_same_bits(side.get(shared.read()), image.data)
