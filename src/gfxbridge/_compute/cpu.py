"""NumPy as a compute API."""

import ctypes
import os
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gfxbridge._compute import host_arrays, numpy_video, tensors
from gfxbridge._compute.arrays import Arrays, Converter, Operand, VideoConverter, View, numpy_dtype
from gfxbridge._compute.backend import ComputeBackend
from gfxbridge._compute.decoder import Decoder
from gfxbridge._compute.numpy_conversion import convert, strided
from gfxbridge._core.backend import Found, Listing
from gfxbridge._core.compute import Compute, Memory
from gfxbridge._core.conversion import Geometry, Plan
from gfxbridge._core.elements import BFLOAT16
from gfxbridge._core.errors import OutOfMemoryError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.identity import Adapter
from gfxbridge._core.records import Access, Band, Description
from gfxbridge._core.video import VideoPlan


class _Immediate:
    """NumPy's queue: its work is done when the call returns."""

    def fence(self) -> "_Immediate":
        return self

    def wait(self) -> None:
        pass

    finish = wait


class HostMemory(Memory[_Immediate]):
    def __init__(self, block: NDArray[np.uint8], owner: object) -> None:
        self.block, self.owner = block, owner
        self.address = block.ctypes.data
        self.nbytes = block.nbytes
        self._bytes: Any = ctypes.c_uint8 * block.nbytes

    def view(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        # NumPy gives a slice the base of its array, so that base must hold the keeper.
        base = self._bytes.from_address(self.address)
        base.keeper = self.keep()
        return np.ndarray(shape, dtype, base)

    def upload(self, queue: _Immediate, address: int, band: Band) -> None:
        ctypes.memmove(self.address + band.offset, address, band.nbytes)

    def download(self, queue: _Immediate, address: int, band: Band) -> None:
        ctypes.memmove(address, self.address + band.offset, band.nbytes)

    def map(self, queue: _Immediate, access: Access) -> int:
        return self.address

    def unmap(self, queue: _Immediate) -> None:
        pass

    def close(self) -> None:
        self.block, self.owner = np.empty(0, np.uint8), None


class CPU(Compute[_Immediate]):
    api_name = "cpu"
    adapter = Adapter("the CPU (NumPy)", is_gpu=False)
    queue = _Immediate()
    works_in_host_memory = is_the_host = True

    def require_room(self, description: Description) -> None:
        # Linux grants more than there is, and kills the process that uses it.
        if sys.platform == "linux":
            installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            if description.nbytes > installed:
                raise OutOfMemoryError(
                    f"{description.label} is {description.nbytes} bytes, past the limit of {installed} "
                    "that this machine's memory sets. Use a smaller one."
                )

    def allocate(self, nbytes: int, *, host_visible: bool = False) -> HostMemory:
        try:
            return HostMemory(block := np.zeros(nbytes, np.uint8), block)
        except MemoryError:
            raise OutOfMemoryError(f"No room for {nbytes} bytes of host memory. Free some first.") from None

    def host_block(self, nbytes: int) -> HostMemory:
        return self.allocate(nbytes)

    def adopt_host(self, address: int, nbytes: int) -> HostMemory:
        return HostMemory(np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address)), None)

    def close(self) -> None:
        pass


class _View(View):
    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], writable: bool) -> None:
        self._shape, self._dtype, self._writable = shape, dtype, writable

    def open(self, memory: Memory[Any], queue: Any) -> Any:
        assert isinstance(memory, HostMemory)
        array = memory.view(self._shape, self._dtype)
        if not self._writable:
            array.setflags(write=False)
        return array

    def expire(self, view: Any) -> bool:
        view.setflags(write=False)  # NumPy cannot be made to refuse reads.
        return True


class _TensorView(tensors.TensorView):
    def _wrap(self, memory: Memory[Any], queue: Any) -> Any:
        assert isinstance(memory, HostMemory)
        return self._torch.from_numpy(memory.view(self._shape, self._dtype))


class NumPyArrays(Arrays[_Immediate]):
    _gives_tensors = False

    def __init__(self) -> None:
        self.compute = CPU()

    def give_arrays_of(self, library: str) -> None:
        self._gives_tensors = True

    def view(self, label: str, shape: tuple[int, ...], dtype: np.dtype[Any], writable: bool) -> View:
        return _TensorView(shape, dtype) if self._gives_tensors else _View(shape, dtype, writable)

    def adopt(self, array: Any, queue: _Immediate, *, writable: bool) -> Operand:
        host, element = host_arrays.writable(array) if writable else host_arrays.readable(array)
        return Operand(host_arrays.geometry_of(host, element), host)

    def empty(self, geometry: Geometry, dtype: np.dtype[Any] | None, queue: _Immediate) -> tuple[Any, Operand]:
        if self._gives_tensors:
            kind = tensors.dtype_of(geometry.element)
            array = np.empty(geometry.shape, geometry.element.storage if dtype is None else dtype)
            tensor = sys.modules["torch"].from_numpy(array)
            return tensor.view(kind) if geometry.element == BFLOAT16 else tensor, Operand(geometry, array)
        array = np.empty(geometry.shape, numpy_dtype(geometry, dtype))
        return array, Operand(geometry, array)

    def operand_in(self, memory: Memory[_Immediate], geometry: Geometry, offset: int) -> Operand:
        assert isinstance(memory, HostMemory)
        element, shape, strides = geometry
        return Operand(geometry, np.ndarray(shape, element.storage, memory.block, offset, strides))

    def lies_in(self, operand: Operand, memory: Memory[_Immediate], nbytes: int) -> bool:
        assert isinstance(memory, HostMemory)
        return np.may_share_memory(operand.location, memory.block)

    def converter(self, plan: Plan, memory: Memory[_Immediate]) -> Converter:
        return partial(_run, plan)

    def video_converter(self, plan: VideoPlan, memory: Memory[_Immediate]) -> VideoConverter:
        return partial(_run_video, plan)

    def decode(self, decoder: Decoder, results: Operand, pixels: Operand, tables: Operand, queue: _Immediate) -> None:
        for picture in zip(pixels.location.view(np.uint32)[..., 0], tables.location, results.location, strict=True):
            decoder.on_host(*picture)


def _run(plan: Plan, operand: Operand, memory: Memory[Any], queue: Any) -> None:
    assert isinstance(memory, HostMemory)
    recipe = plan.recipe
    sides = (recipe.source, recipe.source_channels), (recipe.target, len(recipe.picks))
    (element, channels), (stored_element, stored_channels) = sides if recipe.writes else sides[::-1]
    stored = np.ndarray((*plan.extents, stored_channels), stored_element.storage, memory.block)
    shape, strides = (*plan.extents, channels), (*plan.strides, plan.channel_stride)
    array = strided(operand.location, element, plan.offset, shape, strides)
    convert(recipe, *((array, stored) if recipe.writes else (stored, array)))


def _run_video(plan: VideoPlan, operands: Sequence[Operand], memory: Memory[Any], queue: Any) -> None:
    assert isinstance(memory, HostMemory)
    numpy_video.convert(plan, [operand.location for operand in operands], memory.block)


class NumPyBackend(ComputeBackend):
    name, title = "cpu", "NumPy"
    takes = ('"cpu"',)
    libraries = ("torch",)

    def recognise(self, given: object) -> bool:
        return isinstance(given, str) and given == self.name

    def open(self, given: object, graphics: Graphics, timeout: float) -> NumPyArrays:
        return NumPyArrays()

    def locate(self, array: object) -> str:
        return self.name  # Any array can be brought to the host.

    def devices(self) -> Listing:
        yield Found(self.name, self.name, Adapter("NumPy", is_gpu=False))


BACKEND = NumPyBackend()
