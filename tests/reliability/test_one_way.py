"""The calls of a one-way hand-off, in which one side does not wait for the other's latest work."""

import re

import numpy as np
import pytest

from reliability import spy

on_the_device = pytest.mark.only(lambda case: case.route in ("native", "external"))
# Each of these makes the other side wait for all that this side has issued.
LENDS = re.compile("glSignalSemaphore|glFenceSync|cuGraphicsMapResources|clEnqueueAcquireGLObjects")
RECLAIMS = re.compile("glWaitSemaphore|cuGraphicsUnmapResources|clWaitForEvents")
CONVERTS = re.compile("cuLaunchKernel|clEnqueueNDRangeKernel")


def calls_around_the_kernel(rig, objects, hand_off):
    image, seen = objects.image(), []
    with rig.audit():
        side = rig.connect()
        shared, array = side.share(image), side.device_array(np.zeros(image.shape, "f4"))
        hand_off(shared, array)
        for _ in range(4):
            seen.append([])
            with spy.also(lambda call: (seen[-1].append(call.name), call.proceed())[1]):
                hand_off(shared, array)
        side.bridge.close()
    for names in seen:
        kernel = next(n for n, name in enumerate(names) if CONVERTS.match(name))
        yield names[:kernel], names[kernel:]


@on_the_device
def test_a_write_s_kernel_follows_no_new_signal_from_graphics(rig, objects):
    for before, after in calls_around_the_kernel(rig, objects, lambda shared, array: shared.write(array)):
        # An OpenCL driver that leaves the order to us gets its acquire late, behind the fence of an earlier frame.
        assert not {name for name in before if LENDS.match(name)} - {"clEnqueueAcquireGLObjects"}
        assert any(map(LENDS.match, after))


@on_the_device
def test_graphics_does_not_wait_for_a_read_s_kernel(rig, objects):
    for before, after in calls_around_the_kernel(rig, objects, lambda shared, array: shared.read(array)):
        assert any(map(LENDS.match, before))
        assert not any(map(RECLAIMS.match, after))
