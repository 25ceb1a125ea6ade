"""A Direct3D 10 or 11 buffer, or one plane of one subresource of a texture."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial

from gfxbridge._core import formats
from gfxbridge._core.errors import ArgumentError, FormatError
from gfxbridge._core.keeping import Owner
from gfxbridge._core.records import Access, Band, Box, Description, Kind, NativeName
from gfxbridge._graphics import com
from gfxbridge._graphics.d3d import interfaces as D3D
from gfxbridge._graphics.d3d import mipmaps
from gfxbridge._graphics.d3d.base import Direct3DResource, Slot
from gfxbridge._graphics.d3d.resource_calls import SubresourceCalls
from gfxbridge._graphics.d3d.staging import ReusedStaging, Staging
from gfxbridge._graphics.d3d.texels import format_names, layouts
from gfxbridge._graphics.d3d.texels.layouts import FormatLayout, Layout
from gfxbridge._graphics.d3d.texels.pitch import Pitched, band_of

_CPU_BOTH = D3D.CPU_READ | D3D.CPU_WRITE
_MISC_SHARED = 2
_TEXTURE_BINDS = D3D.BIND_SHADER_RESOURCE | D3D.BIND_RENDER_TARGET | D3D.BIND_UNORDERED_ACCESS
_BYTES = FormatLayout((Layout(formats.BY_NAME["R8UI"]),), is_plain=True)
_R10G10B10A2_UNORM, _R11G11B10_FLOAT = 24, 26


class Subresource(Direct3DResource):
    """A `box` counts this plane's texels. Its `cover` is what the device must copy for it, in the first plane's."""

    device: SubresourceCalls

    def __init__(
        self,
        device: SubresourceCalls,
        resource: com.Reference,
        kind: Kind,
        index: int,
        plane: int = 0,
        storage: FormatLayout | None = None,
    ) -> None:
        super().__init__(device, resource, index, plane)
        self.index = index
        self.desc = desc = D3D.DESCS[kind]()
        resource.GetDesc(ctypes.byref(desc))
        label = f"{resource.interface.name} {resource.pointer:#x}"
        if index >= desc.mips * desc.slices:
            raise ArgumentError(
                f"{label} has {desc.mips} mip levels in {desc.slices} slices, so no subresource {index}. "
                f"Pass mip + slice × {desc.mips}, at most {desc.mips * desc.slices - 1}."
            )
        self._storage = storage = storage or (_BYTES if kind == Kind.BUFFER else self._find_storage(label))
        self._layout = storage.plane(plane, label)
        self._whole = Box(0, 0, 0, *(max(1, n >> index % desc.mips) for n in (desc.width, desc.height, desc.depth)))
        self._is_depth = bool(desc.bind & D3D.BIND_DEPTH_STENCIL)
        if desc.usage == D3D.USAGE_IMMUTABLE or desc.samples > 1:
            self.khronos_refusal = "multisampled" if desc.samples > 1 else "immutable"
        if not storage.is_plain:
            self.unlisted_format = format_names.of_dxgi(desc.format)
        label += f" subresource {index}" * bool(index) + f" plane {plane}" * (len(storage.planes) > 1)
        self.description = self._describe(label, kind)
        self.is_linear = kind == Kind.BUFFER and desc.usage == D3D.USAGE_STAGING and desc.cpu_access == _CPU_BOTH
        if storage.is_plain and not self.khronos_refusal and not self._is_depth:
            self.native = NativeName(resource.pointer, desc.mips * desc.slices, index, bool(desc.misc & _MISC_SHARED))
        # Parts have one of their own, since a driver may move all of a staging resource to map it.
        self._for_bands, self._for_parts = ReusedStaging(self._create_staging), ReusedStaging(self._create_staging)
        self._references.callback(self._for_bands.close)
        self._references.callback(self._for_parts.close)
        self._resolved = self._resolve_target() if desc.samples > 1 else None

    def _find_storage(self, label: str) -> FormatLayout:
        number = self.desc.format
        if number not in layouts.DXGI:
            raise FormatError(
                f"{label} has the format {format_names.of_dxgi(number)}, which cannot be shared. "
                "Draw it into an uncompressed RGB or RGBA format, or convert it to NV12 or P010."
            )
        if number in (layouts.D24S8, layouts.D24S8_TYPELESS) and self.device.stores_stencil_first:
            return layouts.D24S8_STENCIL_FIRST
        return layouts.DXGI[number]

    def _describe(self, label: str, kind: Kind) -> Description:
        read_only = self.khronos_refusal
        if self._is_depth and self.device.api == "d3d10":
            read_only = read_only or "a depth buffer, which Direct3D 10 cannot copy into"
        width, height = (extent // self._layout.subsampling for extent in self._whole[3:5])
        pixels = None if kind == Kind.BUFFER else self._layout.format
        return Description(label, kind, width, height, self._whole.depth, pixels, read_only=read_only)

    def _resolve_target(self) -> com.Reference:
        pixels, typed = self.description.pixels, self._storage.typed
        # Every device resolves these, although Wine's do not always say so.
        always = pixels.dtype == "f2" or (pixels.encoding == formats.Encoding.NORMALISED and pixels.dtype.kind == "u")
        always |= typed in (_R10G10B10A2_UNORM, _R11G11B10_FLOAT)
        if self._is_depth or not (always or self.device.supports(typed, D3D.SUPPORT_RESOLVE)):
            raise self.device.invalid_resource(
                f"{self.description.label} is multisampled, and Direct3D cannot resolve its format. "
                "Resolve it in a shader, and share the result."
            )
        return self._own(self._create(self._whole, bind=D3D.BIND_SHADER_RESOURCE))

    @cached_property
    def _plain_copy(self) -> com.Reference:
        """A depth buffer is copied only whole, so its boxes are cut from this."""
        return self._own(self._create(self._whole, bind=D3D.BIND_SHADER_RESOURCE))

    def _create(self, size: Box, **flags: int) -> com.Reference:
        """A resource of this kind and format."""
        kind, (width, height, depth) = self.description.kind, size[3:]
        desc: D3D.Desc
        if kind == Kind.BUFFER:
            desc = D3D.BufferDesc(width, **flags)
        elif kind == Kind.IMAGE_2D:
            desc = D3D.Texture2DDesc(width, height, 1, 1, self._storage.typeless or self.desc.format, 1, **flags)
        else:
            desc = D3D.Texture3DDesc(width, height, depth, 1, self.desc.format, **flags)
        return self.device.create(kind, desc)

    def _create_staging(self, room: Box) -> Staging:
        return Staging(self._create(room, usage=D3D.USAGE_STAGING, cpu_access=_CPU_BOTH), room)

    def _moves_only_whole(self, *, writes: bool) -> bool:
        if self._storage.has_stencil or self.desc.bind & D3D.BIND_CONSTANT_BUFFER:
            return True
        return writes and (self._is_depth or self.desc.usage == D3D.USAGE_DYNAMIC)

    def _cover(self, box: Box, *, writes: bool) -> Box:
        if self._moves_only_whole(writes=writes):
            return self._whole
        if self._storage.is_video:
            scale = self._layout.subsampling
            x, width = _aligned(box.x * scale, box.width * scale, 2)
            y, height = _aligned(box.y * scale, box.height * scale, 2)
            return Box(x, y, 0, width, height)
        if isinstance(self.desc, D3D.BufferDesc) and self.desc.stride:
            x, width = _aligned(box.x, box.width, self.desc.stride)
            return Box(x, 0, 0, min(width, self.desc.width - x))
        return box

    def bands(self, limit: int) -> list[Band]:
        if self._moves_only_whole(writes=True) or self._resolved:
            limit = self.description.nbytes
        elif isinstance(self.desc, D3D.BufferDesc) and self.desc.stride:
            limit = max(self.desc.stride, limit - limit % self.desc.stride)
        bands = self.description.bands(limit)
        # Made now, so that a lack of memory shows when sharing and not in the first frame.
        self._for_bands.holding(self._cover(self._box_of(bands[0]), writes=False))
        return bands

    def _box_of(self, band: Band) -> Box:
        if self.description.kind == Kind.BUFFER:
            return Box(band.offset, 0, 0, band.nbytes)
        return Box(0, band.y, band.z, self.description.width, band.height, band.depth)

    def _edges(self, cover: Box) -> object:
        x, y, z, width, height, depth = cover
        return None if cover == self._whole else ctypes.byref(D3D.Box(x, y, z, x + width, y + height, z + depth))

    def _stage(self, staging: Staging, cover: Box) -> None:
        """Start copying to the corner of a staging resource."""
        device, copy = self.device, self.device.commands.CopySubresourceRegion
        source = self.resource.pointer, self.index
        with device:
            if self._resolved:
                device.commands.ResolveSubresource(self._resolved.pointer, 0, *source, self._storage.typed)
                source = self._resolved.pointer, 0
            elif self._is_depth and cover != self._whole:
                copy(self._plain_copy.pointer, 0, 0, 0, 0, *source, None)
                source = self._plain_copy.pointer, 0
            copy(staging.resource.pointer, 0, 0, 0, 0, *source, self._edges(cover))

    def _unstage(self, staging: Staging, cover: Box) -> None:
        # UpdateSubresource would allocate for each call, and skips depth buffers and Wine's staging resources.
        source = staging.resource.pointer, 0, self._edges(Box(0, 0, 0, *cover[3:]))
        with self.device:
            self.device.commands.CopySubresourceRegion(self.resource.pointer, self.index, *cover[:3], *source)

    @contextmanager
    def _mapped(self, resource: com.Reference, index: int, mode: int) -> Iterator[Pitched]:
        mapped = self.device.map(resource, index, mode)
        try:
            yield mapped
        finally:
            self.device.unmap(resource, index)

    def _find(self, mapped: Pitched, room: Box, cover: Box, box: Box) -> Pitched:
        """Where `box` lies in a mapping of the size `room` that has `cover` at its corner."""
        layout, scale = self._layout, self._layout.subsampling
        # DXVK makes a staging texture in a video format that it lacks, and maps it with no rows.
        if self._storage.is_video and mapped.row_pitch < room.width * self._storage.planes[0].stored_bytes:
            raise FormatError(
                f"{self.description.label} has the format {self.unlisted_format}, which this device cannot map. "
                "Use a format that CheckFormatSupport lists."
            )
        return layout.at(mapped, room.height, box.x - cover.x // scale, box.y - cover.y // scale, box.z - cover.z)

    def _empty(self, staging: Staging, cover: Box, box: Box, address: int) -> None:
        with self._mapped(staging.resource, 0, D3D.MAP_READ) as mapped:
            self._find(mapped, staging.room, cover, box).pack(address, band_of(box, self._layout.format.texel_bytes))

    def _staging_for(self, cover: Box, kept: ReusedStaging) -> Staging:
        return (self._for_bands if cover == self._whole else kept).holding(cover)

    def read(self, address: int, band: Band) -> None:
        self._read(address, self._box_of(band), self._for_bands)

    def read_box(self, address: int, box: Box) -> None:
        self._read(address, box, self._for_parts)

    def _read(self, address: int, box: Box, kept: ReusedStaging) -> None:
        cover = self._cover(box, writes=False)
        staging = self._staging_for(cover, kept)
        self._stage(staging, cover)
        self._empty(staging, cover, box, address)

    def write(self, address: int, band: Band) -> None:
        self._write(address, self._box_of(band), self._for_bands)

    def write_box(self, address: int, box: Box) -> None:
        self._write(address, box, self._for_parts)

    def _write(self, address: int, box: Box, kept: ReusedStaging) -> None:
        cover, band = self._cover(box, writes=True), band_of(box, self._layout.format.texel_bytes)
        is_dynamic = self.desc.usage == D3D.USAGE_DYNAMIC
        replaces_all = cover == box and len(self._storage.planes) == 1
        if is_dynamic and replaces_all:
            with self._mapped(self.resource, self.index, D3D.MAP_WRITE_DISCARD) as mapped:
                self._find(mapped, cover, cover, box).unpack(address, band)
            return
        staging = self._staging_for(cover, kept)
        if not replaces_all:
            self._stage(staging, cover)
        with self._mapped(staging.resource, 0, D3D.MAP_WRITE if replaces_all else D3D.MAP_READ_WRITE) as mapped:
            self._find(mapped, staging.room, cover, box).unpack(address, band)
            if is_dynamic:
                self._replace_dynamic(mapped)
        if not is_dynamic:
            self._unstage(staging, cover)

    def _replace_dynamic(self, staged: Pitched) -> None:
        """The device does not copy into a dynamic resource."""
        rows = self._whole.height * 3 // 2 if self._storage.is_video else self._whole.height
        stored = band_of(self._whole._replace(height=rows), self._storage.planes[0].stored_bytes)
        with self._mapped(self.resource, self.index, D3D.MAP_WRITE_DISCARD) as mapped:
            mapped.rows(stored)[...] = staged.rows(stored)

    def create_slot(self, box: Box, owner: ExitStack) -> Slot:
        cover = self._cover(box, writes=False)
        staging = self._create_staging(cover)
        owner.enter_context(staging.resource)
        return Slot(partial(self._stage, staging, cover), partial(self._empty, staging, cover, box))

    def _plan_mipmaps(self) -> Callable[[], None] | None:
        own = self.description
        if own.kind == Kind.BUFFER:
            return None
        typed = 0 if self._is_depth or own.pixels.encoding is formats.Encoding.INTEGER else self._storage.typed
        return mipmaps.of_subresource(self.device, self.resource, self.index, own, typed, self._references)

    def has_shadow(self) -> bool:
        """Whether compute can work in the staging resource itself, whose rows must then have no padding."""
        if self.desc.usage == D3D.USAGE_DYNAMIC or self._layout.codec or len(self._storage.planes) > 1:
            return False
        with self._mapped(self._for_bands.holding(self._whole).resource, 0, D3D.MAP_READ_WRITE) as mapped:
            return mapped.is_tight(self.description.whole)

    def map_shadow(self, load: bool) -> int:
        staging = self._for_bands.holding(self._whole)
        if load:
            self._stage(staging, self._whole)
        return self.device.map(staging.resource, 0, D3D.MAP_READ_WRITE).address

    def unmap_shadow(self, store: bool) -> None:
        staging = self._for_bands.holding(self._whole)
        self.device.unmap(staging.resource, 0)
        if store:
            self._unstage(staging, self._whole)

    def give_up_shadow(self) -> object:
        return Owner(self._for_bands.give_up().resource.release)

    def require_mappable(self, access: Access) -> None:
        if not self.is_linear:
            super().require_mappable(access)

    def map(self, access: Access) -> int:
        return self.device.map(self.resource, 0, D3D.MAP_READ if access == "r" else D3D.MAP_READ_WRITE).address

    def unmap(self) -> None:
        self.device.unmap(self.resource, 0)

    def _sample_desc(self) -> D3D.Desc:
        # Odd sizes show a wrong pitch. Drivers lay render targets out in ways of their own, so the use is kept.
        own, kind = self.desc, self.description.kind
        use = {"usage": own.usage, "cpu_access": 0 if own.usage == D3D.USAGE_DEFAULT else own.cpu_access}
        use["misc"] = own.misc & _MISC_SHARED  # Drivers reach such a resource in another way.
        if kind == Kind.BUFFER:
            return D3D.BufferDesc(252, bind=D3D.BIND_VERTEX_BUFFER if own.bind else 0, **use)
        mips, use["bind"] = min(own.mips, 2), own.bind & _TEXTURE_BINDS
        if kind == Kind.IMAGE_2D:
            return D3D.Texture2DDesc(35, 7, mips, min(own.slices, 2), own.format, 1, **use)
        return D3D.Texture3DDesc(35, 7, 5, mips, own.format, **use)

    @property
    def sample_kind(self) -> bytes:
        return bytes(self._sample_desc())

    def sample(self) -> "Subresource":
        # The last subresource shows a driver that ignores the index.
        kind, desc = self.description.kind, self._sample_desc()
        return Subresource.of(self.device, self.device.create(kind, desc), kind, desc.mips * desc.slices - 1)


def _aligned(start: int, length: int, step: int) -> tuple[int, int]:
    """The least run that holds this one, and starts and ends at multiples of `step`."""
    first, end = start - start % step, start + length
    return first, end + -end % step - first
