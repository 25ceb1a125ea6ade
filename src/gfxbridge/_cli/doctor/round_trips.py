"""Proving a route: graphics fills a resource, compute reads and rewrites it, and graphics reads it back."""

import numpy as np

from gfxbridge._cli.doctor.report import Trip
from gfxbridge._core.errors import InteropError
from gfxbridge._graphics.trial_resources import TrialResource


def round_trip(trial: TrialResource, graphics: str) -> Trip:
    trip, contents = Trip(trial.kind), trial.contents
    try:
        shared, read_back = trial.make()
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
