"""A Direct3D 10 or 11 buffer, or one subresource of a texture."""

import ctypes
from contextlib import ExitStack
from functools import cached_property, partial

from gfxbridge._core import formats
from gfxbridge._core.errors import ArgumentError, FormatError
from gfxbridge._core.records import Access, Band, Box, Description, Kind, NativeName
from gfxbridge._graphics import com
from gfxbridge._graphics.d3d import interfaces as D3D
from gfxbridge._graphics.d3d.base import Direct3DResource, Slot
from gfxbridge._graphics.d3d.pitch import band_of, room_for
from gfxbridge._graphics.d3d.resource_calls import SubresourceCalls

_CPU_BOTH = D3D.CPU_READ | D3D.CPU_WRITE
_MISC_SHARED = 2
_TEXTURE_BINDS = D3D.BIND_SHADER_RESOURCE | D3D.BIND_RENDER_TARGET | D3D.BIND_UNORDERED_ACCESS


class Subresource(Direct3DResource):
    device: SubresourceCalls

    def __init__(self, device: SubresourceCalls, resource: com.Reference, kind: Kind, index: int) -> None:
        super().__init__(device, resource, index)
        self.index = index
        self.desc = desc = D3D.DESCS[kind]()
        resource.GetDesc(ctypes.byref(desc))
        self._is_depth = bool(desc.bind & D3D.BIND_DEPTH_STENCIL)
        if desc.usage == D3D.USAGE_IMMUTABLE or desc.samples > 1:
            self.khronos_refusal = "multisampled" if desc.samples > 1 else "immutable"
        self.description = self._describe(kind)
        self.is_linear = kind == Kind.BUFFER and desc.usage == D3D.USAGE_STAGING and desc.cpu_access == _CPU_BOTH
        if not self.khronos_refusal and not self._is_depth:
            self.native = NativeName(resource.pointer, desc.mips * desc.slices, index, bool(desc.misc & _MISC_SHARED))
        self._staging: com.Reference | None = None
        self._staged_bytes = 0
        self._part_staging: tuple[com.Reference, Box] | None = None
        self._resolved = self._resolve_target() if desc.samples > 1 else None

    def _describe(self, kind: Kind) -> Description:
        desc, index = self.desc, self.index
        label = f"{self.resource.interface.name} {self.resource.pointer:#x}"
        if index >= desc.mips * desc.slices:
            raise ArgumentError(
                f"{label} has {desc.mips} mip levels in {desc.slices} slices, so no subresource {index}. "
                f"Pass mip + slice × {desc.mips}, at most {desc.mips * desc.slices - 1}."
            )
        pixels = None
        if kind != Kind.BUFFER and (pixels := formats.BY_DXGI.get(desc.format)) is None:
            raise FormatError(
                f"{label} has DXGI format {desc.format}, which cannot be shared without loss. "
                "Use 8, 16 or 32 bits in every channel; for depth, R32_TYPELESS or R16_TYPELESS."
            )
        read_only = self.khronos_refusal
        if self._is_depth and self.device.api == "d3d10":
            read_only = read_only or "a depth buffer, which Direct3D 10 cannot copy into"
        width, height, depth = (max(1, each >> index % desc.mips) for each in (desc.width, desc.height, desc.depth))
        label += f" subresource {index}" if index else ""
        return Description(label, kind, width, height, depth, pixels, read_only=read_only)

    @property
    def _typed_format(self) -> int:
        return self.description.pixels.dxgi[0]

    def _resolve_target(self) -> com.Reference:
        pixels = self.description.pixels
        # Every device resolves UNORM and half-float formats, although Wine's do not always say so.
        always = pixels.dtype == "f2" or (pixels.encoding == formats.Encoding.NORMALISED and pixels.dtype.kind == "u")
        if self._is_depth or not (always or self.device.supports(self._typed_format, D3D.SUPPORT_RESOLVE)):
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
            desc = D3D.Texture2DDesc(width, height, 1, 1, self.desc.format, 1, **flags)
        else:
            desc = D3D.Texture3DDesc(width, height, depth, 1, self.desc.format, **flags)
        return self.device.create(kind, desc)

    def _create_staging(self, size: Box) -> com.Reference:
        return self._create(size, usage=D3D.USAGE_STAGING, cpu_access=_CPU_BOTH)

    def _staging_for_part(self, box: Box) -> com.Reference:
        staging, room = self._part_staging or (None, None)
        wanted = room_for(box, room)
        if staging is None or wanted != room:
            self._part_staging = self._create_staging(wanted), wanted
            if staging:
                staging.release()
        assert self._part_staging is not None
        return self._part_staging[0]

    def _staging_for(self, band: Band) -> com.Reference:
        """One staging resource serves every band and frame: a band with fewer bytes always fits in it."""
        if self._staging is None or band.nbytes > self._staged_bytes:
            larger = self._own(self._create_staging(self._box_of(band)))
            if self._staging:
                self._staging.release()
            self._staging, self._staged_bytes = larger, band.nbytes
        return self._staging

    def bands(self, limit: int) -> list[Band]:
        desc = self.desc
        # Direct3D moves these only whole.
        whole_only = D3D.BIND_DEPTH_STENCIL | D3D.BIND_CONSTANT_BUFFER
        if desc.bind & whole_only or desc.usage == D3D.USAGE_DYNAMIC or self._resolved:
            limit = self.description.nbytes
        elif isinstance(desc, D3D.BufferDesc) and desc.stride:
            limit = max(desc.stride, limit - limit % desc.stride)
        bands = self.description.bands(limit)
        # Made now, so that a lack of memory shows when sharing and not in the first frame.
        self._staging_for(bands[0])
        return bands

    @cached_property
    def _whole(self) -> Box:
        return self._box_of(self.description.whole)

    def _box_of(self, band: Band) -> Box:
        if self.description.kind == Kind.BUFFER:
            return Box(band.offset, 0, 0, band.nbytes)
        return Box(0, band.y, band.z, self.description.width, band.height, band.depth)

    def _band_of(self, box: Box) -> Band:
        return band_of(box, self.description.row_bytes // self.description.width)

    def _edges(self, box: Box) -> object:
        x, y, z, width, height, depth = box
        return None if box == self._whole else ctypes.byref(D3D.Box(x, y, z, x + width, y + height, z + depth))

    def _stage(self, staging: com.Reference, box: Box) -> None:
        """Start copying a box to the corner of a staging resource."""
        device, copy = self.device, self.device.commands.CopySubresourceRegion
        source = self.resource.pointer, self.index
        with device:
            if self._resolved:
                device.commands.ResolveSubresource(self._resolved.pointer, 0, *source, self._typed_format)
                source = self._resolved.pointer, 0
            elif self._is_depth and box != self._whole:
                copy(self._plain_copy.pointer, 0, 0, 0, 0, *source, None)
                source = self._plain_copy.pointer, 0
            copy(staging.pointer, 0, 0, 0, 0, *source, self._edges(box))

    def _unstage(self, staging: com.Reference, box: Box) -> None:
        # UpdateSubresource would allocate for each call, and skips depth buffers and Wine's staging resources.
        source = staging.pointer, 0, self._edges(Box(0, 0, 0, *box[3:]))
        with self.device:
            self.device.commands.CopySubresourceRegion(self.resource.pointer, self.index, *box[:3], *source)

    def _empty(self, staging: com.Reference, address: int, band: Band) -> None:
        mapped = self.device.map(staging, 0, D3D.MAP_READ)
        try:
            mapped.pack(address, band)
        finally:
            self.device.unmap(staging, 0)

    def read(self, address: int, band: Band) -> None:
        staging = self._staging_for(band)
        self._stage(staging, self._box_of(band))
        self._empty(staging, address, band)

    def write(self, address: int, band: Band) -> None:
        if self.desc.usage == D3D.USAGE_DYNAMIC:
            self._fill(self.resource, self.index, D3D.MAP_WRITE_DISCARD, address, band)
        else:
            staging = self._staging_for(band)
            self._fill(staging, 0, D3D.MAP_WRITE, address, band)
            self._unstage(staging, self._box_of(band))

    def _can_cut(self, box: Box) -> bool:
        """Direct3D copies a constant buffer only whole, and a structured one only by whole elements."""
        stride = self.desc.stride if isinstance(self.desc, D3D.BufferDesc) else 0
        return not (self.desc.bind & D3D.BIND_CONSTANT_BUFFER or (stride and (box.x % stride or box.width % stride)))

    def read_box(self, address: int, box: Box) -> None:
        if not self._can_cut(box):
            super().read_box(address, box)
            return
        staging = self._staging_for_part(box)
        self._stage(staging, box)
        self._empty(staging, address, self._band_of(box))

    def write_box(self, address: int, box: Box) -> None:
        # The device copies into a depth buffer only whole, and into a dynamic resource not at all.
        if self._is_depth or self.desc.usage == D3D.USAGE_DYNAMIC or not self._can_cut(box):
            super().write_box(address, box)
            return
        staging = self._staging_for_part(box)
        self._fill(staging, 0, D3D.MAP_WRITE, address, self._band_of(box))
        self._unstage(staging, box)

    def create_slot(self, box: Box, owner: ExitStack) -> Slot:
        staging = owner.enter_context(self._create_staging(box))
        return Slot(partial(self._stage, staging, box), partial(self._empty, staging))

    def _fill(self, resource: com.Reference, index: int, mode: int, address: int, band: Band) -> None:
        mapped = self.device.map(resource, index, mode)
        try:
            mapped.unpack(address, band)
        finally:
            self.device.unmap(resource, index)

    def has_shadow(self) -> bool:
        """Whether compute can work in the staging resource itself, whose rows must then have no padding."""
        if self.desc.usage == D3D.USAGE_DYNAMIC:
            return False
        whole = self.description.whole
        mapped = self.device.map(self._staging_for(whole), 0, D3D.MAP_READ_WRITE)
        self.unmap_shadow(store=False)
        return mapped.is_tight(whole)

    def map_shadow(self, load: bool) -> int:
        whole = self.description.whole
        staging = self._staging_for(whole)
        if load:
            self._stage(staging, self._whole)
        return self.device.map(staging, 0, D3D.MAP_READ_WRITE).address

    def unmap_shadow(self, store: bool) -> None:
        whole = self.description.whole
        self.device.unmap(self._staging_for(whole), 0)
        if store:
            self._unstage(self._staging_for(whole), self._whole)

    def require_mappable(self, access: Access) -> None:
        if not self.is_linear:
            super().require_mappable(access)

    def map(self, access: Access) -> int:
        return self.device.map(self.resource, 0, D3D.MAP_READ if access == "r" else D3D.MAP_READ_WRITE).address

    def unmap(self) -> None:
        self.device.unmap(self.resource, 0)

    def _release(self) -> None:
        if self._part_staging:
            self._part_staging[0].release()
        super()._release()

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
