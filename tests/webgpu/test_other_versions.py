"""Other systems, and a wgpu whose private names have moved: the host's route, and no wrong pixel."""

import re
import sys

import numpy as np
import pytest
from support.formats import assert_same_bits, random_array
from support.sides import Side
from support.trips import round_trip

import gfxbridge as gb
from gfxbridge._graphics.wgpu import layer, private
from webgpu import sides
from webgpu.objects import Objects, new_device

pytestmark = pytest.mark.only(lambda case: not case.gpu)
SAMPLED = "COPY_SRC|COPY_DST|TEXTURE_BINDING"
_API = "wgpu.backends.wgpu_native._api"


class Without:
    def __init__(self, real, missing):
        self._real, self._missing = real, missing

    def __getattr__(self, name):
        if name == self._missing:
            raise AttributeError(name)
        return getattr(self._real, name)


def hide(monkeypatch, holder, name):
    """wgpu's own code still has it."""
    api = Without(sys.modules[_API], None if holder else name)
    if holder:
        setattr(api, holder, Without(getattr(api, holder), name))
    monkeypatch.setitem(sys.modules, _API, api)


@pytest.mark.parametrize(
    ("holder", "name"),
    [
        *((None, name) for name in ("ffi", "lib", "libf", "error_handler")),
        *(("lib", f"wgpu{name}") for name in ("QueueSubmit", "DevicePoll")),
        *(("libf", f"wgpu{name}") for name in ("BufferDestroy", "BufferUnmap", "ComputePassEncoderDispatchWorkgroups")),
    ],
)
def test_a_name_that_has_moved_gets_the_host_s_route_and_a_reason(objects, monkeypatch, holder, name):
    driver, image = sides.ImportsFromWgpu(objects.device), objects.image(usage=SAMPLED)
    hide(monkeypatch, holder, name)
    with driver.connect(graphics=objects.device) as bridge:
        shared = bridge.share(image.handle)
        assert shared.route.copies == "host"
        assert re.search(rf"does not understand wgpu .*{name}.*install wgpu \d", shared.route.reason)
        round_trip(sides.side_on(bridge, None), image, shared)


def test_the_public_api_alone_serves_every_kind_of_copy(objects, monkeypatch):
    hide(monkeypatch, None, "libf")
    words = objects.buffer(np.arange(64, dtype="u1"))
    with gb.connect(objects.device, "cpu") as bridge:
        bridge.share(words.handle)[3:9].write(np.zeros(6, "u1"))
        assert words.read().tolist() == [0, 1, 2, *[0] * 6, *range(9, 64)]
        three_channels, picture = bridge.texture((5, 7, 3), "u1"), random_array((5, 7, 3), "u1")
        three_channels.write(picture)
        frames = bridge.frames(three_channels, 2)
        frames.capture(1)
        assert_same_bits(frames.read()[1], picture)
        for shared in three_channels, bridge.share(words.handle):
            shared.resource.destroy()
            with pytest.raises(gb.ResourceError, match="destroyed"):
                shared.read()


@pytest.mark.parametrize("message", [(), ("",)], ids=["before 0.32", "since"])
def test_the_callback_for_finished_work_in_each_form(objects, message):
    callbacks, statuses = private._callbacks(sys.modules[_API].ffi), []
    callbacks._finish(1, *message, callbacks.expect(statuses), None)
    assert statuses == [1]


@pytest.mark.parametrize(
    ("unheard", "cause"), [("submit", "submits work in a way"), ("buffer", "makes buffers in a way")]
)
def test_a_wgpu_that_goes_past_the_layer_gets_the_host_s_route(objects, monkeypatch, unheard, cause):
    driver, image = sides.ImportsFromWgpu(objects.device), objects.image()
    monkeypatch.setattr(layer.library(), f"gfxbridge_arm_{unheard}", lambda _: None)
    with driver.connect(graphics=objects.device) as bridge:
        shared = bridge.share(image.handle)
        assert shared.route.copies == "host" and cause in shared.route.reason
        shared.write(~image.data)
    image.assert_holds(~image.data)


@pytest.mark.parametrize("system", ["darwin", "win32"])
def test_metal_and_direct3d_12_go_through_the_host(validated, monkeypatch, system):
    """wgpu's OpenGL stands for them."""
    objects = Objects(new_device("OpenGL"))
    image = objects.image()
    monkeypatch.setattr(sys, "platform", system)
    with gb.connect(objects.device, "cpu") as bridge:
        round_trip(Side(bridge, None), image, bridge.share(image.handle))
        with pytest.raises(gb.RouteError, match="only on Linux, with Vulkan"):
            bridge._engine.graphics.exporter()


def test_enabling_with_no_wgpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "wgpu", None)
    with pytest.raises(gb.UnavailableError, match=r"In a clone of gfxbridge, run: pip install '\.\[wgpu\]'"):
        gb.wgpu.enable()
