"""Pairing the graphics side with a compute device."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Literal, overload

from gfxbridge._api import backends
from gfxbridge._api.bridge import Bridge
from gfxbridge._compute import libraries
from gfxbridge._compute.arrays import Arrays
from gfxbridge._compute.device_names import for_numpy
from gfxbridge._compute.fallback import FallbackArrays, why_torch_needs_the_host
from gfxbridge._compute.host_arrays import is_instance
from gfxbridge._compute.libraries import LibraryName
from gfxbridge._core.backend import require_supported_system
from gfxbridge._core.errors import ArgumentError, ContextError, UnavailableError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._engine.engine import Engine
from gfxbridge._engine.process import require_unforked
from gfxbridge._routes.choice import warn_of_host_copies

if TYPE_CHECKING:
    import cupy
    import pyopencl
    import pyopencl.array
    import torch
    from numpy.typing import NDArray

    from gfxbridge._compute.cuda.array_type import DeviceArray

    _CUDA = Literal["cuda", "cuda:0", "cuda:1", "cuda:2", "cuda:3", "cuda:4", "cuda:5", "cuda:6", "cuda:7"]
    _OpenCL = Literal["opencl"] | pyopencl.Device | pyopencl.Context | pyopencl.CommandQueue


@overload
def connect(
    graphics: object = None, compute: object = None, *, arrays: Literal["torch"], timeout: float = ...
) -> "Bridge[torch.Tensor]": ...
@overload
def connect(
    graphics: object = None, compute: object = None, *, arrays: Literal["cupy"], timeout: float = ...
) -> "Bridge[cupy.ndarray]": ...
@overload
def connect(
    graphics: object = None, compute: object = None, *, arrays: Literal["numpy"], timeout: float = ...
) -> "Bridge[NDArray[Any]]": ...
@overload
def connect(
    graphics: object = None, compute: None = None, *, arrays: None = None, timeout: float = ...
) -> Bridge[Any]: ...
@overload
def connect(
    graphics: object = None, compute: Literal["cpu"] = ..., *, arrays: None = None, timeout: float = ...
) -> "Bridge[NDArray[Any]]": ...
@overload
def connect(
    graphics: object = None, compute: "_CUDA" = ..., *, arrays: None = None, timeout: float = ...
) -> "Bridge[DeviceArray]": ...
@overload
def connect(
    graphics: object = None, compute: "_OpenCL" = ..., *, arrays: None = None, timeout: float = ...
) -> "Bridge[pyopencl.array.Array]": ...
@overload
def connect(
    graphics: object = None, compute: object = None, *, arrays: LibraryName | None = None, timeout: float = ...
) -> Bridge[Any]: ...
def connect(
    graphics: object = None,
    compute: object = None,
    *,
    arrays: LibraryName | Literal["numpy"] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Bridge:
    """Join a graphics context to a compute device.

    `graphics` is None for the GL context current on this thread, a Direct3D `Device`, or a `wgpu.GPUDevice`.

    `compute` is "opencl", "cuda", "cuda:1", "cpu", a PyOpenCL device, context or queue, or a device of
    torch, Warp or CuPy. A bare API name takes that API's device on the graphics GPU, else its best one.
    None takes CUDA on the graphics GPU, else OpenCL, else "cpu". An OpenCL device that cannot build a
    kernel is passed over. A torch device of ROCm, XPU or MPS gives "cpu", and its tensors are copied.

    `arrays` is "torch" or "cupy", to get views and results as that library's arrays. With no `compute`, the bridge
    is then to CUDA, or to "cpu" for a torch that cannot use CUDA. "numpy" means compute="cpu".

    `timeout` is the longest, in seconds, that any one wait for graphics or compute work may take.

    Raises:
        ArgumentError: An argument is none of the above, or `compute` cannot give those `arrays`.
        ContextError: No GL context is current on this thread, or the pointer is not such a device.
        UnavailableError: A driver, device or package is missing. The message says what to install.
        DriverError: A driver call failed.

    Example:
        with gb.connect(arrays="torch") as bridge:
            tensor = bridge.share(texture).read()
    """
    if not (isinstance(timeout, int | float) and timeout > 0):
        raise ArgumentError(f"timeout is {timeout!r}. Pass a positive number of seconds.")
    if not backends.for_graphics(graphics).is_portable:
        require_supported_system()
    require_unforked()
    if arrays == "numpy":
        compute, arrays = for_numpy(compute), None
    if arrays is not None:
        libraries.load(arrays)
    with ExitStack() as undo:
        side = _graphics_side(graphics, timeout)
        undo.callback(side.close)
        opened = _compute_side(compute, arrays, side, timeout)
        undo.callback(opened.compute.close)
        if arrays:
            opened.give_arrays_of(arrays)
        undo.pop_all()
    return Bridge(Engine(side, opened.compute), opened)


def _graphics_side(graphics: object, timeout: float) -> Graphics:
    try:
        return backends.for_graphics(graphics).open(graphics, timeout)
    except ContextError as error:
        if graphics is None and (hints := [hint for each in backends.graphics() if (hint := each.hint())]):
            raise ContextError(" ".join([str(error), *hints]), error.code) from None
        raise


def _compute_side(compute: Any, library: LibraryName | None, graphics: Graphics, timeout: float) -> Arrays[Any]:
    if compute is None:
        return _best_for(library, graphics, timeout) if library else _best_compute_side(graphics, timeout)
    host_serves = library is None or library in FallbackArrays.libraries
    if host_serves and is_instance(compute, "torch", "device") and (reason := why_torch_needs_the_host(compute.type)):
        return _through_the_host(reason)
    compute = backends.device_name(compute)
    backend = backends.for_compute(compute)
    if library and library not in backend.libraries:
        choices = " or ".join(f'compute="{each.name}"' for each in backends.giving(library))
        raise ArgumentError(f"{backend.title} cannot give {library}'s arrays. Drop compute=, or pass {choices}.")
    try:
        return backend.open(compute, graphics, timeout)
    except UnavailableError:
        if host_serves and (reason := why_torch_needs_the_host(backend.name)):
            return _through_the_host(reason)
        raise


def _best_for(library: LibraryName, graphics: Graphics, timeout: float) -> Arrays[Any]:
    """The library's own GPU, even where graphics runs on another."""
    reason = libraries.why_not_on_a_device(library)
    if reason is None:
        best = backends.giving(library)[0]
        try:
            return best.open(best.name, graphics, timeout)
        except UnavailableError as cause:
            if library not in FallbackArrays.libraries:
                raise
            return _through_the_host(str(cause))
    return _through_the_host(reason) if graphics.adapter.is_gpu else FallbackArrays(reason)


def _best_compute_side(graphics: Graphics, timeout: float) -> Arrays[Any]:
    tried, reason = [], ""
    for backend in backends.compute():
        try:
            if backend.is_automatic:
                return backend.open(None, graphics, timeout)
        except UnavailableError as cause:
            tried.append(backend.title)
            reason = str(cause)  # The last to decline is the one that asks least of the machine.
    if graphics.adapter.is_gpu:
        warn_of_host_copies(f"No {' or '.join(tried)} driver serves {graphics.adapter.name}; run `gfxbridge doctor`.")
    return FallbackArrays(reason)


def _through_the_host(reason: str) -> Arrays[Any]:
    warn_of_host_copies(reason)
    return FallbackArrays(reason)
