"""A Direct3D 9, 9Ex or DXVA-HD device, as the routes use it."""

import ctypes
from contextlib import ExitStack
from enum import IntEnum

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import DriverError
from gfxbridge._core.frames import FrameArray
from gfxbridge._core.identity import Adapter
from gfxbridge._core.records import Description, NativeContext
from gfxbridge._core.resource import Resource
from gfxbridge._core.waiting import wait_until
from gfxbridge._ffi import I32, PTR, U32, Functions, exports
from gfxbridge._graphics import com
from gfxbridge._graphics.d3d import interfaces9 as D3D
from gfxbridge._graphics.d3d import new_textures
from gfxbridge._graphics.d3d.base import invalid_device
from gfxbridge._graphics.d3d.dxgi import SOFTWARE_VENDOR
from gfxbridge._graphics.d3d.frames import create_frames
from gfxbridge._graphics.d3d.handles import SurfaceHandle
from gfxbridge._graphics.d3d.resource_calls import SurfaceCalls
from gfxbridge._graphics.d3d.surface import Plane


class AdapterType(IntEnum):
    """OpenCL's cl_dx9_media_adapter_type_khr."""

    D3D9 = CL.ADAPTER_D3D9_KHR
    D3D9EX = CL.ADAPTER_D3D9EX_KHR
    DXVA = CL.ADAPTER_DXVA_KHR

    @property
    def context_property(self) -> int:
        return CL.CONTEXT_ADAPTER_D3D9_KHR + self - AdapterType.D3D9


# The most specific first: a 9Ex device is a Direct3D 9 device too.
_INTERFACES = {
    AdapterType.DXVA: D3D.IDXVAHD_Device,
    AdapterType.D3D9EX: D3D.IDirect3DDevice9Ex,
    AdapterType.D3D9: D3D.IDirect3DDevice9,
}


def _classify(pointer: int, wanted: AdapterType | None) -> tuple[AdapterType, com.Reference]:
    for adapter_type in [wanted] if wanted else _INTERFACES:
        if given := com.acquire(pointer, _INTERFACES[adapter_type]):
            return adapter_type, given
    raise invalid_device("d3d9", pointer, _INTERFACES[wanted or AdapterType.D3D9].name)


def _device_behind(video: com.Reference) -> com.Reference:
    """A DXVA-HD device names its Direct3D device only through the surfaces that it makes."""
    caps = D3D.VideoCaps()
    video.call("GetVideoProcessorDeviceCaps", ctypes.byref(caps))
    formats = (U32 * max(caps.input_formats, 1))()
    video.call("GetVideoProcessorInputFormats", caps.input_formats, formats)
    one_input_surface = (64, 64, formats[0], caps.pool, 0, 0, 1)
    with video.get(D3D.IDirect3DSurface9, "CreateVideoSurface", *one_input_surface, after=(None,)) as surface:
        return surface.get(D3D.IDirect3DDevice9, "GetDevice")


def _create_extended() -> com.Reference:
    library, out = Functions({"Direct3DCreate9Ex": (I32, U32, PTR)}, exports(ctypes.CDLL("d3d9"))), PTR()
    result = library.Direct3DCreate9Ex(D3D.SDK_VERSION, ctypes.byref(out))
    return com.received("Direct3DCreate9Ex", result, out, D3D.IDirect3D9Ex)


def _luid(direct3d: com.Reference, ordinal: int) -> bytes | None:
    """Only 9Ex tells, but it numbers the adapters as Direct3D 9 does."""
    luid = ctypes.create_string_buffer(8)
    try:
        with direct3d.query(D3D.IDirect3D9Ex) or _create_extended() as extended:
            extended.call("GetAdapterLUID", ordinal, luid)
    except DriverError:
        return None
    return luid.raw


def _identify(device: com.Reference, ordinal: int) -> Adapter:
    identifier = D3D.AdapterIdentifier()
    with device.get(D3D.IDirect3D9, "GetDirect3D") as direct3d:
        direct3d.call("GetAdapterIdentifier", ordinal, 0, ctypes.byref(identifier))
        luid = _luid(direct3d, ordinal)
    return Adapter(identifier.name.decode(errors="replace"), identifier.vendor != SOFTWARE_VENDOR, luid=luid)


class Device9(SurfaceCalls):
    """With `adapter_type`, the object must be of that type. Without, it is asked for its type."""

    adapter_type: AdapterType

    def __init__(self, pointer: int, timeout: float, adapter_type: AdapterType | None = None) -> None:
        self.adapter_type, given = _classify(pointer, adapter_type)
        with ExitStack() as references:
            own = references.enter_context
            own(given)
            device = own(_device_behind(given)) if self.adapter_type == AdapterType.DXVA else given
            if extended := device.query(D3D.IDirect3DDevice9Ex):
                device = own(extended)
            super().__init__("d3d9", device, timeout, references)
            self.require_alive()
            creation = D3D.CreationParameters()
            device.call("GetCreationParameters", ctypes.byref(creation))
            self.single_threaded = not creation.flags & D3D.CREATE_MULTITHREADED
            self.native = NativeContext("d3d9", ((self.adapter_type.context_property, given.pointer),))
            self.adapter = _identify(device, creation.ordinal)
            self._references = references.pop_all()
        self._query: com.Reference | None = None

    def require_alive(self) -> None:
        device = self.device
        with self:
            extended = device.interface is D3D.IDirect3DDevice9Ex
            state = device.CheckDeviceState(None) if extended else device.TestCooperativeLevel()
        # Any other answer concerns the window or the calling thread, not the resources.
        if com.unsigned(state) in com.DEVICE_LOST:
            raise com.device_lost(state)

    def open(self, handle: object, *, image: bool = False) -> Plane:
        if not isinstance(handle, SurfaceHandle):
            raise self.foreign_handle(handle, "a gb.d3d9.Surface")
        self.require_alive()
        with self:
            return Plane.of(self, self.adopt(handle, D3D.IDirect3DSurface9, D3D.IDirect3DDevice9), handle.plane)

    def create_texture(self, like: Description) -> Resource:
        self.require_alive()
        return new_textures.on_d3d9(self, like)

    def create_frames(self, source: Resource, count: int) -> FrameArray:
        return create_frames(self, source, count)

    def finish(self) -> None:
        def done() -> bool:
            with self:
                return query.call("GetData", None, 0, D3D.GETDATA_FLUSH) != com.S_FALSE

        with self:
            if self._query is None:
                created = self.device.get(D3D.IDirect3DQuery9, "CreateQuery", D3D.QUERY_EVENT)
                self._query = self._references.enter_context(created)
            query = self._query
            query.call("Issue", D3D.ISSUE_END)
        wait_until(done, "Direct3D work", self.timeout)
