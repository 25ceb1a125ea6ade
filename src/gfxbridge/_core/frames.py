"""Pictures of one 2D image, kept on the graphics side until they are handed over together."""

import ctypes
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gfxbridge._core.errors import OutOfMemoryError
from gfxbridge._core.records import Band, Description, Kind
from gfxbridge._core.resource import Resource

_BAND_BYTES = 1 << 30


class FrameArray(Resource):
    """Its layers start as zeros. It does not own its source."""

    @abstractmethod
    def capture(self, slot: int) -> None:
        """Copy the source, resolved, into one layer. The caller has checked the context, the source and `slot`."""

    def capture_again(self, slot: int) -> None:
        """`capture`, when only drawing has happened since the last one, so that nothing need be checked."""
        self.capture(slot)


def description_of(source: Resource, count: int) -> Description:
    own = source.description
    label = f"the {count} frames of {own.label}"
    return replace(own, label=label, kind=Kind.IMAGE_2D_ARRAY, depth=count, samples=1, read_only="captured")


class HostFrames(FrameArray):
    """For what an API cannot copy on its device. `finish` waits for graphics work."""

    def __init__(self, source: Resource, count: int, finish: Callable[[], None]) -> None:
        self._source, self._finish = source, finish
        self.description = description_of(source, count)
        try:
            self._layers = np.zeros((count, source.description.nbytes), np.uint8)
        except MemoryError:
            raise OutOfMemoryError(f"No room for {self.description.label}. Keep fewer.") from None

    def capture(self, slot: int) -> None:
        self._finish()  # Reading would wait too, but with no deadline.
        for band in self._source.bands(_BAND_BYTES):
            self._source.read(self._layers[slot].ctypes.data + band.offset, band)

    def check(self) -> None:
        pass

    def read(self, address: int, band: Band) -> None:
        ctypes.memmove(address, self._layers.ctypes.data + band.offset, band.nbytes)

    def write(self, address: int, band: Band) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self._layers = np.empty((0, 0), np.uint8)
