"""The textures of `bridge.texture`."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import wgpu

from gfxbridge._core.errors import FormatError, OutOfMemoryError
from gfxbridge._core.formats import Encoding, widened
from gfxbridge._core.records import Box, Description, Kind
from gfxbridge._graphics.wgpu import formats
from gfxbridge._graphics.wgpu.commands import Rows
from gfxbridge._graphics.wgpu.copier import PIECE_BYTES, Copier, Operation
from gfxbridge._graphics.wgpu.resource import WgpuResource
from gfxbridge._graphics.wgpu.textures import WgpuTexture

_NORMALISED_SHORTS = "texture-format16bit-norm"


def create(copier: Copier, like: Description) -> WgpuResource:
    device, size = copier.queue.device, (like.width, like.height, like.depth)
    dimensions, is_rgb = 3 if like.kind == Kind.IMAGE_3D else 2, like.pixels.channels == 3
    stored = formats.holding(widened(like.pixels) if is_rgb else like.pixels)
    if max(size) > (limit := device.limits[f"max-texture-dimension-{dimensions}d"]):
        raise OutOfMemoryError(f"Shape {like.shape} is past this wgpu device's limit of {limit} a side. Split it.")
    has_shorts = _NORMALISED_SHORTS in device.features and wgpu.version_info >= (0, 32)
    if stored.name.endswith("16unorm") and not has_shorts:
        raise FormatError(
            f'A uint16 texture needs wgpu 0.32 or later, and a device with required_features=["{_NORMALISED_SHORTS}"]. '
            "Request one, or use float16 or float32."
        )
    with copier.queue.calling():
        made = device.create_texture(
            size=size, dimension=f"{dimensions}d", format=stored.name, usage=stored.every_usage(dimensions, device)
        )
        texture = WgpuTexture(copier, made, 0)
    return _ThreeChannels(copier, texture, like) if is_rgb else texture


class _ThreeChannels(WgpuResource):
    """wgpu has no such format, so these are the first three of four. The fourth stays opaque."""

    def __init__(self, copier: Copier, texture: WgpuTexture, like: Description) -> None:
        super().__init__(copier, texture.owner)
        self._texture = texture
        self.description = replace(texture.description, format=like.pixels)
        opaque = np.iinfo(like.dtype.name).max if like.pixels.encoding is Encoding.NORMALISED else 1
        for band in texture.bands(PIECE_BYTES):
            texels = np.zeros((band.depth, band.height, like.width, 4), like.dtype)
            texels[..., 3] = opaque
            texture.write(texels.ctypes.data, band)

    def prepare_mipmaps(self) -> Callable[[], None]:
        return self._texture.prepare_mipmaps()

    def pieces(self, box: Box) -> Iterator[Box]:
        return self._texture.pieces(box)

    def _load(self, piece: Box, target: Rows) -> list[Operation]:
        operations, four = self._load_four(piece)
        return [*operations, self._copy_three(piece, four, target._replace(pitch=self.description.pixels.texel_bytes))]

    def _store(self, piece: Box, source: Rows) -> list[Operation]:
        operations, four = self._load_four(piece)
        operations.append(self._copy_three(piece, source._replace(pitch=self.description.pixels.texel_bytes), four))
        return [*operations, *self._texture.store(piece, four.buffer, 0)]

    def _load_four(self, piece: Box) -> tuple[list[Operation], Rows]:
        texture = self._texture
        scratch = self._copier.scratch("texels", texture.bytes_in(piece))
        return list(texture.load(piece, scratch, 0)), Rows(scratch, 0, texture.description.pixels.texel_bytes)

    def _copy_three(self, piece: Box, source: Rows, target: Rows) -> Operation:
        """Each texel counts as a row."""
        count = piece.width * piece.height * piece.depth
        return self._copier.copy_rows(source, target, self.description.pixels.texel_bytes, count)

    def close(self) -> None:
        self.owner = None
        self._texture.close()
