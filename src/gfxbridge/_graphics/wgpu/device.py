"""A wgpu device as the graphics side."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gfxbridge._core.errors import ArgumentError, ResourceError, RouteError
from gfxbridge._core.frames import FrameArray
from gfxbridge._core.graphics import Exporter, Graphics, StagingCopy
from gfxbridge._core.identity import Adapter
from gfxbridge._core.records import Description, NativeContext
from gfxbridge._core.resource import Resource
from gfxbridge._core.video_formats import YuvTexture
from gfxbridge._graphics.vulkan.exporter import uuids
from gfxbridge._graphics.wgpu import layer, new_textures, private
from gfxbridge._graphics.wgpu.buffers import WgpuBuffer
from gfxbridge._graphics.wgpu.copier import Copier, round_up
from gfxbridge._graphics.wgpu.external import WgpuExporter, WgpuStagingCopy, find_chain
from gfxbridge._graphics.wgpu.handles import Managed, Texture, is_wgpu
from gfxbridge._graphics.wgpu.queue import Queue, device_lost
from gfxbridge._graphics.wgpu.submissions import WgpuFrames, boxes_of
from gfxbridge._graphics.wgpu.textures import WgpuTexture


class WgpuDevice(Graphics):
    """Any thread may call it."""

    native = NativeContext("wgpu")
    has_staging_buffers = True

    def __init__(self, device: Any, timeout: float) -> None:
        self._queue = Queue(device, timeout)
        self._copier = Copier(self._queue)
        self._chain = find_chain(self._queue)
        self._uuids = uuids(self._chain.functions(), self._chain.physical) if self._chain else None
        info = device.adapter.info
        self._backend = info["backend_type"]
        uuid = self._uuids[0] if self._uuids else None
        self.adapter = Adapter(info["device"], info["adapter_type"] != "CPU", uuid, is_known_by_name=not uuid)

    def is_current(self) -> bool:
        return True

    def is_gone(self) -> bool:
        return self._queue.is_lost

    def require_current(self) -> None:
        if self._queue.is_lost:
            raise device_lost()

    def recover(self) -> None:
        if settle := self._queue.settle:
            settle()

    def accepts(self, resource: object) -> bool:
        return is_wgpu(resource, "GPUObjectBase")

    def open(self, handle: object, *, image: bool = False) -> Resource:
        given: Any = handle.object if isinstance(handle, Managed) else handle
        given, level = (given.texture, given.level) if isinstance(given, Texture) else (given, 0)
        if is_wgpu(given, "GPUTextureView"):
            raise ArgumentError("A view cannot be shared. Pass its .texture, or gb.wgpu.Texture(view.texture, level).")
        if not (is_wgpu(given, "GPUBuffer") or is_wgpu(given, "GPUTexture")):
            raise ArgumentError(
                f"A bridge to wgpu cannot share {given!r}. Pass a buffer or texture of wgpu or pygfx, "
                "or a fastplotlib graphic."
            )
        if not private.is_on(self._queue.device, given):
            raise ResourceError(f"This {type(given).__name__} belongs to another wgpu device. Connect to that device.")
        with self._queue.calling():
            opened = (
                WgpuBuffer(self._copier, given)
                if is_wgpu(given, "GPUBuffer")
                else WgpuTexture(self._copier, given, level, image=image)
            )
        if isinstance(handle, Managed):
            opened.before_store, opened.after_store = handle.before_store, handle.after_store
            opened.has_own_mipmaps = handle.has_own_mipmaps
            if handle.yuv_range:
                own = opened.description
                pixels = YuvTexture(**vars(own.pixels), shape=own.shape, full_range=handle.yuv_range == "full")
                opened.description = replace(own, format=pixels)
        return opened

    def finish(self) -> None:
        self._queue.finish()

    def create_buffer(self, nbytes: int, *, zeroed: bool = True) -> Resource:
        return WgpuBuffer.create(self._copier, nbytes)

    def create_texture(self, like: Description) -> Resource:
        return new_textures.create(self._copier, like)

    def create_frames(self, source: Resource, count: int) -> FrameArray:
        return WgpuFrames(self._copier, source, count)

    def staging_bytes(self, resource: Resource) -> int:
        next(boxes_of(resource))
        nbytes = round_up(resource.capacity)
        if nbytes > self._queue.device.limits["max-buffer-size"]:
            raise RouteError("it is larger than this wgpu device's max-buffer-size")
        return nbytes

    def staging_copy(self, pairs: Sequence[tuple[Resource, Resource]]) -> StagingCopy:
        return WgpuStagingCopy(self._copier, pairs)

    def exporter(self) -> Exporter:
        if not self._chain:
            raise RouteError(self._queue.unknown_version or layer.why_absent(self._backend))
        if not self._uuids:
            raise RouteError("exporting memory needs Vulkan 1.1; update the driver")
        return WgpuExporter(self._copier, self._chain, self._uuids[1])

    def close(self) -> None:
        self._copier.close()
