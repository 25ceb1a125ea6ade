"""A packed copy on the device: of buffer elements that have an offset or gaps, or of what a view must not alias."""

import math
from functools import partial
from typing import Any

from gfxbridge._api.indexing import Elements
from gfxbridge._compute.arrays import Arrays, Converter
from gfxbridge._core import conversion
from gfxbridge._core.compute import Memory, Queue
from gfxbridge._core.conversion import Geometry, Options, Stored
from gfxbridge._core.elements import ELEMENTS
from gfxbridge._core.keeping import Turns


class Scratch:
    """Device memory that grows to the largest size asked for."""

    def __init__(self, arrays: Arrays[Any]) -> None:
        self._compute = arrays.compute
        self._turns: Turns[Memory[Any]] = Turns()
        self._nbytes = 0

    def reserve(self, nbytes: int, queue: Queue) -> Memory[Any]:
        if not self._turns or self._nbytes < nbytes:
            if self._turns:
                queue.finish()  # Earlier work may still be using it.
                nbytes += nbytes // 8  # What has grown once will grow again.
            self.close()
            self._nbytes = nbytes
            self._turns.append(self._compute.allocate(nbytes))
        return self._turns[0]

    def leave_if_kept(self) -> None:
        if self._turns:
            self._turns.take_unkept(partial(self._compute.allocate, self._nbytes), self._compute.finish)

    def close(self) -> None:
        while self._turns:
            self._turns.pop().close()


class PackedCopy:
    """`elements` lie in a link's memory, at their own offset."""

    def __init__(self, arrays: Arrays[Any], elements: Elements, scratch: Scratch) -> None:
        self._arrays, self._scratch, self._offset = arrays, scratch, elements.offset
        # A field need not be aligned, so it moves in the widest words that fit.
        word = math.gcd(8, elements.offset, elements.dtype.itemsize, *elements.strides)
        shape, element = (*elements.shape, elements.dtype.itemsize // word), ELEMENTS[f"uint{8 * word}"]
        self._spread = Geometry(element, shape, (*elements.strides, word))
        self._packed = Stored("a part", element, shape, None)
        self._nbytes = math.prod(shape) * word
        self._converters: dict[bool, Converter] = {}

    def memory(self, queue: Queue) -> Memory[Any]:
        return self._scratch.reserve(self._nbytes, queue)

    def copy(self, own: Memory[Any], queue: Queue, *, packs: bool) -> None:
        """From the link's `own` memory to the packed copy, or back."""
        packed = self.memory(queue)
        if packs not in self._converters:
            plan = conversion.plan(self._packed, self._spread, Options(), writes=packs)
            self._converters[packs] = self._arrays.converter(plan, packed)
        self._converters[packs](self._arrays.operand_in(own, self._spread, self._offset), packed, queue)
