"""A context's devices, their binding to graphics, and when everything ends."""

import gc
import os
import threading

import numpy as np
import pyopencl as cl
import pytest
from support.desktop import python
from support.standins import SharesWithGL

import gfxbridge as gb
from gfxbridge import khr
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._core.identity import Adapter
from gfxbridge._graphics.gl import context as gl_context
from gfxbridge._khronos.calls import Calls
from gfxbridge._khronos.gl import GLSide
from gfxbridge._khronos.registry import Registry
from gfxbridge.khr import _edge
from khr.helpers import ON_CPU, READ_WRITE, Sharing, elsewhere, fails, pretend

WORDS = np.arange(64, dtype="u4")


@pytest.fixture
def bindings(monkeypatch):
    """Records what the GL side is asked to do with each device, and refuses the calls in `refused`."""

    class Log(list):
        refused = ()

    log = Log()

    def spy(verb):
        def call(side, device):
            if (verb, device.handle) in log.refused:
                raise gb.ContextError("Refused.")
            log.append((verb, device.handle))

        monkeypatch.setattr(GLSide, verb, call)

    gc.collect()
    for verb in ("match", "bind", "unbind"):
        spy(verb)
    return log


def calls(verbs, *devices):
    return [(verb, device.int_ptr) for device in devices for verb in verbs.split()]


def records():
    _edge.registry().sweep()
    return set(_edge.registry().records)


def test_the_device_list_is_checked(properties, device, api, monkeypatch):
    for devices, code in (([], -30), (None, -30), (device, -30), ([device.platform], -33), ([None], -33)):
        with fails(code):
            khr.create_context(properties, devices)
    monkeypatch.setattr(api, "info", pretend(api.info, {device.int_ptr: {cl.device_info.AVAILABLE: 0}}))
    with fails(-2):
        khr.create_context(properties, [device])


@ON_CPU
def test_a_repeated_device_counts_once(properties, device, bindings):
    context = khr.create_context(properties, [device, device])
    assert context.devices == [device]
    assert bindings == calls("match bind", device)


@ON_CPU
def test_a_context_can_be_made_by_device_type(properties, platform, objects):
    context = khr.create_context_from_type(properties, cl.device_type.ALL)
    assert context.devices == platform.get_devices()
    assert khr.create_from_gl_buffer(context, READ_WRITE, objects.buffer(WORDS).name).size == WORDS.nbytes
    with fails(-1):
        khr.create_context_from_type(properties, cl.device_type.ACCELERATOR)


@pytest.mark.needs("two devices")
def test_devices_are_unbound_in_reverse_when_the_context_ends(properties, platform, bindings):
    first, second = platform.get_devices()
    context = khr.create_context(properties, [first, second])
    assert bindings == calls("match bind", first, second)
    del context
    assert bindings[4:] == calls("unbind", second, first)


@pytest.mark.needs("two devices")
@pytest.mark.parametrize("verb", ["match", "bind"])
@pytest.mark.parametrize("position", [0, 1])
def test_a_refusal_stops_the_binding_and_undoes_exactly_what_succeeded(properties, platform, bindings, verb, position):
    devices, before = platform.get_devices(), records()
    bindings.refused = calls(verb, devices[position])
    with fails(-1000):
        khr.create_context(properties, devices)
    bound, matched = devices[:position], calls("match", devices[position]) * (verb == "bind")
    assert bindings == calls("match bind", *bound) + matched + calls("unbind", *bound)
    assert records() == before


@ON_CPU
def test_a_failed_creation_releases_the_drivers_context(properties, device, bindings, api, monkeypatch):
    made, released, create, release = [], [], api.clCreateContext, api.clReleaseContext
    monkeypatch.setattr(api, "clCreateContext", lambda *given: made.append(create(*given)) or made[-1])
    monkeypatch.setattr(api, "clReleaseContext", lambda handle: released.append(handle) or release(handle))
    bindings.refused = calls("bind", device)
    with fails(-1000):
        khr.create_context(properties, [device])
    assert len(made) == 1 and released[-1:] == made


def test_listing_devices_only_matches_and_leaves_no_trace(context, platform, bindings):
    with context.another() as fresh:
        before = records(), threading.active_count()
        properties = [(khr.CONTEXT_PLATFORM, platform), *khr.get_gl_sharing_context_properties()]
        first, *others = platform.get_devices()
        bindings.refused = calls("match", first)
        assert khr.get_gl_context_info(properties, khr.DEVICES_FOR_GL_CONTEXT) == others
        assert bindings == calls("match", *others)
        assert (records(), threading.active_count()) == before
        assert not any(fresh.gl.IsShader(name) for name in range(1, 9))


@pytest.mark.needs("two devices")
@pytest.mark.parametrize("position", [0, 1])
def test_the_current_device_is_the_one_that_gl_runs_on(properties, platform, monkeypatch, position):
    devices, address = platform.get_devices(), "0000:07:00.0"
    monkeypatch.setattr(gl_context, "identify", lambda *_: Adapter("GPU", pci=address))
    monkeypatch.setattr(Device, "_pci", lambda device: address if device.handle == devices[position].int_ptr else None)
    assert khr.get_gl_context_info(properties, khr.CURRENT_DEVICE_FOR_GL_CONTEXT) == devices[position]
    assert set(elsewhere(lambda: khr.get_gl_context_info(properties, khr.DEVICES_FOR_GL_CONTEXT))) == set(devices)


@pytest.mark.needs("two devices")
def test_every_device_of_the_context_gets_what_one_acquired(properties, platform, objects):
    sharing, source, picture = Sharing(properties, platform.get_devices()), objects.buffer(WORDS), objects.image()
    buffer, image = sharing.share(source), sharing.share(picture)
    first, sharing.queue = sharing.queue, cl.CommandQueue(sharing.context, platform.get_devices()[1])
    added = sharing.add(buffer, wait_for=[sharing.acquire(buffer, image, queue=first)])
    np.testing.assert_allclose(sharing.sample(image), picture.data / 255, atol=1e-6)
    sharing.release(buffer, image, wait_for=[added], queue=first)
    assert (source.read() == WORDS + 1).all()


def test_a_context_can_be_made_used_and_ended_where_gl_is_not_current(properties, device, objects):
    source, threads = objects.buffer(WORDS), threading.active_count()
    objects.gl.Finish()

    def work():
        sharing = Sharing(properties, [device])
        buffer = sharing.share(source)
        with sharing.holding(buffer):
            sharing.add(buffer)
        sharing.queue.finish()

    elsewhere(work)
    assert (source.read() == WORDS + 1).all()
    khr.create_context(None, [device])
    assert threading.active_count() == threads


@pytest.mark.parametrize("order", ["cqm", *(pytest.param(each, marks=ON_CPU) for each in ("cmq", "mcq", "qmc"))])
def test_nothing_is_left_whatever_the_order_of_ending(properties, device, objects, order):
    before = records()
    parts = {"c": khr.create_context(properties, [device])}
    parts["q"] = cl.CommandQueue(parts["c"])
    parts["m"] = khr.create_from_gl_buffer(parts["c"], READ_WRITE, objects.buffer(WORDS).name)
    khr.enqueue_acquire_gl_objects(parts["q"], [parts["m"]])
    khr.enqueue_release_gl_objects(parts["q"], [parts["m"]])
    parts["q"].finish()
    for name in order:
        del parts[name]
    assert records() <= before


@ON_CPU
def test_a_context_that_only_its_queue_remembers_still_shares(properties, device, objects):
    queue = cl.CommandQueue(khr.create_context(properties, [device]))
    buffer = khr.create_from_gl_buffer(queue.context, READ_WRITE, objects.buffer(WORDS).name)
    khr.enqueue_acquire_gl_objects(queue, [buffer])
    seen = np.empty_like(WORDS)
    cl.enqueue_copy(queue, seen, buffer)
    khr.enqueue_release_gl_objects(queue, [buffer])
    assert (seen == WORDS).all()


def test_an_object_that_is_collected_in_the_middle_of_a_call_ends_after_it(sharing, objects, api, monkeypatch):
    kept, cycle = sharing.share(objects.buffer(WORDS)), [sharing.share(objects.buffer(WORDS))]
    handle, marker = cycle[0].int_ptr, api.clEnqueueMarkerWithWaitList
    monkeypatch.setattr(api, "clEnqueueMarkerWithWaitList", lambda *given: cycle.clear() or marker(*given))
    with sharing.holding(kept):
        assert not cycle and handle not in _edge.registry().records


@pytest.mark.needs("cpu")
@pytest.mark.parametrize("refuses", [None, "context"])
def test_a_driver_that_shares_is_passed_through_unless_it_refuses(properties, device, objects, monkeypatch, refuses):
    driver, source = SharesWithGL(objects.gl, refuses=refuses), objects.buffer(WORDS)
    monkeypatch.setattr(_edge, "_registry", Registry(Calls(driver._resolve)))
    sharing = Sharing(properties, [device])
    buffer = sharing.share(source)
    with sharing.holding(buffer):
        sharing.add(buffer)
    assert (source.read() == WORDS + 1).all()
    assert (driver.acquires, sharing.context.int_ptr in _edge.registry().records) == (int(not refuses), bool(refuses))
    del buffer, sharing


@pytest.mark.needs("glx")
def test_objects_end_cleanly_after_their_x_display_was_closed():
    program = """if True:
        import threading, glfw, moderngl, pyopencl as cl
        from gfxbridge import khr
        glfw.init()
        glfw.make_context_current(glfw.create_window(32, 32, "", None, None))
        context = khr.create_context_from_type(khr.get_gl_sharing_context_properties())
        queue, source = cl.CommandQueue(context), moderngl.create_context().buffer(reserve=64)
        buffer = khr.create_from_gl_buffer(context, 1, source.glo)
        thread = threading.Thread(target=khr.enqueue_acquire_gl_objects, args=(queue, [buffer]))
        thread.start(), thread.join(), glfw.terminate()
        del thread, buffer, queue, context
    """
    result = python("-c", program, display=os.environ["DISPLAY"])
    assert (result.returncode, result.stderr) == (0, "")


_LEFT_OPEN = """
import sys, moderngl, pyopencl as cl
from gfxbridge import khr
gl = moderngl.create_context(standalone=True, backend="egl")
context = khr.create_context_from_type(khr.get_gl_sharing_context_properties())
queue, source = cl.CommandQueue(context), gl.buffer(reserve=64)
held, waiting = (khr.create_from_gl_buffer(context, 1, each.glo) for each in (source, gl.buffer(reserve=64)))
khr.enqueue_acquire_gl_objects(queue, [held])
never = cl.UserEvent(context)
khr.enqueue_acquire_gl_objects(queue, [waiting], [never])
sys.exit(7)
"""


@pytest.mark.needs("cpu", "egl")
def test_a_program_that_leaves_everything_open_exits_with_its_own_status():
    result = python("-c", _LEFT_OPEN)
    assert (result.returncode, result.stderr) == (7, "")
