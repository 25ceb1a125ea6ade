"""The OpenCL calls that the Khronos contract needs beyond those of the routes."""

import ctypes
from collections.abc import Sequence
from typing import Any

from gfxbridge._compute.opencl import d3d_sharing
from gfxbridge._compute.opencl.api import OpenCL, words
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError, DriverError
from gfxbridge._ffi import I32, PTR, SIZE, TEXT, U32, U64, Resolver

_EVENTS = (U32, PTR, PTR)
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "clRetainDevice": (I32, PTR),
    "clReleaseDevice": (I32, PTR),
    "clGetExtensionFunctionAddress": (PTR, TEXT),
    "clCreateContextFromType": (PTR, PTR, U64, PTR, PTR, PTR),
    "clCreateCommandQueueWithProperties": (PTR, PTR, PTR, PTR, PTR),
    "clSetDefaultDeviceCommandQueue": (I32, PTR, PTR, PTR),
    "clCreateUserEvent": (PTR, PTR, PTR),
    "clSetUserEventStatus": (I32, PTR, I32),
    "clEnqueueWaitForEvents": (I32, PTR, U32, PTR),
    "clSVMAlloc": (PTR, PTR, U64, SIZE, U32),
    "clSVMFree": (None, PTR, PTR),
    "clEnqueueSVMMap": (I32, PTR, U32, U64, PTR, SIZE, *_EVENTS),
    "clEnqueueSVMUnmap": (I32, PTR, PTR, *_EVENTS),
    "clHostMemAllocINTEL": (PTR, PTR, PTR, SIZE, U32, PTR),
    "clMemFreeINTEL": (I32, PTR, PTR),
    "clCreateFromGLTexture2D": (PTR, PTR, U64, U32, I32, U32, PTR),
    "clCreateFromGLTexture3D": (PTR, PTR, U64, U32, I32, U32, PTR),
    "clGetGLObjectInfo": (I32, PTR, PTR, PTR),
    "clGetGLTextureInfo": (I32, PTR, U32, SIZE, PTR, PTR),
    "clCreateEventFromGLsyncKHR": (PTR, PTR, PTR, PTR),
    **d3d_sharing.SIGNATURES,
}

MARKER, BARRIER = "clEnqueueMarkerWithWaitList", "clEnqueueBarrierWithWaitList"

# For each kind of handle: the call and the parameter that give its context, and the code for a bad one.
_OWNERS = {
    "command queue": ("clGetCommandQueueInfo", CL.QUEUE_CONTEXT, CL.INVALID_COMMAND_QUEUE),
    "memory object": ("clGetMemObjectInfo", CL.MEM_CONTEXT, CL.INVALID_MEM_OBJECT),
    "event": ("clGetEventInfo", CL.EVENT_CONTEXT, CL.INVALID_EVENT_WAIT_LIST),
}


def counted(handles: Sequence[int]) -> tuple[int, Any]:
    """A list as OpenCL takes it: a count, and an array that is null when empty."""
    return len(handles), words(*handles) if handles else None


def optional_number(device: Device, parameter: int) -> int:
    """A device's answer, or 0 if its version of OpenCL predates the question."""
    try:
        return device.number(parameter)
    except DriverError:
        return 0


class Calls(OpenCL):
    def __init__(self, resolve: Resolver) -> None:
        super().__init__(resolve)
        self.signatures = {**self.signatures, **_SIGNATURES}

    def extensions_of(self, platform: int) -> "Calls":
        return Calls(super().extensions_of(platform).resolve)

    def scalar(self, name: str, handle: int, parameter: int, kind: Any = SIZE) -> int | None:
        """One number in one call, or None if the driver refuses."""
        value = kind()
        failed = not handle or getattr(self, name)(handle, parameter, ctypes.sizeof(kind), ctypes.byref(value), None)
        return None if failed else int(value.value)

    def context_of(self, noun: str, handle: int) -> int:
        name, parameter, code = _OWNERS[noun]
        if context := self.scalar(name, handle, parameter):
            return context
        raise ArgumentError(f"{handle:#x} is not an OpenCL {noun}. Pass one that has not been released.", code)

    def devices_of(self, context: int) -> list[Device]:
        if not context or self.clGetContextInfo(context, CL.CONTEXT_DEVICES, 0, None, ctypes.byref(SIZE())):
            raise ArgumentError(f"{context:#x} is not an OpenCL context. Pass a live one.", CL.INVALID_CONTEXT)
        return [Device(self, handle) for handle in self.numbers("clGetContextInfo", context, CL.CONTEXT_DEVICES)]

    def member(self, context: int, handle: int) -> Device:
        for device in self.devices_of(context):
            if device.handle == handle:
                return device
        raise ArgumentError(f"The device {handle:#x} is not in the context. Pass one that is.", CL.INVALID_DEVICE)

    def platform_has(self, platform: int, extension: str) -> bool:
        return extension in self.text("clGetPlatformInfo", platform, CL.PLATFORM_EXTENSIONS).split()

    def status(self, event: int) -> int:
        """Positive while the command is under way, 0 when it is complete, negative if it failed."""
        status = self.scalar("clGetEventInfo", event, CL.EVENT_COMMAND_EXECUTION_STATUS, I32)
        return CL.INVALID_EVENT if status is None else status

    def succeeded(self, event: int) -> bool:
        """Whether a command that has ended succeeded. Only a wait makes its results visible, so this waits."""
        return self.status(event) == 0 and not self.clWaitForEvents(1, words(event))

    def enqueued(self, name: str, queue: int, *arguments: Any, waits: Sequence[int] = ()) -> int:
        """Call a `clEnqueue` function, and return its event."""
        event = SIZE()
        self.call(name, queue, *arguments, *counted(waits), ctypes.byref(event))
        return event.value
