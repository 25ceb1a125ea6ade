"""Pairing the graphics side with a compute device."""

import logging
import re
from contextlib import suppress
from typing import Any

from gfxbridge._api.bridge import Bridge
from gfxbridge._compute.arrays import Arrays
from gfxbridge._compute.cpu import NumPyArrays
from gfxbridge._compute.cuda import devices as cuda_devices
from gfxbridge._compute.fallback import FallbackArrays, why_torch_needs_the_host
from gfxbridge._compute.host_arrays import is_instance
from gfxbridge._compute.opencl import absence
from gfxbridge._compute.opencl.api import OpenCL, loader
from gfxbridge._compute.opencl.context import Context
from gfxbridge._compute.opencl.devices import Device, list_devices
from gfxbridge._compute.opencl.embedded import require_linker
from gfxbridge._compute.opencl.native import EXTENSIONS
from gfxbridge._compute.opencl.programs import require_compiler
from gfxbridge._core.errors import ArgumentError, InteropError, UnavailableError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.identity import same_device
from gfxbridge._core.system import require_supported_system
from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._engine.engine import Engine
from gfxbridge._engine.process import require_unforked
from gfxbridge._graphics.d3d.handles import DeviceHandle
from gfxbridge._graphics.d3d.opening import open_device
from gfxbridge._graphics.gl.context import GLContext
from gfxbridge._routes.choice import warn_of_host_copies

_log = logging.getLogger("gfxbridge")

CUDA_NAME = re.compile(r"cuda(?::(\d{1,4}))?")


def connect(graphics: object = None, compute: object = None, *, timeout: float = DEFAULT_TIMEOUT) -> Bridge:
    """Join a graphics context to a compute device.

    `graphics` is None for the GL context current on this thread, or a Direct3D `Device`.

    `compute` is "opencl", "cuda", "cuda:1", "cpu", a PyOpenCL device, context or queue, or a
    `torch.device`. A bare API name takes that API's device on the graphics GPU, else its best one.
    None takes CUDA on the graphics GPU, else OpenCL, else "cpu". An OpenCL device that cannot build a
    kernel is passed over. A torch device of ROCm, XPU or MPS gives "cpu", and its tensors are copied.

    `timeout` is the longest, in seconds, that any one wait for graphics or compute work may take.
    """
    if not (isinstance(timeout, int | float) and timeout > 0):
        raise ArgumentError(f"timeout is {timeout!r}. Pass a positive number of seconds.")
    require_supported_system()
    require_unforked()
    side = _graphics_side(graphics, timeout)
    try:
        arrays = _compute_side(compute, side, timeout)
    except BaseException:
        side.close()
        raise
    return Bridge(Engine(side, arrays.compute), arrays)


def _graphics_side(graphics: object, timeout: float) -> Graphics:
    if graphics is None:
        return GLContext(timeout)
    if isinstance(graphics, DeviceHandle):
        return open_device(graphics, timeout)
    raise ArgumentError(
        f"graphics is a {type(graphics).__name__}. Pass None for the current GL context, or a Direct3D "
        'device such as gb.d3d11.Device(ptr). To name the compute side, write compute="…".'
    )


def _compute_side(compute: Any, graphics: Graphics, timeout: float) -> Arrays[Any]:
    if is_instance(compute, "torch", "device"):
        if reason := why_torch_needs_the_host(compute.type):
            return _through_the_host(reason)
        compute = "cpu" if compute.type == "cpu" else str(compute)
    if compute is None:
        with suppress(InteropError):
            return _on_cuda(graphics, timeout, None, same_gpu_only=True)
        try:
            return _on_opencl(graphics, timeout)
        except UnavailableError as cause:
            if graphics.adapter.is_gpu:
                warn_of_host_copies(f"No CUDA or OpenCL driver serves {graphics.adapter.name}; run `gfxbridge doctor`.")
            return FallbackArrays(str(cause))
    if isinstance(compute, str):
        if compute == "cpu":
            return NumPyArrays()
        if compute == "opencl":
            return _on_opencl(graphics, timeout)
        if cuda := CUDA_NAME.fullmatch(compute):
            try:
                return _on_cuda(graphics, timeout, int(cuda[1]) if cuda[1] else None)
            except UnavailableError:
                if reason := why_torch_needs_the_host("cuda"):
                    return _through_the_host(reason)
                raise
    elif any(is_instance(compute, "pyopencl", name) for name in ("Device", "Context", "CommandQueue")):
        return _on_opencl(graphics, timeout, compute)
    raise ArgumentError(
        f'compute is {compute!r}. Pass "opencl", "cuda", "cuda:1", "cpu", a torch.device, '
        "or a PyOpenCL device, context or queue."
    )


def _through_the_host(reason: str) -> Arrays[Any]:
    warn_of_host_copies(reason)
    return FallbackArrays(reason)


def _on_cuda(graphics: Graphics, timeout: float, ordinal: int | None, *, same_gpu_only: bool = False) -> Arrays[Any]:
    devices = cuda_devices.list_devices()
    paired = [device for device in devices if same_device(graphics.adapter, device.adapter)]
    if same_gpu_only and not paired:
        raise UnavailableError("No CUDA device is the graphics GPU.")
    device = (paired or devices)[0] if ordinal is None else cuda_devices.by_ordinal(devices, ordinal)

    from gfxbridge._compute.cuda.arrays import CUDAArrays

    return CUDAArrays(device, timeout)


def best_opencl_device(devices: list[Device], graphics: Graphics) -> Device:
    """Of those that suffice: the one on the graphics GPU, else one that can share with it, else the strongest."""

    def can_share(device: Device) -> bool:
        try:
            EXTENSIONS[graphics.native.api].require_device(device, graphics.native)
        except InteropError:
            return False
        return device.adapter.is_gpu

    def merit(device: Device) -> tuple[object, ...]:
        return device.is_sufficient, same_device(graphics.adapter, device.adapter), can_share(device), device.strength

    return max(devices, key=merit)


def _on_opencl(graphics: Graphics, timeout: float, given: Any = None) -> Arrays[Any]:
    try:
        import pyopencl as cl
    except (ImportError, OSError) as cause:
        raise UnavailableError(f"PyOpenCL does not start ({cause}). {absence.INSTALL_HINT}") from cause

    from gfxbridge._compute.opencl.arrays import PyOpenCLArrays

    api = loader()
    if isinstance(given, cl.CommandQueue):
        device = Device(api, given.device.int_ptr)
        return PyOpenCLArrays(Context(device, given.context.int_ptr, timeout, given.int_ptr), given)
    if isinstance(given, cl.Context):
        device = best_opencl_device([Device(api, each.int_ptr) for each in given.devices], graphics)
        return PyOpenCLArrays(Context(device, given.int_ptr, timeout))
    if given is None:
        return PyOpenCLArrays(_best_working_context(api, graphics, timeout))
    device = Device(api, given.int_ptr)
    require_linker(device)
    return PyOpenCLArrays(Context.create(device, graphics.native, timeout))


def _best_working_context(api: OpenCL, graphics: Graphics, timeout: float) -> Context:
    """Devices are tried best first, so a healthy machine pays for one small build."""
    untried, refusals = list_devices(api), []
    if not untried:
        raise UnavailableError(f"No OpenCL device was found. {absence.why_no_device(api)}")
    while untried:
        device = best_opencl_device(untried, graphics)
        untried.remove(device)
        try:
            return _working_context(device, graphics, timeout)
        except UnavailableError as refusal:
            _log.log(logging.WARNING if device.adapter.is_gpu else logging.DEBUG, "Passing over a device. %s", refusal)
            refusals.append(str(refusal))
    raise UnavailableError("\n".join(["No OpenCL device can run a kernel.", *refusals, absence.REPLACE_HINT]))


def _working_context(device: Device, graphics: Graphics, timeout: float) -> Context:
    require_linker(device)
    context = Context.create(device, graphics.native, timeout)
    try:
        require_compiler(device, context.handle)
    except BaseException:
        context.close()
        raise
    return context
