"""Whole programs, each run in a process of its own: `python -m webgpu.programs NAME SIDE [gpu]`."""

import gc
import itertools
import os
import signal
import sys
import warnings
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support.formats import assert_same_bits
from support.sides import SIDES
from support.slow import increment_slowly

import gfxbridge as gb
from gfxbridge._graphics.wgpu import layer
from webgpu import sides
from webgpu.objects import Objects, new_device

STATUS = 7
ON_GPU = sys.argv[3:] == ["gpu"]


class World:
    """A device, a bridge, and three shared resources of 32-bit words."""

    def __init__(self, side, device=None):
        gb.wgpu.enable()
        self.objects, (compute, route) = Objects(device or new_device()), side.split("-")
        self.texture, self.buffer = self.objects.image("R32UI"), self.objects.buffer(np.arange(64, dtype="u4"))
        self.bridge = sides.connect(side, self.objects.device, gpu=ON_GPU)
        self.batch = [self.bridge.share(each.handle, dtype="u4", route=route) for each in (self.texture, self.buffer)]
        self.batch.append(self.bridge.buffer(16, "u4", route=route))
        self.get = SIDES[compute].get

    def hold(self):
        self.block = self.bridge.acquire(*self.batch)
        return self.block.__enter__()

    def assert_incremented(self):
        self.texture.assert_holds(self.texture.data + 1)
        assert_same_bits(self.buffer.read(), np.arange(1, 65, dtype="u4"))


def every_order(side):
    """Half of the orders close things, and half drop them. Validation sees each device go with nothing left on it."""
    gc.freeze()
    orders = list(itertools.permutations(["device", "objects", "bridge", "shared"]))
    for index, order in enumerate(orders[::7] if ON_GPU else orders[::3]):
        world = World(side)
        with world.bridge.acquire(*world.batch):
            pass
        world.batch[0].write(world.texture.data)
        parts = {
            "device": [world.objects.device],
            "objects": [world.texture.handle, world.buffer.handle],
            "bridge": [world.bridge],
            "shared": world.batch,
        }
        del world
        for name in order:
            for each in parts[name] if index % 2 else ():
                (each.close if name in ("bridge", "shared") else each.destroy)()
            each = parts[name] = None
            gc.collect()
    assert sys.modules["wgpu"].diagnostics.object_counts.get_dict()["total"]["count"] == 0


def endings(side):
    """Ctrl-C, a fork, and an exit with things in every state."""
    world = World(side)
    with pytest.raises(KeyboardInterrupt), world.bridge.acquire(*world.batch) as views:
        for view in views:
            increment_slowly(world.bridge, view)
        if not (child := os.fork()):
            _use_after_fork(world)
        signal.raise_signal(signal.SIGINT)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == STATUS
    world.assert_incremented()
    assert (world.get(world.batch[2].read()) == 1).all()

    written, emptied, lost = World(side), World(side), World(side)
    written.batch[0].write(written.texture.data)
    for shared in emptied.batch:
        shared.close()
    lost.hold()
    lost.objects.device.destroy()
    for view in world.hold():
        increment_slowly(world.bridge, view, 20_000_000)
    return world, written, emptied, lost


def _use_after_fork(world):
    for use in world.batch[2].read, lambda: gb.connect(world.objects.device, world.bridge.compute):
        with pytest.raises(gb.ContextError, match=r"fork.*spawn"):
            use()
    world.batch[2].close()
    world.bridge.close()
    os._exit(STATUS)


def _route_on(device, side):
    """Of a texture that has made a round trip."""
    image = Objects(device).image()
    with sides.connect(side, device, gpu=ON_GPU) as bridge:
        shared = bridge.share(image.handle)
        assert_same_bits(SIDES[bridge.compute].get(shared.read()), image.data)
        shared.write(~image.data)
        image.assert_holds(~image.data)
        return shared.route


def _assert_through_the_host(device, side, cause):
    route = _route_on(device, side)
    assert route.copies == "host" and cause in route.reason, route


@contextmanager
def _the_environment_kept():
    before = dict(os.environ)
    yield
    assert dict(os.environ) == before
    # A C library's view of it, which `os.environ` need not match.
    assert "GFXBRIDGE_export" not in os.popen("env").read()


def enabling_too_late(side):
    device = new_device()
    _assert_through_the_host(device, side, "call gb.wgpu.enable() before")
    with _the_environment_kept():
        gb.wgpu.enable()
    _assert_through_the_host(device, side, "came too late; call gb.wgpu.enable() before")
    with pytest.raises(gb.ArgumentError, match="in use"):
        gb.wgpu.enable(backends=["Vulkan"])


def enabling_after_all_that_can_go_wrong(side):
    import wgpu

    from wgpu.backends.wgpu_native import _helpers  # isort: skip

    obstacles = {
        "install a C compiler": mock.patch.object(layer, "LIBRARY", Path(os.devnull, "none.so")),
        "gb.wgpu.enable() failed: gfxbridge does not understand wgpu": mock.patch.dict(
            sys.modules, {"wgpu.backends.wgpu_native.extras": None}
        ),
        "gb.wgpu.enable() failed: [Errno": mock.patch("tempfile.tempdir", os.devnull),
    }
    for cause, obstacle in obstacles.items():
        with _the_environment_kept(), obstacle:
            gb.wgpu.enable()
            _assert_through_the_host(new_device(), side, cause)
    # As importing fastplotlib does.
    assert wgpu.gpu.enumerate_adapters_sync() and _helpers._the_instance
    with _the_environment_kept():
        gb.wgpu.enable(backends=["Vulkan"])
        gb.wgpu.enable()
    assert {adapter.info["backend_type"] for adapter in wgpu.gpu.enumerate_adapters_sync()} == {"Vulkan"}
    assert _route_on(new_device(), side).name == "external"


def _backends():
    return {adapter.info["backend_type"] for adapter in sys.modules["wgpu"].gpu.enumerate_adapters_sync()}


def extras_before_enabling(side):
    from wgpu.backends.wgpu_native.extras import set_instance_extras

    set_instance_extras(backends=["Vulkan"])
    gb.wgpu.enable()
    assert _backends() == {"Vulkan"}
    with pytest.raises(gb.ArgumentError, match="given its extras already"):
        gb.wgpu.enable(backends=["GL"])
    _assert_through_the_host(new_device(), side, "call gb.wgpu.enable() before that")


def extras_after_enabling(side):
    from wgpu.backends.wgpu_native.extras import set_instance_extras

    gb.wgpu.enable()
    assert ON_GPU or _backends() == {"Vulkan", "OpenGL"}
    with _the_environment_kept():
        set_instance_extras(backends=["Vulkan"])
    with pytest.raises(RuntimeError, match="already exists"):
        set_instance_extras(backends=["GL"])
    gb.wgpu.enable()
    assert _backends() == {"Vulkan"}
    assert _route_on(new_device(), side).name == "external"


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Non-empty compiler output|This process .* is multi-threaded")
    warnings.filterwarnings("ignore", ".*host memory")
    kept = globals()[sys.argv[1]](sys.argv[2])
    sys.exit(STATUS)
