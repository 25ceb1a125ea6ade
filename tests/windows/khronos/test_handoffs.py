"""Acquire and release, which follow the same rules in all three extensions."""

import gc
import threading
from contextlib import nullcontext

import pyopencl as cl
import pytest
from khr.helpers import elsewhere, fails

from gfxbridge import khr
from gfxbridge.khr import _edge
from windows import direct3d as d3d
from windows.cases import on
from windows.direct3d import same
from windows.khronos.helpers import READ_WRITE, USER_SYNC, Sharing

COMPLETE = 0
on_each = on("d3d9", "d3d10", "d3d11")


def is_pending(event):
    return event.command_execution_status > COMPLETE


@on_each
def test_events_have_the_extensions_command_types(device, sharing):
    image = sharing.share(device.texture())
    events = sharing.acquire(image), sharing.release(image), sharing.acquire(), sharing.release()
    first = sharing.names.acquire_command
    assert [khr.get_event_info(each, cl.event_info.COMMAND_TYPE) for each in events] == [first, first + 1] * 2


@on_each
def test_a_batch_with_one_object_on_the_wrong_side_changes_nothing(device, sharing):
    names, held, free = sharing.names, sharing.share(device.texture()), sharing.share(device.texture())
    with sharing.holding(held):
        for batch in (free, held), (free, free):
            with fails(names.already_acquired):
                sharing.acquire(*batch)
        with fails(names.not_acquired):
            sharing.release(held, free)
    with fails(names.not_acquired):
        sharing.release(held)


@on_each
def test_foreign_objects_and_queues(device, connect):
    sharing, other = connect(), connect()
    image, plain = sharing.share(device.texture()), cl.Context(sharing.context.devices)
    with fails(-38):
        sharing.acquire(image, cl.Buffer(sharing.context, READ_WRITE, 4))
    with fails(-34):
        other.acquire(image)
    with fails(-34):
        khr.enqueue_acquire_gl_objects(sharing.queue, [image])
    with fails(-57):
        sharing.acquire(image, wait_for=[image])
    for other.queue, code in (cl.CommandQueue(plain), -34), (None, -36):
        with fails(code):
            other.acquire(image)
    with fails(sharing.names.not_acquired):
        sharing.release(image)


@on_each
def test_each_side_sees_the_others_work_with_no_finish(device, sharing):
    is_media = isinstance(device, d3d.Direct3D9)
    target = device.render_target() if is_media else device.texture(bind=d3d.RENDER_TARGET)
    image = sharing.share(target)
    device.clear(target, 0.2, 0.2, 0.2, 0.2)
    with sharing.holding(image):
        assert set(sharing.get(image, target.data).flat) == {51}
        sharing.whiten(image)
    assert target.read().min() == 255


@on_each
def test_every_queue_and_thread_of_the_context_has_what_one_acquired(device, sharing):
    texture = device.texture()
    image = sharing.share(texture)
    sharing.acquire(image).wait()
    sharing.queue = cl.CommandQueue(sharing.context)
    assert same(sharing.get(image, texture.data), texture.data)
    elsewhere(lambda: (sharing.whiten(image), sharing.release(image)))
    assert texture.read().min() == 255


@on_each
@pytest.mark.parametrize("user_sync", [False, True])
def test_commands_behind_a_user_event_return_at_once(device, connect, user_sync):
    sharing, texture = connect((USER_SYNC, user_sync)), device.texture()
    image, gate = sharing.share(texture), khr.create_user_event(sharing.context)
    acquired, _, released = sharing.acquire(image, wait_for=[gate]), sharing.whiten(image), sharing.release(image)
    assert is_pending(acquired)
    assert is_pending(released)
    assert same(texture.read(), texture.data)
    khr.set_user_event_status(gate, COMPLETE)
    if user_sync:
        released.wait()
    assert texture.read().min() == 255


@on_each
def test_an_object_dropped_while_acquired_is_handed_back(device, sharing):
    texture = device.texture()
    image = sharing.share(texture)
    sharing.acquire(image)
    sharing.whiten(image)
    image.release()
    assert texture.read().min() == 255
    assert d3d.references(texture.pointer) == 1


@on("d3d11")
def test_a_removed_device_is_an_error_and_changes_no_owner(device, connect):
    removed = []

    def reason(original, this):
        return 0x887A0005 - (1 << 32) if removed else original(this)

    with d3d.replaced_method(device.pointer, device.slots["GetDeviceRemovedReason"], 0, reason):
        sharing, texture = connect(), device.texture()
        image = sharing.share(texture)
        removed.append(True)
        with fails(-5, "was removed"):
            sharing.acquire(image)
    sharing.assert_round_trip(texture, memory=image)


@pytest.fixture(params=["d3d9", "d3d11"])
def single_threaded(request):
    """Wine forgets Direct3D 11's creation flags, so GetCreationFlags is made to give SINGLETHREADED."""
    device = d3d.Direct3D9(0) if request.param == "d3d9" else d3d.Direct3D11(1)
    with d3d.replaced_method(device.pointer, 38, 0, lambda *_: 1) if request.param == "d3d11" else nullcontext():
        yield device
    gc.collect(1)
    device.close()


@pytest.mark.parametrize(("user_sync", "status"), [(True, COMPLETE), (False, -5)])
def test_a_device_made_for_one_thread_is_called_only_on_the_callers(single_threaded, user_sync, status):
    sharing, texture = Sharing(single_threaded, (USER_SYNC, user_sync)), single_threaded.texture()
    threads = threading.active_count()
    image, gate = sharing.share(texture), khr.create_user_event(sharing.context)
    assert is_pending(sharing.acquire(image, wait_for=[gate]))
    written = sharing.whiten(image, [gate])
    setter = threading.Timer(0.05, gate.set_status, [status])
    setter.start()
    sharing.release(image, wait_for=[written])
    setter.join()
    assert threading.active_count() == threads
    assert same(texture.read(), texture.data) if status else texture.read().min() == 255
    with fails(sharing.names.not_acquired):
        sharing.release(image)
    image.release()


def test_a_blocking_release_has_a_deadline_and_can_be_tried_again(single_threaded):
    sharing, texture = Sharing(single_threaded), single_threaded.texture()
    image, gate = sharing.share(texture), khr.create_user_event(sharing.context)
    connection = _edge.registry().records[sharing.context.int_ptr].connection
    sharing.acquire(image)
    sharing.whiten(image, [gate])
    usual, connection.timeout = connection.timeout, 0.05
    with fails(-5, "did not finish"):
        sharing.release(image)
    connection.timeout = usual
    gate.set_status(COMPLETE)
    sharing.release(image)
    assert texture.read().min() == 255
    image.release()
