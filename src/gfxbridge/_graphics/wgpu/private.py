"""Every private name of wgpu's that we lean on.

Commands are recorded through wgpu's own bindings of webgpu.h, since its Python methods take several times as long.
"""

import ctypes
import itertools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from typing import Any
from weakref import WeakValueDictionary

from gfxbridge._core.errors import UnavailableError
from gfxbridge._core.records import Box
from gfxbridge._core.waiting import wait_until
from gfxbridge._graphics.wgpu.commands import Command, Commands, Dispatch, Rows, Watch
from gfxbridge._graphics.wgpu.handles import is_wgpu

_TESTED = {"wgpu": "0.33", "pygfx": "0.17", "fastplotlib": "0.7"}
_BACK_END = "wgpu.backends.wgpu_native"


@contextmanager
def leaning_on(library: str, *signs: type[Exception]) -> Iterator[None]:
    """Turn a name that has moved into a clear error."""
    signs += AttributeError, ImportError, KeyError, TypeError
    try:
        yield
    except signs as cause:
        version = getattr(sys.modules.get(library), "__version__", "of this version")
        raise UnavailableError(
            f"gfxbridge does not understand {library} {version} ({cause}). "
            f"Update gfxbridge, or install {library} {_TESTED[library]}."
        ) from cause


def is_on(device: Any, resource: Any) -> bool:
    """If the resource does not tell, wgpu refuses another device's at its first use."""
    return getattr(resource, "_device", device) is device


# The instance


def has_instance() -> bool:
    with leaning_on("wgpu"):
        return import_module(f"{_BACK_END}._helpers")._the_instance is not None


def was_given_extras() -> bool:
    """Whether `set_instance_extras` has run. wgpu keeps no record, but cffi remembers each type that it has built."""
    with leaning_on("wgpu"):
        return "WGPUInstanceExtras *" in import_module(f"{_BACK_END}._ffi").ffi._parsed_types


def set_instance_extras(options: dict[str, Any]) -> None:
    with leaning_on("wgpu"):
        configure = import_module(f"{_BACK_END}.extras").set_instance_extras
    configure(**options)


def make_instance(extras: Any = None) -> None:
    """An earlier instance is left alive: on NVIDIA, EGL contexts stop working when a Vulkan instance goes."""
    with leaning_on("wgpu"):
        helpers: Any = import_module(f"{_BACK_END}._helpers")
        earlier, make = helpers._the_instance, helpers.get_wgpu_instance
        try:
            helpers._the_instance = None
            make() if extras is None else make(extras)
        except BaseException:
            helpers._the_instance = earlier
            raise


def divert_extras(take: Callable[[Any], bool]) -> None:
    """Offer the structure of each later `set_instance_extras` to `take`, which says whether it made the instance."""
    with leaning_on("wgpu"):
        usual = import_module(f"{_BACK_END}._helpers").get_wgpu_instance
        module: Any = import_module(f"{_BACK_END}.extras")
    module.get_wgpu_instance = lambda extras=None: usual() if extras is None or take(extras) else usual(extras)


# Commands

# By handle, the objects that `is_destroyed` found whole, and that wgpu has not been told to destroy since. Asking
# each time would slow every frame, and Ctrl-C would be lost whenever it landed in wgpu's callback for errors.
_intact: WeakValueDictionary[Any, Any] = WeakValueDictionary()


def _destroy(usual: Callable[[Any], None], handle: Any) -> None:
    _intact.pop(handle, None)
    usual(handle)


def _destroy_device(usual: Callable[[Any], None], handle: Any) -> None:
    _intact.clear()
    usual(handle)


_DESTROYERS = {"wgpuBufferDestroy": _destroy, "wgpuTextureDestroy": _destroy, "wgpuDeviceDestroy": _destroy_device}


class _Callbacks:
    """wgpu calls these from whichever thread polls, even while the interpreter shuts down."""

    def __init__(self, ffi: Any) -> None:
        self._ffi = ffi
        self._tickets = itertools.count(1)
        self._waiting: dict[int, list[int]] = {}
        self._thread = threading.local()
        self.work_done = ffi.callback("WGPUQueueWorkDoneCallback", self._finish, onerror=self._on_interrupt)
        self.buffer_mapped = ffi.callback("WGPUBufferMapCallback", self._finish, onerror=self._on_interrupt)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def expect(self, statuses: list[int]) -> Any:
        """A ticket to pass as the callback's first datum. `statuses` gets its status."""
        self._waiting[ticket := next(self._tickets)] = statuses
        return self._ffi.cast("void *", ticket)

    def _finish(self, *arguments: Any) -> None:
        status, *_message, ticket, _ = arguments  # Before wgpu 0.32, finished work has no message.
        self._waiting.pop(int(self._ffi.cast("uintptr_t", ticket))).append(status)

    def _on_interrupt(self, _kind: object, error: BaseException, _trace: object) -> None:
        self._thread.error = error

    def raise_interrupt(self) -> None:
        """cffi would drop what a signal handler raises inside a callback."""
        if error := vars(self._thread).pop("error", None):
            raise error


_callbacks = cache(_Callbacks)


class NativeCommands(Commands):
    """It raises `UnavailableError` unless each kind of call works."""

    def __init__(self, device: Any, timeout: float) -> None:
        super().__init__(device)
        self._map_status: list[int] = []
        with leaning_on("wgpu", import_module("cffi").CDefError, ValueError):
            api = import_module(f"{_BACK_END}._api")
            self._ffi, self._lib, self._checked, self._errors = api.ffi, api.lib, api.libf, api.error_handler
            self._device, self._queue = device._internal, device.queue._internal
            self._callbacks = _callbacks(self._ffi)
            for name, wrapper in _DESTROYERS.items():
                if getattr(usual := getattr(self._checked, name), "func", None) is not wrapper:
                    setattr(self._checked, name, partial(wrapper, usual))
            self._try_each_call(timeout)

    def _try_each_call(self, timeout: float) -> None:
        source = self.device.create_buffer(size=4, usage="COPY_SRC|COPY_DST")
        target = self.device.create_buffer(size=4, usage="MAP_READ|COPY_DST")
        texture = self.device.create_texture(size=(1, 1, 1), format="r32uint", usage="COPY_SRC|COPY_DST")
        rows, texel = Rows(source, 0, 256), Box(0, 0, 0, 1)
        self.write_texture(texture, 0, texel, bytes(4), 4)
        copies = [self.copy_texture(texture, 0, texel, rows, outward=outward) for outward in (True, False)]
        recorded = self.record([*copies, self.copy_buffer(source, 0, target, 0, 4), self.compute_pass([])])
        self.submit(recorded)
        self.discard(recorded)
        self.watch_work()()
        wait_until(self.map(target, 4), "wgpu's work", timeout)
        self.mapped(target, 4)
        self.unmap(target)
        for each in source, texture:
            was_destroyed = self.is_destroyed(each)
            each.destroy()
            if was_destroyed or not self.is_destroyed(each):
                raise TypeError("it does not tell which objects were destroyed")

    def is_destroyed(self, resource: Any) -> bool:
        handle = resource._internal
        if _intact.get(handle) is resource:
            return False
        if handle is None or super().is_destroyed(resource):
            return True
        _intact[handle] = resource
        return False

    def _provoke(self, resource: Any) -> str:
        """Vulkan allows no view of a texture that is only for copies, so this asks for a level that none has."""
        if is_wgpu(resource, "GPUBuffer"):
            return super()._provoke(resource)
        no_level = {"baseMipLevel": 99, "mipLevelCount": 1, "arrayLayerCount": 1}
        view = self._ffi.new("WGPUTextureViewDescriptor *", no_level)
        self._errors.capture(__name__)
        try:
            self._lib.wgpuTextureViewRelease(self._lib.wgpuTextureCreateView(resource._internal, view))
        finally:
            error = self._errors.release(__name__)
        return error[1] if error else ""

    def write_texture(self, texture: Any, level: int, box: Box, data: Any, pitch: int) -> None:
        new, source = self._ffi.new, self._ffi.from_buffer(data)
        layout = new("WGPUTexelCopyBufferLayout *", {"bytesPerRow": pitch, "rowsPerImage": box.height})
        texels, extent = self._texels(texture, level, box), new("WGPUExtent3D *", box[3:])
        self._checked.wgpuQueueWriteTexture(self._queue, texels, source, len(source), layout, extent)

    def _texels(self, texture: Any, level: int, box: Box) -> Any:
        image = {"texture": texture._internal, "mipLevel": level, "origin": box[:3]}
        return self._ffi.new("WGPUTexelCopyTextureInfo *", image | {"aspect": self._lib.WGPUTextureAspect_All})

    def copy_buffer(self, source: Any, start: int, target: Any, to: int, nbytes: int) -> Command:
        copy = self._checked.wgpuCommandEncoderCopyBufferToBuffer
        return lambda encoder: copy(encoder, source._internal, start, target._internal, to, nbytes)

    def copy_texture(self, texture: Any, level: int, box: Box, rows: Rows, *, outward: bool) -> Command:
        new, texels = self._ffi.new, self._texels(texture, level, box)
        layout = {"offset": rows.offset, "bytesPerRow": rows.pitch, "rowsPerImage": box.height}
        linear = new("WGPUTexelCopyBufferInfo *", {"layout": layout, "buffer": rows.buffer._internal})
        extent = new("WGPUExtent3D *", box[3:])
        if outward:
            copy, ends = self._checked.wgpuCommandEncoderCopyTextureToBuffer, (texels, linear)
        else:
            copy, ends = self._checked.wgpuCommandEncoderCopyBufferToTexture, (linear, texels)

        def command(encoder: Any, _kept_alive: object = (texture, rows)) -> None:
            copy(encoder, *ends, extent)

        return command

    def compute_pass(self, dispatches: Sequence[Dispatch]) -> Command:
        checked, null = self._checked, self._ffi.NULL
        begin, end = checked.wgpuCommandEncoderBeginComputePass, checked.wgpuComputePassEncoderEnd
        set_pipeline, bind = checked.wgpuComputePassEncoderSetPipeline, checked.wgpuComputePassEncoderSetBindGroup
        dispatch = checked.wgpuComputePassEncoderDispatchWorkgroups
        release = self._lib.wgpuComputePassEncoderRelease

        def command(encoder: Any) -> None:
            opened = begin(encoder, null)
            try:
                for pipeline, bind_group, workgroups in dispatches:
                    set_pipeline(opened, pipeline._internal)
                    bind(opened, 0, bind_group._internal, 0, null)
                    dispatch(opened, workgroups, 1, 1)
                end(opened)
            finally:
                release(opened)

        return command

    def record(self, commands: Sequence[Command]) -> Any:
        encoder = self._checked.wgpuDeviceCreateCommandEncoder(self._device, self._ffi.NULL)
        try:
            for command in commands:
                command(encoder)
            return self._checked.wgpuCommandEncoderFinish(encoder, self._ffi.NULL)
        finally:
            self._lib.wgpuCommandEncoderRelease(encoder)

    def submit(self, recorded: Any) -> None:
        self._lib.wgpuQueueSubmit(self._queue, 1, [recorded])

    def discard(self, recorded: Any) -> None:
        self._lib.wgpuCommandBufferRelease(recorded)

    def watch_work(self) -> Watch:
        statuses: list[int] = []
        info = self._callback_info("WGPUQueueWorkDoneCallbackInfo *", self._callbacks.work_done, statuses)
        self._checked.wgpuQueueOnSubmittedWorkDone(self._queue, info[0])
        return lambda: self._poll() or bool(statuses)

    def map(self, buffer: Any, nbytes: int) -> Watch:
        statuses = self._map_status = []
        info = self._callback_info("WGPUBufferMapCallbackInfo *", self._callbacks.buffer_mapped, statuses)
        self._checked.wgpuBufferMapAsync(buffer._internal, self._lib.WGPUMapMode_Read, 0, nbytes, info[0])

        def is_done() -> bool:
            self._poll()
            return bool(statuses)

        return is_done

    def mapped(self, buffer: Any, nbytes: int) -> Any:
        if self._map_status != [self._lib.WGPUMapAsyncStatus_Success]:
            return None
        return self._ffi.buffer(self._checked.wgpuBufferGetMappedRange(buffer._internal, 0, nbytes), nbytes)

    def unmap(self, buffer: Any) -> None:
        self._checked.wgpuBufferUnmap(buffer._internal)

    def _callback_info(self, kind: str, callback: Any, statuses: list[int]) -> Any:
        mode = self._lib.WGPUCallbackMode_AllowProcessEvents
        return self._ffi.new(kind, {"mode": mode, "callback": callback, "userdata1": self._callbacks.expect(statuses)})

    def _poll(self) -> bool:
        """Runs the callbacks that are due, and tells whether the device is idle."""
        # The library returns one byte where its header says four.
        is_idle = self._lib.wgpuDevicePoll(self._device, False, self._ffi.NULL) & 0xFF
        self._callbacks.raise_interrupt()
        return bool(is_idle)
