"""`range=` and `colormap=`, checked and put in the shader's terms."""

import difflib
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from gfxbridge._compute.host_arrays import is_instance
from gfxbridge._core.errors import ArgumentError
from gfxbridge._viewer.extras import require
from gfxbridge._viewer.glsl import LARGEST

Limits = tuple[float, float] | Literal["auto"]

# GPUs take a smaller difference for zero.
_LEAST_SPAN = float(np.finfo(np.float32).smallest_normal)


def limits_of(given: Any) -> Limits:
    if isinstance(given, str) and given == "auto":
        return "auto"
    try:
        low, high = map(float, () if isinstance(given, str | bytes) else given)
    except (TypeError, ValueError, OverflowError):
        raise ArgumentError(f'range is {given!r}. Pass two numbers, as in (0.5, 10), or "auto".') from None
    is_finite = all(abs(each) <= LARGEST for each in (low, high))
    if not (is_finite and abs(float(np.float32(high)) - float(np.float32(low))) >= _LEAST_SPAN):
        raise ArgumentError(
            f'range is {given!r}. Pass two numbers within ±{LARGEST} that differ as float32, or "auto".'
        )
    return low, high


def palette_of(colormap: Any) -> bytes:
    """RGBA8 colours from low to high, then those for below the range, above it, and NaN."""
    return _named_palette(colormap) if isinstance(colormap, str) else _palette(colormap)


def _palette(colormap: Any) -> bytes:
    cmap = require("cmap", "colormap=")
    try:
        colours = _table(colormap, cmap)
    except (TypeError, ValueError, LookupError) as cause:
        if isinstance(colormap, str):
            close = difflib.get_close_matches(colormap.lower(), list(cmap.Catalog()))
            raise ArgumentError(
                f"There is no colour map {colormap!r}. Pass a name from cmap.Catalog(), such as "
                f"{' or '.join(map(repr, close or ['viridis', 'turbo']))}."
            ) from None
        raise ArgumentError(
            f"colormap is a {type(colormap).__name__} that cmap cannot read ({cause}). "
            "Pass a name such as \"viridis\", a list of colours, or a Colormap of cmap's or matplotlib's."
        ) from cause
    return bytes(np.rint(colours * 255).astype(np.uint8).tobytes())


def _table(colormap: Any, cmap: Any) -> Any:
    if is_instance(colormap, "matplotlib.colors", "Colormap"):
        # cmap would sample it as a function, and lose its own steps and its three special colours.
        return np.vstack([colormap(np.arange(colormap.N)), colormap([-1.0, 2.0, np.nan])])
    own = colormap if isinstance(colormap, cmap.Colormap) else cmap.Colormap(colormap)
    return np.vstack([own.lut(), own(np.array([-1.0, 2.0, np.nan]))])


_named_palette = lru_cache(maxsize=32)(_palette)
