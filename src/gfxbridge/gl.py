"""Handles for OpenGL objects, by their GL names, and a context of your own."""

import os
import sys
from contextlib import suppress
from typing import Any, NoReturn

from gfxbridge._api import backends
from gfxbridge._compute.fallback import why_torch_needs_the_host
from gfxbridge._compute.host_arrays import is_instance
from gfxbridge._core.backend import require_supported_system
from gfxbridge._core.errors import ArgumentError, InteropError
from gfxbridge._core.identity import Adapter, same_device
from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._engine import process
from gfxbridge._graphics.gl.handles import Buffer, Framebuffer, Renderbuffer, Texture
from gfxbridge._graphics.gl.window_system.headless import HeadlessContext, list_devices
from gfxbridge._integrations.moderngl_context import attach_moderngl

__all__ = ["Buffer", "Context", "Framebuffer", "Renderbuffer", "Texture"]


class Context(HeadlessContext):
    """An OpenGL context that needs no window and no display. It is current only inside `with`.

    `compute` is that of `connect`, and the context lies on that device's GPU. With none, it lies on CUDA's first
    GPU, else on any GPU, else on Mesa's software driver. It has the newest compatibility profile.

    `with` nests, works on any thread, and afterwards makes current whatever was current before. Threads take turns.
    `close()`, collection and exit free the context, and close the bridges that were connected in it.

    Raises:
        ArgumentError: `compute` is nothing that `connect` takes.
        ContextError: This process was forked from one that had started a driver.
        UnavailableError: There is no GL driver, or no such compute device. The message says what to install.

    Example:
        context = gb.gl.Context(compute="cuda:1")
        with context:
            bridge = gb.connect(compute="cuda:1")
            texture = context.moderngl.texture((640, 480), 4)
    """

    def __init__(self, compute: object = None) -> None:
        require_supported_system()
        process.require_unforked()
        wanted, devices = _gpu_of(compute), list_devices()
        if wanted:
            # Mesa lists a card by its PCI address even when only the vendor's driver can run it, so UUIDs go first.
            devices.sort(key=lambda each: (not same_device(each.adapter, wanted), each.adapter.uuid != wanted.uuid))
        super().__init__(devices)
        process.note_driver_start()
        self._owned.callback(_close_bridges)
        self._moderngl: Any = None

    @property
    def moderngl(self) -> Any:
        """A `moderngl.Context` on this context, made at first use. Use it, and its objects, inside `with`."""
        with self:
            if self._moderngl is None:
                self._moderngl = attach_moderngl()
                self._owned.callback(self._moderngl.release)
            return self._moderngl

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(
            "A GL context belongs to this process's drivers, and cannot be pickled or copied. "
            "Make a gb.gl.Context in the other process."
        )


def _gpu_of(compute: object) -> Adapter | None:
    """The GPU to use for `compute`, or None if any will do."""
    named = None if compute is None else _named_gpu(compute)
    # EGL ignores CUDA_VISIBLE_DEVICES, by which a shared machine gives each job its GPU.
    if not named and (compute is None or "CUDA_VISIBLE_DEVICES" in os.environ):
        with suppress(InteropError):
            return _named_gpu("cuda")
    return named


def _named_gpu(compute: Any) -> Adapter | None:
    if is_instance(compute, "pyopencl", "Context"):
        compute = compute.devices[0]
    if is_instance(compute, "torch", "device") and why_torch_needs_the_host(compute.type):
        return None
    compute, torch = backends.device_name(compute), sys.modules.get("torch")
    backend = backends.for_compute(compute)
    if why_torch_needs_the_host(backend.name):
        return None
    if compute == "cuda" and torch and torch.cuda.is_initialized():
        compute = f"cuda:{torch.cuda.current_device()}"  # Each process of a distributed job has set its own.
    adapter = backend.adapter_of(compute)
    return adapter if adapter and adapter.is_gpu else None


def _close_bridges() -> None:
    engines: list[Any] = list(process.open_engines)
    for engine in engines:
        if engine.graphics.native.api == "gl" and engine.graphics.is_current():
            engine.close()
    # A bridge that was closed outside the context left its GL part to the next one that connects here.
    with suppress(InteropError):
        backends.for_graphics(None).open(None, DEFAULT_TIMEOUT).close()
