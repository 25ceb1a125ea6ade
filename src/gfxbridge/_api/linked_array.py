"""A link's memory as an array."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from gfxbridge._compute.arrays import Arrays
from gfxbridge._core.conversion import Stored
from gfxbridge._core.elements import element_of
from gfxbridge._core.errors import ArgumentError, InteropError, OwnershipError, ResourceError
from gfxbridge._routes.base import Link


class LinkedArray:
    """Its shape and type, the view that blocks yield, and the conversions that were prepared for it."""

    def __init__(self, link: Link, arrays: Arrays[Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.link = link
        self.label = link.description.label
        self.shape = shape
        self.dtype = dtype
        self.stored = Stored(self.label, element_of(dtype), shape, link.description.format)
        self.writable = "w" in link.request.access and not link.description.read_only
        self.view = arrays.view(self.label, shape, dtype, self.writable)
        link.on_close.append(self.view.close)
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

    def not_writable(self) -> InteropError:
        if why := self.link.description.read_only:
            return ArgumentError(f'{self.label} is {why}, so it can only be read. Use read(), or access="r".')
        return OwnershipError(f'{self.label} is shared with access="r". Share it with "w" or "rw" to write it.')
