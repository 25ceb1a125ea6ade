"""The resources on which `doctor` tries each route."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Odd sizes show up padded rows.
WIDTH, HEIGHT = 13, 7
COLOURS = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 4), np.uint8)
FLOATS = np.random.default_rng(1).random((HEIGHT, WIDTH, 4), np.float32)

# A `Shared`, and the graphics API's own way to read it into an address.
Made = tuple[Any, Callable[[int], object]]


class TrialResource(NamedTuple):
    """A resource that graphics fills with `contents`, for `doctor` to send to compute and back."""

    kind: str
    contents: NDArray[Any]
    make: Callable[[], Made]
