"""The scenes' kernels in NumPy, for a machine where OpenCL cannot run them. Each follows its OpenCL twin."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]  # float32, which NumPy's stubs lose track of

# Work goes in pieces that stay in the cache, which also bounds the memory that a large picture takes.
_PARTICLES_AT_ONCE, _TILE = 16384, 128
_BROAD_PHASES, _FINE_PHASES = np.array([[[0.1], [0.4], [0.7]], [[0.6], [0.2], [0.9]]], np.float32)


def drift(particles: Floats, time: float, step: float) -> None:
    for start in range(0, len(particles), _PARTICLES_AT_ONCE):
        piece = particles[start : start + _PARTICLES_AT_ONCE]
        p, age = piece[:, :3].T.copy(), piece[:, 3] + np.float32(step)
        age -= age >= 1
        born = np.flatnonzero((age >= 0) & (age < step))
        angle = 2 * np.pi * (start + born) / len(particles)
        p[:, born] = 0.62 * np.cos(angle), 0.62 * np.sin(angle), np.zeros_like(angle)
        steps = np.full_like(age, step)
        steps[born] = age[born]
        piece[:, :3], piece[:, 3] = (p + steps * _flow(p, time - steps / 2)).T, age


def _flow(p: Floats, time: Floats) -> Floats:
    broad = _wave(p[[1, 2, 0]] * 0.55 + _BROAD_PHASES + time * 0.35)
    fine = _wave(p[[2, 0, 1]] * 1.25 + _FINE_PHASES - time * 0.6)
    velocity = 0.95 * broad + 0.62 * fine
    velocity[0] += p[0] * 0.8
    return velocity


def _wave(turns: Floats) -> Floats:
    t: Floats = turns - np.floor(turns) - 0.5
    t *= 8 - 16 * np.abs(t)
    t *= 0.775 + 0.225 * np.abs(t)
    return t


def paint(photo: NDArray[np.uint8], painting: NDArray[np.uint8], radius: int) -> None:
    padded = np.pad(photo, ((radius, radius), (radius, radius), (0, 0)), "edge")
    reach = _TILE + 2 * radius
    for y, x in product(range(0, photo.shape[0], _TILE), range(0, photo.shape[1], _TILE)):
        painting[y : y + _TILE, x : x + _TILE, :3] = _paint_tile(padded[y : y + reach, x : x + reach], radius)
    painting[..., 3] = photo[..., 3]


def _paint_tile(padded: NDArray[np.uint8], radius: int) -> NDArray[np.uint8]:
    colour, alpha = padded[..., :3].astype(np.float32), padded[..., 3:] / np.float32(255) + 1e-6
    cover = _square_sums(alpha, radius)
    mean = _square_sums(alpha * colour, radius) / cover
    variance = np.maximum(_square_sums(alpha * colour**2, radius) / cover - mean**2, 0).sum(2, keepdims=True)
    weight = cover * (1 + variance / 16) ** -4
    painted: NDArray[np.uint8] = (
        np.rint(_corner_sums(weight * mean, radius) / _corner_sums(weight, radius)).clip(0, 255).astype(np.uint8)
    )
    return painted


def _square_sums(values: Floats, radius: int) -> Floats:
    """The sum over each square of `radius` + 1 pixels a side."""
    for _ in ("rows", "columns"):
        shifted = [values[offset : len(values) - radius + offset] for offset in range(radius + 1)]
        values = sum(shifted[1:], shifted[0]).swapaxes(0, 1)
    return values


def _corner_sums(squares: Floats, radius: int) -> Floats:
    """For each pixel, the sum over the four squares that meet at it."""
    pairs = squares[:-radius] + squares[radius:]
    return np.asarray(pairs[:, :-radius] + pairs[:, radius:])
