"""Ctrl-C anywhere in a hand-off is raised, and leaves the bridge and wgpu working."""

import itertools
import sys

import pytest
from support import interrupts
from support.formats import assert_same_bits

pytestmark = pytest.mark.only(lambda case: case.route != "staged")


def block(shared, _):
    with shared.acquire():
        pass


WORK = {"write": lambda shared, data: shared.write(data), "read": lambda shared, _: shared.read(), "block": block}


@pytest.mark.parametrize("kind", ["texture", "new buffer"])
@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_at_each_place(side, objects, work, kind, pytestconfig):
    image = objects.image()
    route = {"route": side.route}
    shared = side.share(image) if kind == "texture" else side.bridge.buffer(image.shape, image.dtype, **route)
    pictures = itertools.cycle([(data, side.device_array(data)) for data in (image.data, ~image.data)])
    steady = next(pictures)[1]

    def frame():
        work(shared, steady)

    for _ in interrupts.everywhere(frame, None if pytestconfig.option.exhaustive else 30, lambda: (frame(), frame())):
        data, array = next(pictures)
        shared.write(array)
        assert_same_bits(side.get(shared.read()), data)


def test_in_a_resource_s_first_frames(side, objects, pytestconfig):
    """Those make staging buffers, semaphores and pipelines."""
    image = objects.image()
    array, made = side.device_array(image.data), []

    def share():
        side.close_shared()
        made[:] = [side.share(image)]

    def frames():
        for _ in range(3):
            made[0].write(array)

    for _ in interrupts.everywhere(frames, 1000 if pytestconfig.option.exhaustive else 40, share):
        made[0].write(~image.data)
        assert_same_bits(side.get(made[0].read()), ~image.data)


# The stand-in for OpenCL's imports is itself made of callbacks.
@pytest.mark.only(lambda case: case.gpu or case.compute == "cpu")
def test_a_real_signal_is_never_lost_in_a_callback(side, objects, monkeypatch):
    lost, image = [], objects.image()
    monkeypatch.setattr(sys, "unraisablehook", lambda event: lost.append(f"{event.err_msg} {event.object}"))
    shared, array = side.share(image), side.device_array(~image.data)

    def frame():
        shared.write(array)
        shared.read()

    for _ in interrupts.at_random(frame, 300):
        pass
    frame()
    image.assert_holds(~image.data)
    assert not [each for each in lost if "cffi callback" in each]
