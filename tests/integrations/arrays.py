import numpy as np
import pytest

# Values for the `bridge` fixture, in a test that needs no display.
ON_ANY_MACHINE = [
    "cpu",
    "opencl",
    *(pytest.param(api, marks=pytest.mark.gpu, id=f"{api} on a GPU") for api in ("opencl", "cuda")),
]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def contents(shared):
    return shared.read(np.empty(shared.shape, shared.dtype))


def as_grid(images, columns):
    """(N, H, W, 3) row by row, with two black pixels between neighbours."""
    cells = np.pad(images, ((0, -len(images) % columns), (0, 2), (0, 2), (0, 0)))
    return np.vstack([np.hstack(cells[n : n + columns]) for n in range(0, len(cells), columns)])[:-2, :-2]
