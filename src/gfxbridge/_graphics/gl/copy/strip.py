"""Resolving many small multisampled pictures in one blit.

A resolve needs two changes of framebuffer, over which NVIDIA's driver takes as long as over drawing a small picture.
An image copy needs none. A resolve treats each texel alone, so its place in the strip does not change its bits.
"""

from contextlib import ExitStack
from functools import lru_cache

from gfxbridge._core.records import Box
from gfxbridge._ffi import Call
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.features import get_integer
from gfxbridge._graphics.gl.copy.blit import Blit
from gfxbridge._graphics.gl.objects.allocation import allocate, allocate_renderbuffer
from gfxbridge._graphics.gl.objects.storage import RenderbufferStorage, Storage
from gfxbridge._graphics.gl.objects.textures import TextureStorage

# Past this, the GPU takes longer to copy a picture's samples than the CPU does to change framebuffers.
_MOST_PICTURE_BYTES = 256 << 10
_FEWEST_PICTURES, _MOST_PICTURES = 4, 64


def strip_capacity(origin: Storage, box: Box, count: int) -> int:
    """How many of `count` pictures to resolve together, or 0 where each is better resolved alone."""
    driver, stored = origin.driver, origin.pixels.stored
    is_possible = isinstance(origin, RenderbufferStorage) and origin.pixels.sized and driver.features.sample_copies
    nbytes = box.width * box.height * origin.samples * stored.texel_bytes * (1 + stored.stencil)
    if not (is_possible and 0 < nbytes <= _MOST_PICTURE_BYTES):
        return 0
    tallest = min(get_integer(driver.gl, limit) for limit in (GL.MAX_RENDERBUFFER_SIZE, GL.MAX_TEXTURE_SIZE))
    capacity = min(count, _MOST_PICTURES, tallest // box.height)
    return capacity if capacity >= _FEWEST_PICTURES else 0


class Strip:
    """Pictures of `box` in `origin`, one above another with all their samples, on their way to layers of `array`.

    Create it inside a scope.
    """

    def __init__(self, origin: Storage, box: Box, array: TextureStorage, capacity: int, owner: ExitStack) -> None:
        self._driver = driver = origin.driver
        self._capacity, self._picture_rows = capacity, box.height
        self._slots: list[int] = []  # where each picture goes, oldest first
        width, height = box.width, box.height * capacity
        samples = allocate_renderbuffer(driver, owner, origin, width, height)
        resolved = allocate(driver, owner, array.pixels, GL.TEXTURE_2D, width, height)
        self._blit = Blit(samples, Box(0, 0, 0, width, height), (0, 0), owner)
        self._blit.aim(resolved, 0)

        def copying(source: tuple[int, ...], target: tuple[int, ...]) -> Call:
            return driver.gl.prepare("glCopyImageSubData", *source, *target, *box[3:])

        start, rows = origin.copy_location(*box[:3]), range(0, height, box.height)
        self._copies_in = [copying(start, samples.copy_location(0, row, 0)) for row in rows]
        self._copy_out = lru_cache(max(array.depth, capacity * capacity))(
            lambda place, slot: copying(resolved.copy_location(0, rows[place], 0), array.copy_location(0, 0, slot))
        )

    def capture(self, slot: int) -> None:
        """Call inside a scope."""
        self._copy_in()
        self._driver.scope.raise_errors()  # Or an older picture would go to the slot.
        self._slots.append(slot)

    def capture_unchecked(self, slot: int) -> None:
        self._copy_in()
        self._slots.append(slot)

    def _copy_in(self) -> None:
        if len(self._slots) == self._capacity:
            self.flush()
        self._copies_in[len(self._slots)]()

    def flush(self) -> None:
        """Resolve the pictures into their layers. One that fails can be run again."""
        if not self._slots:
            return
        with self._driver.scope("resolving frames") as scope:
            scope.require_blits()
            self._blit.run(rows=len(self._slots) * self._picture_rows)
            scope.raise_errors()
            for place, slot in enumerate(self._slots):
                self._copy_out(place, slot)()
            scope.raise_errors()
        self._slots.clear()
