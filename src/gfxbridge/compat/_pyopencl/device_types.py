"""Making PyOpenCL choose and report devices as `gfxbridge run` shows them."""

from typing import Any

import pyopencl as cl

from gfxbridge._core import cl as CL
from gfxbridge._khronos.device_types import DeviceTypes
from gfxbridge.compat._pyopencl import names
from gfxbridge.compat._pyopencl.errors import error
from gfxbridge.compat._pyopencl.patching import answer_query
from gfxbridge.khr import _edge


def patch(*, as_gpu: bool) -> None:
    """The engine calls the loader itself, so it still sees the true types."""
    types = DeviceTypes(_edge.registry().api, as_gpu=as_gpu)
    get_info: Any = cl.Device.get_info
    list_devices, stand_in = cl.Platform.get_devices, type(names.Context)
    make_context: Any = stand_in.__call__

    def wanted(asked: int) -> int | None:
        types.note_request(asked)
        return types.wanted(asked)

    def get_devices(self: cl.Platform, device_type: Any = cl.device_type.ALL) -> list[cl.Device]:
        kind: Any = wanted(device_type)
        found = [] if kind is None else list_devices(self, kind)
        return found if kind == device_type else sorted(found, key=lambda device: types.is_cpu(device.int_ptr))

    def context(cls: type, devices: Any = None, properties: Any = None, dev_type: Any = None) -> Any:
        if devices is None and dev_type is not None and (dev_type := wanted(dev_type)) is None:
            raise error("Context", CL.DEVICE_NOT_FOUND, "--as-gpu shows CPU devices as GPUs. Ask for one of those.")
        return make_context(cls, devices, properties, dev_type)

    cl.Platform.get_devices = get_devices  # type: ignore[method-assign]
    stand_in.__call__ = context  # type: ignore[method-assign]
    if as_gpu:
        query = cl.device_info.TYPE
        answer_query(cl.Device, "type", query, lambda device: types.shown(get_info(device, query)))
