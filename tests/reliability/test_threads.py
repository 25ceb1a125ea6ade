"""Several threads at once."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from support import sides, standins
from support.formats import assert_same_bits
from support.objects import Objects

import gfxbridge as gb
from reliability import spy

THREADS, FRAMES = 4, 20
SIDES_ON_GPU = ("opencl-external", "cuda-native")
_patching = threading.Lock()


def in_threads(work, arguments):
    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(work, arguments))


@pytest.fixture
def connect(side_name, pytestconfig):
    def connect(context):
        compute, route = side_name.split("-")
        with _patching:
            return sides.SIDES[compute](standins.connect(side_name, context.gl, gpu=pytestconfig.option.gpu), route)

    return connect


def increment(side, shared):
    with shared.acquire() as view:
        side.put(view, side.get(view) + 1)


@pytest.mark.parametrize("one_share_group", [False, True])
def test_each_thread_has_its_own_context(connect, context, one_share_group):
    start = threading.Barrier(THREADS, timeout=100)

    def work(own):
        with own, closing(Objects(own)) as objects, (side := connect(own)).bridge:
            image, seed = objects.image("R32UI"), threading.get_native_id()
            start.wait()
            for frame in range(FRAMES):
                data = image.random(seed + frame)
                with side.share(image) as shared:
                    shared.write(data[::-1], flip=True)
                    increment(side, shared)
                image.assert_holds(data + 1)

    in_threads(work, [context.another(shared=one_share_group) for _ in range(THREADS)])


def test_threads_of_one_share_group_take_turns_with_a_texture(connect, context, objects):
    image, turn = objects.image("R32UI"), threading.Lock()
    objects.gl.Finish()

    def work(own):
        with own, (side := connect(own)).bridge:
            with turn:
                shared = side.share(image)
            for _ in range(FRAMES):
                with turn:
                    increment(side, shared)
                    # GL orders nothing between contexts.
                    own.gl.Finish()

    in_threads(work, [context.another(shared=True) for _ in range(THREADS)])
    image.assert_holds(image.data + THREADS * FRAMES)


def test_a_bridge_follows_its_context_from_thread_to_thread(side, context, objects):
    image, turn = objects.image("R32UI"), threading.Lock()
    shared = side.share(image)
    context.release()

    def work(_):
        for _ in range(FRAMES):
            with turn:
                context.make_current()
                increment(side, shared)
                context.release()

    in_threads(work, range(THREADS))
    context.make_current()
    image.assert_holds(image.data + THREADS * FRAMES)


@pytest.mark.parametrize("what", ["shared", "bridge"])
def test_closing_while_another_thread_hands_off(connect, context, objects, what):
    """Each frame either happens whole, or is refused."""
    image, expected = objects.image("R32UI"), 0
    for delay in range(0, 6, 2):
        side = connect(context)
        shared = side.share(image)
        closer = threading.Timer(delay / 500, shared.close if what == "shared" else side.bridge.close)
        closer.start()
        with pytest.raises(gb.OwnershipError, match="closed"):
            while True:
                increment(side, shared)
                expected += 1
        closer.join()
        side.bridge.close()
        image.assert_holds(image.data + expected)


@pytest.mark.parametrize("how", ["close", "collect"])
def test_a_finalizer_may_run_in_the_middle_of_a_hand_off(rig, objects, how):
    """The collector may run a `__del__` at any moment, on the thread that is inside gfxbridge."""
    image, victims = objects.image("R32UI"), []

    def finalize_one(call):
        with suppress(IndexError):
            victim = victims.pop()
            if how == "close":
                victim.close()
        return call.proceed()

    with rig.audit(), (side := rig.connect()).bridge:
        shared = side.share(image)
        # NVIDIA's driver gives a deleted buffer's name to the next one, and a first hand-off or read makes some.
        increment(side, shared)
        victims += [side.bridge.buffer(1, "u1", route=rig.route) for _ in range(30)]
        names, frames = [victim.name for victim in victims], 1
        with spy.also(finalize_one):
            while victims:
                increment(side, shared)
                frames += 1
        gc.collect()
        increment(side, shared)
        assert not any(map(objects.gl.IsBuffer, names))
        assert_same_bits(side.get(shared.read()), image.data + frames + 1)


def test_a_signal_handler_may_close_the_bridge(rig, objects):
    """The hand-off that it interrupts is completed first."""
    image = objects.image("R32UI")

    def close(call):
        if call.name == "glMemoryBarrier":
            side.bridge.close()
        return call.proceed()

    with rig.audit():
        side = rig.connect()
        shared = side.share(image)
        with spy.also(close):
            increment(side, shared)
    image.assert_holds(image.data + 1)
    with pytest.raises(gb.OwnershipError, match="bridge is closed"):
        shared.read()


def test_a_signal_handler_that_uses_the_bridge_is_refused(rig, objects):
    image, outcomes = objects.image("R32UI"), []

    def interject(call):
        if call.name == "glMemoryBarrier":
            with pytest.raises(gb.OwnershipError, match="in the middle of another"):
                other.acquire().__enter__()
            outcomes.append(call)
        return call.proceed()

    with rig.audit(), (side := rig.connect()).bridge:
        shared, other = side.share(image), side.buffer(4, "u1")
        with spy.also(interject):
            increment(side, shared)
    assert outcomes
    image.assert_holds(image.data + 1)
