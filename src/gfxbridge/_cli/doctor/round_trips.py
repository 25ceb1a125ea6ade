"""Proving a route: graphics fills a resource, compute reads and rewrites it, and graphics reads it back."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxbridge._api.shared import Shared
from gfxbridge._cli.doctor.report import Trip
from gfxbridge._core.errors import InteropError

WIDTH, HEIGHT = 13, 7
COLOURS = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 4), np.uint8)
FLOATS = np.random.default_rng(1).random((HEIGHT, WIDTH, 4), np.float32)

# The shared resource, and the graphics API's own way to read it into an address.
Made = tuple[Shared, Callable[[int], None]]


class Specimen(NamedTuple):
    kind: str
    contents: NDArray[Any]
    make: Callable[[], Made]


def round_trip(specimen: Specimen, graphics: str) -> Trip:
    trip, contents = Trip(specimen.kind), specimen.contents
    try:
        shared, read_back = specimen.make()
        with shared:
            trip.route, trip.copies, trip.reason = shared.route.name, shared.route.copies, shared.route.reason
            seen, returned = shared.read(np.zeros_like(contents)), np.zeros_like(contents)
            # Reversing the rows makes the device run a kernel, and not only copy.
            shared.write(contents[::-1])
            read_back(returned.ctypes.data)
        if not np.array_equal(seen, contents):
            trip.error = f"Compute did not see what {graphics} wrote."
        elif not np.array_equal(returned, contents[::-1]):
            trip.error = f"{graphics} did not see what compute wrote."
    except InteropError as failure:
        trip.error = str(failure)
    return trip
