"""A link as the Python API sees it."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from gfxbridge._compute.arrays import Arrays
from gfxbridge._core.conversion import Stored
from gfxbridge._core.elements import element_of
from gfxbridge._core.errors import ResourceError
from gfxbridge._routes.link import Link


class Member:
    def __init__(self, link: Link, arrays: Arrays[Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.link = link
        self.label = link.description.label
        self.shape = shape
        self.dtype = dtype
        self.stored = Stored(self.label, element_of(dtype), shape, link.description.format)
        self.view = arrays.view(self.label, shape, dtype, link.writable)
        self.conversions: dict[Hashable, Any] = {}
        self._objects: Sequence[object] = ()
        self._alive: Sequence[Callable[[], bool]] = ()

    def guard(self, objects: Sequence[object], alive: Sequence[Callable[[], bool]]) -> None:
        """Keep a library's objects from being collected, and notice when it deletes them."""
        self._objects, self._alive = objects, alive

    def check_alive(self) -> None:
        for is_alive in self._alive:
            if not is_alive():
                raise ResourceError(f"{self.label} was deleted after it was shared. Close it here first.")
