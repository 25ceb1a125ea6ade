"""cl_khr_gl_sharing, against stand-ins: no driver that has it runs without a desktop GPU."""

import pytest
from support.formats import assert_same_bits, random_array
from support.sides import OpenCLSide
from support.slow import increment_slowly
from support.standins import CHANNEL_TYPES, SharesWithGL
from support.trips import round_trip, where_it_exists

import gfxbridge as gb

pytestmark = pytest.mark.only(lambda case: not case.gpu and not case.sides)


def read_and_write(image, shared):
    image.format.assert_same(shared.read().get(), image.data)
    shared.write(image.random(1))
    image.assert_holds(image.random(1))


@where_it_exists
@pytest.mark.parametrize("format", CHANNEL_TYPES)
@pytest.mark.parametrize("target", ["1d", "1d-array", "2d", "rectangle", "cube-face", "2d-array", "3d", "renderbuffer"])
def test_the_driver_s_images(objects, target, format):
    image = objects.image(format, target)
    driver = SharesWithGL(objects.gl, image)
    with driver.connect() as bridge:
        shared = bridge.share(image.handle, image=True)
        assert (shared.route.name, shared.route.copies) == ("native", "none")
        with shared.acquire() as view:
            assert driver.held == {view.int_ptr}
        read_and_write(image, shared)
    assert not driver.live and not driver.held


def test_rgba8_shown_as_bgra(objects):
    image = objects.image(level=1)
    with SharesWithGL(objects.gl, image, bgra=True).connect() as bridge:
        read_and_write(image, bridge.share(image.handle, image=True, route="native"))


def test_a_batch_is_one_acquire_and_ordered(objects):
    buffer, image = objects.buffer(random_array(8, "u4")), objects.image("R32UI")
    driver = SharesWithGL(objects.gl)
    with driver.connect() as bridge:
        batch = bridge.share(buffer.handle, dtype="u4", require="none"), bridge.share(image.handle)
        driver.acquires = 0
        with bridge.acquire(*batch) as views:
            for view in views:
                increment_slowly(bridge, view)
        assert driver.acquires == 1
        assert_same_bits(buffer.read(), random_array(8, "u4") + 1)
        image.assert_holds(image.data + 1)


class DropsWrites(SharesWithGL):
    def clEnqueueReleaseGLObjects(self, queue, count, memories, *events):
        self.held.clear()
        return self.real.clEnqueueMarkerWithWaitList(queue, *events)


def test_a_driver_that_fails_the_trial_is_passed_over(objects):
    buffer, image = objects.buffer(random_array(9, "u1")), objects.image()
    with DropsWrites(objects.gl).connect() as bridge:
        for resource, data in (buffer, ~random_array(9, "u1")), (image, ~image.data):
            shared = bridge.share(resource.handle)
            assert "Not native: the driver failed a trial round trip" in shared.route.reason
            shared.write(data)
            assert_same_bits(resource.read(), data)


@pytest.mark.parametrize(("refuses", "code"), [("context", -1000), ("creation", -60), ("acquire", -59)])
def test_a_driver_that_advertises_sharing_and_then_refuses(objects, refuses, code):
    image, driver = objects.image(), SharesWithGL(objects.gl, refuses=refuses)
    with driver.connect() as bridge:
        shared = bridge.share(image.handle)
        assert shared.route.name == "mapped"
        assert "Not native" in shared.route.reason and f"error {code}" in shared.route.reason
        assert not driver.live
        round_trip(OpenCLSide(bridge, None), image, shared)
        with pytest.raises(gb.RouteError, match=f"error {code}"):
            bridge.share(image.handle, route="native")
