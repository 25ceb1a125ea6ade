"""Each native call fails in turn.

A program is run once for each place from which it calls a driver. The step that meets the fault must raise a
typed error or give the right result. It must leave GL's state alone and each resource whole, work when it is
repeated, and leak nothing.
"""

import gc
import itertools
import traceback
from contextlib import closing, nullcontext
from functools import partial

import numpy as np
import pytest
from support import enums as GL
from support import state
from support.formats import assert_same_bits, random_array
from support.objects import Objects
from support.sides import copy_image

import gfxbridge as gb
from gfxbridge._core import waiting
from gfxbridge._graphics.vulkan import exporter as vulkan
from reliability import faults, spy
from reliability.ledger import Ledger, descriptors

TIMEOUT = 30
# A trial is slow on a GPU, so there it leaves out the calls that fail in the same way without one.
BEYOND_MESA = (
    r"cu|vk|cl(Enqueue|Flush|GetEventInfo|Create(Buffer|Semaphore))|gl(Import|ClientWait|\w*(MemEXT|Semaphore))"
)
ERRORS = {
    faults.OutOfMemory: gb.OutOfMemoryError,
    faults.Stall: gb.DeadlineError,
    faults.DeviceLost: gb.DeviceLostError,
    faults.Interrupt: KeyboardInterrupt,
    faults.InterruptAfterCall: KeyboardInterrupt,
}


class Program:
    """Each of `steps` may be repeated. `contents` has what each of the user's resources must hold."""

    def __init__(self, rig, objects):
        self.rig, self.objects = rig, objects
        self.side, self.shared, self.contents, self.offered = None, {}, {}, {}
        self._seeds = itertools.count(1)

    def add(self, resource):
        self.contents[resource] = resource.read()
        return resource

    def connect(self):
        self.side = self.rig.connect(timeout=TIMEOUT)

    def share(self, resource, **options):
        self.shared[resource] = self.side.share(resource, **options)

    def offer(self, resource):
        seed = next(self._seeds)
        new = resource.random(seed) if hasattr(resource, "random") else random_array(resource.shape, seed=seed)
        self.offered[resource] = new
        return new

    def frame(self, *resources):
        with self.side.bridge.acquire(*map(self.shared.get, resources)) as views:
            for resource, view in zip(resources, views, strict=True):
                assert_same_bits(self.side.get(view), self.contents[resource])
                self.side.put(view, self.offer(resource))

    def close(self):
        if self.side:
            self.side.bridge.close()

    def settle(self, *, succeeded):
        """A failed step leaves each resource as it was, or as the step would have."""
        for resource, old in self.contents.items():
            actual, new = resource.read(), self.offered.pop(resource, old)
            assert_same_bits(actual, new if succeeded or actual.tobytes() != old.tobytes() else old)
            self.contents[resource] = actual


def frames(program):
    texture, buffer = program.add(program.objects.image()), program.add(program.objects.buffer(random_array(64)))
    frame = partial(program.frame, texture, buffer)
    return partial(program.share, texture), partial(program.share, buffer), frame, frame


def attachments(program):
    images = [program.add(program.objects.image(name, "renderbuffer")) for name in ("RGB8", "DEPTH32F_STENCIL8")]
    return *(partial(program.share, image) for image in images), partial(program.frame, *images)


def new_buffer(program):
    def allocate():
        program.shared["new"] = program.side.buffer(16, "u1")

    def read():
        assert not program.side.get(program.shared["new"].read()).any()

    return allocate, read, lambda: program.shared["new"].close()


def conversions(program):
    image = program.add(program.objects.image())

    def write():
        program.shared[image].write(program.offer(image)[::-1] / np.float32(255), flip=True)

    def read():
        assert_same_bits(program.shared[image].read(np.empty(image.shape, "u1")), program.contents[image])

    return partial(program.share, image), write, read


def one_way(program):
    """Each kind comes often enough to use both staging buffers, and to be recorded and replayed."""
    image = program.add(program.objects.image())

    def write():
        program.shared[image].write(program.offer(image))

    def read():
        assert_same_bits(program.shared[image].read(np.empty(image.shape, "u1")), program.contents[image])

    return partial(program.share, image), *[write] * 6, *[read] * 3, write, partial(program.frame, image)


def parts(program):
    image, buffer = program.add(program.objects.image()), program.add(program.objects.buffer(random_array((8, 3))))
    record = np.dtype([("head", "u1"), ("tail", "u1", 2)])

    def offer(resource, index):
        new, offered = program.offer(resource)[index].copy(), program.contents[resource].copy()
        offered[index], program.offered[resource] = new, offered
        return new

    def patch():
        program.shared[image][2:5, 3:].write(offer(image, np.s_[2:5, 3:]))

    def field():
        with program.shared[buffer][2:6]["tail"].acquire() as view:
            assert_same_bits(program.side.get(view), program.contents[buffer][2:6, 1:])
            program.side.put(view, offer(buffer, np.s_[2:6, 1:]))

    return partial(program.share, image), partial(program.share, buffer, dtype=record), patch, field


def captures(program):
    image = program.add(program.objects.image())

    def make():
        program.shared["frames"] = program.side.bridge.frames(program.shared[image], 2)

    def read():
        expected = np.stack([np.zeros_like(image.data), program.contents[image]])
        assert_same_bits(program.shared["frames"].read(np.empty_like(expected)), expected)

    return partial(program.share, image), make, *[lambda: program.shared["frames"].capture(1)] * 2, read


def deferred_resolves(program):
    objects = program.objects
    image = objects.image(target="renderbuffer", samples=4)
    objects.framebuffer(image)

    def make():
        program.shared["frames"] = program.side.bridge.frames(program.shared[image], 4)

    def capture(slot):
        objects.gl.ClearBufferfv(GL.COLOR, 0, np.full(4, slot / 5, "f4"))
        program.shared["frames"].capture(slot)

    def read():
        pictures = program.shared["frames"].read(np.ones((4, *image.shape), "u1"))
        assert [np.unique(picture).tolist() for picture in pictures] == [[0], [51], [102], [153]]

    return partial(program.share, image, access="r"), make, *(partial(capture, n) for n in (3, 1, 2, 3, 1)), read


def opencl_image(program):
    image = program.add(program.objects.image())

    def frame():
        with program.shared[image].acquire() as view:
            copy_image(program.side.bridge.queue, view, program.offer(image), inward=True)

    return partial(program.share, image, image=True), frame


def passed_over(fault, error):
    """A driver that fails while it is listed, or asked whether it can share, is passed over for another."""
    if isinstance(error, gb.UnavailableError):
        return "list_devices" in fault.callers
    return isinstance(error, gb.RouteError) and "advertises sharing, but" in str(error)


def attempt(step, fault):
    """Whether the step succeeded."""
    try:
        step()
    except (gb.InteropError, KeyboardInterrupt) as error:
        if not fault.struck:
            raise
        expected = (gb.DeviceLostError, gb.ContextError) if fault.lost == "gl" else ERRORS[type(fault)]
        assert isinstance(error, expected) or passed_over(fault, error), repr(error)
        return False
    return True


def run(program, steps, fault, trusted):
    """Returns the number of steps before the fault. The first `trusted` meet it only if a wait takes longer now."""
    gl, untouched = program.objects.gl, 0
    for index, step in enumerate([program.connect, *steps, program.close]):
        before = index >= trusted and not fault.struck and state.snapshot(gl)
        succeeded = attempt(step, fault)
        untouched += not fault.struck
        if (index < trusted and not fault.struck) or fault.lost == "gl":
            program.contents |= program.offered
            program.offered.clear()
        else:
            assert not before or state.snapshot(gl) == before
            if fault.lost == "cu" and not succeeded:
                program.close()  # A lost device cannot unmap a buffer, so GL has it back only once it is unregistered.
            program.settle(succeeded=succeeded)
        if not succeeded:
            if fault.lost or (fault.struck.name in ("clCreateContext", "clGetGLContextInfoKHR") and program.side):
                break
            fault.is_active = False
            step()
            program.settle(succeeded=True)
    program.close()
    if fault.lost != "gl":
        program.settle(succeeded=True)
    return untouched


def trial(rig, objects, build, fault, trusted):
    program, opened = Program(rig, objects), descriptors()
    with rig.audit(fault) as ledger:
        trusted = run(program, build(program), fault, trusted)
        del program
        gc.collect()
        if ledger.leaks():
            gc.collect()  # An exception's cycle may hold the bridge, whose finalizer holds the engine's cycles.
    objects.gl.Finish()
    if isinstance(fault, faults.Stall) and fault.is_active:
        # Memory that a kernel may still use is kept on purpose.
        assert fault.struck.api != "gl" or not ledger.leaks()
    elif isinstance(fault, faults.InterruptAfterCall) and fault.struck:
        # What was being made may be lost: at most a program and its shader.
        assert len(ledger.leaks()) <= 2
    else:
        # CUDA results that could not be given back wait for the next allocation.
        deferred = ["cuMemAllocFromPoolAsync"] * (fault.lost == "cu" or "_reclaim" in fault.callers)
        assert not set(ledger.leaks(but="gl" if fault.lost == "gl" else None)).difference(deferred)
        if not (fault.lost == "gl" or isinstance(fault, faults.Nothing)):
            assert not descriptors() - opened
    if isinstance(fault, faults.Stall):
        assert fault.seconds <= 3 * (TIMEOUT + 1)
    return trusted


def sweep(new_fault, try_one):
    """Call `try_one` with a new fault until one finds no place left to strike."""
    failures = []
    while True:
        fault = new_fault()
        try:
            try_one(fault)
        except Exception as failure:
            if not fault.struck:
                raise
            print(*fault.where, traceback.format_exc(), sep="\n")
            failures.append(f"{' < '.join(fault.where[:7])}: {type(failure).__name__}: {failure!s:.200}")
        if not fault.struck:
            return [line.replace("\n", " ") for line in failures]
        if failures:
            # What a failed trial left behind must not disturb the next.
            gc.collect()


@pytest.mark.parametrize("kind", ERRORS)
def test_each_call_fails_in_turn(rig, context, kind, pytestconfig, monkeypatch, count):
    """A place is the call and the two lines that led to it or, with `--exhaustive`, all of them."""
    tried, failures, exhaustive = set(), [], pytestconfig.option.exhaustive
    new_fault = partial(kind, tried, None if exhaustive or (issubclass(kind, faults.AtWaits) and not rig.gpu) else 2)
    brief = rig.gpu and not exhaustive
    if brief:
        new_fault = partial(new_fault, BEYOND_MESA if kind is not faults.DeviceLost else f"(?!gl)({BEYOND_MESA})")

    def try_one(fault):
        nonlocal trusted
        if kind is faults.Stall:
            monkeypatch.setattr(waiting, "time", fault.clock)
        own = context.another() if kind is faults.DeviceLost and not brief else nullcontext(context)
        with own as current, closing(Objects(current)) as objects:
            trusted = trial(rig, objects, build, fault, trusted)

    has_images = rig.compute == "opencl" and rig.route != "native"
    builds = [frames, attachments, new_buffer, conversions, one_way, parts, captures, deferred_resolves]
    for build in builds + [opencl_image] * has_images:
        # Drivers open some descriptors on first use.
        context.make_current()
        with closing(Objects(context)) as objects:
            trial(rig, objects, build, faults.Nothing(), 0)
        trusted = 0
        failures += sweep(new_fault, try_one)
    assert not failures, "\n".join(failures)
    count(f"faults ({kind.__name__})", len(tried))


@pytest.mark.parametrize("kind", [faults.OutOfMemory, faults.DeviceLost])
def test_starting_vulkan_fails_at_each_call(context, kind, count):
    gl = context.gl
    device = bytes(gl.ask("GetUnsignedBytei_vEXT", GL.DEVICE_UUID_EXT, 0, count=16, dtype="u1"))
    driver = bytes(gl.ask("GetUnsignedBytevEXT", GL.DRIVER_UUID_EXT, count=16, dtype="u1"))

    def try_one(fault):
        ledger = Ledger()
        vulkan._instance.cache_clear()
        with spy.watching(fault, ledger):
            attempt(lambda: vulkan._on_a_new_device((device, driver)), fault)
        assert set(ledger.leaks()) - {"vkCreateInstance"} == (set() if fault.struck else {"vkCreateDevice"})
        context.release()
        context.make_current()

    tried = set()
    with spy.spying(cuda=False):
        assert not sweep(partial(kind, tried), try_one)
    count(f"faults ({kind.__name__})", len(tried))
