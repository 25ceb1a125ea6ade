"""Finding the OpenCL devices that can share with a Direct3D object."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from gfxbridge._compute.opencl.api import words
from gfxbridge._compute.opencl.devices import Device, list_devices
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError, ContextError, DriverError, UnavailableError
from gfxbridge._core.identity import Adapter, same_device
from gfxbridge._ffi import U32
from gfxbridge._graphics.d3d import dxgi
from gfxbridge._graphics.d3d.device9 import AdapterType
from gfxbridge._khronos.calls import Calls
from gfxbridge._khronos.d3d.sharing import MEDIA_SHARING, Version
from gfxbridge._khronos.d3d.sides import open_device
from gfxbridge._khronos.extension import SharingExtension


def for_dxgi(api: Calls, version: Version, platform: int, source: int, pointer: int, device_set: int) -> list[int]:
    """`pointer` is a Direct3D 10 or 11 device, or a DXGI adapter, as `source` says."""
    _check(api, platform, device_set, version.preferred_devices)
    if source not in (version.from_device, version.from_adapter):
        raise ArgumentError(
            f"{source:#x} is not a {version.name} device source. "
            f"Pass {version.from_device:#x} for a device, or {version.from_adapter:#x} for a DXGI adapter."
        )
    adapter = _identify(version.device_property, pointer) if source == version.from_device else dxgi.adapter_at(pointer)

    def drivers_choice(other: int) -> list[int]:
        call = f"clGetDeviceIDsFrom{version.name}KHR"
        return api.extensions_of(other).listed(call, other, source, pointer, version.preferred_devices)

    return _choose(api, version.sharing, platform, [adapter], drivers_choice, device_set == version.preferred_devices)


def for_media(api: Calls, platform: int, types: Sequence[int], pointers: Sequence[int], device_set: int) -> list[int]:
    _check(api, platform, device_set, CL.PREFERRED_DEVICES_FOR_DX9_MEDIA_ADAPTER_KHR)
    if not types or len(types) != len(pointers):
        raise ArgumentError(f"There are {len(pointers)} media adapters and {len(types)} types. Pass one type for each.")
    if unknown := set(types) - set(AdapterType):
        raise ArgumentError(f"{min(unknown):#x} is not a media adapter type. Pass that of D3D9, D3D9EX or DXVA.")
    adapters = [
        _identify(AdapterType(kind).context_property, pointer) for kind, pointer in zip(types, pointers, strict=True)
    ]

    def drivers_choice(other: int) -> list[int]:
        named = len(types), (U32 * len(types))(*types), words(*pointers)
        call = "clGetDeviceIDsFromDX9MediaAdapterKHR"
        return api.extensions_of(other).listed(call, other, *named, CL.PREFERRED_DEVICES_FOR_DX9_MEDIA_ADAPTER_KHR)

    return _choose(
        api,
        MEDIA_SHARING,
        platform,
        adapters,
        drivers_choice,
        device_set == CL.PREFERRED_DEVICES_FOR_DX9_MEDIA_ADAPTER_KHR,
    )


def _check(api: Calls, platform: int, device_set: int, preferred: int) -> None:
    if platform not in api.listed("clGetPlatformIDs"):
        raise ArgumentError(f"{platform:#x} is not an OpenCL platform. Pass a listed one.", CL.INVALID_PLATFORM)
    if device_set not in (preferred, preferred + 1):
        raise ArgumentError(
            f"{device_set:#x} is not a device set. Pass {preferred:#x} (preferred) or {preferred + 1:#x} (all)."
        )


def _identify(key: int, pointer: int) -> Adapter:
    try:
        with closing(open_device(key, pointer)) as device:
            return device.adapter
    except ContextError as error:
        error.code = CL.INVALID_VALUE
        raise


def _choose(
    api: Calls,
    extension: SharingExtension,
    platform: int,
    adapters: Sequence[Adapter],
    drivers_choice: Callable[[int], list[int]],
    only_preferred: bool,
) -> list[int]:
    """Devices on the same GPU come first. They alone are preferred, if any platform has one."""
    able = [device for device in list_devices(api) if extension.offered(device)]
    chosen_by_drivers = []
    # Some drivers know their adapter although they tell no LUID.
    for other in {device.platform for device in able if extension.name in device.extensions}:
        with suppress(DriverError):
            chosen_by_drivers += drivers_choice(other)

    def is_near(device: Device) -> bool:
        return device.handle in chosen_by_drivers or any(same_device(each, device.adapter) for each in adapters)

    near = [device for device in able if is_near(device)]
    far = [] if near and only_preferred else [device for device in able if device not in near]
    if found := [device.handle for device in near + far if device.platform == platform]:
        return found
    raise UnavailableError(
        f"The platform has no {'preferred ' * only_preferred}device for {adapters[0].name}. Ask another platform."
    )
