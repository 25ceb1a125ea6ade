"""Handing the hooks to `layer.c`, and keeping exceptions from crossing into C."""

import atexit
import ctypes
import logging
import os
import sys
from functools import partial
from typing import Any

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import InteropError
from gfxbridge._ffi import I32, PTR, SIZE, TEXT, U32
from gfxbridge._khronos import contexts, worker
from gfxbridge._khronos.calls import Calls
from gfxbridge._khronos.device_types import DeviceTypes
from gfxbridge._khronos.registry import Registry
from gfxbridge._layer import common, d3d, devices, gl, media_guard, wait_lists
from gfxbridge._layer.arguments import Hook, store
from gfxbridge._layer.environment import AS_GPU, is_own_interpreter
from gfxbridge._layer.slots import SLOTS

_log = logging.getLogger("gfxbridge")

# Each needs a line in the ENTRIES of layer.c, and a signature in `Calls`.
EXTENSION_HOOKS: dict[str, Hook] = {**gl.HOOKS, **(d3d.HOOKS if sys.platform == "win32" else {})}

_BUCKETS = 4093
_Action = ctypes.CFUNCTYPE(None)


class _Tables(ctypes.Structure):
    _fields_ = (
        ("next", SIZE * len(SLOTS)),
        ("own", SIZE * len(SLOTS)),
        ("hook", SIZE * len(SLOTS)),
        ("watched", U32 * _BUCKETS),
        ("call_at_exit", ctypes.CFUNCTYPE(None, _Action)),
    )


class Layer:
    def __init__(self, address: int) -> None:
        self._tables = tables = _Tables.from_address(address)
        self._registry = Registry(Calls(lambda name: tables.next[SLOTS[name]] if name in SLOTS else None), self._watch)
        self._registry.sees_wait_lists = True
        finders = dict.fromkeys(
            ("clGetExtensionFunctionAddress", "clGetExtensionFunctionAddressForPlatform"), self._find
        )
        types = DeviceTypes(self._registry.api, as_gpu=bool(os.environ.get(AS_GPU)))
        hooks: dict[str, Hook] = {**common.HOOKS, **devices.hooks(types), **EXTENSION_HOOKS, **finders}
        hooks |= wait_lists.hooks(self._want_wait_lists)
        if tables.own[SLOTS["clSetKernelArg"]]:
            self._registry.api.signatures = {**self._registry.api.signatures, **media_guard.SIGNATURES}
            hooks |= media_guard.hooks(self._watch)
        self._callbacks = {name: ctypes.cast(self._callback(name, hook), PTR) for name, hook in hooks.items()}
        for name in hooks.keys() - {wait_lists.REPORT}:
            tables.hook[SLOTS[name]] = self._callbacks[name].value
        self._stop_workers_at_exit()

    def _stop_workers_at_exit(self) -> None:
        stop = partial(contexts.stop_workers, self._registry)
        if not (is_own_interpreter() and self._tables.call_at_exit):
            atexit.register(stop)
            return
        # Our interpreter never ends. C's handlers run last first, so one that is added now precedes the drivers'.
        worker.on_start.append(partial(self._tables.call_at_exit, _Action(stop)))

    def _watch(self, handle: int, change: int) -> None:
        self._tables.watched[handle % _BUCKETS] += change

    def _want_wait_lists(self, wanted: bool) -> None:
        self._tables.hook[SLOTS[wait_lists.REPORT]] = self._callbacks[wait_lists.REPORT].value if wanted else 0

    def _find(self, registry: Registry, *arguments: Any) -> int:
        name = (arguments[-1] or b"").decode(errors="replace")
        if name not in EXTENSION_HOOKS:
            if name.startswith("clEnqueue"):  # The program will call the driver's own function, past the layer.
                registry.sees_wait_lists = False
            raise common.NotOurs
        return int(self._tables.own[SLOTS[name]])

    def _callback(self, name: str, hook: Hook) -> Any:
        registry = self._registry
        result, *types = registry.api.signatures[name]
        creates = result is PTR and types[-1] is not TEXT

        def call(*arguments: Any) -> int:
            handle = status = 0
            try:
                try:
                    outcome = hook(registry, *(arguments[:-1] if creates else arguments)) or 0
                except common.NotOurs:
                    return getattr(registry.api, name)(*arguments) or 0
                handle, status = (outcome, 0) if result is PTR else (0, outcome)
            except InteropError as error:
                status = error.code or CL.OUT_OF_RESOURCES
                # Programs probe with queries, and expect some to fail.
                level = logging.DEBUG if name.startswith("clGet") and name not in EXTENSION_HOOKS else logging.WARNING
                _log.log(level, "gfxbridge: %s returns %d: %s", name, status, error)
            except BaseException as error:
                status = CL.OUT_OF_HOST_MEMORY if isinstance(error, MemoryError) else CL.OUT_OF_RESOURCES
                _log.exception("gfxbridge: %s returns %d after an internal error", name, status)
            if creates:
                store(I32, arguments[-1], status)
            return handle if result is PTR else status

        return ctypes.CFUNCTYPE(result, *(SIZE if kind is PTR else kind for kind in types))(call)
