"""The calls that choose devices by type, or tell a device's type."""

import inspect
import struct

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import UnavailableError
from gfxbridge._khronos.device_types import DeviceTypes
from gfxbridge._khronos.registry import Registry
from gfxbridge._layer import common
from gfxbridge._layer.arguments import Hook, answer, check_device_outputs, give_devices


def _is_asked_by_the_engine() -> bool:
    """A Python program may use `connect` above the layer. Its choice of device and route needs the true types."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return bool(frame and frame.f_globals.get("__name__", "").startswith("gfxbridge._compute."))


def hooks(types: DeviceTypes) -> dict[str, Hook]:
    def wanted(asked: int) -> int:
        types.note_request(asked)
        kind = types.wanted(asked)
        if kind is None:
            raise UnavailableError(
                "The program asks for a CPU device, and --as-gpu shows those as GPUs. Leave the flag out if it "
                "needs one.",
                CL.DEVICE_NOT_FOUND,
            )
        return kind

    def device_ids(registry: Registry, platform: int, asked: int, *outputs: int) -> int:
        kind = wanted(asked)
        if kind == asked:
            raise common.NotOurs
        check_device_outputs(*outputs)
        give_devices(sorted(registry.api.listed("clGetDeviceIDs", platform, kind), key=types.is_cpu), *outputs)
        return 0

    def device_info(registry: Registry, device: int, parameter: int, *tail: int) -> None:
        if parameter != CL.DEVICE_TYPE:
            return common.device_extensions(registry, device, parameter, *tail)
        if _is_asked_by_the_engine():
            raise common.NotOurs
        return answer(struct.pack("Q", types.shown(registry.api.number("clGetDeviceInfo", device, parameter))), *tail)

    def context_from_type(registry: Registry, listed: int, asked: int, callback: int, argument: int) -> int:
        kind = wanted(asked)
        try:
            return common.create_context_from_type(registry, listed, kind, callback, argument)
        except common.NotOurs:
            if kind == asked:
                raise
        return registry.api.create("clCreateContextFromType", listed, kind, callback, argument)

    return {"clGetDeviceIDs": device_ids, "clGetDeviceInfo": device_info, "clCreateContextFromType": context_from_type}
