"""Contexts, and the core calls whose answers sharing changes."""

import sys
from collections.abc import Iterable
from typing import Any

import pyopencl as cl

from gfxbridge._compute.opencl.api import failure
from gfxbridge._core import cl as CL
from gfxbridge._khronos import contexts, queries
from gfxbridge._khronos.properties import parse
from gfxbridge.khr import _edge
from gfxbridge.khr._edge import Context, Pairs, entry_point, handle_of, number, registry

# PyOpenCL's own methods, kept before `compat` replaces them with calls to this module.
_ASK_DRIVER: dict[str, Any] = {
    "clGetContextInfo": Context.get_info,
    "clGetMemObjectInfo": cl.MemoryObjectHolder.get_info,
    "clGetImageInfo": cl.Image.get_image_info,
    "clGetEventInfo": cl.Event.get_info,
}


@entry_point
def create_context(properties: Pairs, devices: Iterable[cl.Device]) -> cl.Context:
    """A context on `devices` that shares with the GL context or Direct3D device that `properties` names.

    `properties` is a list of (key, value) pairs, or None. A handle may be an integer or a ctypes pointer.
    """
    parsed = parse(registry().api, _edge.pairs_of(properties))
    return _wrap(contexts.create_context(registry(), parsed, _edge.handles_of(devices, cl.Device)))


@entry_point
def create_context_from_type(properties: Pairs, device_type: int = cl.device_type.DEFAULT) -> cl.Context:
    """As `create_context`, on the platform's devices of a `pyopencl.device_type`."""
    parsed = parse(registry().api, _edge.pairs_of(properties))
    return _wrap(contexts.create_context_from_type(registry(), parsed, number("device_type", device_type, 64)))


def _wrap(handle: int) -> cl.Context:
    return _edge.counted(Context.from_int_ptr(handle, retain=False))


@entry_point
def get_context_info(context: cl.Context, param_name: int) -> Any:
    """As `Context.get_info`. The properties come back as the pairs that were given."""
    handle = handle_of(context, Context)
    if param_name != CL.CONTEXT_PROPERTIES:
        return _info("clGetContextInfo", context, param_name)
    call = "clGetContextInfo", handle, param_name
    words = memoryview(queries.own_answer(registry(), *call) or registry().api.info(*call)).cast("P")
    pairs = zip(words[::2], words[1::2], strict=False)
    return [(key, cl.Platform.from_int_ptr(value) if key == CL.CONTEXT_PLATFORM else value) for key, value in pairs]


@entry_point
def get_mem_object_info(memobj: cl.MemoryObjectHolder, param_name: int) -> Any:
    """As `MemoryObject.get_info`, with the flags that a shared object was given, and the extensions' queries."""
    handle_of(memobj, cl.MemoryObjectHolder)
    value = _info("clGetMemObjectInfo", memobj, param_name)
    return value or None if param_name == CL.MEM_ASSOCIATED_MEMOBJECT else value


@entry_point
def get_image_info(image: cl.Image, param_name: int) -> Any:
    """As `Image.get_image_info`, with the extensions' queries."""
    handle_of(image, cl.Image)
    return _info("clGetImageInfo", image, param_name)


@entry_point
def get_event_info(event: cl.Event, param_name: int) -> Any:
    """As `Event.get_info`, with the command types and the failures of acquires, releases and GL fences."""
    handle_of(event, cl.Event)
    return _info("clGetEventInfo", event, param_name)


def _info(call: str, subject: Any, parameter: int) -> Any:
    own = queries.own_answer(registry(), call, subject.int_ptr, number("param_name", parameter))
    if own is not None:
        signed = call == "clGetEventInfo"
        return (
            int.from_bytes(own, sys.byteorder, signed=signed)
            if 0 < len(own) <= 8
            else memoryview(own).cast("P").tolist()
        )
    try:
        return _ASK_DRIVER[call](subject, parameter)
    except cl.Error as error:
        raise failure(call, error.code) from error


@entry_point
def create_user_event(context: cl.Context) -> cl.UserEvent:
    """A user event that a release knows of, and so never waits long for."""
    handle_of(context, Context)
    event = _edge.UserEvent(context)
    _edge.follow_user_event(event)
    return event


def set_user_event_status(event: cl.Event, execution_status: int) -> None:
    """Set a user event. Releases that it held up finish before this thread's next graphics call."""
    _edge.set_user_event(handle_of(event, cl.Event), execution_status)
