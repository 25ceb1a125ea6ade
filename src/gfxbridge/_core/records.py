"""The frozen records that graphics and compute exchange."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np

from gfxbridge._core import cl as CL
from gfxbridge._core.formats import Format

Access = Literal["r", "w", "rw"]
Copies = Literal["none", "device", "host"]  # cheapest first


class Kind(IntEnum):
    """What a resource is. The values are OpenCL's memory object types."""

    BUFFER = CL.MEM_OBJECT_BUFFER
    IMAGE_2D = CL.MEM_OBJECT_IMAGE2D
    IMAGE_3D = CL.MEM_OBJECT_IMAGE3D
    IMAGE_2D_ARRAY = CL.MEM_OBJECT_IMAGE2D_ARRAY
    IMAGE_1D = CL.MEM_OBJECT_IMAGE1D
    IMAGE_1D_ARRAY = CL.MEM_OBJECT_IMAGE1D_ARRAY
    IMAGE_1D_BUFFER = CL.MEM_OBJECT_IMAGE1D_BUFFER


class Box(NamedTuple):
    """A block of an image's texels, or a run of a buffer's bytes along x."""

    x: int
    y: int
    z: int
    width: int
    height: int = 1
    depth: int = 1


class Band(NamedTuple):
    """A run of a resource's tightly packed bytes. In an image: whole rows of one slice, or whole slices."""

    offset: int
    nbytes: int
    y: int = 0
    z: int = 0
    height: int = 1
    depth: int = 1


@dataclass(frozen=True)
class Description:
    """A resource's storage. A buffer's width is in bytes; a 1D array's layers are its height."""

    label: str
    kind: Kind
    width: int
    height: int = 1
    depth: int = 1
    format: Format | None = None  # None for a plain buffer
    samples: int = 1
    read_only: str | None = None  # why it cannot be written, such as "multisampled"

    @property
    def pixels(self) -> Format:
        """The format of a resource that is known to be an image."""
        assert self.format is not None
        return self.format

    @property
    def row_bytes(self) -> int:
        return self.width * (self.format.texel_bytes if self.format else 1)

    @property
    def nbytes(self) -> int:
        return self.row_bytes * self.height * self.depth

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self.format.dtype if self.format else np.dtype("u1")

    @property
    def shape(self) -> tuple[int, ...]:
        if self.format is None:
            return (self.width,)
        full = (self.depth, self.height, self.width, self.format.channels)
        if self.kind in (Kind.IMAGE_3D, Kind.IMAGE_2D_ARRAY):
            return full
        return full[1:] if self.kind in (Kind.IMAGE_2D, Kind.IMAGE_1D_ARRAY) else full[2:]

    @property
    def whole(self) -> Band:
        return Band(0, self.nbytes, 0, 0, self.height, self.depth)

    def bands(self, limit: int) -> list[Band]:
        """Cut the resource into bands of at most `limit` bytes, or of one row if a row is longer."""
        total, row = self.nbytes, self.row_bytes
        if self.kind in (Kind.BUFFER, Kind.IMAGE_1D_BUFFER):
            return [Band(start, min(limit, total - start)) for start in range(0, total, limit)]
        plane = row * self.height
        if plane <= limit:
            runs = _runs(self.depth, limit // plane)
            return [Band(z * plane, count * plane, 0, z, self.height, count) for z, count in runs]
        return [
            Band(z * plane + y * row, count * row, y, z, count, 1)
            for z in range(self.depth)
            for y, count in _runs(self.height, max(1, limit // row))
        ]


def _runs(total: int, step: int) -> list[tuple[int, int]]:
    return [(start, min(step, total - start)) for start in range(0, total, step)]


@dataclass(frozen=True)
class NativeContext:
    """How a driver's own sharing names the graphics side."""

    api: str
    properties: tuple[tuple[int, int], ...] = ()  # OpenCL context properties
    # Whether this thread has some context of the API current, be it this one or not.
    has_any_context: Callable[[], object] = field(default=lambda: True, compare=False, repr=False)


@dataclass(frozen=True)
class NativeName:
    """How a driver's own sharing names one resource."""

    handle: int  # a GL name or a COM pointer
    # GL: the target, or 0 for a buffer. Direct3D 10 and 11: the subresource count. Direct3D 9: the adapter type.
    target: int = 0
    level: int = 0  # mip level, subresource or plane
    has_shared_handle: bool = False  # Direct3D 10 and 11: made with MISC_SHARED


@dataclass(frozen=True)
class Exported:
    """A descriptor for memory or a semaphore. Import it once, inside `importing`."""

    fd: int
    size: int = 0  # of the whole allocation
    dedicated: bool = False

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Drivers take a descriptor over only when the import succeeds."""
        file = os.fstat(self.fd)
        try:
            yield
        except Exception:  # A Ctrl-C is raised after the call, which has probably succeeded.
            # Some drivers close it even so.
            with suppress(OSError):
                if os.path.samestat(file, os.fstat(self.fd)):
                    os.close(self.fd)
            raise
