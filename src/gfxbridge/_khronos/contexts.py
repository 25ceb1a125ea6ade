"""Making sharing contexts, and finding the devices that one could have."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from gfxbridge._compute.opencl.api import words
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._compute.opencl.forks import require_own_driver
from gfxbridge._compute.opencl.native import EXTENSIONS as NATIVE
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError, ContextError, DriverError, InteropError, UnavailableError
from gfxbridge._core.forks import is_forked
from gfxbridge._core.identity import same_device
from gfxbridge._core.records import NativeContext
from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._khronos import waiting
from gfxbridge._khronos.calls import Calls, counted
from gfxbridge._khronos.d3d import sharing as d3d
from gfxbridge._khronos.extension import SharingExtension
from gfxbridge._khronos.gl import GL_SHARING
from gfxbridge._khronos.properties import Properties, parse
from gfxbridge._khronos.records import SharingContext
from gfxbridge._khronos.registry import Registry, invalid_device, open_connection, unusable_graphics

_ON_WINDOWS = d3d.EXTENSIONS if sys.platform == "win32" else ()
EXTENSIONS: dict[str, SharingExtension] = {each.api: each for each in (GL_SHARING, *_ON_WINDOWS)}


# The program's error callback, and its argument.
Notify = tuple[int | None, int | None]


def create_context(
    registry: Registry, properties: Properties, handles: Sequence[int], notify: Notify = (None, None)
) -> int:
    """A new context, with one reference for the caller."""
    api = registry.api
    registry.sweep()
    devices = _devices(api, properties, handles)
    properties.require_options(api, devices)
    listed = counted([device.handle for device in devices])
    extension, handle = _extension(properties), 0
    _require_own_drivers(properties, devices)
    if extension and _driver_can_share(properties, devices):
        # A driver that follows the specification refuses this property with GL.
        refused = [CL.CONTEXT_INTEROP_USER_SYNC] if extension is GL_SHARING else []
        with suppress(DriverError):
            handle = api.create("clCreateContext", words(*properties.words(without=refused)), *listed, *notify)
        # If the driver has only its vendor's version of the extension, we serve the calls, on the native route.
        if handle and all(extension.name in device.extensions for device in devices):
            return handle
    plain = properties.for_plain_context()
    handle = handle or api.create("clCreateContext", words(*plain) if plain[0] else None, *listed, *notify)
    try:
        connection = open_connection(extension, properties, handle, devices) if extension else None
    except BaseException:
        api.clReleaseContext(handle)
        raise
    if plain != properties.words():
        api.clRetainContext(handle)
        registry.add(SharingContext(handle, properties, devices, extension, connection))
    return handle


def stop_workers(registry: Registry) -> None:
    """For the program's exit. NVIDIA's EGL crashes in its own exit handler if a hidden context is still current."""
    for record in list(registry.records.values()) if os.getpid() == registry.process else ():
        if isinstance(record, SharingContext) and (connection := record.connection):
            waiting.finish_jobs(registry, record)
            connection.stop_worker()


def _platform_of(api: Calls, properties: Properties) -> list[int]:
    """A list of one platform: that of the properties, or else the first. It is empty if there are none."""
    return (
        [properties.given[CL.CONTEXT_PLATFORM]]
        if CL.CONTEXT_PLATFORM in properties.given
        else api.listed("clGetPlatformIDs")[:1]
    )


def _platform_devices(api: Calls, properties: Properties, device_type: int) -> list[Device]:
    for platform in _platform_of(api, properties):
        with suppress(DriverError):  # A platform with no devices answers with an error.
            return [Device(api, handle) for handle in api.listed("clGetDeviceIDs", platform, device_type)]
    return []


def _require_own_drivers(properties: Properties, devices: Sequence[Device]) -> None:
    for device in devices if properties.key else ():
        with unusable_graphics(properties):
            require_own_driver(device, DEFAULT_TIMEOUT)


def create_context_from_type(
    registry: Registry, properties: Properties, device_type: int, notify: Notify = (None, None)
) -> int:
    api = registry.api
    if is_forked():
        _require_own_drivers(properties, _platform_devices(api, properties, device_type))
    # Only the driver can list its offline devices, so it picks them. NVIDIA's needs the platform property.
    plain = properties.for_plain_context()
    if CL.CONTEXT_PLATFORM not in properties.given:
        plain = [CL.CONTEXT_PLATFORM, *_platform_of(api, properties), *plain]
    trial = api.create("clCreateContextFromType", words(*plain), device_type, None, None)
    try:
        return create_context(registry, properties, [device.handle for device in api.devices_of(trial)], notify)
    finally:
        api.clReleaseContext(trial)


def matching_devices(api: Calls, properties: Properties) -> list[Device]:
    """The devices that could be bound: first those that the driver shares with, then the GPU's. Leaves no trace."""
    extension = _extension(properties)
    assert extension
    with unusable_graphics(properties):
        side = extension.open_side(properties)
    matching = []
    for device in _platform_devices(api, properties, CL.DEVICE_TYPE_ALL):
        with suppress(InteropError):
            side.match(device)
            if device.number(CL.DEVICE_AVAILABLE):
                matching.append(device)
    if len(matching) > 1 and (adapter := side.adapter()):
        matching.sort(key=lambda device: not same_device(adapter, device.adapter))
    return sorted(matching, key=lambda device: not _driver_can_share(properties, [device]))


def _extension(properties: Properties) -> SharingExtension | None:
    key = properties.key
    if key and key.api not in EXTENSIONS:
        raise UnavailableError(f"Sharing with {key.api} needs Windows. Leave its property out.", key.unusable)
    return EXTENSIONS[key.api] if key else None


def _devices(api: Calls, properties: Properties, handles: Sequence[int]) -> list[Device]:
    if not handles:
        raise ArgumentError("A context needs a device. Pass at least one.")
    platform = properties.given.get(CL.CONTEXT_PLATFORM) or api.scalar(
        "clGetDeviceInfo", handles[0], CL.DEVICE_PLATFORM
    )
    devices = []
    for handle in dict.fromkeys(handles):
        if not platform or api.scalar("clGetDeviceInfo", handle, CL.DEVICE_PLATFORM) != platform:
            raise invalid_device(handle)
        device = Device(api, handle)
        if not device.number(CL.DEVICE_AVAILABLE) and CL.CONTEXT_OFFLINE_DEVICES_AMD not in properties.given:
            raise UnavailableError(f"{device.adapter.name} is not available. Use another.", CL.DEVICE_NOT_AVAILABLE)
        devices.append(device)
    return devices


def _driver_can_share(properties: Properties, devices: Sequence[Device]) -> bool:
    if not properties.key or properties.key.api not in NATIVE:
        return False
    graphics = NativeContext(properties.key.api, tuple(properties.graphics.items()))
    try:
        for device in devices:
            NATIVE[graphics.api].require_device(device, graphics)
    except InteropError:
        return False
    return True


def gl_context_info(api: Calls, pairs: Sequence[tuple[int, int]], parameter: int) -> list[int]:
    """clGetGLContextInfoKHR: the devices that can share, or the best one alone. Having none is no error."""
    if parameter not in (CL.CURRENT_DEVICE_FOR_GL_CONTEXT_KHR, CL.DEVICES_FOR_GL_CONTEXT_KHR):
        raise ArgumentError(f"{parameter:#x} is not a GL context query. Ask for the current device, or the devices.")
    parsed = parse(api, pairs, unknown=CL.INVALID_VALUE)
    if not parsed.key or parsed.key.api != GL_SHARING.api:
        raise ContextError(
            "The properties name no GL context. Pass one, and its display.", CL.INVALID_GL_SHAREGROUP_REFERENCE_KHR
        )
    handles = [device.handle for device in matching_devices(api, parsed)]
    return handles if parameter == CL.DEVICES_FOR_GL_CONTEXT_KHR else handles[:1]
