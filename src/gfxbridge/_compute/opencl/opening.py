"""Choosing an OpenCL device for a graphics side, and making a context on it."""

import logging
from typing import Any

from gfxbridge._compute.arrays import Arrays
from gfxbridge._compute.opencl import install_hints
from gfxbridge._compute.opencl.api import OpenCL, loader
from gfxbridge._compute.opencl.context import Context
from gfxbridge._compute.opencl.devices import Device, list_devices
from gfxbridge._compute.opencl.embedded import require_linker
from gfxbridge._compute.opencl.forks import require_own_driver
from gfxbridge._compute.opencl.native import can_share, is_graphics_device
from gfxbridge._compute.opencl.programs import require_compiler
from gfxbridge._core.errors import UnavailableError
from gfxbridge._core.graphics import Graphics

_log = logging.getLogger("gfxbridge")


def best_device(devices: list[Device], graphics: Graphics) -> Device:
    """Of those that suffice: the one on the graphics GPU, else one that can share with it, else the strongest."""

    def merit(device: Device) -> tuple[object, ...]:
        shares = can_share(device, graphics.native) and device.adapter.is_gpu
        is_same = is_graphics_device(device, graphics.adapter, graphics.native)
        return device.is_sufficient, is_same, shares, device.strength

    return max(devices, key=merit)


def open_arrays(given: Any, graphics: Graphics, timeout: float) -> Arrays[Any]:
    """`given` is a PyOpenCL device, context or queue, or None for the best device."""
    try:
        import pyopencl as cl
    except (ImportError, OSError) as cause:
        raise UnavailableError(f"PyOpenCL does not start ({cause}). {install_hints.INSTALL_HINT}") from cause

    from gfxbridge._compute.opencl.arrays import PyOpenCLArrays

    api, queue = loader(), given if isinstance(given, cl.CommandQueue) else None
    if given is None:
        return PyOpenCLArrays(_best_working_context(api, graphics, timeout), None)
    if isinstance(given, cl.Context):
        device = best_device([Device(api, each.int_ptr) for each in given.devices], graphics)
    else:
        device = Device(api, (given if queue is None else queue.device).int_ptr)
    require_own_driver(device, timeout)
    if queue is not None:
        context = Context(device, queue.context.int_ptr, timeout, queue.int_ptr)
    elif isinstance(given, cl.Context):
        context = Context(device, given.int_ptr, timeout)
    else:
        require_linker(device)
        context = Context.create(device, graphics.native, timeout)
    return PyOpenCLArrays(context, queue)


def _best_working_context(api: OpenCL, graphics: Graphics, timeout: float) -> Context:
    """Devices are tried best first, so a healthy machine pays for one small build."""
    untried, refusals = list_devices(api), []
    if not untried:
        raise UnavailableError(f"No OpenCL device was found. {install_hints.why_no_device(api)}")
    while untried:
        device = best_device(untried, graphics)
        untried.remove(device)
        try:
            return _working_context(device, graphics, timeout)
        except UnavailableError as refusal:
            _log.log(logging.WARNING if device.adapter.is_gpu else logging.DEBUG, "Passing over a device. %s", refusal)
            refusals.append(str(refusal))
    raise UnavailableError("\n".join(["No OpenCL device can run a kernel.", *refusals, install_hints.REPLACE_HINT]))


def _working_context(device: Device, graphics: Graphics, timeout: float) -> Context:
    require_linker(device)
    require_own_driver(device, timeout)
    context = Context.create(device, graphics.native, timeout)
    try:
        require_compiler(device, context.handle)
    except BaseException:
        context.close()
        raise
    return context
