"""Pixel transfers of packed formats. GL moves the words and we convert them, so every driver gives the same floats."""

import ctypes
from collections.abc import Callable
from functools import partial

import numpy as np

from gfxbridge._core.packed import Packing
from gfxbridge._core.records import Box
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.copy.dispatches import Dispatches
from gfxbridge._graphics.gl.copy.pixel_transfers import host_array
from gfxbridge._graphics.gl.copy.shaders import Shaders
from gfxbridge._graphics.gl.objects.allocation import copy_to_host, temporary_buffer


class PackedTransfer:
    """A transfer of a box's channels, made of one of its words. Call it in a scope that has set the pixel buffer."""

    def __init__(self, shaders: Shaders, packing: Packing, of_words: Callable[[int, Box], None], *, outward: bool):
        self._shaders, self._driver, self._scope = shaders, shaders.driver, shaders.driver.scope
        self._packing, self._of_words, self._outward = packing, of_words, outward
        self._set_pixel_buffer = partial(self._scope.use_pixel_buffer, outward=outward)

    def __call__(self, pointer: int, box: Box) -> None:
        count, buffer = box.width * box.height * box.depth, self._scope.pixel_buffer
        if not buffer:
            self._on_the_host(pointer, box, count)
            return
        try:
            if self._driver.features.compute_shaders and self._scope.play(self._scope.obstacles.to_dispatch):
                self._by_shader(buffer, pointer, box, count)
            else:
                self._through_the_host(buffer, pointer, box, count)
        finally:
            self._set_pixel_buffer(buffer)

    def _on_the_host(self, address: int, box: Box, count: int) -> None:
        packing = self._packing
        channels = host_array(address, 4 * count * len(packing.fields), np.dtype("f4")).reshape(count, -1)
        words = np.zeros(count, packing.word) if self._outward else packing.pack(channels)
        self._of_words(words.ctypes.data, box)
        if self._outward:
            channels[...] = packing.unpack(words)

    def _by_shader(self, buffer: int, offset: int, box: Box, count: int) -> None:
        with temporary_buffer(self._driver, GL.COPY_READ_BUFFER, count * self._packing.word.itemsize + 2) as words:
            conversion = Dispatches(self._shaders, 0)
            conversion.add_packed(self._packing, words, (buffer, offset), count, outward=self._outward)
            self._set_pixel_buffer(words)
            if self._outward:
                self._of_words(0, box)
                self._driver.barrier()
            conversion.run()
            if not self._outward:
                self._scope.raise_errors()
                self._of_words(0, box)

    def _through_the_host(self, buffer: int, offset: int, box: Box, count: int) -> None:
        """For the rare frame in which the host's program cannot be put aside."""
        driver, nbytes = self._driver, 4 * count * len(self._packing.fields)
        channels = ctypes.create_string_buffer(nbytes)
        address, read, write = ctypes.addressof(channels), GL.COPY_READ_BUFFER, GL.COPY_WRITE_BUFFER
        driver.finish()  # The transfer would wait too, but with no deadline.
        self._set_pixel_buffer(0)
        if self._outward:
            self._on_the_host(address, box, count)
            with temporary_buffer(driver, read, nbytes, address):
                self._scope.bind_buffer(write, buffer)
                driver.gl.glCopyBufferSubData(read, write, 0, offset, nbytes)
            return
        with temporary_buffer(driver, write, nbytes):
            self._scope.bind_buffer(read, buffer)
            driver.gl.glCopyBufferSubData(read, write, offset, 0, nbytes)
            copy_to_host(driver, write, 0, nbytes, address)
        self._on_the_host(address, box, count)
