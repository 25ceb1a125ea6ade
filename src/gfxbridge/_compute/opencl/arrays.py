"""The edge where OpenCL handles become PyOpenCL objects."""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from gfxbridge._compute.arrays import (
    Arrays,
    Converter,
    Operand,
    VideoConverter,
    View,
    expired,
    numpy_dtype,
    write_protected,
)
from gfxbridge._compute.decoder import Decoder, sizes
from gfxbridge._compute.opencl.context import Context
from gfxbridge._compute.opencl.memory import handle_of
from gfxbridge._compute.opencl.queue import Queue
from gfxbridge._core.compute import Memory
from gfxbridge._core.conversion import Geometry, Plan
from gfxbridge._core.elements import element_of
from gfxbridge._core.errors import OutOfMemoryError
from gfxbridge._core.video import VideoPlan


class _ExpiredArray(Array):
    """What a view is after its block. Every use of an array's memory goes through `base_data`."""

    def __getattribute__(self, name: str) -> Any:
        if name == "base_data":
            raise expired(self.__dict__["gfxbridge_label"])
        return super().__getattribute__(name)


def _refuse_dlpack(*arguments: object, **options: object) -> NoReturn:
    raise BufferError(
        'This is a PyOpenCL array, which other libraries cannot take. Pass arrays="torch" or arrays="cupy" to '
        'gb.connect(), or for any other library compute="cuda" or compute="cpu".'
    )


def _explaining(array: Array) -> Array:
    """torch would take an array that has no `__dlpack__` for an "invalid capsule"."""
    if not hasattr(array, "__dlpack__"):
        vars(array).update(__dlpack__=_refuse_dlpack, __dlpack_device__=_refuse_dlpack)
    return array


def _follow(queue: cl.CommandQueue, events: list[cl.Event]) -> None:
    for event in events:
        # A queue may hold its commands back until it is flushed, even from those who wait for them.
        if event.command_execution_status == cl.command_execution_status.QUEUED and event.command_queue != queue:
            event.command_queue.flush()
    cl.enqueue_barrier(queue, wait_for=events)


class _KeptBuffer(cl.Buffer):
    """OpenCL keeps a sub-buffer's parent alive, but not its keeper."""

    __slots__ = ()

    def get_sub_region(self, *arguments: Any, **options: Any) -> cl.Buffer:
        return self._sharing_keeper(super().get_sub_region(*arguments, **options))

    def __getitem__(self, part: slice, /) -> cl.Buffer:
        return self._sharing_keeper(super().__getitem__(part))

    def _sharing_keeper(self, part: cl.Buffer) -> cl.Buffer:
        vars(part).update(vars(self))
        return part


def _is_shared(array: Array) -> bool:
    return type(array.base_data) is _KeptBuffer


def _keeper_of(array: Array) -> object:
    return getattr(array.base_data, "gfxbridge_keeper", None)


def _holding_keeper(map_to_host: Callable[..., Any]) -> Callable[..., Any]:
    """PyOpenCL's mapping holds only the `cl_mem`. A subclass for views would make `concatenate` and others warn."""

    @wraps(map_to_host)
    def mapped(array: Array, *arguments: Any, **options: Any) -> Any:
        result = map_to_host(array, *arguments, **options)
        if keeper := _keeper_of(array):
            weakref.finalize(result[0] if isinstance(result, tuple) else result, id, keeper).atexit = False
        return result

    return mapped


Array.map_to_host = _holding_keeper(Array.map_to_host)  # type: ignore[method-assign]


class _View(View):
    def __init__(
        self, queue: cl.CommandQueue, label: str, shape: tuple[int, ...], dtype: np.dtype[Any], writable: bool
    ) -> None:
        self._queue, self._label, self._shape, self._dtype = queue, label, shape, dtype
        self._kind = Array if writable else write_protected(Array, _is_shared)
        self._attributes: dict[str, Any] = {}

    def open(self, memory: Memory[Any], queue: Any) -> Any:
        wrapper: Any = (cl.Image if memory.is_image else cl.Buffer).from_int_ptr(handle_of(memory))
        wrapper.gfxbridge_keeper = memory.keep()
        if memory.is_image:
            return wrapper
        wrapper.__class__ = _KeptBuffer
        if not self._attributes:
            # The constructor takes a tenth of a small frame, so it runs once.
            first = _explaining(Array(self._queue, self._shape, self._dtype, data=wrapper))
            self._attributes = vars(first) | {"base_data": None, "gfxbridge_label": self._label}
        array: Any = object.__new__(self._kind)
        vars(array).update(self._attributes, base_data=wrapper, events=[])
        return array

    def expire(self, view: Any) -> bool:
        if not isinstance(view, Array):
            return True  # An image cannot be made to refuse.
        keeper = weakref.ref(vars(view.base_data)["gfxbridge_keeper"])
        view.__class__, view.base_data = _ExpiredArray, None
        if view.events:
            # PyOpenCL notes here the work that it enqueued on the array, in any queue.
            _follow(self._queue, view.events)
            view.events.clear()
        return keeper() is not None


class PyOpenCLArrays(Arrays[Queue]):
    compute: Context

    def __init__(self, compute: Context, queue: cl.CommandQueue | None = None) -> None:
        self.compute = compute
        self.queue = cl.CommandQueue.from_int_ptr(compute.queue.handle) if queue is None else queue
        self.context = self.queue.context

    def view(self, label: str, shape: tuple[int, ...], dtype: np.dtype[Any], writable: bool) -> View:
        return _View(self.queue, label, shape, dtype, writable)

    def adopt(self, array: Any, queue: Queue, *, writable: bool) -> Operand | None:
        if not (isinstance(array, Array) and array.context == self.context):
            return None
        if not isinstance(array.base_data, cl.MemoryObjectHolder):
            return None
        earlier = list(array.events)
        if array.queue is not None and array.queue != self.queue:
            earlier.append(cl.enqueue_marker(array.queue))
        if earlier:
            _follow(self.queue, earlier)
        geometry = Geometry(element_of(array.dtype), array.shape, array.strides)
        return Operand(geometry, (array.base_data.int_ptr, array.offset), array)

    def used(self, operand: Operand, queue: Queue) -> None:
        array = operand.owner
        done = cl.enqueue_marker(self.queue)
        # Whoever waits for the event from another queue would not flush this one.
        self.queue.flush()
        # `adopt` put our work after the array's earlier events, so this one stands for them all.
        array.events[:] = [done]
        if array.queue is not None and array.queue != self.queue:
            cl.enqueue_barrier(array.queue, wait_for=[done])

    def empty(self, geometry: Geometry, dtype: np.dtype[Any] | None, queue: Queue) -> tuple[Any, Operand]:
        try:
            array = Array(self.queue, geometry.shape, numpy_dtype(geometry, dtype))
        except cl.Error as cause:
            raise OutOfMemoryError(f"No room for a result of shape {geometry.shape}: {cause}") from cause
        handle = array.base_data.int_ptr if isinstance(array.base_data, cl.Buffer) else 0  # An empty one has none.
        return _explaining(array), Operand(geometry, (handle, 0), array)

    def operand_in(self, memory: Memory[Queue], geometry: Geometry, offset: int) -> Operand:
        return Operand(geometry, (handle_of(memory), offset))

    def lies_in(self, operand: Operand, memory: Memory[Queue], nbytes: int) -> bool:
        is_sub_buffer = operand.owner is not None and _keeper_of(operand.owner) is memory.keeper()
        return is_sub_buffer or operand.location[0] == handle_of(memory)

    def supports(self, element_name: str) -> bool:
        return element_name != "float64" or "cl_khr_fp64" in self.compute.device.extensions

    def decode(self, decoder: Decoder, results: Operand, pixels: Operand, tables: Operand, queue: Queue) -> None:
        buffers = [each.location[0] for each in (results, pixels, tables)]
        self.compute.kernels.decode(queue, decoder, buffers, sizes(pixels.geometry, tables.geometry))

    def converter(self, plan: Plan, memory: Memory[Queue]) -> Converter:
        launch = self.compute.kernels.launcher(plan)

        def convert(operand: Operand, memory: Memory[Queue], queue: Queue) -> None:
            buffer, offset = operand.location
            launch(queue, buffer, offset, handle_of(memory))

        return convert

    def video_converter(self, plan: VideoPlan, memory: Memory[Queue]) -> VideoConverter:
        launch = self.compute.kernels.video_launcher(plan)
        return lambda operands, memory, queue: launch(queue, [each.location for each in operands], handle_of(memory))
