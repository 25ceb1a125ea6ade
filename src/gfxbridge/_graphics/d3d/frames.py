"""Frames in a list of Direct3D textures or surfaces, one for each slot."""

import ctypes
import logging
from collections.abc import Callable
from contextlib import ExitStack

from gfxbridge._core.errors import ArgumentError, DeviceLostError, DriverError, OutOfMemoryError
from gfxbridge._core.frames import FrameArray, HostFrames, description_of
from gfxbridge._core.records import Band, Box
from gfxbridge._core.region import locate
from gfxbridge._core.resource import Resource
from gfxbridge._graphics.d3d.base import Direct3DDevice, Direct3DResource, Slot

_log = logging.getLogger("gfxbridge")

# Each is an allocation of the driver's.
MOST_FRAMES = 16384


def create_frames(device: Direct3DDevice, source: Resource, count: int) -> FrameArray:
    if count > MOST_FRAMES:
        raise ArgumentError(
            f"count is {count}, but Direct3D keeps at most {MOST_FRAMES} frames together. Make several sets of "
            "frames, and pass them to one bridge.read()."
        )
    origin, box = locate(source)
    if isinstance(origin, Direct3DResource) and origin.has_slots:
        try:
            return Direct3DFrames(device, source, count, origin.create_slot, box)
        except (DeviceLostError, OutOfMemoryError):
            raise
        except DriverError as refusal:
            _log.debug("%s is captured through the host: %s", source.description.label, refusal)
    return HostFrames(source, count, device.finish)


class Direct3DFrames(FrameArray):
    def __init__(
        self, device: Direct3DDevice, source: Resource, count: int, create: Callable[[Box, ExitStack], Slot], box: Box
    ) -> None:
        self._device = device
        self._picture = source.description.whole
        self.description = description_of(source, count)
        with ExitStack() as made:
            self._slots = [create(box, made) for _ in range(count)]
            self._slots[0].fill()  # Direct3D 9 tells which formats it can copy only by trying.
            self._references = made.pop_all()
        # Direct3D does not say what a new resource holds.
        self._is_filled = [False] * count

    def capture(self, slot: int) -> None:
        self._slots[slot].fill()
        self._is_filled[slot] = True

    def check(self) -> None:
        self._device.require_alive()

    def bands(self, limit: int) -> list[Band]:
        return super().bands(max(limit, self._picture.nbytes))

    def read(self, address: int, band: Band) -> None:
        nbytes = self._picture.nbytes
        for slot in range(band.z, band.z + band.depth):
            target = address + (slot - band.z) * nbytes
            if self._is_filled[slot]:
                self._slots[slot].read(target)
            else:
                ctypes.memset(target, 0, nbytes)

    def write(self, address: int, band: Band) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self._device.when_current(self._references.close)
