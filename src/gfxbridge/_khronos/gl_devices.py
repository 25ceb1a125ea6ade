"""clGetGLContextInfoKHR."""

from collections.abc import Sequence

from gfxbridge._core.errors import ArgumentError, ContextError
from gfxbridge._khronos import codes, gl, properties
from gfxbridge._khronos.calls import Calls
from gfxbridge._khronos.contexts import matching_devices


def context_info(api: Calls, pairs: Sequence[tuple[int, int]], parameter: int) -> list[int]:
    """The devices that can share with a GL context, or the best one alone. Having none is no error."""
    if parameter not in (gl.CURRENT_DEVICE, gl.DEVICES):
        raise ArgumentError(f"{parameter:#x} is not a GL context query. Ask for the current device, or the devices.")
    parsed = properties.parse(api, pairs, unknown=codes.INVALID_VALUE)
    if not parsed.key or parsed.key.api != gl.GL_SHARING.api:
        raise ContextError(
            "The properties name no GL context. Pass one, and its display.", codes.INVALID_GL_SHAREGROUP_REFERENCE
        )
    handles = [device.handle for device in matching_devices(api, parsed)]
    return handles if parameter == gl.DEVICES else handles[:1]
