"""GL's pixel transfers and image copies, one box at a time. Transfers run in a scope that has set the pixel buffer.

They move a packed format's words, not its channels.
"""

import ctypes
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxbridge._core.errors import ContextError, FormatError
from gfxbridge._core.formats import Encoding
from gfxbridge._core.packed import Number, Packing
from gfxbridge._core.records import Box, Kind
from gfxbridge._ffi import Call
from gfxbridge._ffi.call_list import Cell
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.features import get_integer
from gfxbridge._graphics.gl.copy.dispatches import Dispatches
from gfxbridge._graphics.gl.copy.shaders import Shaders
from gfxbridge._graphics.gl.copy.texture_access import access_to
from gfxbridge._graphics.gl.objects import pixel_formats
from gfxbridge._graphics.gl.objects.allocation import copy_to_host, temporary_buffer
from gfxbridge._graphics.gl.objects.storage import Storage
from gfxbridge._graphics.gl.objects.textures import TextureStorage


def host_array(address: int, nbytes: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.frombuffer(memoryview((ctypes.c_char * nbytes).from_address(address)), dtype)


def _nbytes(storage: Storage, box: Box) -> int:
    return box.width * box.height * box.depth * storage.pixels.transfer_bytes


def is_plain(storage: TextureStorage) -> bool:
    """Whether one call by its name moves its texels exactly."""
    driver, pixels = storage.driver, storage.pixels.shared
    by_name = driver.features.direct_state_access and driver.features.sub_image_reads and not driver.whole_share_group
    return by_name and storage.target == GL.TEXTURE_2D and not (pixels.depth_bits or pixels.stencil or pixels.packing)


def plain(storage: TextureStorage, pointer: int | Cell, box: Box, *, outward: bool) -> Call:
    prepare, level, data = (
        storage.driver.gl.prepare,
        (storage.name, storage.level),
        (storage.pixels.layout, storage.pixels.type),
    )
    if outward:
        return prepare("glGetTextureSubImage", *level, *box, *data, _nbytes(storage, box), pointer)
    return prepare("glTextureSubImage2D", *level, box.x, box.y, box.width, box.height, *data, pointer)


def get_texture(storage: TextureStorage, pointer: int, box: Box) -> None:
    gl, pixels = storage.driver.gl, storage.pixels
    as_integers = _reads_depth_as_integers(storage)
    data = pixel_formats.native_depth(pixels.shared) if as_integers else (pixels.layout, pixels.type)
    nbytes = _nbytes(storage, box)
    if storage.driver.features.sub_image_reads:
        storage.catch_up()
        _get_box(storage, data, pointer, box._replace(z=storage.slice(box.z)))
    elif box[3:] == (storage.width, storage.height, storage.depth):
        storage.texture.bind()
        gl.glGetTexImage(storage.target, storage.level, *data, pointer)
    # Signed normalised formats have two codes for -1, and glReadPixels may give the same one for both.
    elif not pixel_formats.is_snorm(pixels.shared) and (readback := readback_for(storage)):
        read_pixels(storage, readback, pointer, box)
        return
    else:
        _get_out_of_whole(storage, data, pointer, box)
    if as_integers:
        pixel_formats.decode_depth24(host_array(pointer, nbytes, np.dtype("u4")))


def _get_box(storage: TextureStorage, data: tuple[int, int], pointer: int, box: Box) -> None:
    driver = storage.driver
    gl, scope, pixel_buffer, nbytes = driver.gl, driver.scope, driver.scope.pixel_buffer, _nbytes(storage, box)
    if not (box.z and pixel_buffer and storage.target == GL.TEXTURE_3D and driver.features.is_mesa):
        gl.glGetTextureSubImage(storage.name, storage.level, *box, *data, nbytes, pointer)
        return
    # Into a buffer, Mesa 26 reads a 3D texture from its first slice, whichever is asked for.
    from_front = box._replace(z=0, depth=box.z + box.depth)
    skipped = _nbytes(storage, from_front) - nbytes
    with temporary_buffer(driver, GL.COPY_READ_BUFFER, skipped + nbytes) as slices:
        try:
            scope.bind_buffer(GL.PIXEL_PACK_BUFFER, slices)
            gl.glGetTextureSubImage(storage.name, storage.level, *from_front, *data, skipped + nbytes, 0)
        finally:
            scope.bind_buffer(GL.PIXEL_PACK_BUFFER, pixel_buffer)
        scope.raise_errors()
        gl.glCopyBufferSubData(GL.COPY_READ_BUFFER, GL.PIXEL_PACK_BUFFER, skipped, pointer, nbytes)


def _get_out_of_whole(storage: TextureStorage, data: tuple[int, int], pointer: int, box: Box) -> None:
    """GL 3.3 can read an unattachable texture only whole, so it goes to a buffer, from which the box is cut."""
    driver, texel = storage.driver, storage.pixels.transfer_bytes
    gl, scope, pixel_buffer, row_bytes = driver.gl, driver.scope, driver.scope.pixel_buffer, box.width * texel
    rows = [z * storage.height + y for z in range(box.z, box.z + box.depth) for y in range(box.y, box.y + box.height)]
    whole_bytes = storage.width * storage.height * storage.depth * texel
    with temporary_buffer(driver, GL.COPY_READ_BUFFER, whole_bytes) as whole:
        try:
            scope.bind_buffer(GL.PIXEL_PACK_BUFFER, whole)
            storage.texture.bind()
            gl.glGetTexImage(storage.target, storage.level, *data, 0)
        finally:
            scope.bind_buffer(GL.PIXEL_PACK_BUFFER, pixel_buffer)
        scope.raise_errors()
        for index, row in enumerate(rows):
            source, target = (row * storage.width + box.x) * texel, pointer + index * row_bytes
            if pixel_buffer:
                gl.glCopyBufferSubData(GL.COPY_READ_BUFFER, GL.PIXEL_PACK_BUFFER, source, target, row_bytes)
            else:
                gl.glGetBufferSubData(GL.COPY_READ_BUFFER, source, row_bytes, target)


def _reads_depth_as_integers(storage: Storage) -> bool:
    """Mesa's own conversion of 24-bit depth to floats can land on a neighbouring value."""
    return storage.pixels.shared.depth_bits == 24 and not storage.driver.scope.pixel_buffer


def put_texture(storage: TextureStorage, pointer: int, box: Box) -> None:
    gl, pixels = storage.driver.gl, storage.pixels
    data: tuple[int, int, int] = (pixels.layout, pixels.type, pointer)
    if pixels.shared.depth_bits and pixels.type == GL.FLOAT and not storage.driver.scope.pixel_buffer:
        depth = host_array(pointer, _nbytes(storage, box), np.dtype("f4"))
        encoded = pixel_formats.encode_depth(pixels.shared, depth)
        data = (*pixel_formats.native_depth(pixels.shared), encoded.ctypes.data)
    storage.texture.bind()
    level = (storage.target, storage.level)
    if storage.is_layered:
        gl.glTexSubImage3D(*level, box.x, box.y, storage.slice(box.z), *box[3:], *data)
    elif storage.kind == Kind.IMAGE_1D:
        gl.glTexSubImage1D(*level, box.x, box.width, *data)
    else:
        gl.glTexSubImage2D(*level, box.x, box.y, box.width, box.height, *data)


def is_attachable(storage: Storage) -> bool:
    storage.select(GL.READ_FRAMEBUFFER, 0)
    return bool(storage.driver.gl.glCheckFramebufferStatus(GL.READ_FRAMEBUFFER) == GL.FRAMEBUFFER_COMPLETE)


class Readback(NamedTuple):
    """How glReadPixels can deliver an image. With `wide`, as four channels of that type, to be narrowed."""

    layout: int
    type: int
    wide: np.dtype[Any] | None = None


def readback_for(storage: Storage) -> Readback | None:
    pixels, shared, driver = storage.pixels, storage.pixels.shared, storage.driver
    # glReadPixels makes luminance by adding red, green and blue.
    if (pixels.is_legacy and shared.order != "A") or not is_attachable(storage):
        return None
    if storage.samples and not storage.is_window:  # GL resolves a window's samples as it reads them.
        return None
    own = Readback(pixels.layout, pixels.type)
    if pixels.is_stencil:
        return own if driver.features.stencil_reads else None
    if not driver.features.es:
        # NVIDIA's framebuffer reads of 24-bit depth land on a neighbouring value. Its texture reads do not.
        return None if shared.depth_bits == 24 and not driver.features.is_mesa else own
    if shared.depth_bits:
        return own if shared.depth_bits == 24 and driver.features.depth_reads else None
    preferred = (GL.IMPLEMENTATION_COLOR_READ_FORMAT, GL.IMPLEMENTATION_COLOR_READ_TYPE)
    if own[:2] == tuple(get_integer(driver.gl, parameter) for parameter in preferred):
        return own
    # Besides the driver's preferred layout, ES promises only RGBA, in one type for each encoding.
    wide = shared.dtype if shared.encoding == Encoding.NORMALISED else np.dtype(f"{shared.dtype.kind}4")
    if shared.packing and shared.packing.number == Number.NORMALISED:
        if shared.name == "RGB10_A2":
            return own
        wide = np.dtype("u1")
    promised = Readback(pixel_formats.layout_of(shared, "RGBA"), pixel_formats.TYPES[wide])
    return own if promised == own else promised._replace(wide=wide)


def _rectangles(storage: Storage, box: Box) -> Iterator[Box]:
    """The parts of a box that a framebuffer holds one at a time. A 1D array's rows are layers."""
    if storage.kind == Kind.IMAGE_1D_ARRAY:
        return (Box(box.x, 0, box.y + row, box.width) for row in range(box.height))
    return (box._replace(z=box.z + index, depth=1) for index in range(box.depth))


def read_pixels(storage: Storage, readback: Readback, pointer: int, box: Box) -> None:
    gl, shared = storage.driver.gl, storage.pixels.shared
    as_integers = _reads_depth_as_integers(storage)
    data = pixel_formats.native_depth(shared) if as_integers else readback[:2]
    for index, (x, y, z, width, height, _) in enumerate(_rectangles(storage, box)):
        nbytes = width * height * storage.pixels.transfer_bytes
        storage.select(GL.READ_FRAMEBUFFER, z)
        if readback.wide is None:
            gl.glReadPixels(x, y, width, height, *data, pointer + index * nbytes)
            continue
        wide = np.zeros((height * width, 4), readback.wide)
        gl.glReadPixels(x, y, width, height, *data, wide.ctypes.data)
        if shared.packing:
            channels = wide / np.float32(255) if wide.dtype == "u1" else wide
            _pack_into(pointer + index * nbytes, shared.packing, channels[:, : shared.channels])
            continue
        narrow = host_array(pointer + index * nbytes, nbytes, shared.dtype).reshape(-1, shared.channels)
        narrow[...] = wide[:, ["RGBA".index(name) for name in shared.order]]
    if as_integers:
        pixel_formats.decode_depth24(host_array(pointer, _nbytes(storage, box), np.dtype("u4")))


def _pack_into(address: int, packing: Packing, channels: NDArray[Any]) -> None:
    words = packing.pack(channels)
    ctypes.memmove(address, words.ctypes.data, words.nbytes)


def fetch_texture(shaders: Shaders, storage: TextureStorage, address: int, box: Box) -> None:
    """Read to host memory with a shader, for what ES cannot read otherwise."""
    driver, pixels = storage.driver, storage.pixels.shared
    nbytes = box.width * box.height * box.depth * pixels.texel_bytes
    access = access_to(shaders, storage, outward=True)
    if access is None:
        raise FormatError(f"OpenGL ES cannot read {storage.label} while the cube's faces differ. Make them alike.")
    with temporary_buffer(driver, GL.COPY_READ_BUFFER, nbytes + 3) as buffer:
        dispatches = Dispatches(shaders, nbytes + 3)
        dispatches.add_box(access, box, buffer, 0)
        if not driver.scope.play(driver.scope.obstacles.to_dispatch):
            raise ContextError(
                f"{storage.label} cannot be read during transform feedback or conditional rendering, or while the "
                "current program is deleted or unlinked. End that first."
            )
        dispatches.run()
        if not pixels.packing:
            copy_to_host(driver, GL.COPY_READ_BUFFER, 0, nbytes, address)
            return
        channels = np.empty((nbytes // pixels.texel_bytes, pixels.channels), np.float32)
        copy_to_host(driver, GL.COPY_READ_BUFFER, 0, nbytes, channels.ctypes.data)
        _pack_into(address, pixels.packing, channels)


class Piece(NamedTuple):
    """Rows of one slice of an image, and where they lie in a scratch texture."""

    storage: Storage
    box: Box
    in_scratch: Box


def scratch_loads(sources: Sequence[tuple[Storage, Box]], scratch: Storage) -> Iterator[tuple[Box, list[Piece]]]:
    """Boxes of one size, in turn through `scratch`: each time, the box of it in use, and the piece in each layer.

    A scratch texture of several layers is as high as the boxes.
    """
    parts = [
        (storage, Box(x, y, z, width, min(scratch.height, top + height - y)))
        for storage, (x, top, front, width, height, depth) in sources
        for z in range(front, front + depth)
        for y in range(top, top + height, scratch.height)
    ]
    for start in range(0, len(parts), scratch.depth):
        load = parts[start : start + scratch.depth]
        storage, box = load[0]
        # ES resolves a texel only to the same place.
        x, y = box[:2] if storage.samples and storage.driver.features.es else (0, 0)
        pieces = [Piece(*part, Box(x, y, layer, *box[3:])) for layer, part in enumerate(load)]
        yield Box(x, y, 0, box.width, box.height, len(load)), pieces


def copying(storage: Storage, box: Box, in_scratch: Box, scratch: Storage, *, back: bool = False) -> Call:
    """The call that copies a `Piece` to the scratch texture, resolving samples, or `back`."""
    driver = storage.driver
    ends = (scratch, in_scratch, storage, box) if back else (storage, box, scratch, in_scratch)
    is_plain = storage.pixels.sized and scratch.pixels.sized and not storage.samples
    if not (is_plain and driver.features.image_copies):
        return partial(blit, *ends)
    here, there = storage.copy_location(*box[:3]), scratch.copy_location(*in_scratch[:3])
    copy = driver.gl.prepare("glCopyImageSubData", *(there + here if back else here + there), *box[3:])
    if back or not driver.whole_share_group:
        return copy

    def catch_up_and_copy() -> None:
        storage.catch_up()
        copy()

    return catch_up_and_copy


def blit(read: Storage, source: Box, draw: Storage, target: Box, planes: int | None = None) -> None:
    """Between rectangles of one size. `planes` is the blit's mask."""
    driver = read.driver
    driver.scope.require_blits()
    driver.scope.borrow(driver.scope.settings.blits())
    for call in driver.before_resolve if read.samples else ():
        call()
    planes = planes or read.pixels.plane
    step = 1 if Kind.IMAGE_1D_ARRAY in (read.kind, draw.kind) else source.height
    for row in range(0, source.height, step):
        edges: list[int] = []
        for storage, box, framebuffer in ((read, source, GL.READ_FRAMEBUFFER), (draw, target, GL.DRAW_FRAMEBUFFER)):
            ((x, y, z, width, height, _),) = _rectangles(storage, box._replace(y=box.y + row, height=step))
            storage.select(framebuffer, z)
            edges += x, y, x + width, y + height
        driver.gl.glBlitFramebuffer(*edges, planes, GL.NEAREST)
