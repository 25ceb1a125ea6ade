"""Past a device's limit: a refusal that names it, before anything is allocated."""

import re
import struct
import sys

import pytest
from support.formats import random_array
from support.standins import ImportsMemory, StandIn

import gfxbridge as gb
from reliability import spy

_MAX_ALLOCATION, _IMAGE_WIDTH = 0x1010, 0x1011
without_a_gpu = pytest.mark.only(lambda case: not case.gpu)


def test_a_new_buffer_larger_than_the_device(rig):
    called = []

    def note(call):
        called.append(call.name)
        return call.proceed()

    with rig.audit(), (side := rig.connect()).bridge:
        with spy.also(note), pytest.raises(gb.OutOfMemoryError) as refusal:
            side.buffer(1 << 45, "u1")
        assert re.search(rf"{1 << 45} bytes, past the limit of \d+", str(refusal.value))
        assert not [name for name in called if re.search("Alloc|Create|Gen|BufferData", name)]
        assert not side.get(side.buffer(4, "u1").read()).any()


def limited(parameter, value):
    driver = StandIn()
    driver.device_info[parameter] = struct.pack("Q", value)
    return driver.connect()


@without_a_gpu
def test_a_resource_larger_than_one_allocation(objects):
    with limited(_MAX_ALLOCATION, 1000) as bridge:
        assert bridge.share(objects.buffer(random_array(1000)).handle).shape == (1000,)
        for resource in (objects.buffer(random_array(1001)), objects.image(extents=(16, 16))):
            with pytest.raises(gb.OutOfMemoryError, match=r"past the limit of 1000 for one allocation.*Split"):
                bridge.share(resource.handle)


@without_a_gpu
def test_an_image_wider_than_the_device_s_images(objects):
    fits, too_wide = objects.image(extents=(2, 12)), objects.image(extents=(2, 13))
    with limited(_IMAGE_WIDTH, 12) as bridge:
        bridge.share(fits.handle, image=True)
        with pytest.raises(gb.OutOfMemoryError, match=r"13 across, past the limit of 12.*Drop image=True"):
            bridge.share(too_wide.handle, image=True)
        assert (bridge.share(too_wide.handle).read().get() == too_wide.data).all()


@without_a_gpu
def test_a_buffer_larger_than_vulkan_s(context):
    driver = ImportsMemory(context.gl)
    driver.device_info[_MAX_ALLOCATION] = struct.pack("Q", 1 << 40)
    with driver.connect() as bridge, pytest.raises(gb.OutOfMemoryError, match="limit of 4294967295 for one Vulkan"):
        bridge.buffer(1 << 32, "u1", route="external")


def test_closing_one_resource_takes_as_many_steps_beside_many(objects):
    def steps_to_close_beside(count):
        steps = []
        with gb.connect(compute="cpu") as bridge:
            shared = [bridge.share(image.handle) for _ in range(count)]
            sys.settrace(trace := lambda *_: steps.append(1) or trace)
            shared[0].close()
            sys.settrace(None)
        return len(steps)

    image = objects.image()
    assert steps_to_close_beside(200) == steps_to_close_beside(2)
