"""The CUDA driver API, and the one place where its error codes become exceptions."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from cuda.bindings import driver as cu

from gfxbridge._compute.cuda.d3d11 import luid_and_chain_bit
from gfxbridge._core.errors import ContextError, DeviceLostError, DriverError, OutOfMemoryError, UnavailableError
from gfxbridge._core.identity import Adapter, pci_address

__all__ = ["cu"]

INVALID_VALUE = 1
NOT_READY = 600
_OUT_OF_MEMORY = 2
_NO_DEVICE = 100
_GLOBAL = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL
_RELAXED = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
# After one of these, every call in the process fails.
_FATAL = frozenset({214, 226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 721, 810})
# The first release of NVIDIA's driver that runs each major version of CUDA.
_FIRST_DRIVERS = {12: 525, 13: 580}


def failure(call: str, code: int) -> DriverError:
    what = f"{call} failed with {cu.CUresult(code).name}"
    if code == _OUT_OF_MEMORY:
        return OutOfMemoryError(f"{what}. Close other resources, or use smaller ones.")
    if code in _FATAL:
        return DeviceLostError(f"{what}: a kernel crashed, or the device is gone. Restart the program.")
    return DriverError(f"{what}. `gfxbridge doctor` checks the driver.")


def checked(function: Callable[..., Any], *arguments: Any) -> Any:
    """The bindings return a status and then each result."""
    result = function(*arguments)
    if result[0]:
        raise failure(function.__name__, result[0])
    return result[1] if len(result) == 2 else result[1:]


def needed_driver() -> str:
    """What the installed bindings need, and the way out for an older driver."""
    major = cu.CUDA_VERSION // 1000
    release = f"{_FIRST_DRIVERS[major]} or later" if major in _FIRST_DRIVERS else "of that version"
    need = f"the installed cuda-bindings are for CUDA {major}, and need NVIDIA's driver {release}."
    if major - 1 not in _FIRST_DRIVERS:
        return need
    cure = f"run this in a clone of gfxbridge: pip install '.[cuda{major - 1}]'"
    return f"{need} For an older one, from {_FIRST_DRIVERS[major - 1]} on, {cure}"


def start() -> list[Adapter]:
    """Each device, in CUDA's order. No context is made."""
    major, minor = divmod(checked(cu.cuDriverGetVersion) // 10, 100)
    if major < cu.CUDA_VERSION // 1000:
        # It would start, and then refuse the first kernel.
        raise UnavailableError(f"This driver runs CUDA up to {major}.{minor}, but {needed_driver()}")
    (code,) = cu.cuInit(0)
    if code == _NO_DEVICE:
        return []
    if code:
        raise failure("cuInit", code)
    return [_identify(checked(cu.cuDeviceGet, ordinal)) for ordinal in range(checked(cu.cuDeviceGetCount))]


def _attribute(device: Any, name: str) -> int:
    return int(checked(cu.cuDeviceGetAttribute, getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device))


def _identify(device: Any) -> Adapter:
    luid, node_mask = luid_and_chain_bit(int(device)) if sys.platform == "win32" else (None, None)
    return Adapter(
        name=checked(cu.cuDeviceGetName, 256, device).partition(b"\0")[0].decode(errors="replace"),
        uuid=bytes(checked(cu.cuDeviceGetUuid, device).bytes),
        pci=pci_address(*(_attribute(device, f"PCI_{part}_ID") for part in ("DOMAIN", "BUS", "DEVICE"))),
        luid=luid,
        node_mask=node_mask,
    )


class CUDAContext:
    """A CUDA context. Calls run in it, and leave the thread's current context as it was."""

    def __init__(self, ordinal: int, context: Any = None) -> None:
        """Without `context`, it is the device's primary one."""
        self.ordinal = ordinal
        device = checked(cu.cuDeviceGet, ordinal)
        self.total_bytes = int(checked(cu.cuDeviceTotalMem, device))
        self.architecture = 10 * _attribute(device, "COMPUTE_CAPABILITY_MAJOR")
        self.architecture += _attribute(device, "COMPUTE_CAPABILITY_MINOR")
        self.has_pools = bool(_attribute(device, "MEMORY_POOLS_SUPPORTED"))
        # Never released: arrays that we gave out may outlive every bridge.
        self.context = checked(cu.cuDevicePrimaryCtxRetain, device) if context is None else context
        self._handle = int(self.context)
        # The program may destroy a context of its own, and the next one may have the same handle.
        self.is_the_programs = context is not None
        self._identity = checked(cu.cuCtxGetId, context) if self.is_the_programs else None

    def is_alive(self) -> bool:
        return not self.is_the_programs or cu.cuCtxGetId(self.context)[1:] == (self._identity,)

    def require_usable(self, *, by_caller: bool) -> None:
        """With `by_caller`, the thread's own kernels are about to use our memory."""
        if not self.is_alive():
            raise ContextError("The bridge's CUDA context was destroyed. Call connect() again in the new one.")
        if by_caller and _current() not in (0, self._handle) and _current_ordinal() == self.ordinal:
            raise ContextError(
                "Another CUDA context is current than at connect(), and its kernels could not reach the bridge's "
                "memory. Make your context first, as by importing pycuda.autoinit, and then call connect()."
            )

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function` in this context, and return what it returns."""
        if int(cu.cuCtxGetCurrent()[1] or 0) == self._handle:
            return function(*arguments)
        self.require_usable(by_caller=False)
        code = 0
        try:
            (code,) = cu.cuCtxPushCurrent(self.context)
            if code:
                raise failure("cuCtxPushCurrent", code)
            return function(*arguments)
        finally:
            # No other call comes first, here or above, so a Ctrl-C cannot leave the context pushed.
            if not code:
                cu.cuCtxPopCurrent()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function of the driver's in this context, and return its results."""
        is_current = int(cu.cuCtxGetCurrent()[1] or 0) == self._handle
        result = function(*arguments) if is_current else self.run(function, *arguments)
        if result[0]:
            raise failure(function.__name__, result[0])
        return result[1] if len(result) == 2 else result[1:]

    def manage(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`call`, for one that allocates or frees. By default it would spoil a graph capture on any thread."""
        return self.relaxed(self.call, function, *arguments)

    def wait_for_device(self) -> None:
        """With no deadline. Freeing plain memory waits for every stream, and unlike a synchronise spoils no capture."""
        self.manage(cu.cuMemFree, self.manage(cu.cuMemAlloc, 1))

    def free(self, function: Callable[..., Any], *arguments: Any) -> None:
        """A clean-up, which never raises. A destroyed context has freed everything, and a second time would crash."""
        with suppress(DriverError, ContextError):
            if self.is_alive():
                self.manage(function, *arguments)

    @staticmethod
    def relaxed(function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function` in the mode in which this thread's calls do not concern graph captures."""
        mode = _GLOBAL  # every thread's default, should a Ctrl-C lose the answer
        try:
            mode = cu.cuThreadExchangeStreamCaptureMode(_RELAXED)[-1] or mode
            return function(*arguments)
        finally:
            cu.cuThreadExchangeStreamCaptureMode(mode)


def _current() -> int:
    return int(cu.cuCtxGetCurrent()[1] or 0)


def _current_ordinal() -> int | None:
    code, *device = cu.cuCtxGetDevice()
    return None if code else int(device[0])


_primary = cache(CUDAContext)
_of_the_program: dict[int, CUDAContext] = {}


def context_in_use(ordinal: int) -> CUDAContext:
    """The context that is current on this thread, if it is on that device, and else the device's primary one."""
    handle = _current()
    if not handle or _current_ordinal() != ordinal:
        return _primary(ordinal)
    # Retaining a primary context that is not in use would start it.
    if checked(cu.cuDevicePrimaryCtxGetState, ordinal)[1] and int(_primary(ordinal).context) == handle:
        return _primary(ordinal)
    if not (handle in _of_the_program and _of_the_program[handle].is_alive()):
        _of_the_program[handle] = CUDAContext(ordinal, cu.CUcontext(handle))
    return _of_the_program[handle]
