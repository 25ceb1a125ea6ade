"""The edge where CUDA memory meets torch, CuPy, JAX and anything else that speaks their protocols."""

import math
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from gfxbridge._compute import dlpack
from gfxbridge._compute.arrays import Arrays, Converter, Operand, VideoConverter, View
from gfxbridge._compute.cuda import kernels, streams
from gfxbridge._compute.cuda.array_type import DeviceArray
from gfxbridge._compute.cuda.context import CUDACompute
from gfxbridge._compute.cuda.device_array import Borrowed, Owned, ReadOnly
from gfxbridge._compute.cuda.devices import Device
from gfxbridge._compute.cuda.driver import INVALID_VALUE, cu, failure
from gfxbridge._compute.cuda.libraries import LIBRARIES, Library
from gfxbridge._compute.cuda.memory import Linear
from gfxbridge._compute.cuda.pool import Pool, pool_of
from gfxbridge._compute.cuda.streams import LEGACY, Event, Stream, StreamHandle
from gfxbridge._compute.decoder import Decoder, sizes
from gfxbridge._compute.host_arrays import address_of, is_instance, plain_tensor
from gfxbridge._core.compute import Memory
from gfxbridge._core.conversion import Geometry, Plan, packed
from gfxbridge._core.elements import ELEMENTS, Element, element_of
from gfxbridge._core.errors import ArgumentError
from gfxbridge._core.keeping import Owner
from gfxbridge._core.video import VideoPlan


@dataclass(slots=True)
class _Source:
    """Where an adopted array came from."""

    holder: object
    stream: int | None  # on which its library works, where we can know it
    frees_in_order: bool = False  # its library reuses the memory only in that stream's order
    result: Owned | None = None  # one of our own results that is being filled again


class _View(View):
    def __init__(self, label: str, shape: tuple[int, ...], dtype: np.dtype[Any], writable: bool) -> None:
        self._label = label
        self._kind = Borrowed if writable else ReadOnly
        self._form = (shape, dtype, element_of(dtype))

    def open(self, memory: Any, queue: Any) -> Borrowed:
        return self._kind(memory, *self._form, queue)

    def expire(self, view: Borrowed) -> bool:
        return view.expire(self._label)


@lru_cache(256)
def _torch_geometry(dtype: Any, shape: tuple[int, ...], steps: tuple[int, ...]) -> Geometry:
    name = str(dtype).removeprefix("torch.")
    element = ELEMENTS.get(name) or Element(name, "V", dtype.itemsize)
    return Geometry(element, tuple(shape), tuple([step * element.size for step in steps]))


class CUDAArrays(Arrays[Stream]):
    compute: CUDACompute
    converts_images = True
    host_copies_block = True

    def __init__(self, device: Device, timeout: float) -> None:
        self.compute = CUDACompute(device, timeout)
        self._device = self.compute.device
        self._ordinal = device.ordinal
        self._own_streams: list[int] = []
        self._in_use: deque[tuple[Event, object]] = deque()
        self._library: Library | None = None

    def give_arrays_of(self, library: str) -> None:
        self._library = LIBRARIES[library](self._ordinal)

    @cached_property
    def stream(self) -> StreamHandle:
        handle = StreamHandle(int(self._device.call(cu.cuStreamCreate, 0)))
        # A framework may still wrap the stream after close(), so it lives as long as its handle.
        handle.owner = Owner(self._device.free, cu.cuStreamDestroy, int(handle))
        self._own_streams.append(int(handle))
        return handle

    @cached_property
    def _pool(self) -> Pool:
        pool = pool_of(self._device)
        pool.join(self)
        return pool

    def begin(self, stream: object, gives_arrays: bool = False) -> Stream:
        device, compute = self._device, self.compute
        if gives_arrays or device.is_the_programs:
            device.require_usable(by_caller=gives_arrays)
        current = streams.current_streams(self._ordinal)
        if stream is None and compute.is_on_legacy and not self._own_streams and sum(current) == len(current) * LEGACY:
            streams.require_no_capture(device, LEGACY)
            queue = Stream(device, LEGACY, compute.timeout, compute.spare_events)
            queue.is_the_only_one = True
            return queue
        callers = current if stream is None else [streams.handle_of(stream)]
        # A side stream is a choice that the caller made; the legacy stream is only a default.
        queue = Stream(
            self._device, max(callers) if callers else LEGACY, self.compute.timeout, self.compute.spare_events
        )
        queue.is_callers = stream is not None
        if len(callers) > 1 or self._own_streams:
            queue.others = frozenset({*callers, *self._own_streams} - {queue.handle})
        # Whatever `stream` is, a framework's array is ordered with that framework's current stream.
        self.compute.require_no_capture({queue.handle, *current, *self._own_streams})
        self.compute.continue_on(queue)
        return queue

    def opened(self, queue: Stream) -> None:
        for other in queue.others:
            queue.lead(other)

    def closing(self, queue: Stream) -> None:
        for other in queue.others:
            queue.follow(other)

    def end(self, queue: Stream) -> None:
        if not (queue.handle == LEGACY and self.compute.is_on_legacy):
            self.compute.pause_on(queue)
        if queue.must_finish:
            queue.finish()

    def view(self, label: str, shape: tuple[int, ...], dtype: np.dtype[Any], writable: bool) -> View:
        return self._library.view(shape, dtype, writable) if self._library else _View(label, shape, dtype, writable)

    def adopt(self, array: Any, queue: Stream, *, writable: bool) -> Operand | None:
        if is_instance(array, "torch", "Tensor"):
            operand = self._from_torch(array, queue, writable)
        elif is_instance(array, "cupy", "ndarray"):
            operand = self._from_cupy(array, queue)
        else:
            operand = self._from_protocols(array, queue, writable)
            if operand and isinstance(array, DeviceArray):
                operand.owner.result = array if writable and isinstance(array, Owned) else None
            elif operand:
                self._find_owners_stream(array, operand.owner, queue)
        if operand and operand.owner:
            if operand.owner.stream not in (None, queue.handle):
                queue.follow(operand.owner.stream)
            for own in self._own_streams:
                queue.follow(own)
        return operand

    def _find_owners_stream(self, array: Any, source: _Source, queue: Stream) -> None:
        """DLPack orders us after the array's owner, but not the owner's later work after us."""
        if is_instance(array, "warp", "array"):
            source.stream = streams.lasting(array.device.stream.cuda_stream or LEGACY)
        elif source.holder is not array and not (source.stream or queue.is_callers):
            queue.must_finish |= not is_instance(array, "jax", "Array")  # which never changes

    def _from_torch(self, given: Any, queue: Stream, writable: bool) -> Operand | None:
        if not (given.is_cuda and given.get_device() == self._ordinal and streams.cuda_torch()):
            return None
        tensor = plain_tensor(given, writable=writable)
        address, is_in_order = address_of(tensor), queue.is_the_only_one and tensor is given
        source = None if is_in_order else _Source(tensor, streams.torch_stream(self._ordinal), True)
        return Operand(_torch_geometry(tensor.dtype, tensor.shape, tensor.stride()), address, source)

    def _from_cupy(self, array: Any, queue: Stream) -> Operand | None:
        if not (array.device.id == self._ordinal and streams.cuda_cupy()):
            return None
        source = None if queue.is_the_only_one else _Source(array, streams.cupy_stream(self._ordinal), True)
        return Operand(Geometry(element_of(array.dtype), array.shape, array.strides), array.data.ptr, source)

    def _from_protocols(self, array: Any, queue: Stream, writable: bool) -> Operand | None:
        if writable and is_instance(array, "jax", "Array"):
            raise ArgumentError("out= is a JAX array, which may never change. Use jax.dlpack.from_dlpack(read()).")
        if hasattr(array, "__dlpack_device__") and not getattr(getattr(array, "dtype", None), "names", None):
            try:
                kind, ordinal = array.__dlpack_device__()
            except BufferError:  # It is spread over several devices.
                return None
            if kind not in (dlpack.CUDA, dlpack.CUDA_MANAGED) or ordinal != self._ordinal:
                return None
            # DLPack cannot express every type or stride.
            with suppress(BufferError):
                capsule = dlpack.request(array, queue.handle, writable=writable)
                geometry, address, flags = dlpack.describe(capsule)
                if writable and flags & (dlpack.READ_ONLY | dlpack.IS_COPIED):
                    raise ArgumentError("out= is read-only, or gives out only copies. Pass a plain writable array.")
                return Operand(geometry, address, _Source(capsule, None))
        interface = getattr(array, "__cuda_array_interface__", None)
        return None if interface is None else self._from_interface(array, interface, writable)

    def _device_address(self, address: int) -> int | None:
        """Where our kernels reach `address`. They cannot, if it is another context's."""
        names = cu.CUpointer_attribute
        code, found = self._device.run(cu.cuPointerGetAttribute, names.CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address)
        if code == INVALID_VALUE:
            return None
        if code:
            raise failure("cuPointerGetAttribute", code)
        ordinal = self._device.call(cu.cuPointerGetAttribute, names.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)
        return int(found) if ordinal == self._ordinal else None

    def _from_interface(self, array: Any, interface: dict[str, Any], writable: bool) -> Operand | None:
        address, read_only = interface["data"]
        if address and (address := self._device_address(address)) is None:
            return None
        if interface.get("mask") is not None or (writable and read_only):
            raise ArgumentError(f"This {type(array).__name__} is masked or read-only. Pass a plain array.")
        typestr, fields = interface["typestr"], interface.get("descr")
        dtype = np.dtype(fields if typestr[1] == "V" and fields and fields != [("", typestr)] else typestr)
        geometry = packed(element_of(dtype), tuple(interface["shape"]))
        if interface.get("strides") is not None:
            geometry = geometry._replace(strides=tuple(interface["strides"]))
        stream = interface.get("stream")
        if stream == 0:  # The protocol forbids it as ambiguous, so any stream may still be filling the array.
            self._device.wait_for_device()
        return Operand(geometry, address, _Source(array, None if stream is None else streams.lasting(stream)))

    def used(self, operand: Operand, queue: Stream) -> None:
        source = operand.owner
        if not isinstance(source, _Source):
            if source:
                source.written(queue)
            return
        if source.result:
            source.result.written(queue)
        for own in self._own_streams:
            queue.lead(own)
        if source.stream is not None and source.stream != queue.handle:
            queue.lead(source.stream)
        if source.frees_in_order:
            return
        # Nothing tells this array's library that we are still using it, so it must not be dropped yet.
        while self._in_use and self._in_use[0][0].is_done():
            self._in_use.popleft()
        self._in_use.append((queue.event(), source.holder))

    def empty(self, geometry: Geometry, dtype: np.dtype[Any] | None, queue: Stream) -> tuple[Any, Operand]:
        if self._library:
            result, address, stream = self._library.empty(geometry, dtype)
            queue.follow(stream)  # Work there may still be using the memory for an array that was freed.
            return result, Operand(geometry, address, _Source(result, stream, True))
        element, shape, _ = geometry
        address, owner = self._pool.allocate(max(math.prod(shape), 1) * element.size, queue.handle)
        array = Owned(address, owner, shape, element.storage if dtype is None else dtype, element, queue)
        return array, Operand(geometry, address, array)

    def operand_in(self, memory: Memory[Stream], geometry: Geometry, offset: int) -> Operand:
        assert isinstance(memory, Linear)
        return Operand(geometry, memory.address + offset)

    def converter(self, plan: Plan, memory: Memory[Stream]) -> Converter:
        launch = kernels.launcher(self._device, plan, memory)
        return lambda operand, memory, queue: launch(queue, operand.location, memory)

    def video_converter(self, plan: VideoPlan, memory: Memory[Stream]) -> VideoConverter:
        launch = kernels.video_launcher(self._device, plan, memory)
        return lambda operands, memory, queue: launch(queue, [each.location for each in operands], memory)

    def decode(self, decoder: Decoder, results: Operand, pixels: Operand, tables: Operand, queue: Stream) -> None:
        addresses = results.location, pixels.location, tables.location
        kernels.decode(queue, decoder, addresses, sizes(pixels.geometry, tables.geometry))

    def close(self) -> None:
        self._in_use.clear()
        if "_pool" in vars(self):
            self._pool.leave(self)
