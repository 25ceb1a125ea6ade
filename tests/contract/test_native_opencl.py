"""cl_khr_gl_sharing, against stand-ins: no driver that has it runs without a desktop GPU."""

import pytest

import gfxbridge as gb
from contract.test_formats import round_trip, where_it_exists
from support.formats import assert_same_bits, random_array
from support.sides import OpenCLSide
from support.slow import increment_slowly
from support.standins import CHANNEL_TYPES, SharesWithGL

pytestmark = pytest.mark.only(lambda case: not case.gpu and not case.sides)


@where_it_exists
@pytest.mark.parametrize("format", CHANNEL_TYPES)
@pytest.mark.parametrize("target", ["1d", "1d-array", "2d", "rectangle", "cube-face", "2d-array", "3d", "renderbuffer"])
def test_images(objects, target, format):
    image = objects.image(format, target)
    driver = SharesWithGL(image)
    with driver.connect() as bridge:
        shared = bridge.share(image.handle)
        assert (shared.route.name, shared.route.copies) == ("native", "device")
        round_trip(OpenCLSide(bridge, None), image, shared)
    assert not driver.live and not driver.held


def test_rgba8_shown_as_bgra(objects):
    image = objects.image(level=1)
    with SharesWithGL(image, bgra=True).connect() as bridge:
        side = OpenCLSide(bridge, "native")
        shared = side.share(image)
        round_trip(side, image, shared)
        shared.write(image.data)
        image.assert_holds(image.data)


def test_a_batch_is_one_acquire_and_ordered(objects):
    buffer, image = objects.buffer(random_array(8, "u4")), objects.image("R32UI")
    driver = SharesWithGL(buffer, image)
    with driver.connect() as bridge:
        batch = bridge.share(buffer.handle, dtype="u4", require="none"), bridge.share(image.handle)
        driver.acquires = 0
        with bridge.acquire(*batch) as views:
            for view in views:
                increment_slowly(bridge, view)
        assert driver.acquires == 1
        assert_same_bits(buffer.read(), random_array(8, "u4") + 1)
        image.assert_holds(image.data + 1)


@pytest.mark.parametrize(("refuses", "code"), [("context", -1000), ("creation", -39), ("acquire", -59), ("RGBA8", -39)])
def test_a_driver_that_advertises_sharing_and_then_refuses(objects, refuses, code):
    image, other = objects.image(), objects.image("R32F")
    driver = SharesWithGL(image, other, refuses=refuses)
    with driver.connect() as bridge:
        shared = bridge.share(image.handle)
        assert shared.route.name == "mapped"
        assert "Not native" in shared.route.reason and f"error {code}" in shared.route.reason
        assert not driver.live
        round_trip(OpenCLSide(bridge, None), image, shared)
        with pytest.raises(gb.RouteError, match=f"error {code}"):
            bridge.share(image.handle, route="native")
        assert (bridge.share(other.handle).route.name == "native") == (refuses == "RGBA8")
