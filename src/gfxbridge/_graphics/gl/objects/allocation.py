"""Textures, renderbuffers and temporary buffers of our own. Everything here runs inside a scope."""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from gfxbridge._core.errors import DriverError, FormatError
from gfxbridge._core.formats import Encoding, Format
from gfxbridge._core.records import Box
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.errors import delete, generate
from gfxbridge._graphics.gl.calls.features import Features
from gfxbridge._graphics.gl.calls.queries import ask
from gfxbridge._graphics.gl.objects.pixel_formats import PixelFormat
from gfxbridge._graphics.gl.objects.storage import RenderbufferStorage, Storage, cut
from gfxbridge._graphics.gl.objects.textures import KnownStorage, Texture, TextureStorage
from gfxbridge._graphics.gl.state.driver import Driver

_ZEROS_BYTES = 8 << 20


def can_filter(features: Features, pixels: Format) -> bool:
    return pixels.encoding != Encoding.INTEGER and (features.float_filtering or pixels.dtype != "f4")


def allocate(
    driver: Driver, owner: ExitStack, like: PixelFormat, target: int, width: int, height: int, depth: int = 1
) -> TextureStorage:
    """One unfiltered level, of undefined contents, that stores what `like` does. `owner` deletes it."""
    gl, scope, stored = driver.gl, driver.scope, like.stored
    if like.internal is None or (stored.stencil and not stored.depth_bits and not driver.features.stencil_textures):
        raise FormatError(f"This GL context has no texture of {stored.name} to copy to. Use another format.")
    name, pixel_buffer = generate(gl.glGenTextures), scope.pixel_buffer
    owner.callback(delete, gl.glDeleteTextures, name)
    try:
        scope.bind_buffer(GL.PIXEL_UNPACK_BUFFER, 0)
        scope.bind_texture(target, name)
        if target == GL.TEXTURE_2D:
            gl.glTexImage2D(target, 0, like.internal, width, height, 0, *like.whole_texels, None)
        else:
            gl.glTexImage3D(target, 0, like.internal, width, height, depth, 0, *like.whole_texels, None)
    finally:
        # The caller may be in the middle of an upload from that buffer.
        scope.bind_buffer(GL.PIXEL_UNPACK_BUFFER, pixel_buffer)
    for parameter in (GL.TEXTURE_MIN_FILTER, GL.TEXTURE_MAG_FILTER):
        gl.glTexParameteri(target, parameter, GL.NEAREST)
    scope.raise_errors()
    texture = Texture(driver, name, target, 0)
    if not driver.features.level_queries:
        return KnownStorage(texture, like.for_new_texture(), width, height, depth)
    storage = TextureStorage(texture, image=bool(stored.depth_bits) and stored.dtype.kind == "u")
    if like.holder:
        storage.pixels = storage.pixels.stencil_plane()
    return storage


def allocate_renderbuffer(driver: Driver, owner: ExitStack, like: Storage, width: int, height: int) -> Storage:
    """A new renderbuffer with the sized format and the samples of `like`, of undefined contents. `owner` deletes it."""
    gl, name = driver.gl, generate(driver.gl.glGenRenderbuffers)
    owner.callback(delete, gl.glDeleteRenderbuffers, name)
    driver.scope.bind_renderbuffer(name)
    gl.glRenderbufferStorageMultisample(GL.RENDERBUFFER, like.samples, like.pixels.internal, width, height)
    driver.scope.raise_errors()
    storage = RenderbufferStorage(driver, name, image=False)
    if storage.samples != like.samples:
        raise FormatError(f"GL makes no renderbuffer with the {like.samples} samples of {like.label}.")
    storage.pixels = like.pixels
    return storage


def fill_with_zeros(storage: TextureStorage) -> None:
    gl, scope, pixels = storage.driver.gl, storage.driver.scope, storage.pixels
    texel = pixels.stored.texel_bytes * (1 + pixels.stored.stencil)
    zeros = np.zeros(max(_ZEROS_BYTES, storage.width * texel), np.uint8)
    data = *pixels.whole_texels, zeros.ctypes.data
    scope.use_pixel_buffer(0, outward=False)
    storage.bind()
    for box, _ in cut(Box(0, 0, 0, storage.width, storage.height, storage.depth), texel, _ZEROS_BYTES):
        if storage.is_layered:
            gl.glTexSubImage3D(storage.target, 0, *box, *data)
        else:
            gl.glTexSubImage2D(storage.target, 0, box.x, box.y, box.width, box.height, *data)
    scope.raise_errors()


@contextmanager
def temporary_buffer(driver: Driver, target: int, nbytes: int, source: int | None = None) -> Iterator[int]:
    """A buffer bound to `target`, for use inside a scope."""
    name = driver.scope.temporary("Buffers")
    driver.scope.bind_buffer(target, name)
    driver.gl.glBufferData(target, nbytes, source, GL.STREAM_DRAW if source else GL.STREAM_READ)
    driver.scope.raise_errors()
    yield name
    driver.scope.undo(("Buffers", name))  # After an exception, the scope's end does this.


def map_range(driver: Driver, target: int, offset: int, nbytes: int, flags: int) -> int:
    address = driver.gl.glMapBufferRange(target, offset, nbytes, flags)
    if not address:
        driver.scope.raise_errors()
        raise DriverError("GL could not map a buffer. `gfxbridge doctor` checks the driver.")
    return int(address)


def copy_to_host(driver: Driver, target: int, offset: int, nbytes: int, address: int) -> None:
    def unmap_if_cut_short() -> None:
        if ask(driver.gl, [("glGetBufferParameteri64v", target, GL.BUFFER_ACCESS_FLAGS)]) != [0]:
            driver.gl.glUnmapBuffer(target)

    driver.scope.defer("mapping", unmap_if_cut_short)
    ctypes.memmove(address, map_range(driver, target, offset, nbytes, GL.MAP_READ_BIT), nbytes)
    is_intact = driver.gl.glUnmapBuffer(target)
    driver.scope.undo("mapping")
    if not is_intact:
        driver.scope.raise_errors()
        raise DriverError("GL lost the contents of a buffer while it was being read. Refill it.")
