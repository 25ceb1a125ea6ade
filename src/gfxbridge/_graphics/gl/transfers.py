"""GL's pixel transfers, one band at a time. All run inside a scope that has set the pixel buffer."""

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxbridge._core.errors import DriverError, FormatError
from gfxbridge._core.formats import Encoding
from gfxbridge._core.records import Band, Kind
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl import pixel_formats
from gfxbridge._graphics.gl.buffers import copy_to_host, temporary_buffer
from gfxbridge._graphics.gl.features import get_integer
from gfxbridge._graphics.gl.shaders import Shaders
from gfxbridge._graphics.gl.storage import Storage
from gfxbridge._graphics.gl.textures import TextureStorage

# A row of an image: its storage, y and z.
Row = tuple[Storage, int, int]


def _host_array(address: int, nbytes: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.frombuffer(memoryview((ctypes.c_char * nbytes).from_address(address)), dtype)


def slices(band: Band, pointer: int) -> Iterator[tuple[int, int]]:
    """Each slice of a band, with where its bytes are."""
    return ((band.z + index, pointer + index * (band.nbytes // band.depth)) for index in range(band.depth))


def get_texture(storage: TextureStorage, pointer: int, band: Band) -> None:
    gl, pixels = storage.driver.gl, storage.pixels
    as_integers = _reads_depth_as_integers(storage)
    data = pixel_formats.native_depth(pixels.shared) if as_integers else (pixels.layout, pixels.type)
    if storage.driver.features.sub_image_reads:
        region = (0, band.y, storage.slice(band.z), storage.width, band.height, band.depth)
        storage.catch_up()
        gl.glGetTextureSubImage(storage.name, storage.level, *region, *data, band.nbytes, pointer)
    else:
        storage.texture.bind()
        gl.glGetTexImage(storage.target, storage.level, *data, pointer)
    if as_integers:
        pixel_formats.decode_depth24(_host_array(pointer, band.nbytes, np.dtype("u4")))


def _reads_depth_as_integers(storage: Storage) -> bool:
    """Mesa's own conversion of 24-bit depth to floats can land on a neighbouring value."""
    return storage.pixels.shared.depth_bits == 24 and not storage.driver.scope.pixel_buffer


def put_texture(storage: TextureStorage, pointer: int, band: Band) -> None:
    gl, pixels = storage.driver.gl, storage.pixels
    data: tuple[int, int, int] = (pixels.layout, pixels.type, pointer)
    if pixels.shared.depth_bits and pixels.type == GL.FLOAT and not storage.driver.scope.pixel_buffer:
        encoded = pixel_formats.encode_depth(pixels.shared, _host_array(pointer, band.nbytes, np.dtype("f4")))
        data = (*pixel_formats.native_depth(pixels.shared), encoded.ctypes.data)
    storage.texture.bind()
    level = (storage.target, storage.level)
    if storage.is_layered:
        gl.glTexSubImage3D(*level, 0, band.y, storage.slice(band.z), storage.width, band.height, band.depth, *data)
    elif storage.kind == Kind.IMAGE_1D:
        gl.glTexSubImage1D(*level, 0, storage.width, *data)
    else:
        gl.glTexSubImage2D(*level, 0, band.y, storage.width, band.height, *data)


def attach(storage: Storage, framebuffer: int, z: int) -> None:
    """Make slice `z` the only attachment of our own read or draw framebuffer."""
    gl, point = storage.driver.gl, storage.pixels.attachment
    storage.driver.scope.bind_own_framebuffer(framebuffer)
    for other in (GL.COLOR_ATTACHMENT0, GL.DEPTH_STENCIL_ATTACHMENT):
        if other != point:
            gl.glFramebufferRenderbuffer(framebuffer, other, GL.RENDERBUFFER, 0)
    storage.attach(framebuffer, point, z)
    colour = GL.COLOR_ATTACHMENT0 if point == GL.COLOR_ATTACHMENT0 else GL.NONE
    if framebuffer == GL.READ_FRAMEBUFFER:
        gl.glReadBuffer(colour)
    else:
        gl.glDrawBuffers(1, ctypes.byref(ctypes.c_uint32(colour)))


def is_attachable(storage: Storage) -> bool:
    attach(storage, GL.READ_FRAMEBUFFER, 0)
    return bool(storage.driver.gl.glCheckFramebufferStatus(GL.READ_FRAMEBUFFER) == GL.FRAMEBUFFER_COMPLETE)


class Readback(NamedTuple):
    """How glReadPixels can deliver an image. With `wide`, as four channels of that type, to be narrowed."""

    layout: int
    type: int
    wide: np.dtype[Any] | None = None


def readback_for(storage: Storage) -> Readback | None:
    pixels, shared, driver = storage.pixels, storage.pixels.shared, storage.driver
    # glReadPixels makes luminance by adding red, green and blue.
    if storage.samples or (pixels.is_legacy and shared.order != "A") or not is_attachable(storage):
        return None
    own = Readback(pixels.layout, pixels.type)
    if not driver.features.es:
        # NVIDIA's framebuffer reads of 24-bit depth land on a neighbouring value. Its texture reads do not.
        return None if shared.depth_bits == 24 and not driver.features.is_mesa else own
    if shared.depth_bits:
        return own if shared.depth_bits == 24 and driver.features.depth_reads else None
    preferred = (GL.IMPLEMENTATION_COLOR_READ_FORMAT, GL.IMPLEMENTATION_COLOR_READ_TYPE)
    if own[:2] == tuple(get_integer(driver.gl, parameter) for parameter in preferred):
        return own
    # ES promises one other way for each encoding.
    wide = shared.dtype if shared.encoding == Encoding.NORMALISED else np.dtype(f"{shared.dtype.kind}4")
    promised = Readback(pixel_formats.layout_of(shared, "RGBA"), pixel_formats.TYPES[wide])
    return own if promised == own else promised._replace(wide=wide)


def read_pixels(storage: Storage, readback: Readback, pointer: int, band: Band) -> None:
    gl, shared = storage.driver.gl, storage.pixels.shared
    as_integers = _reads_depth_as_integers(storage)
    data = pixel_formats.native_depth(shared) if as_integers else readback[:2]
    region = (0, band.y, storage.width, band.height, *data)
    for z, at in slices(band, pointer):
        attach(storage, GL.READ_FRAMEBUFFER, z)
        if readback.wide is None:
            gl.glReadPixels(*region, at)
            continue
        wide = np.zeros((band.height * storage.width, 4), readback.wide)
        gl.glReadPixels(*region, wide.ctypes.data)
        narrow = _host_array(at, band.nbytes // band.depth, shared.dtype).reshape(-1, shared.channels)
        narrow[...] = wide[:, ["RGBA".index(name) for name in shared.order]]
    if as_integers:
        pixel_formats.decode_depth24(_host_array(pointer, band.nbytes, np.dtype("u4")))


def fetch_texture(shaders: Shaders, storage: TextureStorage, address: int, band: Band) -> None:
    """Read to host memory with a shader, for what ES cannot read otherwise. The band starts at row 0."""
    driver = storage.driver
    gl, scope = driver.gl, driver.scope
    fetch = shaders.plan(storage, band.height, 0, outward=True)
    if fetch is None:
        if not storage.has_every_face():
            raise FormatError(f"OpenGL ES cannot read {storage.label} while the cube's faces differ. Make them alike.")
        raise FormatError(f"{storage.label} is too large for OpenGL ES to read in its format. Use a smaller one.")
    if not scope.borrow_program():
        raise DriverError(
            f"{storage.label} cannot be read during transform feedback, or while the current program is deleted or "
            "unlinked. End that first."
        )
    scope.borrow_texture_binding(storage.texture.bind_target)
    scope.bind_sampler(shaders.sampler)
    with temporary_buffer(driver, GL.COPY_READ_BUFFER, band.nbytes + 3) as buffer:
        gl.glBindBufferBase(GL.SHADER_STORAGE_BUFFER, 0, buffer)
        gl.glUseProgram(fetch.program)
        for call in fetch.calls:
            call()
        driver.barrier()
        copy_to_host(driver, GL.COPY_READ_BUFFER, 0, band.nbytes, address)


def copy_rows(source: Row, target: Row, rows: int, planes: int | None = None) -> None:
    """Copy on the device, resolving samples. `planes` is a blit's mask."""
    (read, read_y, read_z), (draw, draw_y, draw_z) = source, target
    driver, shared, width = read.driver, read.pixels.shared, read.width
    plain = not (read.samples or shared.stencil) and read.pixels.sized and draw.pixels.sized
    if plain and driver.features.image_copies:
        read.catch_up()
        driver.gl.glCopyImageSubData(
            *read.copy_location(read_y, read_z), *draw.copy_location(draw_y, draw_z), width, rows, 1
        )
        return
    driver.scope.blit_unchanged()
    planes = planes or (GL.DEPTH_BUFFER_BIT if shared.depth_bits else GL.COLOR_BUFFER_BIT)
    step = 1 if Kind.IMAGE_1D_ARRAY in (read.kind, draw.kind) else rows
    for row in range(0, rows, step):
        start = _attach_row(read, GL.READ_FRAMEBUFFER, read_y + row, read_z)
        end = _attach_row(draw, GL.DRAW_FRAMEBUFFER, draw_y + row, draw_z)
        driver.gl.glBlitFramebuffer(0, start, width, start + step, 0, end, width, end + step, planes, GL.NEAREST)


def _attach_row(storage: Storage, framebuffer: int, y: int, z: int) -> int:
    """Where row `y` then is. A 1D array's rows are layers, which a framebuffer holds one at a time."""
    rows_are_layers = storage.kind == Kind.IMAGE_1D_ARRAY
    attach(storage, framebuffer, y if rows_are_layers else z)
    return 0 if rows_are_layers else y
