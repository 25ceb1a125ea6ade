"""Every private name of wgpu, pygfx and fastplotlib that we lean on.

Commands are recorded through wgpu's own bindings of webgpu.h: its Python methods take several times as long, and
wait with no deadline.
"""

import ctypes
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from gfxbridge._core.errors import UnavailableError
from gfxbridge._core.records import Box

_TESTED = {"wgpu": "0.33", "pygfx": "0.17", "fastplotlib": "0.7"}
_PROBE = "gfxbridge's probe"

# Records itself into a native command encoder.
Command = Callable[[Any], None]


class Rows(NamedTuple):
    """Where rows lie in a buffer. One slice's follow another's with no gap."""

    buffer: Any
    offset: int
    pitch: int


class Dispatch(NamedTuple):
    pipeline: Any
    bind_group: Any
    workgroups: int


@contextmanager
def leaning_on(library: str) -> Iterator[None]:
    """Turn a name that has moved into a clear error."""
    try:
        yield
    except (AttributeError, ImportError, KeyError, TypeError) as cause:
        raise _too_different(library, str(cause)) from cause


def _too_different(library: str, how: str) -> UnavailableError:
    version = getattr(sys.modules.get(library), "__version__", "of this version")
    return UnavailableError(
        f"gfxbridge cannot work with {library} {version} ({how}). "
        f"Update gfxbridge, or install {library} {_TESTED[library]}."
    )


# wgpu


def has_instance() -> bool:
    with leaning_on("wgpu"):
        return import_module("wgpu.backends.wgpu_native._helpers")._the_instance is not None


def make_instance(options: dict[str, Any]) -> None:
    """An earlier instance is left alive: on NVIDIA, EGL contexts stop working when a Vulkan instance goes."""
    with leaning_on("wgpu"):
        helpers: Any = import_module("wgpu.backends.wgpu_native._helpers")
        configure = import_module("wgpu.backends.wgpu_native.extras").set_instance_extras
        earlier, make = helpers._the_instance, helpers.get_wgpu_instance
    helpers._the_instance = None
    try:
        configure(**options) if options else make()
    except BaseException:
        helpers._the_instance = earlier
        raise


def device_of(resource: Any) -> Any:
    with leaning_on("wgpu"):
        return resource._device


@cache
def _work_done_callback(ffi: Any) -> tuple[Any, set[int], Iterator[int]]:
    """The callback, the tickets that it has yet to be called with, and a source of new ones."""
    waiting: set[int] = set()

    def on_done(_status: int, _message: object, ticket: Any, _unused: object) -> None:
        waiting.discard(int(ffi.cast("uintptr_t", ticket)))

    callback = ffi.callback("WGPUQueueWorkDoneCallback", on_done)
    # wgpu may still call it while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(callback))
    return callback, waiting, itertools.count(1)


class Native:
    """webgpu.h for one device. Its calls raise wgpu's errors."""

    def __init__(self, device: Any) -> None:
        with leaning_on("wgpu"):
            api = import_module("wgpu.backends.wgpu_native._api")
            self._ffi, self._lib, self._checked = api.ffi, api.lib, api.libf
            self._device, self._queue = device._internal, device.queue._internal
            self._errors = api.error_handler
            self._byte = self._ffi.new("char[1]")
            view = {"baseMipLevel": 99, "mipLevelCount": 1, "arrayLayerCount": 1}
            self._no_view = self._ffi.new("WGPUTextureViewDescriptor *", view)
        self._owner = device

    def require_known_version(self) -> None:
        """Make each kind of call once. wgpu aborts when it is sent a destroyed object, so we must be able to tell."""
        device = self._owner
        with leaning_on("wgpu"):
            buffers = [device.create_buffer(size=4, usage="COPY_SRC|COPY_DST") for _ in range(2)]
            texture = device.create_texture(size=(1, 1, 1), format="r32uint", usage="COPY_SRC|COPY_DST")
            rows, texel = Rows(buffers[0], 0, 256), Box(0, 0, 0, 1)
            commands = [
                self.copy_buffer(buffers[0], 0, buffers[1], 0, 4),
                self.copy_texture(texture, 0, texel, rows, outward=True),
                self.copy_texture(texture, 0, texel, rows, outward=False),
                self.compute_pass([]),
            ]
            recorded = self.record(commands)
            self.submit(recorded)
            self.discard(recorded)
            self.watch_work()()
            before = self.is_buffer_destroyed(buffers[0]), self.is_texture_destroyed(texture)
            buffers[0].destroy()
            texture.destroy()
            after = self.is_buffer_destroyed(buffers[0]), self.is_texture_destroyed(texture)
        if any(before) or not all(after):
            raise _too_different("wgpu", "it does not tell which objects were destroyed")

    def is_buffer_destroyed(self, buffer: Any) -> bool:
        """No call asks that. A write past the end always fails, and its message tells."""
        if buffer._internal is None:
            return True
        self._errors.capture(_PROBE)
        try:
            self._lib.wgpuQueueWriteBuffer(self._queue, buffer._internal, buffer.size, self._byte, 1)
        finally:
            error = self._errors.release(_PROBE)
        return _says_destroyed(error)

    def is_texture_destroyed(self, texture: Any) -> bool:
        """Likewise, by a view of a level that no texture has."""
        if texture._internal is None:
            return True
        self._errors.capture(_PROBE)
        try:
            self._lib.wgpuTextureViewRelease(self._lib.wgpuTextureCreateView(texture._internal, self._no_view))
        finally:
            error = self._errors.release(_PROBE)
        return _says_destroyed(error)

    def copy_buffer(self, source: Any, start: int, target: Any, to: int, nbytes: int) -> Command:
        copy = self._checked.wgpuCommandEncoderCopyBufferToBuffer
        return lambda encoder: copy(encoder, source._internal, start, target._internal, to, nbytes)

    def copy_texture(self, texture: Any, level: int, box: Box, rows: Rows, *, outward: bool) -> Command:
        new = self._ffi.new
        image = {"texture": texture._internal, "mipLevel": level, "origin": box[:3]}
        layout = {"offset": rows.offset, "bytesPerRow": rows.pitch, "rowsPerImage": box.height}
        texels = new("WGPUTexelCopyTextureInfo *", image | {"aspect": self._lib.WGPUTextureAspect_All})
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
        """A command buffer, to `discard` in the end. On a lost device this raises, where `submit` would abort."""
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

    def watch_work(self) -> Callable[[], bool]:
        """A test, which never blocks, of whether all that has been submitted so far is done."""
        callback, waiting, tickets = _work_done_callback(self._ffi)
        waiting.add(ticket := next(tickets))
        mode = self._lib.WGPUCallbackMode_AllowProcessEvents
        info = {"mode": mode, "callback": callback, "userdata1": self._ffi.cast("void *", ticket)}
        self._checked.wgpuQueueOnSubmittedWorkDone(
            self._queue, self._ffi.new("WGPUQueueWorkDoneCallbackInfo *", info)[0]
        )

        def is_done() -> bool:
            # The library returns one byte where its header says four.
            is_idle = self._lib.wgpuDevicePoll(self._device, False, self._ffi.NULL) & 0xFF
            return bool(is_idle) or ticket not in waiting

        return is_done


def _says_destroyed(error: tuple[str, str] | None) -> bool:
    """Only the end of the message counts, since the program's labels are in it too."""
    return error is not None and error[1].rstrip().endswith(("has been destroyed", "is invalid", "device is lost"))


# pygfx


def pygfx_device() -> Any:
    with leaning_on("pygfx"):
        return import_module("pygfx.renderers.wgpu").get_shared().device


def pygfx_format(texture: Any) -> str:
    """The format that pygfx will give `texture`."""
    with leaning_on("pygfx"):
        update = import_module("pygfx.renderers.wgpu.engine.update")
        asked = update.to_texture_format(texture.format)
        name: str = update.ALTTEXFORMAT.get(asked, [asked])[0]
        return name.removesuffix("-srgb") + "-srgb" if texture.colorspace == "tex-srgb" else name


def realise_pygfx(resource: Any, usage: int) -> tuple[Any, Callable[[], None]]:
    """Its wgpu object, which gets `usage` unless it exists already, and a function that issues its pending uploads."""
    with leaning_on("pygfx"):
        update = import_module("pygfx.renderers.wgpu.engine.update")
        upload = update.update_resource
        before = resource._wgpu_usage
        if resource._wgpu_object is None:
            resource._wgpu_usage |= usage
        try:
            return update.ensure_wgpu_object(resource), lambda: upload(resource)
        except BaseException:
            resource._wgpu_usage = before  # With its own usage, pygfx may still be able to draw it.
            raise


def pygfx_mipmapper(texture: Any) -> Callable[[], None]:
    with leaning_on("pygfx"):
        generate = import_module("pygfx.renderers.wgpu.engine.mipmapsutil").generate_texture_mipmaps
    return lambda: generate(texture)


# fastplotlib


def fastplotlib_buffer(feature: Any) -> Any:
    """The pygfx buffer itself: the public `buffer` is a weak proxy."""
    with leaning_on("fastplotlib"):
        return feature._fpl_buffer
