"""Loading the Vulkan layer into wgpu's instance, and arming it for one call. layer.c is the other half."""

import ctypes
import gc
import json
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from gfxbridge._core.errors import ArgumentError, UnavailableError
from gfxbridge._ffi import I32, PTR, TEXT, U32, U64, Functions, exports
from gfxbridge._graphics.vulkan.api import SIGNATURES
from gfxbridge._graphics.wgpu import private

LIBRARY = Path(__file__).with_name("libgfxbridge_vulkan.so")
_NAME = "VK_LAYER_GFXBRIDGE_export"
_USUAL_DATA_DIRS = "/usr/local/share:/usr/share"
_CALL_FIRST = "call gb.wgpu.enable() before the program asks wgpu for an adapter, a device or a canvas"


class Chain(ctypes.Structure):
    """How to call the next layer about one device."""

    _fields_ = (
        *((name, PTR) for name in ("instance", "physical", "device")),
        ("get_instance_proc", ctypes.CFUNCTYPE(PTR, PTR, TEXT)),
        ("get_device_proc", PTR),
        ("set_loader_data", ctypes.CFUNCTYPE(I32, PTR, PTR)),
        ("queue_family", U32),
    )

    def functions(self) -> Functions:
        def resolve(name: str) -> Any:
            if name == "vkGetDeviceProcAddr":
                return self.get_device_proc
            return self.get_instance_proc(self.instance, name.encode())

        return Functions(SIGNATURES, resolve)


class Substitute(ctypes.Structure):
    _fields_ = (
        *((name, PTR) for name in ("device", "buffer", "memory")),
        ("size", U64),
        *((name, U32) for name in ("usage", "calls", "is_taken", "is_bound")),
    )


class Additions(ctypes.Structure):
    _fields_ = (
        *((name, PTR) for name in ("device", "wait", "signal")),
        *((name, ctypes.POINTER(PTR)) for name in ("before", "after")),
        *((name, U32) for name in ("before_count", "after_count", "calls")),
        ("seen", ctypes.POINTER(Chain)),
    )


@cache
def library() -> Functions:
    """Each function takes the structure to arm this thread with, and returns the address of the previous one."""
    signatures = dict.fromkeys(("gfxbridge_arm_buffer", "gfxbridge_arm_submit"), (PTR, PTR))
    return Functions(signatures, exports(ctypes.CDLL(str(LIBRARY))))


class _Loading:
    lock = threading.RLock()
    is_done = False
    is_plain = False  # wgpu's instance is known to have no extras, so one that has them may replace it
    obstacle: str | None = None  # what stopped `enable`


def is_enabled() -> bool:
    return _Loading.is_done


def why_absent(backend: str) -> str:
    """Why a device of one of wgpu's back ends lacks the layer, and the cure."""
    if sys.platform != "linux":
        return "wgpu's memory can be exported only on Linux, with Vulkan"
    if backend != "Vulkan":
        return f"this wgpu device runs on {backend}, and only Vulkan's memory can be exported; pick a Vulkan adapter"
    if not LIBRARY.exists():
        return "gfxbridge was built without its Vulkan layer; install a C compiler, then install gfxbridge again"
    if _Loading.is_done:
        return (
            "the Vulkan loader left gfxbridge's layer out of this device, or this wgpu submits work in a way that the "
            "layer does not know; unset VK_LOADER_LAYERS_DISABLE, or update gfxbridge"
        )
    return _Loading.obstacle or f"wgpu exports no memory by itself; {_CALL_FIRST}"


def enable(options: dict[str, Any]) -> None:
    try:
        import wgpu
    except ImportError as cause:
        raise UnavailableError(
            f"wgpu is not installed ({cause}). In a clone of gfxbridge, run: pip install '.[wgpu]'"
        ) from cause
    with _Loading.lock:
        try:
            if _is_instance_in_use(wgpu):
                obstacle = f"gb.wgpu.enable() came too late; {_CALL_FIRST}"
            elif private.has_instance() and not _Loading.is_plain and private.was_given_extras():
                obstacle = "wgpu's instance was given its extras already; call gb.wgpu.enable() before that"
            else:
                obstacle, _Loading.is_plain = None, True
                private.divert_extras(partial(_take_extras, wgpu))
                if not (options or _Loading.is_done):
                    _make_instance(None)
        except UnavailableError as cause:
            _Loading.obstacle = f"gb.wgpu.enable() failed: {cause}"
        else:
            _Loading.obstacle = obstacle or _Loading.obstacle
            if obstacle and options:
                raise ArgumentError(f"wgpu's instance is in use, so its options cannot change: {obstacle}.")
        if options:
            private.set_instance_extras(options)


def _is_instance_in_use(wgpu: Any) -> bool:
    """Importing fastplotlib makes an instance just to count its adapters. Such a one can be replaced."""
    if not private.has_instance():
        return False
    gc.collect()
    gc.collect()  # A finalizer of the first may have let go of a cycle that holds a device.
    with private.leaning_on("wgpu"):
        return bool(wgpu.diagnostics.object_counts.get_dict()["total"]["count"])


def _take_extras(wgpu: Any, extras: Any) -> bool:
    with _Loading.lock:
        if not _Loading.is_plain or _is_instance_in_use(wgpu):
            return False
        _make_instance(extras)
        _Loading.is_plain = False
        return True


def _make_instance(extras: Any) -> None:
    if sys.platform == "linux" and LIBRARY.exists():
        try:
            _load(extras)
            return
        except OSError as cause:
            _Loading.obstacle = f"gb.wgpu.enable() failed: {cause}"
    if extras is not None:
        private.make_instance(extras)
        _Loading.is_done = False


def _load(extras: Any) -> None:
    library()
    layer = {
        "name": _NAME,
        "type": "GLOBAL",
        "library_path": str(LIBRARY),
        "api_version": "1.4.0",
        "implementation_version": "1",
        "description": "Exportable buffers and semaphores for wgpu",
    }
    with tempfile.TemporaryDirectory(prefix="gfxbridge-") as root:
        folder = Path(root, "vulkan", "explicit_layer.d")
        folder.mkdir(parents=True)
        (folder / "gfxbridge.json").write_text(json.dumps({"file_format_version": "1.1.0", "layer": layer}))
        # Older loaders lack VK_ADD_LAYER_PATH, and VK_LAYER_PATH hides every other place.
        if os.environ.get("VK_LAYER_PATH"):
            search = _prepended("VK_LAYER_PATH", str(folder))
        else:
            search = _prepended("XDG_DATA_DIRS", root, _USUAL_DATA_DIRS)
        with search, _prepended("VK_INSTANCE_LAYERS", _NAME):
            private.make_instance(extras)
    _Loading.is_done = True


@contextmanager
def _prepended(variable: str, first: str, default: str = "") -> Iterator[None]:
    before = os.environ.get(variable)
    try:
        os.environ[variable] = ":".join(filter(None, (first, before or default)))
        yield
    finally:
        if before is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = before
