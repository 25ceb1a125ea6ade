"""A small round trip by which a driver's sharing earns trust."""

import ctypes
from contextlib import closing, suppress

import numpy as np

from gfxbridge._core.errors import InteropError, RouteError
from gfxbridge._routes.base import Link

SAMPLE_BYTES = 252


def _pattern(nbytes: int, seed: int) -> bytes:
    # Whatever their type, these bytes make ordinary numbers, which no copy has a reason to alter.
    return np.random.default_rng(seed).integers(8, 60, nbytes, np.uint8).tobytes()


def round_trip(link: Link) -> None:
    """Raise `RouteError` unless bytes cross unchanged between the link's two sides, in both directions.

    The link is freed, and its resource left open.
    """
    try:
        _round_trip(link)
    finally:
        link.free()


def _round_trip(link: Link) -> None:
    graphics, compute, sample, handoff = (
        link.route.graphics,
        link.route.compute,
        link.resource,
        link.route.handoff([link]),
    )
    queue, whole = compute.queue, sample.description.whole
    outward, homeward = _pattern(whole.nbytes, 1), _pattern(whole.nbytes, 2)
    with closing(compute.host_block(whole.nbytes)) as block:
        host = block.address
        ctypes.memmove(host, outward, whole.nbytes)
        sample.write(host, whole)
        ctypes.memset(host, 0, whole.nbytes)

        try:
            handoff.acquire(queue, True, False)
            # A driver may tell an image's layout only once it has been acquired.
            copy, linear = link.image_copy(image=False), link.memory_as(image=False)
            if copy:
                copy.load(queue)
            linear.download(queue, host, whole)
            queue.finish()
            arrived = ctypes.string_at(host, whole.nbytes)
            ctypes.memmove(host, homeward, whole.nbytes)
            linear.upload(queue, host, whole)
            if copy:
                copy.store(queue)
            handoff.release(queue, (True,))
        except BaseException:
            with suppress(InteropError):
                handoff.recover(queue)
            raise
        finally:
            queue.finish()

        graphics.finish()
        ctypes.memset(host, 0, whole.nbytes)
        sample.read(host, whole)
        returned = ctypes.string_at(host, whole.nbytes)
    if (arrived, returned) != (outward, homeward):
        direction = "to compute" if arrived != outward else "back to graphics"
        raise RouteError(f"the driver failed a trial round trip: the bytes changed on the way {direction}")
