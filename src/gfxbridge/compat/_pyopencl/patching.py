"""Putting the GL names into PyOpenCL, and making its own classes tell of sharing."""

from collections.abc import Callable
from functools import cache
from typing import Any

import pyopencl as cl
import pyopencl.tools

from gfxbridge import khr
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._core import cl as CL
from gfxbridge._khronos import queries
from gfxbridge.compat._pyopencl import names
from gfxbridge.compat._pyopencl.errors import reporting
from gfxbridge.khr import _edge

_NAMES = (
    "have_gl GLBuffer GLRenderBuffer GLTexture gl_object_type gl_texture_info enqueue_acquire_gl_objects "
    "enqueue_release_gl_objects get_gl_context_info_khr get_gl_sharing_context_properties Context UserEvent"
)
_CONSTANTS = {
    cl.context_properties: ("GL_CONTEXT", "EGL_DISPLAY", "GLX_DISPLAY", "WGL_HDC", "CGL_SHAREGROUP"),
    cl.gl_context_info: ("CURRENT_DEVICE_FOR_GL_CONTEXT", "DEVICES_FOR_GL_CONTEXT"),
}


def answer_query(kind: Any, attribute: str, parameter: int, ask: Callable[[Any], Any]) -> None:
    """Answer one query ourselves, as an attribute and through `get_info`."""
    original = kind.get_info

    def get_info(self: Any, param: int) -> Any:
        return ask(self) if param == parameter else original(self, param)

    kind.get_info = get_info
    setattr(kind, attribute, property(ask))


def _advertise(kind: Any, info: Any, added: Callable[[int], list[str]]) -> None:
    original = kind.get_info

    def extensions(self: Any) -> str:
        return " ".join(dict.fromkeys([*original(self, info.EXTENSIONS).split(), *added(self.int_ptr)]))

    def with_version(self: Any) -> list[Any]:
        own: list[Any] = original(self, info.EXTENSIONS_WITH_VERSION)
        known = {each.name for each in own}
        return own + [cl._cl.NameVersion(queries.VERSION, name) for name in added(self.int_ptr) if name not in known]

    answer_query(kind, "extensions", info.EXTENSIONS, extensions)
    answer_query(kind, "extensions_with_version", info.EXTENSIONS_WITH_VERSION, with_version)


@cache
def patch() -> None:
    for name in _NAMES.split():
        setattr(cl, name, getattr(names, name))
    pyopencl.tools.get_gl_sharing_context_properties = names.get_gl_sharing_context_properties  # type: ignore[assignment]
    for group, members in _CONSTANTS.items():
        for member in members:
            setattr(group, f"{member}_KHR", getattr(khr, member))
    cl.status_code.INVALID_GL_SHAREGROUP_REFERENCE_KHR = CL.INVALID_GL_SHAREGROUP_REFERENCE_KHR  # type: ignore[attr-defined]

    api = _edge.registry().api
    _advertise(cl.Device, cl.device_info, lambda handle: queries.added_to_device(Device(api, handle)))
    _advertise(cl.Platform, cl.platform_info, lambda handle: queries.added_to_platform(api, handle))
    for kind, attribute, parameter, routine, ask in (
        (_edge.Context, "properties", cl.context_info.PROPERTIES, "clGetContextInfo", khr.get_context_info),
        (cl.Event, "command_execution_status", CL.EVENT_COMMAND_EXECUTION_STATUS, "clGetEventInfo", khr.get_event_info),
        (cl.Event, "command_type", cl.event_info.COMMAND_TYPE, "clGetEventInfo", khr.get_event_info),
    ):
        answer_query(kind, attribute, parameter, _asking(reporting(routine, ask), parameter))


def _asking(ask: Callable[[Any, int], Any], parameter: int) -> Callable[[Any], Any]:
    return lambda self: ask(self, parameter)
