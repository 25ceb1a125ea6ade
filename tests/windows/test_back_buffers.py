"""A window's own back buffer."""

import ctypes

import numpy as np
import pytest

import gfxbridge as gb
from windows import direct3d as d3d
from windows.cases import on, on_d3d9

TEXTURE_2D = d3d.guid("6f15aaf2-d208-4e89-9ab4-489535d34f9c")
FACTORY = d3d.guid("7b7166ec-21c7-44ae-b21a-c9ae321ae369")
RENDER_TARGET_OUTPUT = 0x20


@pytest.fixture
def window():
    user32 = ctypes.windll.user32
    handle = user32.CreateWindowExW(0, "STATIC", None, 0, 0, 0, 64, 64, None, None, None, None)
    yield handle
    user32.DestroyWindow(handle)


@on("d3d11")
@pytest.mark.parametrize(("number", "samples"), [(d3d.BGRA8, 1), (d3d.RGBA8, 4), (24, 1), (10, 1)])
def test_a_swap_chain_s(device, bridge, window, number, samples):
    factory = ctypes.c_void_p()
    d3d.must(ctypes.windll.dxgi.CreateDXGIFactory(FACTORY, ctypes.byref(factory)))
    desc = d3d.words(33, 17, 0, 0, number, 0, 0, samples, 0, RENDER_TARGET_OUTPUT, 1, 0, window, 0, 1, 0, 0, 0)
    chain = device.keep(d3d.make(factory.value, 10, device.pointer, desc))
    d3d.release(factory.value)
    for width in 33, 20:
        buffer = d3d.Resource(device, d3d.make(chain, 9, 0, TEXTURE_2D), "Texture2D", None, None, 0, 0)
        with bridge.share(buffer.handle, access="r") as shared:
            for colour in (1, 0, 1), (0, 1, 1):
                device.clear(buffer, *colour, 1)
                assert d3d.same(shared.read(channels="RGB", dtype="f4"), np.full((17, width, 3), colour, "f4"))
        d3d.release(buffer.pointer)
        # This fails while anyone holds a buffer.
        d3d.must(d3d.call(chain, 13, 0, 20, 17, 0, 0))


@on_d3d9
def test_a_direct3d_9_device_s(device, bridge):
    buffer = d3d.Surface(device, d3d.make(device.pointer, 18, 0, 0, 0), 22, [d3d.noise((16, 16, 4))], lockable=False)
    with bridge.share(gb.d3d9.Surface(buffer.pointer)) as shared:
        device.clear(buffer, 1, 0.2, 0, 1)
        assert (shared.read(channels="RGB") == (255, 51, 0)).all()
        shared.write(buffer.data)
        assert d3d.same(buffer.read()[..., :3], buffer.data[..., :3])
    d3d.release(buffer.pointer)
