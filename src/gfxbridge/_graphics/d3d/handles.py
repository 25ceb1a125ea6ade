"""What the public handles of every Direct3D version have in common."""

import ctypes
import operator
import sys
from dataclasses import dataclass
from typing import ClassVar, SupportsIndex

from gfxbridge._core.errors import ArgumentError, UnavailableError


def require_windows() -> None:
    if sys.platform != "win32" or ctypes.sizeof(ctypes.c_void_p) != 8:
        raise UnavailableError("Direct3D needs Windows and a 64-bit Python. Elsewhere, use OpenGL: gb.connect().")


def _whole_number(field: str, given: object, bits: int, cure: str) -> int:
    if isinstance(given, bool) or not isinstance(given, SupportsIndex) or not 0 <= operator.index(given) < 1 << bits:
        raise ArgumentError(f"{field} is {given!r}. Pass {cure}.")
    return operator.index(given)


def address_of(ptr: object) -> int:
    """The address in an integer, or in a ctypes or comtypes pointer."""
    if isinstance(ptr, ctypes.c_void_p | ctypes._Pointer):
        # ctypes.cast would tie a comtypes pointer into a cycle, and so delay its Release.
        return ctypes.c_size_t.from_buffer_copy(ptr).value
    return _whole_number("ptr", 0 if ptr is None else ptr, 64, "an integer, or a ctypes or comtypes pointer")


def index_of(field: str, given: object) -> int:
    return _whole_number(field, getattr(given, "value", given), 32, "an integer, counted from 0")


@dataclass(frozen=True)
class Handle:
    api: ClassVar[str]  # "d3d9", "d3d10" or "d3d11"
    ptr: int

    def __init__(self, ptr: object) -> None:
        require_windows()
        # A comtypes pointer releases its object when it is collected.
        vars(self).update(ptr=address_of(ptr), _source=ptr)


class DeviceHandle(Handle):
    pass


class BufferHandle(Handle):
    pass


@dataclass(frozen=True)
class TextureHandle(Handle):
    dimensions: ClassVar[int]
    subresource: int

    def __init__(self, ptr: object, subresource: SupportsIndex = 0) -> None:
        super().__init__(ptr)
        vars(self).update(subresource=index_of("subresource", subresource))


@dataclass(frozen=True)
class PlanarTextureHandle(TextureHandle):
    plane: int

    def __init__(self, ptr: object, subresource: SupportsIndex = 0, *, plane: SupportsIndex = 0) -> None:
        super().__init__(ptr, subresource)
        vars(self).update(plane=index_of("plane", plane))


@dataclass(frozen=True)
class SurfaceHandle(Handle):
    plane: int

    def __init__(self, ptr: object, plane: SupportsIndex = 0) -> None:
        super().__init__(ptr)
        vars(self).update(plane=index_of("plane", plane))
