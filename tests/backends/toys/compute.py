"""A compute API whose memory graphics cannot reach, and whose arrays are of its own kind."""

from types import SimpleNamespace

import numpy as np

from gfxbridge._compute.arrays import Arrays, Operand, View, numpy_dtype
from gfxbridge._compute.backend import ComputeBackend
from gfxbridge._compute.cpu import HostMemory, NumPyArrays
from gfxbridge._compute.host_arrays import geometry_of
from gfxbridge._core.backend import Found
from gfxbridge._core.compute import Compute
from gfxbridge._core.elements import element_of
from gfxbridge._core.identity import Adapter

ADAPTER = Adapter("Abacus", is_gpu=False)


class Beads:
    """The toy library's array."""

    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype


class Queue:
    def fence(self):
        return SimpleNamespace(wait=self.finish)

    def finish(self):
        pass


class Abacus(Compute):
    api_name, adapter, queue = "abacus", ADAPTER, Queue()

    def allocate(self, nbytes, *, host_visible=False):
        return HostMemory(block := np.zeros(nbytes, np.uint8), block)

    host_block = allocate

    def close(self):
        pass


class BeadsView(View):
    def __init__(self, shape, dtype):
        self._form = shape, dtype

    def open(self, memory, queue):
        return Beads(memory.view(*self._form))

    def expire(self, view):
        view.values = None
        return False


class AbacusArrays(Arrays):
    compute = Abacus()
    queue = compute.queue
    converter = NumPyArrays.converter  # It has no kernel language of its own.

    def view(self, label, shape, dtype, writable):
        return BeadsView(shape, dtype)

    def adopt(self, array, queue, *, writable):
        if not isinstance(array, Beads):
            return None
        return Operand(geometry_of(array.values, element_of(array.values.dtype)), array.values)

    def empty(self, geometry, dtype, queue):
        values = np.empty(geometry.shape, numpy_dtype(geometry, dtype))
        return Beads(values), Operand(geometry, values)

    def operand_in(self, memory, geometry, offset):
        values = np.ndarray(geometry.shape, geometry.element.storage, memory.block, offset, geometry.strides)
        return Operand(geometry, values)


class AbacusBackend(ComputeBackend):
    name = title = "abacus"
    takes = ('"abacus"',)
    offers = ("queue",)

    def recognise(self, given):
        return given == self.name

    def open(self, given, graphics, timeout):
        return AbacusArrays()

    def locate(self, array):
        return self.name if isinstance(array, Beads) else None

    def devices(self):
        yield Found(self.name, self.name, ADAPTER)


BACKEND = AbacusBackend()
