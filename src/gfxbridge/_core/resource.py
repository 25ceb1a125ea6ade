"""One graphics object, as the routes use it."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from gfxbridge._core.errors import ArgumentError, RouteError
from gfxbridge._core.records import Access, Band, Box, Description, NativeName

# The default `read_box` and `write_box` move the bands of this size that a box touches.
_BAND_BYTES = 256 << 10


class Resource(ABC):
    """One graphics object, opened for sharing. Only `close` may be called off the graphics thread."""

    description: Description
    native: NativeName | None = None  # None where no driver could register it as it is
    owner: object = None  # the graphics library's own object, where the API has those
    # Whether the object's bytes are one linear block that `map` may expose.
    is_linear = False
    # Whether the program may map a buffer at any time, and keep that mapping.
    is_persistent = False
    # Issues graphics work on the contents that was put off. It runs before every hand-off.
    flush: Callable[[], None] | None = None

    @property
    def identity(self) -> Hashable:
        """Equal for two openings of the same storage."""
        return self.native or self

    def place_of(self, box: Box) -> tuple[Hashable, Box]:
        """The storage that holds `box`, and where it does. Two openings overlap only if these do."""
        return self.identity, box

    @property
    def capacity(self) -> int:
        """The most bytes that `description` will ever have."""
        return self.description.nbytes

    @abstractmethod
    def check(self) -> None:
        """Raise if the object was deleted, or its size or format changed. Runs on every hand-off."""

    def check_lent(self) -> None:
        """`check` while a driver's own sharing holds the object, which the API may show as a mapping."""
        self.check()

    def storage_watch(self) -> Callable[[], object] | None:
        """Tells whether the object has had new storage of the same size since this call, if the API can."""
        return None

    def bands(self, limit: int) -> list[Band]:
        """The pieces in which `read` and `write` can work: within `limit` bytes where the API allows."""
        return self.description.bands(limit)

    @abstractmethod
    def read(self, address: int, band: Band) -> None:
        """Copy one band, tightly packed, to host memory that starts at `address`."""

    @abstractmethod
    def write(self, address: int, band: Band) -> None:
        """Replace one band. The host memory is free again on return."""

    def read_box(self, address: int, box: Box) -> None:
        """`read` for any box. An API that can move just those texels overrides this and `write_box`."""
        for _, _, theirs, ours in self._overlaps(address, box):
            ours[...] = theirs

    def write_box(self, address: int, box: Box) -> None:
        for band, block, theirs, ours in self._overlaps(address, box):
            theirs[...] = ours
            self.write(block.ctypes.data, band)

    def _overlaps(
        self, address: int, box: Box
    ) -> Iterator[tuple[Band, NDArray[np.uint8], NDArray[np.uint8], NDArray[np.uint8]]]:
        """Each band that meets `box`, its bytes, and the part in common, there and at `address`."""
        own = self.description
        texel = own.row_bytes // own.width
        start, extent = (box.z, box.y, box.x * texel), (box.depth, box.height, box.width * texel)
        packed = np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_ubyte)), extent)
        for band in self.bands(_BAND_BYTES):
            first = band.z, band.y, band.offset % own.row_bytes
            size = band.depth, band.height, band.nbytes // (band.depth * band.height)
            low, high = np.maximum(start, first), np.minimum(np.add(start, extent), np.add(first, size))
            if (low < high).all():
                block = np.empty(size, np.uint8)
                self.read(block.ctypes.data, band)
                theirs, ours = (tuple(map(slice, low - corner, high - corner)) for corner in (first, start))
                yield band, block, block[theirs], packed[ours]

    def prepare_mipmaps(self) -> Callable[[], None]:
        """What rebuilds the smaller levels from this one. It raises, having changed nothing, if nothing can."""
        raise ArgumentError(f"{self.description.label} has no mip levels to rebuild. Drop mipmaps=True.")

    def require_mappable(self, access: Access) -> None:
        """Raise `RouteError` unless `map` can work."""
        raise RouteError("the object cannot be mapped")

    @property
    def can_pin(self) -> bool:
        """Whether the address that `map` gives can be made to stay valid, whatever the program does later."""
        return False

    def pin(self) -> object:
        """With `can_pin`: the object's present storage lives as long as the result does."""
        return None

    def map(self, access: Access) -> int:
        raise NotImplementedError

    def unmap(self) -> None:
        raise NotImplementedError

    @abstractmethod
    def close(self) -> None:
        """Free what opening made. Never raises; safe on any thread."""


@runtime_checkable
class Sampled(Protocol):
    """A resource whose kind a driver's own sharing must be tried on, since a plain buffer does not vouch for it."""

    @property
    def sample_kind(self) -> Hashable:
        """Equal for the resources for which one sample can vouch."""

    def sample(self) -> Resource:
        """A small new resource of the same kind and format."""


@runtime_checkable
class Shadowed(Protocol):
    """A resource that the device can copy to and from a tightly packed, mappable shadow."""

    def has_shadow(self) -> bool: ...

    def map_shadow(self, load: bool) -> int: ...

    def unmap_shadow(self, store: bool) -> None: ...

    def give_up_shadow(self) -> object:
        """Leave the shadow mapped for as long as the result lives, and use it no more."""
