"""A plain texture's transfers with host memory, replayed while the program's own settings suit them."""

import struct

from gfxbridge._core.formats import Encoding
from gfxbridge._core.records import Band
from gfxbridge._ffi.call_list import CallList, Expect, Step
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl import pixel_formats, pixel_store
from gfxbridge._graphics.gl.queries import Queries, Query
from gfxbridge._graphics.gl.scope import failure
from gfxbridge._graphics.gl.textures import TextureStorage

# Beside a larger transfer, entering a scope costs nothing.
_MOST_BYTES = 16 << 20
_FIXED_ONLY = 0x891D


class HostReplay:
    """One direction. A transfer is recorded when it comes twice in a row."""

    def __init__(self, texture: TextureStorage | None, *, outward: bool) -> None:
        self._texture = texture if texture and _is_plain(texture) else None
        self._outward = outward
        self._last: tuple[int, Band] | None = None
        self._calls: CallList | None = None
        self._guards = 0

    def run(self, address: int, band: Band) -> bool:
        """False, with nothing done, if the transfer needs a scope."""
        if not (texture := self._texture):
            return False
        if self._last != (address, band):
            self._calls, self._last = None, (address, band)
            return False
        calls = self._calls = self._calls or self._record(texture, address, band)
        stopped_at = calls.run()
        if stopped_at == 1:
            texture.driver.scope.put_back(calls.result_of(1))
        elif stopped_at > self._guards:
            texture.driver.scope.take_errors()
            raise failure(calls.result_of(stopped_at), f"{'reading' if self._outward else 'writing'} {texture.label}")
        return not stopped_at

    def _record(self, texture: TextureStorage, address: int, band: Band) -> CallList:
        driver, level, data = texture.driver, (texture.name, texture.level), texture.pixels
        prepare, size = driver.gl.prepare, (texture.width, band.height)
        no_error = Expect(prepare("glGetError"), 0)
        settings = _harmless_settings(texture, self._outward)
        queries = Queries(driver.gl, list(settings))
        queries.expect(list(settings.values()))
        steps: list[Step] = [no_error, *queries.guard()]
        self._guards = len(steps)
        if self._outward:
            box = 0, band.y, 0, *size, 1
            steps.append(prepare("glGetTextureSubImage", *level, *box, data.layout, data.type, band.nbytes, address))
        else:
            upload = prepare("glTextureSubImage2D", *level, 0, band.y, *size, data.layout, data.type, address)
            steps += [driver.barrier, upload]
        return CallList([*steps, no_error])


def _is_plain(texture: TextureStorage) -> bool:
    driver, pixels = texture.driver, texture.pixels.shared
    return (
        driver.features.direct_state_access
        and driver.features.sub_image_reads
        and not driver.whole_share_group
        and texture.target == GL.TEXTURE_2D
        and texture.width * texture.height * pixels.texel_bytes <= _MOST_BYTES
        and not (pixels.depth_bits or pixels.stencil or pixels.srgb or pixels.packing)
        and not (texture.pixels.is_legacy or pixel_formats.is_snorm(pixels))
    )


def _harmless_settings(texture: TextureStorage, outward: bool) -> dict[Query, int]:
    """Each query's answer, as bits. GL's defaults are among them wherever they are harmless."""
    features, pixels = texture.driver.features, texture.pixels.shared
    if outward:
        wanted, alignment = pixel_store.packing(features) | {GL.PIXEL_PACK_BUFFER_BINDING: 0}, GL.PACK_ALIGNMENT
        if pixels.encoding == Encoding.FLOAT:
            wanted[GL.CLAMP_READ_COLOR] = _FIXED_ONLY
    else:
        wanted, alignment = pixel_store.unpacking(features) | {GL.PIXEL_UNPACK_BUFFER_BINDING: 0}, GL.UNPACK_ALIGNMENT
    row_bytes = texture.width * pixels.texel_bytes
    if row_bytes % 8 == 0:
        del wanted[alignment]
    elif row_bytes % 4 == 0:
        wanted[alignment] = 4
    settings: dict[Query, int] = {("glGetIntegerv", name): value for name, value in wanted.items()}
    for name, factor in pixel_store.NEUTRAL_TRANSFER.items() if features.compatibility else ():
        (settings["glGetFloatv", name],) = struct.unpack("I", struct.pack("f", factor))
    return settings
