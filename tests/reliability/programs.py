"""Whole programs, each run in a process of its own: `python -m reliability.programs NAME BINDING SIDE`."""

import gc
import itertools
import os
import signal
import sys
import threading
import warnings

import numpy as np
import pytest
from support import contexts, sides, standins
from support.formats import assert_same_bits, random_array
from support.objects import Objects
from support.slow import increment_slowly

import gfxbridge as gb

STATUS = 7


class World:
    """A context, a bridge, and three shared resources of 32-bit words."""

    def __init__(self, binding, side, compute=None):
        self.context = contexts.BINDINGS[binding]("core")
        self.context.make_current()
        self.objects, (api, route) = Objects(self.context), side.split("-")
        self.texture, self.buffer = self.objects.image("R32UI"), self.objects.buffer(random_array(64, "u4"))
        if compute is None:
            self.bridge = standins.connect(side, self.context.gl, gpu=binding == "nvidia")
        else:
            self.bridge = gb.connect(compute=compute)
        self.batch = [self.bridge.share(each.handle, dtype="u4", route=route) for each in (self.texture, self.buffer)]
        self.batch.append(self.bridge.buffer(16, "u4", route=route))
        self.get = sides.SIDES[api].get

    def hold(self):
        self.block = self.bridge.acquire(*self.batch)
        return self.block.__enter__()

    def destroy_context(self):
        self.context.release()
        self.context.destroy()
        self.context = None

    def assert_incremented(self):
        self.texture.assert_holds(self.texture.data + 1)
        assert_same_bits(self.buffer.read(), random_array(64, "u4") + 1)


def _queues(binding, side):
    """Yields a new queue or stream of the caller's own, as options for `World` and for `acquire`."""
    if side.startswith("cuda"):
        import cupy

        while True:
            yield {}, {"stream": cupy.cuda.Stream(non_blocking=True)}
    elif side.startswith("opencl") and (binding == "nvidia" or side not in sides.STOOD_IN):
        import pyopencl as cl

        context = World(binding, side).bridge.context
        while True:
            yield {"compute": cl.CommandQueue(context)}, {}
    while True:
        yield {}, {}


def every_order(binding, side):
    """Half of the orders close the bridge and the resources, and half drop them."""
    queues = _queues(binding, side)
    gc.freeze()
    orders = list(itertools.permutations(["context", "objects", "queue", "bridge", "shared"]))
    # A GPU takes half a second for each, so there five are tried, each with another part first.
    for index, order in enumerate(orders[::29] if binding == "nvidia" else orders):
        queue = next(queues)
        world = World(binding, side, **queue[0])
        with world.bridge.acquire(*world.batch, **queue[1]):
            pass
        for part in order:
            _end(world, part, queue, close=index % 2 == index // 2 % 2)
            gc.collect()


def _end(world, part, queue, close):
    if part == "context":
        world.destroy_context()
    elif part == "objects" and world.context:
        world.objects.close()
    elif part == "queue":
        for options in queue:
            options.clear()
    elif part in ("bridge", "shared"):
        for each in ([world.bridge] if part == "bridge" else world.batch) if close else ():
            each.close()
        delattr(world, "bridge" if part == "bridge" else "batch")


def exit_under_running_kernels(binding, side):
    world = World(binding, side)
    for view in world.hold():
        increment_slowly(world.bridge, view, 50_000_000)
    return world


def exit_while_acquired_with_no_context(binding, side):
    world = World(binding, side)
    world.hold()
    world.destroy_context()
    return world


def _park(context):
    """Leave `context` current on a thread that outlives the program."""
    parked = threading.Event()

    def park():
        context.make_current()
        context.gl.Finish()
        parked.set()
        threading.Event().wait()

    threading.Thread(target=park, daemon=True).start()
    assert parked.wait(60)


def exit_beside_another_thread_s_context(binding, side):
    world = World(binding, side)
    world.batch[0].read()
    other = world.context.another(shared=True)
    world.context.make_current()
    _park(other)
    return world


def exit_while_another_thread_has_the_context(binding, side):
    world = World(binding, side)
    world.batch[0].read()
    world.context.release()
    _park(world.context)
    return world


def ctrl_c_in_a_block(binding, side):
    world = World(binding, side)
    with pytest.raises(KeyboardInterrupt), world.bridge.acquire(*world.batch) as views:
        for view in views:
            increment_slowly(world.bridge, view)
        signal.raise_signal(signal.SIGINT)
    world.assert_incremented()
    assert (world.get(world.batch[2].read()) == 1).all()


def fork(binding, side):
    world = World(binding, side)
    with world.bridge.acquire(*world.batch[:2]) as views:
        for view in views:
            increment_slowly(world.bridge, view)
        if not (child := os.fork()):
            _use_after_fork(world)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == STATUS
    world.assert_incremented()
    assert not world.get(world.batch[2].read()).any()


def _use_after_fork(world):
    shared = world.batch[2]
    for use in (
        shared.read,
        shared.acquire().__enter__,
        lambda: shared.write(np.ones(16, "u4")),
        lambda: world.bridge.share(world.texture.handle),
        lambda: world.bridge.buffer(1, "u1"),
        lambda: gb.connect(compute=world.bridge.compute),
    ):
        with pytest.raises(gb.ContextError, match=r"fork.*spawn"):
            use()
    shared.close()
    world.bridge.close()
    # As `multiprocessing` does. The drivers' own exit handlers would wait for threads that the child lacks.
    os._exit(STATUS)


def both_bindings(binding, side):
    for each in ("glx", "egl", "glx"):
        world = World(each, side)
        world.batch[0].write(~world.texture.data)
        world.texture.assert_holds(~world.texture.data)
        world.bridge.close()
        world.destroy_context()


def two_devices(binding, side):
    """Whichever of two like devices has GL's UUID is chosen."""
    world = World(binding, "opencl-staged")
    devices = world.bridge.queue.device.platform.get_devices()
    assert len(devices) == 2
    for device in devices:
        driver = standins.ImportsMemory(world.context.gl, only=device.int_ptr)
        assert driver.connect().queue.device == device


def without_vulkan(binding, side):
    world = World(binding, "opencl-staged")
    bridge = standins.connect(side, world.context.gl, gpu=False)
    assert "install the vendor's Vulkan driver" in bridge.share(world.texture.handle).route.reason


def validated(binding, side):
    World(binding, side).hold()
    with open("/proc/self/maps") as maps:
        assert "libVkLayer_khronos_validation" in maps.read()


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Non-empty compiler output|This process .* is multi-threaded")
    kept = globals()[sys.argv[1]](*sys.argv[2:])
    sys.exit(STATUS)
