"""A small round trip by which a driver's sharing earns trust."""

import ctypes
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from gfxbridge._core.compute import Compute, Memory
from gfxbridge._core.errors import RouteError
from gfxbridge._core.graphics import Graphics, Resource
from gfxbridge._routes.base import Handoff

SAMPLE_BYTES = 252


def _pattern(nbytes: int, seed: int) -> bytes:
    # Whatever their type, these bytes make ordinary numbers, which no copy has a reason to alter.
    return np.random.default_rng(seed).integers(8, 60, nbytes, np.uint8).tobytes()


def round_trip(
    graphics: Graphics, compute: Compute[Any], sample: Resource, memory: Memory[Any], handoff: Handoff
) -> None:
    """Raise `RouteError` unless bytes cross unchanged between `sample` and `memory`, in both directions."""
    queue, whole = compute.queue, sample.description.whole
    outward, homeward = _pattern(whole.nbytes, 1), _pattern(whole.nbytes, 2)
    with ExitStack() as owned:
        host = owned.enter_context(closing(compute.host_block(whole.nbytes))).address
        ctypes.memmove(host, outward, whole.nbytes)
        sample.write(host, whole)
        ctypes.memset(host, 0, whole.nbytes)

        handoff.acquire(queue, True)
        try:
            # CUDA tells an image's layout only once it has been acquired.
            mirror = compute.mirror(memory, sample.description, "rw") if memory.is_image else None
            linear = owned.enter_context(closing(mirror)).memory if mirror else memory
            if mirror:
                mirror.fill(queue)
            linear.download(queue, host, whole)
            queue.finish()
            arrived = ctypes.string_at(host, whole.nbytes)
            ctypes.memmove(host, homeward, whole.nbytes)
            linear.upload(queue, host, whole)
            if mirror:
                mirror.drain(queue)
        finally:
            handoff.release(queue, [True])
            queue.finish()

        graphics.finish()
        ctypes.memset(host, 0, whole.nbytes)
        sample.read(host, whole)
        returned = ctypes.string_at(host, whole.nbytes)
    if (arrived, returned) != (outward, homeward):
        direction = "to compute" if arrived != outward else "back to graphics"
        raise RouteError(f"the driver failed a trial round trip: the bytes changed on the way {direction}")
