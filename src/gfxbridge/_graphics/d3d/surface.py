"""One plane of a Direct3D 9 surface."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from gfxbridge._core.errors import DeviceLostError, DriverError, FormatError, OutOfMemoryError
from gfxbridge._core.records import Band, Box, Description, Kind, NativeName
from gfxbridge._ffi import I32
from gfxbridge._graphics import com
from gfxbridge._graphics.d3d import interfaces9 as D3D
from gfxbridge._graphics.d3d import mipmaps
from gfxbridge._graphics.d3d.base import Direct3DResource, Slot
from gfxbridge._graphics.d3d.resource_calls import SurfaceCalls
from gfxbridge._graphics.d3d.texels import format_names, layouts
from gfxbridge._graphics.d3d.texels.layouts import FormatLayout
from gfxbridge._graphics.d3d.texels.pitch import Pitched, band_of, room_for

_WITH_UNUSED_BITS = 22, 24, 30, 33  # X8R8G8B8, X1R5G5B5, X4R4G4B4 and X8B8G8R8


def _rectangle(x: int, y: int, width: int, height: int) -> ctypes.Array[ctypes.c_int32]:
    return (I32 * 4)(x, y, x + width, y + height)


class Plane(Direct3DResource):
    device: SurfaceCalls

    def __init__(
        self, device: SurfaceCalls, surface: com.Reference, plane: int, storage: FormatLayout | None = None
    ) -> None:
        super().__init__(device, surface, 0, plane)
        self.index = plane
        self.desc = desc = D3D.SurfaceDesc()
        surface.call("GetDesc", ctypes.byref(desc))
        label = f"IDirect3DSurface9 {surface.pointer:#x}"
        storage = storage or self._find_storage(label)
        self._layout = layout = storage.plane(plane, label)
        self._is_video = storage.is_video
        self.description = Description(
            label + (f" plane {plane}" if self._is_video else ""),
            Kind.IMAGE_2D,
            desc.width // layout.subsampling,
            desc.height // layout.subsampling,
            format=layout.format,
            read_only="multisampled" if desc.multisample else None,
        )
        self.khronos_refusal = self.description.read_only if desc.pool == D3D.POOL_DEFAULT else "not in D3DPOOL_DEFAULT"
        if not storage.is_plain:
            self.unlisted_format = format_names.of_d3d9(desc.format)
        elif not self.khronos_refusal:
            self.native = NativeName(surface.pointer, device.adapter_type, plane)

        # What is locked: the surface itself, or its twin in system memory.
        self._lockable = surface
        # What Direct3D can read back: the surface itself, or a plain render target that it is first drawn to.
        self._target = surface
        # A render target through which parts are read back, since Direct3D reads back only whole surfaces.
        self._part_target: Plane | None = None
        if not self._can_lock():
            with ExitStack() as made:
                twin = device.create_surface(desc.width, desc.height, desc.format, D3D.POOL_SYSTEMMEM)
                self._lockable = made.enter_context(twin)
                if desc.multisample or not desc.usage & D3D.USAGE_RENDERTARGET:
                    self._target = made.enter_context(self._plain_target())
                self._references = made.pop_all()

    def _plain_target(self) -> com.Reference:
        try:
            return self.device.create_render_target(self.desc.width, self.desc.height, self.desc.format)
        except (DeviceLostError, OutOfMemoryError):
            raise
        except DriverError as cause:
            raise self.device.invalid_resource(
                f"{self.description.label} cannot be locked, and its format makes no render target, so Direct3D "
                "cannot read it back. Create its texture with D3DUSAGE_DYNAMIC."
            ) from cause

    def _find_storage(self, label: str) -> FormatLayout:
        desc = self.desc
        if (storage := layouts.D3D9.get(desc.format)) is None:
            raise FormatError(
                f"{label} has the format {format_names.of_d3d9(desc.format)}, which cannot be shared. "
                "StretchRect or draw it into NV12, YV12, or an uncompressed format such as A8R8G8B8 or R32F."
            )
        if storage.is_video and (desc.width % 2 or desc.height % 2):
            raise self.device.invalid_resource(
                f"{label} is {desc.width}×{desc.height}, but a 4:2:0 format has a defined layout only at even "
                "sizes. Round the size up."
            )
        return storage

    def _can_lock(self) -> bool:
        desc = self.desc
        if desc.pool != D3D.POOL_DEFAULT or desc.usage & D3D.USAGE_DYNAMIC or self._is_video:
            return True
        if desc.usage & D3D.USAGE_RENDERTARGET:
            return False
        if texture := self.device.texture_of(self.resource):
            texture.release()
        return texture is None

    def bands(self, limit: int) -> list[Band]:
        return super().bands(limit) if self._lockable is self.resource else [self.description.whole]

    @contextmanager
    def _locked(self, flags: int, box: Box) -> Iterator[Pitched]:
        device, rect = self.device, D3D.LockedRect()
        # A plane's place is known only in a lock of the whole surface.
        area = None if self._is_video else _rectangle(box.x, box.y, box.width, box.height)
        with device:
            result = self._lockable.LockRect(ctypes.byref(rect), area, flags | D3D.LOCK_DONOTWAIT)
        if com.unsigned(result) == D3D.WAS_STILL_DRAWING:
            # Polling the lock would not submit the work that it waits for.
            device.finish()
            with device:
                result = self._lockable.LockRect(ctypes.byref(rect), area, flags)
        com.check(f"Locking {self.description.label}", result)
        try:
            corner = box[:2] if self._is_video else (0, 0)
            yield self._layout.at(Pitched(rect.address, rect.pitch), self.desc.height, *corner)
        finally:
            with device:
                self._lockable.call("UnlockRect")

    def _box_of(self, band: Band) -> Box:
        return Box(0, band.y, 0, self.description.width, band.height)

    def read(self, address: int, band: Band) -> None:
        self._read_back(address, self._box_of(band))

    def _read_back(self, address: int, box: Box) -> None:
        device = self.device.device
        with self.device:
            if self._target is not self.resource:
                device.call("StretchRect", self.resource.pointer, None, self._target.pointer, None, 0)
            if self._lockable is not self.resource:
                device.call("GetRenderTargetData", self._target.pointer, self._lockable.pointer)
        with self._locked(D3D.LOCK_READONLY, box) as mapped:
            mapped.pack(address, band_of(box, self._layout.format.texel_bytes))

    def read_box(self, address: int, box: Box) -> None:
        if self._lockable is self.resource:
            self._read_back(address, box)
            return
        target = self._part_target
        room = target._box_of(target.description.whole) if target else None
        if target is None or room_for(box, room) != room:
            self._part_target = larger = self._create_like(room_for(box, room))
            if target:
                target._release()
            target = larger
        self._copy(box, target)
        target._read_back(address, box._replace(x=0, y=0))

    def write(self, address: int, band: Band) -> None:
        self.write_box(address, self._box_of(band))

    def write_box(self, address: int, box: Box) -> None:
        with self._locked(0, box) as mapped:
            mapped.unpack(address, band_of(box, self._layout.format.texel_bytes))
        if self._lockable is not self.resource:
            area = _rectangle(box.x, box.y, box.width, box.height)  # It starts with its corner, as a POINT.
            with self.device:
                self.device.device.call("UpdateSurface", self._lockable.pointer, area, self.resource.pointer, area)

    def _create_like(self, size: Box) -> "Plane":
        """A surface that StretchRect can copy this one into."""
        device, shape = self.device, (size.width, size.height, self.desc.format)
        if self._lockable is self.resource:
            return Plane.of(device, device.create_surface(*shape, D3D.POOL_DEFAULT), 0)
        return Plane.of(device, device.create_render_target(*shape), 0)

    def _copy(self, box: Box, target: "Plane") -> None:
        there, here = (_rectangle(x, y, box.width, box.height) for x, y in (box[:2], (0, 0)))
        with self.device:
            self.device.device.call("StretchRect", self.resource.pointer, there, target.resource.pointer, here, 0)

    @property
    def has_slots(self) -> bool:
        """StretchRect takes no single plane and nothing in host memory, and a dynamic texture only on some devices."""
        desc = self.desc
        if self._is_video or desc.usage & D3D.USAGE_DYNAMIC or desc.pool != D3D.POOL_DEFAULT:
            return False
        # It need not keep bits that the format leaves unused, and a lock shows those.
        return not (desc.format in _WITH_UNUSED_BITS and self._lockable is self.resource)

    def create_slot(self, box: Box, owner: ExitStack) -> Slot:
        target = self._create_like(box)
        owner.callback(target._release)
        return Slot(partial(self._copy, box, target), partial(target._read_back, box=box._replace(x=0, y=0)))

    def _plan_mipmaps(self) -> Callable[[], None] | None:
        return mipmaps.of_surface(self.device, self.resource, self.description.label, self._references)

    def _release(self) -> None:
        if self._part_target:
            self._part_target._release()
        super()._release()

    @property
    def sample_kind(self) -> tuple[int, int, int]:
        return self.desc.format, self.desc.usage & D3D.USAGE_RENDERTARGET, self.index

    def sample(self) -> "Plane":
        device, shape = self.device, (70, 34, self.desc.format)
        if self.desc.usage & D3D.USAGE_RENDERTARGET and not self._is_video:
            return Plane.of(device, device.create_render_target(*shape), self.index)
        return Plane.of(device, device.create_surface(*shape, D3D.POOL_DEFAULT), self.index)
