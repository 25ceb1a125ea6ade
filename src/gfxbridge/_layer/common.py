"""The core OpenCL calls whose answers sharing changes."""

import struct
from collections.abc import Sequence

from gfxbridge._compute.opencl.api import words
from gfxbridge._compute.opencl.devices import Device, list_devices
from gfxbridge._core.errors import ArgumentError
from gfxbridge._ffi import SIZE
from gfxbridge._khronos import codes, contexts, handoffs, properties
from gfxbridge._khronos.extension import Command, Extension
from gfxbridge._khronos.records import Event, Record, SharedObject, SharingContext
from gfxbridge._khronos.registry import CONTEXT_REFERENCES, EVENT_REFERENCES, Registry
from gfxbridge._layer.arguments import Hook, answer, read_list, read_properties, store

_PLATFORM_EXTENSIONS, _DEVICE_EXTENSIONS, _CONTEXT_PROPERTIES = 0x0904, 0x1030, 0x1082
_MEM_FLAGS, _MEM_HOST_PTR, _MEM_REFERENCES, _MEM_PARENT, _MEM_PROPERTIES = 0x1101, 0x1103, 0x1105, 0x1107, 0x110A
_VERSION_1_0_0 = 1 << 22


class NotOurs(Exception):
    """The call goes on to the driver as it came."""


def _additions(device: Device) -> list[str]:
    lacking = [each for each in contexts.EXTENSIONS.values() if each.name not in device.extensions]
    return [name for extension in lacking for name in extension.offered(device)]


def _extended(listed: bytes, names: Sequence[str], *, as_text: bool) -> bytes:
    if as_text:
        known = listed.partition(b"\0")[0].split()
        return b" ".join(dict.fromkeys([*known, *map(str.encode, names)])) + b"\0"
    added = (name.encode() for name in names if name.encode() + b"\0" not in listed)
    return listed + b"".join(struct.pack("I64s", _VERSION_1_0_0, name) for name in added)


def _device_extensions(registry: Registry, device: int, parameter: int, *tail: int) -> None:
    listed = registry.api.info("clGetDeviceInfo", device, parameter)
    names = _additions(Device(registry.api, device))
    if not names:
        raise NotOurs
    answer(_extended(listed, names, as_text=parameter == _DEVICE_EXTENSIONS), *tail)


def _platform_extensions(registry: Registry, platform: int, parameter: int, *tail: int) -> None:
    listed = registry.api.info("clGetPlatformInfo", platform, parameter)
    devices = [device for device in list_devices(registry.api) if device.platform == platform]
    # A platform lists what all of its devices have.
    offers = [(_additions(device), device.extensions) for device in devices]
    candidates = dict.fromkeys(name for added, _ in offers for name in added)
    names = [name for name in candidates if all(name in added or name in own for added, own in offers)]
    if not names:
        raise NotOurs
    answer(_extended(listed, names, as_text=parameter == _PLATFORM_EXTENSIONS), *tail)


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


def _create_context_from_type(registry: Registry, listed: int, kind: int, callback: int, argument: int) -> int:
    parsed = _sharing_properties(registry, listed, callback, argument)
    return contexts.create_context_from_type(registry, parsed, kind, (callback, argument))


def _counting(name: str, change: int) -> Hook:
    def hook(registry: Registry, handle: int) -> int:
        status: int = getattr(registry.api, name)(handle)
        if not status:
            registry.count_reference(handle, change)
        return status

    return hook


def _own_answer(registry: Registry, record: Record | None, call: str, parameter: int) -> bytes | None:
    """What the program would hear from a driver that shared by itself, where that differs."""
    match record, call:
        case SharingContext() as context, "clGetContextInfo":
            return {
                CONTEXT_REFERENCES: struct.pack("I", max(1, context.references)),
                _CONTEXT_PROPERTIES: bytes(words(*context.properties.words())),
            }.get(parameter)
        case SharedObject() as shared, _ if (call, parameter) in shared.answers:
            return shared.answers[call, parameter]
        case SharedObject() as shared, "clGetMemObjectInfo":
            return {
                _MEM_FLAGS: struct.pack("Q", shared.flags),
                _MEM_REFERENCES: struct.pack("I", shared.references),
                _MEM_HOST_PTR: bytes(words(0)),
                _MEM_PARENT: bytes(words(0)),
                _MEM_PROPERTIES: b"",
            }.get(parameter)
        case Event() as event, "clGetEventInfo" if parameter == handoffs.EVENT_COMMAND:
            return struct.pack("I", event.command)
        case Event() as event, "clGetEventInfo" if parameter == EVENT_REFERENCES:
            return struct.pack("I", registry.api.number(call, event.handle, parameter) - 1)
    return None


def _info(call: str) -> Hook:
    def hook(registry: Registry, handle: int, parameter: int, *tail: int) -> None:
        value = _own_answer(registry, registry.records.get(handle), call, parameter)
        if value is None:
            raise NotOurs
        answer(value, *tail)

    return hook


def _create_user_event(registry: Registry, context: int) -> int:
    event = registry.api.create("clCreateUserEvent", context)
    registry.note_event(event, context, handoffs.COMMAND_USER)
    return event


def _set_user_event_status(registry: Registry, event: int, status: int) -> None:
    record = registry.records.get(event)
    if not isinstance(record, Event):
        raise NotOurs
    if record.command != handoffs.COMMAND_USER:
        raise ArgumentError(f"The event {event:#x} is not a user event. Leave its status alone.", codes.INVALID_EVENT)
    registry.api.call("clSetUserEventStatus", event, status)
    handoffs.catch_up(registry, record.context)


def handoff_hooks(extension: Extension) -> dict[str, Hook]:
    """An extension's acquire and release."""

    def hook_for(command: Command) -> Hook:
        def hook(registry: Registry, queue: int, count: int, listed: int, waits: int, awaited: int, out: int) -> None:
            objects = read_list(count, listed, "memory objects")
            events = read_list(waits, awaited, "events", codes.INVALID_EVENT_WAIT_LIST)
            if event := handoffs.enqueue(registry, extension, command, queue, objects, events, bool(out)):
                registry.note_event(event, registry.api.context_of("event", event), command.type)
                store(SIZE, out, event)

        return hook

    return {command.name: hook_for(command) for command in (extension.acquire, extension.release)}


HOOKS: dict[str, Hook] = {
    "clGetPlatformInfo": _platform_extensions,
    "clGetDeviceInfo": _device_extensions,
    "clCreateContext": _create_context,
    "clCreateContextFromType": _create_context_from_type,
    "clCreateUserEvent": _create_user_event,
    "clSetUserEventStatus": _set_user_event_status,
    **{f"clRetain{noun}": _counting(f"clRetain{noun}", 1) for noun in ("Context", "MemObject")},
    **{f"clRelease{noun}": _counting(f"clRelease{noun}", -1) for noun in ("Context", "MemObject")},
    **{f"clGet{noun}Info": _info(f"clGet{noun}Info") for noun in ("Context", "MemObject", "Image", "Event")},
}
