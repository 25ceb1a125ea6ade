import numpy as np


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def contents(shared):
    return shared.read(np.empty(shared.shape, shared.dtype))
