"""Our answers to the info calls whose results change when we supply a sharing extension."""

import struct
import threading

from gfxbridge._compute.opencl.api import words
from gfxbridge._compute.opencl.devices import Device, list_devices
from gfxbridge._core import cl as CL
from gfxbridge._khronos import contexts
from gfxbridge._khronos.calls import Calls
from gfxbridge._khronos.d3d import sharing as d3d
from gfxbridge._khronos.records import Event, Outcome, SharedObject, SharingContext
from gfxbridge._khronos.registry import Registry

VERSION = 1 << 22  # 1.0.0, of every extension that we supply

# While one thread makes PoCL start its devices, it tells the others that it has none.
_listing_lock = threading.Lock()


def added_to_device(device: Device) -> list[str]:
    """The names of the extensions that we supply."""
    lacking = [each for each in contexts.EXTENSIONS.values() if each.name not in device.extensions]
    return [name for extension in lacking for name in extension.offered(device)]


def added_to_platform(api: Calls, platform: int) -> list[str]:
    """A platform lists what all of its devices have."""
    with _listing_lock:
        devices = list_devices(api)
    offers = [(added_to_device(each), each.extensions) for each in devices if each.platform == platform]
    candidates = dict.fromkeys(name for added, _ in offers for name in added)
    return [name for name in candidates if all(name in added or name in own for added, own in offers)]


def own_answer(registry: Registry, call: str, handle: int, parameter: int) -> bytes | None:
    """The bytes of an info call's answer, or None if the driver's will do."""
    if (extension := d3d.QUERIES.get((call, parameter))) and extension.api in contexts.EXTENSIONS:
        return d3d.answer(registry, call, handle, parameter)
    match registry.records.get(handle), call:
        case SharingContext() as context, "clGetContextInfo":
            return {
                CL.CONTEXT_REFERENCE_COUNT: struct.pack("I", max(1, context.references)),
                CL.CONTEXT_PROPERTIES: bytes(words(*context.properties.words())),
            }.get(parameter)
        case SharedObject() as shared, _ if (call, parameter) in shared.answers:
            return shared.answers[call, parameter]
        case SharedObject() as shared, "clGetMemObjectInfo":
            return {
                CL.MEM_FLAGS: struct.pack("Q", shared.flags),
                CL.MEM_REFERENCE_COUNT: struct.pack("I", shared.references),
                CL.MEM_HOST_PTR: bytes(words(0)),
                CL.MEM_ASSOCIATED_MEMOBJECT: bytes(words(0)),
                CL.MEM_PROPERTIES: b"",
            }.get(parameter)
        case Event() as event, "clGetEventInfo" if parameter == CL.EVENT_COMMAND_TYPE:
            return struct.pack("I", event.command)
        case Event(outcome=Outcome(failure)), "clGetEventInfo" if (
            failure and parameter == CL.EVENT_COMMAND_EXECUTION_STATUS
        ):
            return struct.pack("i", failure)
        case Event() as event, "clGetEventInfo" if parameter == CL.EVENT_REFERENCE_COUNT:
            return struct.pack("I", registry.api.number(call, event.handle, parameter) - 1)
    return None
