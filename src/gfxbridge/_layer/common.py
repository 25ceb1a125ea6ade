"""The core OpenCL calls whose answers sharing changes."""

import struct
from collections.abc import Sequence

from gfxbridge._compute.opencl.devices import Device
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError
from gfxbridge._ffi import SIZE
from gfxbridge._khronos import contexts, events, handoffs, properties, queries
from gfxbridge._khronos.extension import Command, SharingExtension
from gfxbridge._khronos.records import SharingContext
from gfxbridge._khronos.registry import Registry
from gfxbridge._layer.arguments import Hook, answer, read_list, read_properties, store


class NotOurs(Exception):
    """The call goes on to the driver as it came."""


def _extended(listed: bytes, names: Sequence[str], *, as_text: bool) -> bytes:
    if as_text:
        known = listed.partition(b"\0")[0].split()
        return b" ".join(dict.fromkeys([*known, *map(str.encode, names)])) + b"\0"
    added = (name.encode() for name in names if name.encode() + b"\0" not in listed)
    return listed + b"".join(struct.pack("I64s", queries.VERSION, name) for name in added)


def device_extensions(registry: Registry, device: int, parameter: int, *tail: int) -> None:
    listed = registry.api.info("clGetDeviceInfo", device, parameter)
    names = queries.added_to_device(Device(registry.api, device))
    if not names:
        raise NotOurs
    answer(_extended(listed, names, as_text=parameter == CL.DEVICE_EXTENSIONS), *tail)


def _platform_extensions(registry: Registry, platform: int, parameter: int, *tail: int) -> None:
    listed = registry.api.info("clGetPlatformInfo", platform, parameter)
    names = queries.added_to_platform(registry.api, platform)
    if not names:
        raise NotOurs
    answer(_extended(listed, names, as_text=parameter == CL.PLATFORM_EXTENSIONS), *tail)


def _sharing_properties(registry: Registry, address: int, callback: int, argument: int) -> properties.Properties:
    pairs = read_properties(address)
    if not any(key in properties.GRAPHICS_KEYS for key, _ in pairs):
        raise NotOurs
    if argument and not callback:
        raise ArgumentError("user_data is given without a callback. Pass both or neither.")
    return properties.parse(registry.api, pairs, unknown=None)


def _create_context(registry: Registry, listed: int, count: int, devices: int, callback: int, argument: int) -> int:
    parsed = _sharing_properties(registry, listed, callback, argument)
    return contexts.create_context(registry, parsed, read_list(count, devices, "devices"), (callback, argument))


def create_context_from_type(registry: Registry, listed: int, kind: int, callback: int, argument: int) -> int:
    parsed = _sharing_properties(registry, listed, callback, argument)
    return contexts.create_context_from_type(registry, parsed, kind, (callback, argument))


def _wait_for_events(registry: Registry, queue: int, count: int, listed: int) -> None:
    context = registry.records.get(registry.api.context_of("command queue", queue))
    if not isinstance(context, SharingContext):
        raise NotOurs
    events.enqueue_wait(registry, context, queue, read_list(count, listed, "events"))


def _counting(name: str, change: int) -> Hook:
    def hook(registry: Registry, handle: int) -> int:
        status: int = getattr(registry.api, name)(handle)
        if not status:
            registry.count_reference(handle, change)
        return status

    return hook


def _info(call: str) -> Hook:
    def hook(registry: Registry, handle: int, parameter: int, *tail: int) -> None:
        value = queries.own_answer(registry, call, handle, parameter)
        if value is None:
            raise NotOurs
        answer(value, *tail)

    return hook


def handoff_hooks(extension: SharingExtension) -> dict[str, Hook]:
    """An extension's acquire and release."""

    def hook_for(command: Command) -> Hook:
        def hook(
            registry: Registry, queue: int, count: int, listed: int, wait_count: int, awaited: int, out: int
        ) -> None:
            objects = read_list(count, listed, "memory objects")
            waits = read_list(wait_count, awaited, "events", CL.INVALID_EVENT_WAIT_LIST)
            if event := handoffs.enqueue(registry, extension, command, queue, objects, waits, bool(out)):
                store(SIZE, out, event)

        return hook

    return {command.name: hook_for(command) for command in (extension.acquire, extension.release)}


HOOKS: dict[str, Hook] = {
    "clGetPlatformInfo": _platform_extensions,
    "clCreateContext": _create_context,
    "clEnqueueWaitForEvents": _wait_for_events,
    **{f"clRetain{noun}": _counting(f"clRetain{noun}", 1) for noun in ("Context", "MemObject")},
    **{f"clRelease{noun}": _counting(f"clRelease{noun}", -1) for noun in ("Context", "MemObject")},
    **{f"clGet{noun}Info": _info(f"clGet{noun}Info") for noun in ("Context", "MemObject", "Image", "Event")},
}
