"""clGetGLContextInfoKHR."""

from collections.abc import Sequence

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError, ContextError
from gfxbridge._khronos import gl, properties
from gfxbridge._khronos.calls import Calls
from gfxbridge._khronos.contexts import matching_devices


def context_info(api: Calls, pairs: Sequence[tuple[int, int]], parameter: int) -> list[int]:
    """The devices that can share with a GL context, or the best one alone. Having none is no error."""
    if parameter not in (CL.CURRENT_DEVICE_FOR_GL_CONTEXT_KHR, CL.DEVICES_FOR_GL_CONTEXT_KHR):
        raise ArgumentError(f"{parameter:#x} is not a GL context query. Ask for the current device, or the devices.")
    parsed = properties.parse(api, pairs, unknown=CL.INVALID_VALUE)
    if not parsed.key or parsed.key.api != gl.GL_SHARING.api:
        raise ContextError(
            "The properties name no GL context. Pass one, and its display.", CL.INVALID_GL_SHAREGROUP_REFERENCE_KHR
        )
    handles = [device.handle for device in matching_devices(api, parsed)]
    return handles if parameter == CL.DEVICES_FOR_GL_CONTEXT_KHR else handles[:1]
