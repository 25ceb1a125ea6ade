"""Acquire and release: their order, their events, their threads and their refusals."""

import threading

import numpy as np
import pyopencl as cl
import pytest
from support.desktop import eventually
from support.objects import Objects
from support.sides import copy_image
from support.slow import draw_slowly

from gfxbridge import khr
from gfxbridge._khronos import waiting
from gfxbridge.khr import _edge
from khr.helpers import ON_CPU, READ_WRITE, Sharing, elsewhere, fails, fence

WORDS = np.arange(64, dtype="u4")
SLOW = 300_000
COMPLETE, SUBMITTED = 0, 2
OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


@pytest.fixture
def source(objects):
    return objects.buffer(WORDS)


@pytest.fixture
def drawn(objects, pytestconfig):
    """An image, and a function that starts filling it slowly."""
    image = objects.image("R32UI", extents=(128, 128))
    return image, lambda value: draw_slowly(objects, image, value, gpu=pytestconfig.option.gpu)


def pixels(sharing, image):
    seen = np.empty((image.height, image.width, 1), "u4")
    copy_image(sharing.queue, image, seen, inward=False)
    return seen


def failure_of(event):
    return eventually(lambda: min(0, khr.get_event_info(event, cl.event_info.COMMAND_EXECUTION_STATUS)), seconds=20)


def test_earlier_gl_work_is_seen_with_no_finish(routed, drawn):
    source, draw = drawn
    image = routed.share(source)
    for value in (5, 6):
        draw(value)
        with routed.holding(image):
            assert (pixels(routed, image) == value).all()


@pytest.mark.parametrize("value", [False, True])
def test_user_sync_is_accepted_and_both_sides_stay_ordered(properties, device, source, value):
    sharing = Sharing([*properties, (khr.CONTEXT_INTEROP_USER_SYNC, value)], [device])
    buffer = sharing.share(source)
    with sharing.holding(buffer):
        sharing.add(buffer, turns=SLOW)
    assert np.array_equal(source.read(), WORDS + 1)
    assert (khr.CONTEXT_INTEROP_USER_SYNC, value) in khr.get_context_info(sharing.context, cl.context_info.PROPERTIES)


@pytest.mark.parametrize("bits", [0, OUT_OF_ORDER])
def test_later_gl_work_sees_a_slow_kernel_with_no_finish(routed, source, bits):
    buffer, queue = routed.share(source), cl.CommandQueue(routed.context, properties=bits)
    for frame in (1, 2, 3):
        acquired = routed.acquire(buffer, queue=queue)
        routed.release(buffer, queue=queue, wait_for=[routed.add(buffer, turns=SLOW, queue=queue, wait_for=[acquired])])
        assert (source.read() == WORDS + frame).all()


@pytest.mark.parametrize("like_the_layer", [False, True])
def test_another_gl_context_sees_the_result_once_the_event_is_complete(
    routed, context, source, monkeypatch, like_the_layer
):
    if like_the_layer:  # It sees every user event, so its releases can wait on the GPU.
        monkeypatch.setattr(_edge.registry(), "find_user_events", None)
    buffer, sibling = routed.share(source), context.another(shared=True)
    routed.acquire(buffer)
    routed.add(buffer, turns=SLOW)
    routed.release(buffer).wait()
    with sibling:
        assert (source.read() == WORDS + 1).all()
        with routed.holding(buffer):
            routed.add(buffer)
        assert (source.read() == WORDS + 2).all()


def test_ownership_belongs_to_the_context_not_the_queue(routed, source):
    buffer, other = routed.share(source), cl.CommandQueue(routed.context)
    added = routed.add(buffer, turns=SLOW, queue=other, wait_for=[routed.acquire(buffer)])
    other.flush()
    routed.release(buffer, wait_for=[added])
    assert (source.read() == WORDS + 1).all()


def test_events_are_real(sharing, source):
    queue = cl.CommandQueue(sharing.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    buffer, called = sharing.share(source), threading.Event()
    events = sharing.acquire(buffer, queue=queue), sharing.release(buffer, queue=queue)
    events[1].set_callback(COMPLETE, lambda status: called.set())
    cl.wait_for_events(events)
    assert [khr.get_event_info(event, cl.event_info.COMMAND_TYPE) for event in events] == [0x11FF, 0x1200]
    for event in events:
        assert khr.get_event_info(event, cl.event_info.COMMAND_EXECUTION_STATUS) == COMPLETE
        assert (event.command_queue, event.context) == (queue, sharing.context)
    assert events[1].profile.end >= events[0].profile.end and called.wait(60)


def test_ignored_events_do_not_pile_up(sharing, source):
    buffer, before = sharing.share(source), len(_edge.registry().records)
    for _ in range(300):
        sharing.acquire(buffer)
        sharing.release(buffer)
    assert len(_edge.registry().records) < 2 * before + 50


def test_calls_that_wait_for_a_user_event_return_at_once_and_move_nothing_early(routed, source, objects):
    buffer, gate = routed.share(source), cl.UserEvent(routed.context)
    events = [routed.acquire(buffer, wait_for=[gate]), routed.add(buffer), routed.release(buffer)]
    events += [routed.acquire(buffer), routed.add(buffer), routed.release(buffer)]
    routed.queue.flush()
    assert all(event.command_execution_status > COMPLETE for event in events)
    source.fill(WORDS * 2)
    objects.gl.Finish()
    gate.set_status(COMPLETE)
    events[-1].wait()
    assert (source.read() == WORDS * 2 + 2).all()


def test_setting_the_user_event_finishes_the_release_before_gl_goes_on(routed, source):
    buffer, gate = routed.share(source), khr.create_user_event(routed.context)
    routed.acquire(buffer)
    routed.add(buffer, turns=SLOW)
    released = routed.release(buffer, wait_for=[gate])
    assert released.command_execution_status > COMPLETE
    khr.set_user_event_status(gate, COMPLETE)
    assert (source.read() == WORDS + 1).all()


@pytest.mark.parametrize("make", [cl.UserEvent, khr.create_user_event], ids=["unseen", "seen"])
def test_a_release_behind_a_kernel_that_waits_for_a_user_event_returns(routed, source, monkeypatch, caplog, make):
    monkeypatch.setattr(waiting, "GRACE_SECONDS", 0.02)
    buffer, gate = routed.share(source), make(routed.context)
    routed.acquire(buffer)
    routed.add(buffer, wait_for=[gate])
    released = routed.release(buffer)
    assert released.command_execution_status > COMPLETE and "still waiting" in caplog.text
    gate.set_status(COMPLETE)
    released.wait()
    assert (source.read() == WORDS + 1).all()


def test_a_call_that_blocks_with_the_gil_held_does_not_starve_the_acquire(sharing, drawn):
    source, _ = drawn
    image, gate = sharing.share(source), cl.UserEvent(sharing.context)
    sharing.acquire(image, wait_for=[gate])
    gate.set_status(COMPLETE)
    assert (pixels(sharing, image) == source.data).all()
    sharing.release(image)


def test_an_object_dropped_while_its_acquire_waits_still_goes_back(sharing, source):
    buffer, gate = sharing.share(source), cl.UserEvent(sharing.context)
    handle = buffer.int_ptr
    sharing.acquire(buffer, wait_for=[gate])
    sharing.add(buffer)
    del buffer
    gate.set_status(COMPLETE)
    assert eventually(lambda: handle not in _edge.registry().records, seconds=30)
    assert (source.read() == WORDS + 1).all()


def test_a_kernel_that_outlasts_the_grace_is_still_waited_for(routed, source, monkeypatch):
    monkeypatch.setattr(waiting, "GRACE_SECONDS", 1e-4)
    buffer = routed.share(source)
    with routed.holding(buffer):
        routed.add(buffer, turns=SLOW)
    assert (source.read() == WORDS + 1).all()


def test_one_blocked_queue_does_not_hold_up_another(sharing, objects):
    sources, other = [objects.buffer(WORDS) for _ in range(2)], cl.CommandQueue(sharing.context)
    (blocked, free), gate = map(sharing.share, sources), cl.UserEvent(sharing.context)
    objects.gl.Finish()
    sharing.acquire(blocked, wait_for=[gate])
    elsewhere(lambda: (sharing.acquire(free, queue=other), sharing.release(free, queue=other).wait()))
    gate.set_status(COMPLETE)
    assert sharing.release(blocked).wait() is None


@pytest.mark.parametrize("target", ["2d", "renderbuffer", "3d"])
def test_a_thread_with_no_gl_context_can_do_everything(routed, objects, source, target):
    picture = objects.image(target=target)
    objects.gl.Finish()

    def work():
        buffer, image, seen = routed.share(source), routed.share(picture), np.empty_like(picture.data)
        with routed.holding(buffer, image):
            routed.add(buffer)
            copy_image(routed.queue, image, seen, inward=False)
            copy_image(routed.queue, image, ~seen, inward=True)
        routed.queue.finish()

    elsewhere(work)
    assert (source.read() == WORDS + 1).all()
    picture.assert_holds(~picture.data)


def test_an_unrelated_gl_context_is_not_mistaken_for_the_shared_one(sharing, context, objects, source):
    buffer = sharing.share(source)
    objects.gl.Finish()
    with context.another() as unrelated:
        namesake = next(
            each for each in iter(lambda: Objects(unrelated).buffer(WORDS), None) if each.name >= source.name
        )
        with sharing.holding(buffer):
            sharing.add(buffer)
        sharing.queue.finish()
        assert (namesake.read() == WORDS).all()
    context.make_current()
    assert (source.read() == WORDS + 1).all()


def test_threads_share_one_context(sharing, objects):
    sources = [objects.buffer(WORDS) for _ in range(4)]
    objects.gl.Finish()

    def work(source):
        buffer, queue, seen = sharing.share(source), cl.CommandQueue(sharing.context), np.empty_like(WORDS)
        for _ in range(15):
            sharing.acquire(buffer, queue=queue)
            cl.enqueue_copy(queue, seen, buffer)
            cl.enqueue_copy(queue, buffer, seen + 1)
            sharing.release(buffer, queue=queue)
        queue.finish()

    threads = [threading.Thread(target=work, args=[source]) for source in sources[1:]]
    for thread in threads:
        thread.start()
    work(sources[0])
    for thread in threads:
        thread.join()
    assert all((source.read() == WORDS + 15).all() for source in sources)


def test_a_gl_fence_orders_an_acquire_on_another_thread_and_outlives_its_sync(routed, objects, drawn):
    source, draw = drawn
    image = routed.share(source)
    draw(9)
    sync = fence(objects.gl)
    event = khr.create_event_from_gl_sync(routed.context, sync)
    objects.gl.DeleteSync(sync)
    assert khr.get_event_info(event, cl.event_info.COMMAND_TYPE) == 0x200D
    assert event.command_queue is None and event.command_execution_status in (SUBMITTED, COMPLETE)

    def work():
        routed.acquire(image, wait_for=[event])
        seen = pixels(routed, image)
        routed.release(image).wait()
        return seen

    assert (elsewhere(work) == 9).all()
    assert event.command_execution_status == COMPLETE


def test_a_fence_event_is_refused_where_it_does_not_belong(sharing, plain, objects, source):
    sync, buffer = fence(objects.gl), sharing.share(source)
    event = elsewhere(lambda: khr.create_event_from_gl_sync(sharing.context, sync))
    event.wait()
    with sharing.holding(buffer), fails(-58):
        sharing.release(buffer, wait_for=[event])
    with fails(-58):
        khr.set_user_event_status(event, COMPLETE)
    with fails(-34):
        khr.create_event_from_gl_sync(plain, sync)
    objects.gl.DeleteSync(sync)
    for stale in (None, sync, "sync"):
        with fails(-60):
            khr.create_event_from_gl_sync(sharing.context, stale)


@ON_CPU
@pytest.mark.parametrize("enqueue", [khr.enqueue_acquire_gl_objects, khr.enqueue_release_gl_objects])
def test_arguments_are_checked(sharing, properties, device, plain, source, enqueue):
    buffer, queue, stranger = sharing.share(source), sharing.queue, Sharing(properties, [device])
    for arguments, code in (
        ((None, [buffer]), -36),
        ((queue, [None]), -38),
        ((queue, [cl.Buffer(sharing.context, READ_WRITE, 4)]), -60),
        ((queue, buffer), -30),
        ((queue, [buffer], [buffer]), -57),
        ((queue, [buffer], [cl.enqueue_marker(stranger.queue)]), -34),
        ((queue, [stranger.share(source)]), -34),
        ((cl.CommandQueue(plain), [buffer]), -34),
    ):
        with fails(code):
            enqueue(*arguments)
    for nothing in ([], None):
        enqueue(queue, nothing).wait()


def test_ownership_is_checked_for_the_whole_batch_before_any_of_it_changes(sharing, objects):
    held, free = (sharing.share(objects.buffer(WORDS)) for _ in range(2))
    with sharing.holding(held):
        for call, batch, fault in (
            (sharing.acquire, (free, held), "already acquired"),
            (sharing.acquire, (free, free), "already acquired"),
            (sharing.release, (held, free), "not acquired"),
        ):
            with fails(-59, fault):
                call(*batch)
    with sharing.holding(free, held):
        pass


def test_a_resized_or_deleted_object_is_an_error_not_stale_data(routed, objects, source):
    picture = objects.image()
    buffer, image = routed.share(source), routed.share(picture)
    picture.define((3, 3))
    source.delete()
    for memory in (buffer, image):
        with fails(-60):
            routed.acquire(memory)


def test_a_failure_after_the_call_returned_shows_in_the_event(properties, device, objects, source, caplog):
    sharing = Sharing(properties, [device])
    buffer = sharing.share(source)
    source.delete()
    objects.gl.Finish()
    event = elsewhere(lambda: sharing.acquire(buffer))
    assert failure_of(event) == -60 and "acquire failed" in caplog.text


def test_a_failed_user_event_fails_the_acquire_and_gl_keeps_the_object(properties, device, source):
    sharing = Sharing(properties, [device])
    buffer, gate = sharing.share(source), cl.UserEvent(sharing.context)
    event = sharing.acquire(buffer, wait_for=[gate])
    gate.set_status(-1)
    assert failure_of(event) == -14
    assert (source.read() == WORDS).all()


def test_an_object_dropped_while_acquired_goes_back_with_the_kernels_work(routed, source):
    buffer = routed.share(source)
    routed.acquire(buffer)
    routed.add(buffer, turns=SLOW)
    del buffer
    assert (source.read() == WORDS + 1).all()


@pytest.mark.parametrize("how", ["here", "elsewhere", "behind a user event"])
def test_a_release_with_a_wait_list_still_follows_the_rest_of_an_out_of_order_queue(routed, objects, source, how):
    buffer, queue = routed.share(source), cl.CommandQueue(routed.context, properties=OUT_OF_ORDER)
    waits = [routed.acquire(buffer, queue=queue)]
    routed.add(buffer, turns=20 * SLOW, queue=queue, wait_for=waits)
    if how == "here":
        routed.release(buffer, queue=queue, wait_for=waits)
    elif how == "elsewhere":
        elsewhere(lambda: routed.release(buffer, queue=queue, wait_for=waits).wait())
    else:
        gate = cl.UserEvent(routed.context)
        routed.release(buffer, queue=queue, wait_for=[gate])
        gate.set_status(COMPLETE)
    assert (source.read() == WORDS + 1).all()


@pytest.mark.needs("intel")  # PoCL's markers wait for every earlier command.
@pytest.mark.parametrize("make", [cl.UserEvent, khr.create_user_event], ids=["unseen", "seen"])
def test_a_release_with_a_wait_list_overtakes_what_a_user_event_holds_up(sharing, source, make):
    buffer, queue = sharing.share(source), cl.CommandQueue(sharing.context, properties=OUT_OF_ORDER)
    gate, other = make(sharing.context), cl.Buffer(sharing.context, READ_WRITE, 4)
    added = sharing.add(buffer, queue=queue, wait_for=[sharing.acquire(buffer, queue=queue)])
    sharing.add(other, queue=queue, wait_for=[gate])
    try:
        sharing.release(buffer, queue=queue, wait_for=[added])
        assert (source.read() == WORDS + 1).all()
    finally:
        gate.set_status(COMPLETE)
        queue.finish()


def test_an_acquire_does_not_overtake_an_earlier_one_of_other_objects(routed, objects, source):
    picture, gate = objects.image(), cl.UserEvent(routed.context)
    buffer, image = routed.share(source), routed.share(picture)
    routed.acquire(buffer, wait_for=[gate])
    routed.acquire(image)
    picture.fill(fresh := picture.random(1))
    objects.gl.Finish()
    gate.set_status(COMPLETE)
    seen = np.empty_like(fresh)
    copy_image(routed.queue, image, seen, inward=False)
    routed.release(buffer, image)
    assert (seen == fresh).all()


def test_a_releases_event_is_complete_before_gl_goes_on(routed, source):
    buffer = routed.share(source)
    for _ in range(20):
        routed.acquire(buffer)
        assert routed.release(buffer).command_execution_status == COMPLETE
