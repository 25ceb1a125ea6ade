"""`range=` and `colormap=`, checked and put in the shader's terms."""

import difflib
import math
import operator
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from gfxbridge._api.viewing import is_instance
from gfxbridge._core.errors import ArgumentError
from gfxbridge._viewer.extras import require

Limits = tuple[float, float] | Literal["auto"]


def limits_of(given: Any) -> Limits:
    if isinstance(given, str) and given == "auto":
        return "auto"
    try:
        low, high = map(_number, () if isinstance(given, str | bytes) else given)
        span = float(high - low)
    except (TypeError, ValueError, OverflowError):
        raise ArgumentError(f'range is {given!r}. Pass two numbers, as in (0.5, 10), or "auto".') from None
    if not (span and math.isfinite(span)):
        raise ArgumentError(f'range is {given!r}. Pass two finite numbers that differ, or "auto".')
    return low, high


def _number(given: Any) -> float:
    """A float would round a large integer."""
    try:
        return operator.index(given)
    except TypeError:
        return float(given)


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
            f"colormap is of type {type(colormap).__name__}, which cmap cannot read ({cause}). "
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
