"""One mip level of a wgpu texture.

On a data-centre GPU a compute pass is several times as fast as wgpu's copies, so it goes first wherever the texture's
usage allows it and it keeps every bit.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

from wgpu import TextureUsage

from gfxbridge._core.errors import FormatError, ResourceError
from gfxbridge._core.formats import Encoding, for_image
from gfxbridge._core.records import Box, Description, Kind
from gfxbridge._graphics.wgpu import formats, wgsl
from gfxbridge._graphics.wgpu.commands import Rows
from gfxbridge._graphics.wgpu.copier import (
    ALIGNMENT,
    PIECE_BYTES,
    Binding,
    Copier,
    Operation,
    bound,
    host_bytes,
    round_up,
)
from gfxbridge._graphics.wgpu.resource import WgpuResource

_KINDS = {"1d": Kind.IMAGE_1D, "2d": Kind.IMAGE_2D, "2d-array": Kind.IMAGE_2D_ARRAY, "3d": Kind.IMAGE_3D}
_SAMPLE_TYPES = {"f32": "unfilterable-float", "u32": "uint", "i32": "sint"}


class WgpuTexture(WgpuResource):
    def __init__(self, copier: Copier, texture: Any, level: int, *, image: bool = False, exact: bool = True) -> None:
        """Unless reads must be `exact`, a shader may lose a half's kind of NaN, or take snorm's -128 for -127."""
        super().__init__(copier, texture)
        width, height, depth = texture.size
        label = f"wgpu texture {texture.label!r}" if texture.label else f"the {width}×{height} wgpu texture"
        self._format = formats.by_name(texture.format, label)
        if not 0 <= level < texture.mip_level_count:
            raise ResourceError(f"{label} has no level {level}. Pass one from 0 to {texture.mip_level_count - 1}.")
        if texture.sample_count > 1 and depth > 1:
            raise ResourceError(f"{label} is a multisampled array. Resolve its layers, and share the result.")
        self._level = level
        self._dimension = "2d-array" if texture.dimension == "2d" and depth > 1 else texture.dimension
        self._on_opengl = formats.is_opengl(self._queue.device)
        # On OpenGL, wgpu drops a shader's stores to a 3D texture, or to a level that its latest view left out.
        self._may_store = self._format.stores_exactly and not self._on_opengl
        self._stores = self._may_store and bool(texture.usage & TextureUsage.STORAGE_BINDING)
        self._copies_in = bool(texture.usage & TextureUsage.COPY_DST)
        self.description = Description(
            f"level {level} of {label}" if level else label,
            _KINDS[self._dimension],
            max(1, width >> level),
            max(1, height >> level),
            max(1, depth >> level) if self._dimension == "3d" else depth,
            for_image(self._format.pixels) if image else self._format.pixels,
            texture.sample_count,
            self._why_read_only(),
        )
        self.check()
        self._choose_source(exact)
        self._require_some_usage()

    def _why_read_only(self) -> str | None:
        if self.owner.sample_count > 1:
            return "multisampled"
        if self._format.pixels.depth_bits:
            return "a depth texture"
        if self._stores or self._copies_in:
            return None
        return f"without COPY_DST{' or STORAGE_BINDING' * self._may_store} usage"

    def _choose_source(self, exact: bool) -> None:
        """Reads come from the texture itself, or from a twin that allows what it does not."""
        own, usage = self.description, self.owner.usage
        self._source, self._source_level = self.owner, self._level
        needs_shader = bool(own.pixels.depth_bits) or own.samples > 1
        may_sample, may_copy = self._ways_on_opengl() if self._on_opengl else (True, True)
        if own.samples > 1 and self._format.resolves:
            self._make_twin(TextureUsage.RENDER_ATTACHMENT | TextureUsage.COPY_SRC, 1)
            self.before_load, needs_shader = self._resolve, False
        elif needs_shader and may_copy and usage & TextureUsage.COPY_SRC and not usage & TextureUsage.TEXTURE_BINDING:
            self._make_twin(TextureUsage.RENDER_ATTACHMENT | TextureUsage.COPY_DST, own.samples)
            self.before_load = self._copy_to_twin
        may_load = may_sample and (needs_shader or self._format.loads_exactly or not exact)
        self._loads = may_load and bool(self._source.usage & TextureUsage.TEXTURE_BINDING)
        self._copies_out = may_copy and not needs_shader and bool(self._source.usage & TextureUsage.COPY_SRC)
        if not (self._loads or self._copies_out):
            self.lacks = " or ".join(["COPY_SRC"] * may_copy + ["TEXTURE_BINDING"] * may_load)
        self._is_unreadable = not (may_copy or may_load)
        if own.read_only and self._is_unreadable:
            self._require_readable()

    def _ways_on_opengl(self) -> tuple[bool, bool]:
        """Whether a shader and a copy read the truth. Where they do not, wgpu gives other pixels and no error."""
        own, (width, height, layers) = self.description, self.owner.size
        is_cube = self._dimension == "2d-array" and width == height and not layers % 6
        if is_cube or (own.samples > 1 and not self._format.resolves):
            return False, False
        # A copy is a glReadPixels of colour, which starts at a 3D texture's first slice whatever was asked.
        is_drawable = not (own.pixels.depth_bits or self._format.name.endswith(("snorm", "e5ufloat")))
        return self._dimension != "1d", is_drawable and self._dimension != "3d"

    def _require_readable(self) -> None:
        if self._is_unreadable:
            raise ResourceError(
                f"{self.description.label} cannot be read, because wgpu on OpenGL gives wrong pixels for a texture "
                "of this format, shape and sample count. Pick another adapter, such as Vulkan's."
            )
        super()._require_readable()

    def _make_twin(self, usage: int, samples: int) -> None:
        self._source_level = 0
        self._source = self._queue.device.create_texture(
            label="gfxbridge",
            size=self.whole[3:],
            format=self._format.name,
            sample_count=samples,
            usage=usage | TextureUsage.TEXTURE_BINDING,
        )

    @cached_property
    def _resolving(self) -> dict[str, Any]:
        views = {"view": self.owner.create_view(), "resolve_target": self._source.create_view()}
        return views | {"load_op": "load", "store_op": "store"}

    def _resolve(self) -> None:
        encoder = self._queue.device.create_command_encoder()
        encoder.begin_render_pass(color_attachments=[self._resolving]).end()
        self._queue.device.queue.submit([encoder.finish()])

    def _copy_to_twin(self) -> None:
        encoder = self._queue.device.create_command_encoder()
        ends = {"texture": self.owner, "mip_level": self._level}, {"texture": self._source}
        encoder.copy_texture_to_texture(*ends, self.whole[3:])
        self._queue.device.queue.submit([encoder.finish()])

    @property
    def identity(self) -> Hashable:
        return self.owner, self._level

    def pieces(self, box: Box) -> Iterator[Box]:
        rows = PIECE_BYTES // round_up(box.width * self.description.pixels.texel_bytes, ALIGNMENT)
        slices, rows = max(1, rows // box.height), min(rows, box.height)
        for z in range(0, box.depth, slices):
            for y in range(0, box.height, rows):
                yield Box(box.x, box.y + y, box.z + z, box.width, min(rows, box.height - y), min(slices, box.depth - z))

    def _load(self, piece: Box, target: Rows) -> list[Operation]:
        nbytes = self.bytes_in(piece)
        if self._loads and not (target.offset | nbytes) % 4:
            return [self._load_by_shader(piece, target)]
        if self._loads:
            words = Rows(self._copier.scratch("rows", nbytes), 0, nbytes)
            return [
                self._load_by_shader(piece, words),
                self._copier.copy_rows(words, target._replace(pitch=nbytes), nbytes),
            ]
        if self._suits_wgpu(target):
            return [self._commands.copy_texture(self._source, self._source_level, piece, target, outward=True)]
        padded = self._padded(piece, "rows")
        copy = self._commands.copy_texture(self._source, self._source_level, piece, padded, outward=True)
        return [copy, self._repack(piece, padded, target, outward=True)]

    def _store(self, piece: Box, source: Rows) -> list[Operation]:
        if self._stores:
            return [self._store_by_shader(piece, source)]
        if self._suits_wgpu(source):
            return [self._commands.copy_texture(self.owner, self._level, piece, source, outward=False)]
        padded = self._padded(piece, "rows")
        copy = self._commands.copy_texture(self.owner, self._level, piece, padded, outward=False)
        return [self._repack(piece, source, padded, outward=False), copy]

    def _suits_wgpu(self, tight: Rows) -> bool:
        return not (self._format.is_packed or tight.pitch % ALIGNMENT or tight.offset % 16)

    def _padded(self, piece: Box, purpose: str) -> Rows:
        pitch = round_up(piece.width * self._format.stored_bytes, ALIGNMENT)
        return Rows(self._copier.scratch(purpose, pitch * piece.height * piece.depth), 0, pitch)

    def _repack(self, piece: Box, source: Rows, target: Rows, *, outward: bool) -> Operation:
        """From stored rows to tight ones if `outward`, else back."""
        rows = piece.height * piece.depth
        if not self._format.is_packed:
            return self._copier.copy_rows(source, target, piece.width * self._format.stored_bytes, rows)
        text = (wgsl.unpack if outward else wgsl.pack)(self._format.name, self._format.pixels)
        ends = bound(source, rows * source.pitch, written=False), bound(target, rows * target.pitch, written=True)
        return self._copier.dispatch(text, *ends, rows * piece.width, width=piece.width)

    def _load_by_shader(self, piece: Box, target: Rows) -> Operation:
        text = wgsl.load_texels(self.description.pixels, self._dimension, self._source.sample_count)
        return self._encode(text, self._sampled, piece, target)

    def _encode(self, text: str, source: Binding, piece: Box, target: Rows) -> Operation:
        nbytes = self.bytes_in(piece)
        threads = -(-nbytes // max(4, self.description.pixels.texel_bytes))
        return self._copier.dispatch(text, source, bound(target, nbytes, written=True), threads, **piece._asdict())

    def _store_by_shader(self, piece: Box, source: Rows) -> Operation:
        pixels, nbytes = self.description.pixels, self.bytes_in(piece)
        text = wgsl.store_texels(self._format.name, pixels, self._dimension)
        words = bound(source, nbytes, written=False)
        return self._copier.dispatch(text, words, self._stored, nbytes // pixels.texel_bytes, **piece._asdict())

    @cached_property
    def _sampled(self) -> Binding:
        layout = {
            "sample_type": _SAMPLE_TYPES[wgsl.scalar_of(self.description.pixels)],
            "view_dimension": self._dimension,
            "multisampled": self._source.sample_count > 1,
        }
        return Binding(self._view(self._source, self._source_level), {"texture": layout})

    @cached_property
    def _stored(self) -> Binding:
        layout = {"access": "write-only", "format": self._format.name, "view_dimension": self._dimension}
        return Binding(self._view(self.owner, self._level), {"storage_texture": layout})

    def _view(self, texture: Any, level: int) -> Any:
        depth = {"aspect": "depth-only", "format": self._format.name.removesuffix("-stencil8")}
        aspect = depth if self._format.pixels.stencil else {}
        return texture.create_view(dimension=self._dimension, base_mip_level=level, mip_level_count=1, **aspect)

    def _download(self, piece: Box, address: int) -> None:
        if self._format.is_packed or not self._copies_out:
            super()._download(piece, address)
            return
        mapped = self._padded(piece, "mapped")
        copy = self._commands.copy_texture(self._source, self._source_level, piece, mapped, outward=True)
        self._copier.download(
            [copy], mapped, address, piece.width * self._format.stored_bytes, piece.height * piece.depth
        )

    def _upload(self, piece: Box, address: int) -> list[Operation]:
        if self._format.is_packed or not self._copies_in:
            return super()._upload(piece, address)
        data = host_bytes(address, self.bytes_in(piece))
        self._commands.write_texture(self.owner, self._level, piece, data, piece.width * self._format.stored_bytes)
        return []

    def prepare_mipmaps(self) -> Callable[[], None]:
        return self._rebuild_mipmaps

    @cached_property
    def _rebuild_mipmaps(self) -> Callable[[], None]:
        own, texture = self.description, self.owner
        numbers = range(self._level + 1, texture.mip_level_count)
        if not numbers or self.has_own_mipmaps or own.read_only:
            return lambda: None
        if own.pixels.encoding is Encoding.INTEGER:
            raise FormatError(f"{own.label} holds integers, which are not filtered. Write each level by itself.")
        if not texture.usage & TextureUsage.TEXTURE_BINDING:
            raise ResourceError(f"{own.label} needs TEXTURE_BINDING usage for mipmaps=True. Create it with that.")
        if self._on_opengl and not self._ways_on_opengl()[0]:
            raise ResourceError(f"wgpu on OpenGL cannot filter {own.label}. Write each level by itself.")
        with self._queue.calling():
            levels = [self, *(WgpuTexture(self._copier, texture, number) for number in numbers)]
            operations = [each for larger, smaller in pairwise(levels) for each in smaller._fill_from(larger)]
        return partial(self._queue.submit, self._copier.grouped(operations))

    def _fill_from(self, larger: "WgpuTexture") -> Iterator[Operation]:
        """By way of a buffer, since most formats can be neither stored by a shader nor drawn into everywhere."""
        text = wgsl.halve_texels(self.description.pixels, self._dimension)
        for piece in self.pieces(self.whole):
            means = self._copier.scratch("texels", self.bytes_in(piece))
            yield self._encode(text, larger._sampled, piece, Rows(means, 0, 0))
            yield from self.store(piece, means, 0)

    def close(self) -> None:
        if self._source is not self.owner:
            self._source.destroy()
        super().close()
        self._source = None
        for cached in ("_sampled", "_stored", "_resolving", "_rebuild_mipmaps"):
            vars(self).pop(cached, None)
