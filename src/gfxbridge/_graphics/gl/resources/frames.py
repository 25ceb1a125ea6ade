"""Frames in a 2D array texture, and the cheapest exact way to copy a picture into one of its layers."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from gfxbridge._core.errors import ArgumentError, FormatError, RouteError
from gfxbridge._core.formats import Encoding
from gfxbridge._core.frames import FrameArray, HostFrames, description_of
from gfxbridge._core.graphics import Graphics, StagingCopy
from gfxbridge._core.packed import Number
from gfxbridge._core.records import Box
from gfxbridge._core.region import locate
from gfxbridge._core.resource import Resource
from gfxbridge._ffi import Call
from gfxbridge._ffi.call_list import run_steps
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.features import get_integer
from gfxbridge._graphics.gl.copy import pixel_transfers
from gfxbridge._graphics.gl.copy.blit import Blit, takes_stores
from gfxbridge._graphics.gl.copy.shaders import Shaders
from gfxbridge._graphics.gl.copy.strip import Strip, strip_capacity
from gfxbridge._graphics.gl.objects.allocation import allocate, fill_with_zeros
from gfxbridge._graphics.gl.objects.pixel_formats import PixelFormat
from gfxbridge._graphics.gl.objects.storage import Storage, Watched
from gfxbridge._graphics.gl.objects.textures import Sampling, TextureStorage
from gfxbridge._graphics.gl.resources.buffers import GLBuffer, create_buffer
from gfxbridge._graphics.gl.resources.images import GLImage, ScratchTextures
from gfxbridge._graphics.gl.state.driver import Driver

_Capture = Callable[[int], None]


class _Way(NamedTuple):
    capture: _Capture  # inside a scope
    unscoped: _Capture | None = None  # `capture` without its checks, if it can run outside a scope
    blits: bool = False
    sampling: Watched | None = None  # The way must be chosen again if these parameters of the source change.


def create_frames(
    graphics: Graphics, driver: Driver, shaders: Shaders, pool: ScratchTextures, source: Resource, count: int
) -> FrameArray:
    image, box = locate(source)
    with driver.scope("making room for frames"):
        most = get_integer(driver.gl, GL.MAX_ARRAY_TEXTURE_LAYERS)
        if count > most:
            raise ArgumentError(
                f"count is {count}, but this GL driver keeps at most {most} frames together. Make several sets of "
                "frames, and pass them to one bridge.read()."
            )
        if isinstance(image, GLImage):
            # ES cannot read every format out of an array texture.
            with suppress(FormatError):
                return GLFrames(graphics, shaders, pool, source, image.storage, box, count)
    return HostFrames(source, count, graphics.finish)


def _zeros(driver: Driver, owner: ExitStack, like: PixelFormat, width: int, height: int, count: int) -> TextureStorage:
    """A new 2D array texture, which `owner` deletes."""
    storage = allocate(driver, owner, like, GL.TEXTURE_2D_ARRAY, width, height, count)
    if storage.pixels.stored != like.stored:
        raise FormatError(f"GL stores an array texture of {like.stored.name} in another format.")
    fill_with_zeros(storage)
    return storage


class GLFrames(GLImage, FrameArray):
    """An array texture for pictures of `source`, which is `box` of `origin`. Create it inside a scope."""

    def __init__(
        self,
        graphics: Graphics,
        shaders: Shaders,
        pool: ScratchTextures,
        source: Resource,
        origin: Storage,
        box: Box,
        count: int,
    ) -> None:
        self._graphics, self._source, self._origin, self._box = graphics, source, origin, box
        self._owned = ExitStack()
        try:
            self._array = _zeros(origin.driver, self._owned, origin.pixels, box.width, box.height, count)
            super().__init__(self._array, shaders, pool)
            self._owned.callback(super().close)
            self.description = description_of(source, count)
            self._way = self._choose()
            origin.driver.scope.raise_errors()
        except BaseException:
            self._owned.close()
            raise

    def capture(self, slot: int) -> None:
        with self._driver.scope("capturing a frame") as scope:
            if self._way.sampling and self._way.sampling.changed():
                self._way = self._choose()
            if self._way.blits:
                scope.require_blits()
            self._way.capture(slot)

    def capture_again(self, slot: int) -> None:
        way = self._way
        try:
            (way.unscoped if way.unscoped and not way.sampling else self.capture)(slot)
        except BaseException:
            self._driver.scope.recover()
            raise

    def _choose(self) -> _Way:
        origin, watched, is_complete = self._origin, None, True
        if isinstance(origin, TextureStorage) and not origin.samples:
            # An image copy refuses a texture that cannot be sampled, and the host may make it one at any time.
            sampling = Sampling(origin)
            is_complete, watched = sampling.suits_image_units, origin.texture.watch(sampling.parameters)
        return self._cheapest_way(is_complete)._replace(sampling=watched)

    def _cheapest_way(self, is_complete: bool) -> _Way:
        origin = self._origin
        takes_copies = self._driver.features.image_copies and self._array.pixels.sized
        if takes_copies and is_complete and origin.pixels.sized and not origin.samples:
            return _Way(by_copy := self._by_copy(), unscoped=by_copy)
        if (
            self._blit_is_exact()
            and pixel_transfers.is_attachable(origin)
            and pixel_transfers.is_attachable(self._array)
        ):
            if takes_copies and (by_strip := self._by_strip()):
                return by_strip
            if takes_copies:
                capture = self._by_blit_and_copy
                return _Way(capture, unscoped=None if origin.is_window else capture, blits=True)
            if self._blit_corner == (0, 0):
                return _Way(self._by_blit, blits=True)
        if origin.pixels.is_stencil:
            raise FormatError(f"This GL context cannot copy the stencil of {origin.label}. Use GL_DEPTH24_STENCIL8.")
        with suppress(RouteError):
            self._graphics.staging_bytes(self._source)
            if self.stays_on_device:
                return _Way(self._through_a_buffer)
        return _Way(self._through_the_host)

    def _blit_is_exact(self) -> bool:
        """A blit may convert texels to floats and back. That is accepted for a resolve, which `read` blits too."""
        pixels = self._origin.pixels
        shared = pixels.shared
        is_snorm = shared.encoding == Encoding.NORMALISED and shared.dtype.kind == "i"
        decodes = shared.srgb and not self._driver.features.srgb_switch
        has_small_floats = shared.dtype == "f2" or (shared.packing and shared.packing.number != Number.NORMALISED)
        return bool(self._origin.samples) or not (is_snorm or decodes or has_small_floats or pixels.is_legacy)

    @property
    def _blit_corner(self) -> tuple[int, int]:
        """ES resolves only to the same place."""
        return self._box[:2] if self._origin.samples and self._driver.features.es else (0, 0)

    def _copies_from(self, storage: Storage, x: int, y: int, z: int) -> Callable[[int], Call]:
        """Gives the image copy into each slot."""
        start, end = storage.copy_location(x, y, z), self._array.copy_location
        prepare, size = self._driver.gl.prepare, self._box[3:]
        return cache(lambda slot: prepare("glCopyImageSubData", *start, *end(0, 0, slot), *size))

    def _by_copy(self) -> _Capture:
        copy_into, barrier = self._copies_from(self._origin, *self._box[:3]), self._driver.barrier
        needs_barrier = takes_stores(self._origin)

        def capture(slot: int) -> None:
            if needs_barrier:
                barrier()
            copy_into(slot)()

        return capture

    def _by_strip(self) -> _Way | None:
        if capacity := strip_capacity(self._origin, self._box, self._array.depth):
            with suppress(FormatError):
                strip = Strip(self._origin, self._box, self._array, capacity, self._owned)
                self.flush = strip.flush
                return _Way(strip.capture, strip.capture_unchecked)
        return None

    @cached_property
    def _blit(self) -> Blit:
        return Blit(self._origin, self._box, self._blit_corner, self._owned)

    @cached_property
    def _by_blit_and_copy(self) -> _Capture:
        """NVIDIA's driver takes far longer over a blit whose target has changed than over a second copy."""
        (x, y), box, blit = self._blit_corner, self._box, self._blit
        scratch = _zeros(self._driver, self._owned, self._array.pixels, x + box.width, y + box.height, 1)
        blit.aim(scratch, 0)
        copy_into = self._copies_from(scratch, x, y, 0)

        def capture(slot: int) -> None:
            blit.run()
            copy_into(slot)()

        return capture

    def _by_blit(self, slot: int) -> None:
        self._blit.aim(self._array, slot)
        self._blit.run()

    @cached_property
    def _staging(self) -> tuple[GLBuffer, StagingCopy]:
        buffer = create_buffer(self._driver, self._graphics.staging_bytes(self._source), zeroed=False)
        self._owned.callback(buffer.close)
        return buffer, self._graphics.staging_copy([(self._source, buffer)])

    def _through_a_buffer(self, slot: int) -> None:
        buffer, copy = self._staging
        copy.run(None, (), True, None)
        self._driver.scope.raise_errors()
        run_steps(self.transfer_steps(buffer.name, 0, self._layer(slot), outward=False))

    def _through_the_host(self, slot: int) -> None:
        self._graphics.finish()  # Reading would wait too, but with no deadline.
        whole = self._source.description.whole
        picture = np.empty(whole.nbytes, np.uint8)
        self._source.read(picture.ctypes.data, whole)
        self._driver.scope.raise_errors()
        self.write_box(picture.ctypes.data, self._layer(slot))

    def _layer(self, slot: int) -> Box:
        return Box(0, 0, slot, *self._box[3:])

    def close(self) -> None:
        self._driver.when_current(self._owned.close)
