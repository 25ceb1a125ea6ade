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


@on_the_device
def test_a_read_first_submits_the_drawing_unless_compute_has_a_release_to_make(rig, objects):
    releases_late = (rig.compute, rig.route) == ("cuda", "native")
    for before, _ in calls_around_the_kernel(rig, objects, lambda shared, array: shared.read(array)):
        if releases_late:
            assert "glFlush" not in before[: before.index("cuGraphicsMapResources")]
        else:
            assert next(name for name in before if name.startswith(("gl", "cl", "cu"))) == "glFlush"


@on_the_device
def test_only_a_part_s_staging_is_kept_while_parts_alone_are_used(rig, objects):
    image, patch = objects.image(extents=(1024, 2048)), np.full((64, 64, 4), 7, "u1")
    with rig.audit(), (side := rig.connect()).bridge:
        shared = side.share(image)
        for corner in range(0, 900, 149):
            part = shared[corner : corner + 64, corner : corner + 64]
            part.write(patch)
            np.testing.assert_array_equal(side.get(part.read()), patch)
        links = [link for root in side.bridge._engine._links.usable for link in (root, *root.parts)]
        assert 0 < sum(each.resource.description.nbytes for link in links for each in link.buffers) < 1 << 20
