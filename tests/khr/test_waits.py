"""clEnqueueWaitForEvents, which only the layer offers."""

import threading

import numpy as np
import pyopencl as cl

from gfxbridge import khr
from gfxbridge._khronos import events
from gfxbridge.khr import _edge


def test_an_acquire_behind_a_wait_for_a_fence_takes_nothing_until_the_fence_passes(sharing, objects):
    # A fence's event is a user event of ours. This one stands for a fence in another, slower GL context.
    registry, fence = _edge.registry(), _edge.UserEvent(sharing.context)
    registry.note_event(fence.int_ptr, sharing.context.int_ptr, khr.COMMAND_GL_FENCE_SYNC_OBJECT)
    buffer, was_taken = sharing.share(objects.buffer(np.arange(4, dtype="u4"))), []
    record = registry.records[buffer.int_ptr]

    def pass_the_fence():
        was_taken.append(record.is_acquired)
        fence.set_status(cl.command_execution_status.COMPLETE)

    events.enqueue_wait(registry, record.context, sharing.queue.int_ptr, [fence.int_ptr])
    timer = threading.Timer(0.2, pass_the_fence)
    timer.start()
    sharing.acquire(buffer)
    timer.join()
    sharing.release(buffer)
    assert was_taken == [False]
