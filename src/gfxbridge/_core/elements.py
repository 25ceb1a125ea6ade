"""The number types that conversions know, by name. NumPy has no bfloat16, so dtypes will not do."""

from typing import Any, NamedTuple

import numpy as np


class Element(NamedTuple):
    name: str
    kind: str  # "u", "i", "f" or "b", as in NumPy; "V" for bytes that are only ever copied
    size: int

    @property
    def storage(self) -> np.dtype[Any]:
        """The NumPy type that holds these bits."""
        return np.dtype(f"u{self.size}" if self.name == "bfloat16" else f"{self.kind}{self.size}")

    @property
    def limits(self) -> tuple[int, int]:
        if self.kind == "b":
            return 0, 1
        info = np.iinfo(self.storage)
        return info.min, info.max


_NUMBERS = ("u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "b1")
_BY_DTYPE = {dtype: Element(dtype.name, dtype.kind, dtype.itemsize) for dtype in map(np.dtype, _NUMBERS)}

BFLOAT16 = Element("bfloat16", "f", 2)
ELEMENTS = {element.name: element for element in (*_BY_DTYPE.values(), BFLOAT16)}


def element_of(dtype: np.dtype[Any]) -> Element:
    if known := _BY_DTYPE.get(dtype) or ELEMENTS.get(str(dtype)):
        return known
    # A record array's type prints differently from a plain type with the same fields.
    return Element(str(np.dtype((np.void, dtype)) if dtype.names else dtype), "V", dtype.itemsize)


def is_native(dtype: np.dtype[Any]) -> bool:
    """`isnative` overlooks fields that are arrays."""
    return bool(dtype == dtype.newbyteorder("="))
