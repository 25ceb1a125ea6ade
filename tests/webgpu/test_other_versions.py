"""Other systems, and a wgpu whose private names have moved: the host's route or a clear error, and no wrong pixel."""

import sys

import pytest
from contract.test_formats import round_trip
from support.sides import Side

import gfxbridge as gb
from gfxbridge._graphics.wgpu import layer, private
from webgpu import sides
from webgpu.objects import Objects, new_device

pytestmark = pytest.mark.only(lambda case: not case.gpu)
_API = "wgpu.backends.wgpu_native._api"


class Without:
    def __init__(self, real, missing):
        self._real, self._missing = real, missing

    def __getattr__(self, name):
        if name == self._missing:
            raise AttributeError(name)
        return getattr(self._real, name)


@pytest.mark.parametrize(
    ("holder", "name"),
    [
        *((None, name) for name in ("ffi", "lib", "libf", "error_handler")),
        ("error_handler", "capture"),
        *(("lib", f"wgpu{name}") for name in ("QueueSubmit", "DevicePoll", "QueueWriteBuffer", "TextureCreateView")),
        *(("libf", f"wgpu{name}") for name in ("CommandEncoderFinish", "ComputePassEncoderDispatchWorkgroups")),
    ],
)
def test_a_name_that_has_moved_is_found_out_by_connect(objects, monkeypatch, holder, name):
    """wgpu's own code still has it."""
    api = Without(sys.modules[_API], None if holder else name)
    if holder:
        setattr(api, holder, Without(getattr(api, holder), name))
    monkeypatch.setitem(sys.modules, _API, api)
    with pytest.raises(gb.UnavailableError, match=rf"cannot work with wgpu .*{name}.*install wgpu \d"):
        gb.connect(objects.device, "cpu")


def test_a_wgpu_whose_errors_have_other_words(objects, monkeypatch):
    monkeypatch.setattr(private, "_says_destroyed", lambda _: False)
    with pytest.raises(gb.UnavailableError, match="does not tell which objects were destroyed"):
        gb.connect(objects.device, "cpu")


def test_an_object_that_no_longer_names_its_device(objects):
    image = objects.image()
    del image.texture._device
    with gb.connect(objects.device, "cpu") as bridge, pytest.raises(gb.UnavailableError, match="install wgpu"):
        bridge.share(image.texture)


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
    with pytest.raises(gb.UnavailableError, match=r"gfxbridge\[wgpu\]"):
        gb.wgpu.enable()
