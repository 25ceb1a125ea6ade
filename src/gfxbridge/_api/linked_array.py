"""A link's memory as an array."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from gfxbridge._api.packed_copy import PackedCopy
from gfxbridge._compute.arrays import Arrays
from gfxbridge._core.compute import Memory, Queue
from gfxbridge._core.conversion import Stored
from gfxbridge._core.elements import element_of
from gfxbridge._core.errors import ArgumentError, InteropError, OwnershipError, ResourceError
from gfxbridge._integrations.adopted import Adopted
from gfxbridge._routes.base import Link


class LinkedArray:
    """Its shape and type, the view that blocks yield, and the conversions that were prepared for it.

    A part's may be empty, and so move nothing, or have a `packed_copy`, which kernels use for the link's memory.
    """

    def __init__(
        self, link: Link, arrays: Arrays[Any], shape: tuple[int, ...], dtype: np.dtype[Any], is_column: bool = False
    ) -> None:
        self.link = link
        self.label = link.description.label
        self.shape = shape
        self.dtype = dtype
        self.stored = Stored(self.label, element_of(dtype), shape, link.description.format, is_column)
        self.writable = "w" in link.request.access and not link.description.read_only
        self.as_image = link.memory.is_image and arrays.converts_images  # the form that conversions take
        self.is_empty = 0 in shape
        self.packed_copy: PackedCopy | None = None
        # Whether the link's memory also holds what is not this array's, which a write must load in order to keep.
        self.shares_memory = False
        self.view = arrays.view(self.label, shape, dtype, self.writable)
        self.conversions: dict[Hashable, Any] = {}
        # The libraries' hooks, for each of its objects or for none: `Adopted.is_alive` and `Adopted.after_write`.
        self.is_alive: Sequence[Callable[[], bool]] = ()
        self.after_write: Sequence[Callable[[], object]] = ()
        self._objects: Sequence[object] = ()
        self.detached: PackedCopy | None = None  # what `Detaching` last gave it

    def guard(self, objects: Sequence[object], adopted: Sequence[Adopted]) -> None:
        """Keep libraries' objects from being collected, and take their hooks."""
        self._objects = objects
        if any(each.is_alive for each in adopted):
            self.is_alive = [each.is_alive or (lambda: True) for each in adopted]
        if any(each.after_write for each in adopted):
            self.after_write = [each.after_write or (lambda: None) for each in adopted]

    def memory(self, image: bool, queue: Queue) -> Memory[Any]:
        return self.packed_copy.memory(queue) if self.packed_copy else self.link.memory_as(image)

    def check_alive(self) -> None:
        for is_alive in self.is_alive:
            if not is_alive():
                raise ResourceError(f"{self.label} was deleted after it was shared. Close it here first.")

    def not_writable(self) -> InteropError:
        if why := self.link.description.read_only:
            return ArgumentError(f'{self.label} is {why}, so it can only be read. Use read(), or access="r".')
        return OwnershipError(f'{self.label} is shared with access="r". Share it with "w" or "rw" to write it.')
