"""A driver's own Direct3D sharing: the Khronos extensions, and NVIDIA's twins of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from gfxbridge._compute.opencl.api import MEM_FLAGS, OpenCL, words
from gfxbridge._compute.opencl.devices import Device, Vendor
from gfxbridge._compute.opencl.memory import MemoryObject, ObjectList
from gfxbridge._compute.opencl.queue import Queue
from gfxbridge._core import cl as CL
from gfxbridge._core.compute import AcquireList, Memory, NativeSharing
from gfxbridge._core.errors import DriverError, RouteError
from gfxbridge._core.records import Access, Copies, Description, Kind, NativeContext, NativeName
from gfxbridge._ffi import I32, PTR, U32, U64

_NOUNS = {Kind.BUFFER: "Buffer", Kind.IMAGE_2D: "Texture2D", Kind.IMAGE_3D: "Texture3D"}

_LISTING = (U32, U32, PTR, PTR)
_OBJECTS = (I32, PTR, U32, PTR, U32, PTR, PTR)
_DXGI_SIGNATURES = {
    "clGetDeviceIDsFrom{}": (I32, PTR, U32, PTR, *_LISTING),
    "clCreateFrom{}Buffer": (PTR, PTR, U64, PTR, PTR),
    "clCreateFrom{}Texture2D": (PTR, PTR, U64, PTR, U32, PTR),
    "clCreateFrom{}Texture3D": (PTR, PTR, U64, PTR, U32, PTR),
    "clEnqueueAcquire{}Objects": _OBJECTS,
    "clEnqueueRelease{}Objects": _OBJECTS,
}
# The entry points of the three Khronos extensions.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    **{name.format(api) + "KHR": types for api in ("D3D10", "D3D11") for name, types in _DXGI_SIGNATURES.items()},
    "clGetDeviceIDsFromDX9MediaAdapterKHR": (I32, PTR, U32, PTR, PTR, *_LISTING),
    "clCreateFromDX9MediaSurfaceKHR": (PTR, PTR, U64, U32, PTR, U32, PTR),
    "clEnqueueAcquireDX9MediaSurfacesKHR": _OBJECTS,
    "clEnqueueReleaseDX9MediaSurfacesKHR": _OBJECTS,
}


@dataclass(frozen=True)
class _Spelling:
    """The names and numbers of one extension."""

    extension: str
    api: str  # as in the functions' names
    suffix: str
    device_source: int
    all_devices: int


def _spellings(version: int, device_source: int, all_devices: int) -> tuple[_Spelling, ...]:
    """NVIDIA's extension has the same numbers and signatures as the Khronos one."""
    return tuple(
        _Spelling(f"cl_{suffix.lower()}_d3d{version}_sharing", f"D3D{version}", suffix, device_source, all_devices)
        for suffix in ("KHR", "NV")
    )


class _Sharing(NativeSharing[Queue]):
    spellings: ClassVar[tuple[_Spelling, ...]]
    objects: ClassVar[str]  # what acquire and release call them

    @classmethod
    def _bind(cls, device: Device) -> tuple[_Spelling, OpenCL]:
        # Loaders resolve names that the driver lacks, so only the extension string tells.
        for spelling in cls.spellings:
            if spelling.extension in device.extensions:
                api = device.api.extensions_of(device.platform)
                api.signatures = {
                    name.removesuffix("KHR") + spelling.suffix: types for name, types in SIGNATURES.items()
                }
                return spelling, api
        raise RouteError(f"{device.adapter.name} lacks {cls.spellings[0].extension}")

    @staticmethod
    def _list_devices(spelling: _Spelling, api: OpenCL, platform: int, graphics: NativeContext) -> list[int]:
        raise NotImplementedError

    @classmethod
    def require_device(cls, device: Device, graphics: NativeContext) -> None:
        """Raise unless `device` says that it can share with the Direct3D device."""
        try:
            able = cls._list_devices(*cls._bind(device), device.platform, graphics)
        except DriverError as error:
            if error.code != CL.DEVICE_NOT_FOUND:
                raise
            able = []
        if device.handle not in able:
            raise RouteError(f"{device.adapter.name} cannot share with this Direct3D device; put both on one GPU")

    def __init__(self, device: Device, context: int, graphics: NativeContext) -> None:
        self._spelling, self._api = self._bind(device)
        self._core = device.api
        self._context = context
        listed = device.api.numbers("clGetContextInfo", context, CL.CONTEXT_PROPERTIES)
        self.orders_itself = not dict(zip(listed[::2], listed[1::2], strict=False)).get(CL.CONTEXT_INTEROP_USER_SYNC)
        self._vendor = device.vendor
        # AMD's driver fills its twin of a resource through the immediate context, which no two threads may use.
        self.calls_graphics_later = self._vendor is Vendor.AMD

    def _create(self, noun: str, description: Description, access: Access, *what: object) -> MemoryObject:
        # Write-only would let the driver drop the elements that compute leaves alone.
        flags = MEM_FLAGS["r" if access == "r" else "rw"]
        name = f"clCreateFrom{self._spelling.api}{noun}{self._spelling.suffix}"
        handle = self._api.create(name, self._context, flags, *what)
        return MemoryObject(self._core, handle, description.nbytes, is_image=description.kind != Kind.BUFFER)

    def acquire_list(self, memories: Sequence[Memory[Queue]]) -> AcquireList[Queue]:
        rest = f"{self._spelling.api}{self.objects}{self._spelling.suffix}"
        return ObjectList(self._api, f"clEnqueueAcquire{rest}", f"clEnqueueRelease{rest}", memories)


class _DXGISharing(_Sharing):
    objects = "Objects"

    @staticmethod
    def _list_devices(spelling: _Spelling, api: OpenCL, platform: int, graphics: NativeContext) -> list[int]:
        [(_, pointer)] = graphics.properties
        name = f"clGetDeviceIDsFrom{spelling.api}{spelling.suffix}"
        return api.listed(name, platform, spelling.device_source, pointer, spelling.all_devices)

    def copies(self, name: NativeName) -> Copies:
        # These open a resource by its shared handle, which reaches its first subresource. The rest get a twin.
        in_place = name.has_shared_handle and not name.level
        return "device" if self._vendor in (Vendor.AMD, Vendor.INTEL) and not in_place else "none"

    def register(self, name: NativeName, description: Description, access: Access) -> MemoryObject:
        subresource = () if description.kind == Kind.BUFFER else (name.level,)
        return self._create(_NOUNS[description.kind], description, access, name.handle, *subresource)


class D3D10Sharing(_DXGISharing):
    spellings = _spellings(10, CL.D3D10_DEVICE_KHR, CL.ALL_DEVICES_FOR_D3D10_KHR)


class D3D11Sharing(_DXGISharing):
    spellings = _spellings(11, CL.D3D11_DEVICE_KHR, CL.ALL_DEVICES_FOR_D3D11_KHR)


class MediaSharing(_Sharing):
    spellings = (
        _Spelling(
            "cl_khr_dx9_media_sharing", "DX9Media", "KHR", CL.ADAPTER_D3D9_KHR, CL.ALL_DEVICES_FOR_DX9_MEDIA_ADAPTER_KHR
        ),
    )
    objects = "Surfaces"

    @staticmethod
    def _list_devices(spelling: _Spelling, api: OpenCL, platform: int, graphics: NativeContext) -> list[int]:
        keys, pointers = zip(*graphics.properties, strict=True)
        # The three properties are in the order of the three adapter types.
        types = [spelling.device_source + key - CL.CONTEXT_ADAPTER_D3D9_KHR for key in keys]
        adapters = len(types), (U32 * len(types))(*types), words(*pointers)
        return api.listed("clGetDeviceIDsFromDX9MediaAdapterKHR", platform, *adapters, spelling.all_devices)

    def copies(self, name: NativeName) -> Copies:
        # We have no shared handle to give. AMD's driver then makes a twin, and Intel's locks the surface.
        return "host" if self._vendor is Vendor.INTEL else "device" if self._vendor is Vendor.AMD else "none"

    def register(self, name: NativeName, description: Description, access: Access) -> MemoryObject:
        surface_and_shared_handle = words(name.handle, 0)
        return self._create("Surface", description, access, name.target, surface_and_shared_handle, name.level)
