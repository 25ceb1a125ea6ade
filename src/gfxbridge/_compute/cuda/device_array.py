"""The arrays that a CUDA bridge gives out."""

import math
import weakref
from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gfxbridge._compute import dlpack
from gfxbridge._compute.arrays import expired
from gfxbridge._compute.cuda.array_type import DeviceArray
from gfxbridge._compute.cuda.driver import cu
from gfxbridge._compute.cuda.memory import Linear
from gfxbridge._compute.cuda.pool import pool_of
from gfxbridge._compute.cuda.streams import LEGACY, Event, Stream, current_streams, lasting
from gfxbridge._core.elements import BFLOAT16, Element
from gfxbridge._core.records import Band

_NO_ORDERING = -1


class _Packed(DeviceArray):
    __slots__ = ("_address", "_element", "_owner", "_stream")
    _flags = 0

    def __init__(
        self,
        address: int,
        owner: object,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        element: Element,
        stream: Stream,
    ) -> None:
        self._shape = shape
        self._dtype = dtype
        self._element = element
        self._address = address
        self._owner = owner
        self._stream = stream

    @abstractmethod
    def _lend_to(self, stream: int | None) -> None:
        """Order `stream` after the work that made the contents, or raise if they are gone."""

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._stream.device.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and dl_device[0] == dlpack.CPU and copy is not False:
            return dlpack.flagged(dlpack.from_numpy(self.get(), max_version), dlpack.IS_COPIED)
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError("This array is exported only where it lies. Import it, then move it.")
        if self._element not in dlpack.CODES:
            raise BufferError(f"DLPack has no type {self.dtype}. Use cupy.asarray, or share with a plain dtype.")
        consumer = None if stream == _NO_ORDERING else lasting(stream or LEGACY)
        if copy:
            (address, owner), flags = self._copy_for(consumer), dlpack.IS_COPIED
        else:
            self._lend_to(consumer)
            address, owner, flags = self._address, self._owner, self._flags
        capsule = dlpack.export(address, self._shape, self._element, self._stream.device.ordinal, owner, max_version)
        return dlpack.flagged(capsule, flags) if flags else capsule

    def _copy_for(self, consumer: int | None) -> tuple[int, object]:
        device, nbytes = self._stream.device, math.prod(self.shape) * self._element.size
        stream = Stream(device, consumer or LEGACY, self._stream.timeout)
        self._lend_to(stream.handle)
        address, owner = pool_of(device).allocate(nbytes, stream.handle)
        device.call(cu.cuMemcpyDtoDAsync, address, self._address, nbytes, stream.handle)
        if consumer is None:
            # The consumer orders its own work, but cannot know of this copy.
            stream.finish()
        return address, owner

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._element == BFLOAT16:
            raise AttributeError("__cuda_array_interface__ has no bfloat16. Use DLPack.")
        # torch ignores the "stream" entry, so the frameworks' current streams are ordered here.
        streams = current_streams(self._stream.device.ordinal) or [LEGACY]
        for stream in streams:
            self._lend_to(stream)
        return {
            "version": 3,
            # Never read-only, which torch would refuse.
            "data": (self._address, False),
            "shape": self.shape,
            "strides": None,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "stream": self._interface_stream(),
        }

    @abstractmethod
    def _interface_stream(self) -> int: ...

    def get(self) -> NDArray[Any]:
        self._lend_to(LEGACY)
        stream = Stream(self._stream.device, LEGACY, self._stream.timeout)
        host = np.empty(self.shape, self.dtype)
        # A copy to pageable memory waits with no deadline.
        stream.finish()
        Linear(self._address, None).download(stream, host.ctypes.data, Band(0, host.nbytes))
        stream.finish()
        if self._element != BFLOAT16:
            return host
        wide = host.view(np.uint16).astype(np.uint32)
        wide <<= np.uint32(16)  # NumPy 1 would widen an array of no axes to the type of a plain 16.
        return wide.view(np.float32)

    def __repr__(self) -> str:
        return f"<gfxbridge CUDA array: {self._element.name} {self.shape}>"


class Borrowed(_Packed):
    """A view of a shared resource. The release waits for every stream that it was lent to."""

    __slots__ = ("_has_given_address", "expired_label")

    def __init__(
        self, memory: Linear, shape: tuple[int, ...], dtype: np.dtype[Any], element: Element, stream: Stream
    ) -> None:
        super().__init__(memory.address, memory.keep(), shape, dtype, element, stream)
        self.expired_label: str | None = None
        self._has_given_address = False

    def _lend_to(self, stream: int | None) -> None:
        if self.expired_label is not None:
            raise expired(self.expired_label)
        if stream is not None:
            self._stream.admit(stream)

    def _interface_stream(self) -> int:
        self._has_given_address = True
        return self._stream.handle

    def get(self) -> NDArray[Any]:
        for other in self._stream.others if self.expired_label is None else ():
            self._stream.follow(other)
        return super().get()

    def expire(self, label: str) -> bool:
        """Returns whether anything may still refer to the memory."""
        self.expired_label, keeper = label, weakref.ref(self._owner)
        if not self._has_given_address:  # Who takes a bare address holds this object, and no capsule.
            self._owner = None
        return keeper() is not None


class ReadOnly(Borrowed):
    """A view of a resource that compute may only read."""

    __slots__ = ()
    _flags = dlpack.READ_ONLY


class Owned(_Packed):
    """A result, which lives as long as it or any tensor made from it."""

    __slots__ = ("_ready",)
    _ready: Event | None

    def written(self, stream: Stream) -> None:
        self._stream = stream
        # The caller may destroy any other stream before the array is used.
        self._ready = None if self._stream.handle == LEGACY else self._stream.event()

    def _lend_to(self, stream: int | None) -> None:
        if stream is None:
            return
        if self._ready is None:
            self._stream.lead(stream)
        else:
            self._ready.precede(stream)

    def _interface_stream(self) -> int:
        self._lend_to(LEGACY)
        return LEGACY
