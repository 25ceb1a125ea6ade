"""The classes of `pycuda.gl`.

An unmap first marks its mapping closed, and may then be cut short by Ctrl-C or run in a finalizer where GL is out of
reach. So handing back is repeatable, and the next `map` or `unregister` completes it.
"""

import operator
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from enum import IntEnum
from typing import Any, SupportsIndex, TypeVar

from pycuda import _driver as cuda

from gfxbridge._api.bridge import Bridge
from gfxbridge._api.shared import Shared
from gfxbridge._core.errors import (
    ArgumentError,
    DriverError,
    InteropError,
    OutOfMemoryError,
    ResourceError,
    UnavailableError,
)
from gfxbridge._core.records import Access
from gfxbridge._graphics.gl import handles
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge.compat._pycuda import bridges
from gfxbridge.compat._pycuda.images import ImageCopy, handle_of

T = TypeVar("T")

_TARGETS = (GL.TEXTURE_2D, GL.TEXTURE_RECTANGLE, GL.TEXTURE_CUBE_MAP, GL.TEXTURE_3D, GL.TEXTURE_2D_ARRAY)
_CUBE_FACES = 6

_objects: "weakref.WeakSet[RegisteredObject]" = weakref.WeakSet()


class graphics_map_flags(IntEnum):
    NONE = 0
    READ_ONLY = 1
    WRITE_DISCARD = 2


class RegisteredObject(ABC):
    def __init__(self, name: SupportsIndex, flags: int) -> None:
        if flags not in list(graphics_map_flags):
            raise cuda.LogicError(f"flags is {flags!r}. Pass one of graphics_map_flags.")
        self._name, self._flags = operator.index(name), flags
        self._context = cuda.Context.get_current()
        self._bridge: Bridge | None = None
        self._shared: dict[object, Shared] = {}  # by GL handle
        self._is_registered = True
        self._mapping: Callable[[], RegisteredMapping | None] = lambda: None
        self._stream: Any = None  # that of the last map or unmap
        _objects.add(self)

    def gl_handle(self) -> int:
        return self._name

    def map(self, stream: Any = None) -> "RegisteredMapping":
        mapping = RegisteredMapping(self)
        self._call("cuGraphicsMapResources", self._map, mapping, stream)
        return mapping

    def unregister(self) -> None:
        self._call("cuGraphicsUnregisterResource", self._unregister)

    def _call(self, routine: str, function: Callable[..., T], *arguments: Any) -> T:
        """Run `function` in this object's CUDA context, and fail as PyCUDA does when `routine` fails."""
        is_elsewhere = self._context is not None and not _is_current(self._context)
        try:
            if is_elsewhere:
                self._context.push()
            return function(*arguments)
        except InteropError as cause:
            kind = cuda.RuntimeError if isinstance(cause, DriverError | UnavailableError) else cuda.LogicError
            kind = cuda.MemoryError if isinstance(cause, OutOfMemoryError) else kind
            raise kind(f"{routine} failed: {cause}") from None
        finally:
            if is_elsewhere and _is_current(self._context):
                cuda.Context.pop()

    def _share(self, handle: object) -> Shared:
        if handle not in self._shared:
            access: Access = "r" if self._flags == graphics_map_flags.READ_ONLY else "rw"
            if self._bridge:  # In another GL context, the name would mean another object.
                self._shared[handle] = self._bridge.share(handle, access=access)
            else:
                self._bridge, self._shared[handle] = bridges.share(handle, access)
        return self._shared[handle]

    def _require_registered(self) -> None:
        if not self._is_registered:
            raise ArgumentError(f"GL object {self._name} was unregistered. Register it again.")

    def _map(self, mapping: "RegisteredMapping", stream: Any) -> None:
        self._require_registered()
        if (last := self._mapping()) and last._is_open:
            raise ArgumentError(f"GL object {self._name} is already mapped. Unmap it first.")
        self._hand_back()
        self._continue_on(stream)
        self._mapping = weakref.ref(mapping)
        try:
            self._take()
        except BaseException:
            self._hand_back()
            raise
        mapping._is_open = True

    def _unmap(self, stream: Any) -> None:
        if self._is_registered:
            self._continue_on(stream)
            self._hand_back()

    def _continue_on(self, stream: Any) -> None:
        if handle_of(stream) != handle_of(self._stream):
            event = cuda.Event().record(self._stream)
            if stream is None:
                event.synchronize()  # PyCUDA cannot make the default stream wait.
            else:
                stream.wait_for_event(event)
            self._stream = stream

    def _unregister(self) -> None:
        self._require_registered()
        self._is_registered = False
        try:
            self._hand_back()
        finally:
            self._close()

    def _close(self) -> None:
        self._bridge = None
        while self._shared:
            self._shared.popitem()[1].close()

    @abstractmethod
    def _take(self) -> None: ...

    @abstractmethod
    def _hand_back(self) -> None:
        """Does nothing if GL has the object."""

    def _pointer_and_size(self) -> tuple[int, int]:
        raise ArgumentError("An image is not mapped as a pointer. Call array(index, level).")

    def _array(self, index: int, level: int) -> Any:
        raise ArgumentError("A buffer is not mapped as an array. Call device_ptr_and_size().")


class RegisteredBuffer(RegisteredObject):
    """WRITE_DISCARD keeps the contents, as NVIDIA's driver does. Programs that write only a part rely on that."""

    def __init__(self, bufobj: SupportsIndex, flags: int = graphics_map_flags.NONE) -> None:
        super().__init__(bufobj, flags)
        self._block: AbstractContextManager[Any] | None = None
        self._call("cuGraphicsGLRegisterBuffer", self._buffer)

    def _buffer(self) -> Shared:
        return self._share(handles.Buffer(self._name))

    def _take(self) -> None:
        self._block_stream = self._stream
        self._block = self._buffer().acquire(stream=handle_of(self._stream))
        self._address: int = self._block.__enter__().__cuda_array_interface__["data"][0]

    def _hand_back(self) -> None:
        if self._block:
            self._continue_on(self._block_stream)
            self._block.__exit__(None, None, None)
            self._block = None

    def _pointer_and_size(self) -> tuple[int, int]:
        return self._address, self._buffer().shape[0]


class RegisteredImage(RegisteredObject):
    """Only the faces, layers and levels that the program has asked for are copied, from then on in each mapping."""

    def __init__(self, bufobj: SupportsIndex, target: SupportsIndex, flags: int = graphics_map_flags.NONE) -> None:
        super().__init__(bufobj, flags)
        self._target = operator.index(target)
        self._copies: dict[tuple[int, int], ImageCopy] = {}
        self._unstored: list[ImageCopy] = []
        self._call("cuGraphicsGLRegisterImage", self._image, 0, 0)

    def _image(self, index: int, level: int) -> Any:
        target = self._target
        if target not in (*_TARGETS, GL.RENDERBUFFER):
            raise ArgumentError(f"The target is {target:#06x}. Pass a 2D, 3D, array, rectangle or cube-map one.")
        if target == GL.TEXTURE_CUBE_MAP and 0 <= index < _CUBE_FACES:
            return self._share(handles.Texture(self._name, GL.TEXTURE_CUBE_MAP_POSITIVE_X + index, level))
        if target == GL.TEXTURE_2D_ARRAY:
            layers = self._share(handles.Texture(self._name, target, level))
            if 0 <= index < layers.shape[0]:
                return layers[index]
        elif target == GL.RENDERBUFFER:
            if not (index or level):
                return self._share(handles.Renderbuffer(self._name))
        elif not index:
            return self._share(handles.Texture(self._name, target, level))
        raise ArgumentError(f"GL object {self._name} has no image at index {index} and level {level}.")

    def _take(self) -> None:
        if self._flags != graphics_map_flags.WRITE_DISCARD:
            for copy in self._copies.values():
                copy.load(self._stream)
        if self._flags != graphics_map_flags.READ_ONLY:
            self._unstored = list(self._copies.values())

    def _array(self, index: int, level: int) -> Any:
        if (index, level) not in self._copies:
            copy = ImageCopy(self._image(index, level), self._stream)
            if self._flags != graphics_map_flags.READ_ONLY:
                self._unstored.append(copy)
            self._copies[index, level] = copy
        return self._copies[index, level].array

    def _hand_back(self) -> None:
        while self._unstored:
            try:
                self._unstored[-1].store(self._stream)
            except ResourceError:  # The texture was deleted or resized, so no later attempt could succeed.
                self._unstored.clear()
                raise
            self._unstored.pop()

    def _close(self) -> None:
        super()._close()
        self._copies, self._unstored = {}, []


class RegisteredMapping:
    _is_open = False

    def __init__(self, registered: RegisteredObject) -> None:
        self._registered = registered

    def unmap(self, stream: Any = None) -> None:
        """With no `stream`, it is that of the map."""
        registered = self._registered
        if not self._is_open:
            raise cuda.LogicError("cuGraphicsUnmapResources failed: This mapping was already unmapped.")
        arguments = "cuGraphicsUnmapResources", registered._unmap, stream or registered._stream
        try:
            self._is_open = False
            registered._call(*arguments)
        except KeyboardInterrupt:
            registered._call(*arguments)
            raise

    def __del__(self) -> None:
        if self._is_open:
            with suppress(cuda.Error):
                self.unmap()

    def _ask(self, routine: str, question: Callable[..., T], *arguments: int) -> T:
        if not (self._is_open and self._registered._is_registered):
            raise cuda.LogicError(f"{routine} failed: This mapping has ended. Call map() again.")
        return self._registered._call(routine, question, *arguments)

    def device_ptr_and_size(self) -> tuple[int, int]:
        return self._ask("cuGraphicsResourceGetMappedPointer", self._registered._pointer_and_size)

    def array(self, index: int, level: int) -> Any:
        return self._ask("cuGraphicsSubResourceGetMappedArray", self._registered._array, index, level)


class BufferObjectMapping(RegisteredMapping):
    def device_ptr(self) -> int:
        return self.device_ptr_and_size()[0]

    def size(self) -> int:
        return self.device_ptr_and_size()[1]


class BufferObject(RegisteredBuffer):
    """The interface from before CUDA 3, which PyCUDA's own examples still use."""

    handle = RegisteredBuffer.gl_handle

    def map(self, stream: Any = None) -> BufferObjectMapping:
        mapping = BufferObjectMapping(self)
        self._call("cuGLMapBufferObject", self._map, mapping, stream)
        return mapping


def unregister_all(context: Any) -> None:
    """Before `context` is destroyed. PyCUDA would let an object push it afterwards, and the driver would crash."""
    for each in [each for each in _objects if bridges.is_same(each._context, context)]:
        with suppress(cuda.Error):
            each.unregister()
        each._context = None


def _is_current(context: Any) -> bool:
    current = cuda.Context.get_current()
    return current is not None and bool(current == context)
