"""Recording, submitting and waiting, by wgpu's public API alone. `private.NativeCommands` does the same faster."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from gfxbridge._core.records import Box
from gfxbridge._graphics.wgpu.handles import is_wgpu

# Records itself into a command encoder.
Command = Callable[[Any], None]
# Tells, without blocking, whether some work is done.
Watch = Callable[[], bool]


class Rows(NamedTuple):
    """Where rows lie in a buffer. One slice's follow another's with no gap."""

    buffer: Any
    offset: int
    pitch: int


class Dispatch(NamedTuple):
    pipeline: Any
    bind_group: Any
    workgroups: int


class Commands:
    """For one device. Its calls raise wgpu's errors."""

    def __init__(self, device: Any) -> None:
        self.device = device

    def is_destroyed(self, resource: Any) -> bool:
        """wgpu aborts if it is sent such an object, and no call asks. But the error of a harmless call tells."""
        # Only the end of the message counts, since the program's labels are in it too.
        return self._provoke(resource).rstrip().endswith(("has been destroyed", "is invalid", "device is lost"))

    def _provoke(self, resource: Any) -> str:
        from wgpu import GPUError

        try:
            if not is_wgpu(resource, "GPUBuffer"):
                resource.create_view()
            elif resource.size:
                self.device.queue.write_buffer(resource, 0, bytes(1))  # Less than a word is never written.
        except GPUError as error:
            return str(error)
        return ""

    def write_texture(self, texture: Any, level: int, box: Box, data: Any, pitch: int) -> None:
        """It lands at the start of the next submission."""
        texels = {"texture": texture, "mip_level": level, "origin": box[:3]}
        self.device.queue.write_texture(texels, data, {"bytes_per_row": pitch, "rows_per_image": box.height}, box[3:])

    def copy_buffer(self, source: Any, start: int, target: Any, to: int, nbytes: int) -> Command:
        return lambda encoder: encoder.copy_buffer_to_buffer(source, start, target, to, nbytes)

    def copy_texture(self, texture: Any, level: int, box: Box, rows: Rows, *, outward: bool) -> Command:
        texels = {"texture": texture, "mip_level": level, "origin": box[:3]}
        linear = {"buffer": rows.buffer, "offset": rows.offset, "bytes_per_row": rows.pitch}
        linear["rows_per_image"] = box.height
        if outward:
            return lambda encoder: encoder.copy_texture_to_buffer(texels, linear, box[3:])
        return lambda encoder: encoder.copy_buffer_to_texture(linear, texels, box[3:])

    def compute_pass(self, dispatches: Sequence[Dispatch]) -> Command:
        def command(encoder: Any) -> None:
            opened = encoder.begin_compute_pass()
            for pipeline, bind_group, workgroups in dispatches:
                opened.set_pipeline(pipeline)
                opened.set_bind_group(0, bind_group)
                opened.dispatch_workgroups(workgroups)
            opened.end()

        return command

    def record(self, commands: Sequence[Command]) -> Any:
        """A command buffer, to `discard` in the end. On a lost device this raises, where `submit` would abort."""
        encoder = self.device.create_command_encoder()
        for command in commands:
            command(encoder)
        return encoder.finish()

    def submit(self, recorded: Any) -> None:
        self.device.queue.submit([recorded])

    def discard(self, recorded: Any) -> None:
        pass

    def watch_work(self) -> Watch:
        """For all that has been submitted so far, which a read of any buffer must follow."""
        word = self.device.create_buffer(size=4, usage="COPY_SRC")
        return _in_background(lambda: self.device.queue.read_buffer(word))

    def map(self, buffer: Any, nbytes: int) -> Watch:
        return _in_background(lambda: buffer.map_sync("READ", 0, nbytes))

    def mapped(self, buffer: Any, nbytes: int) -> Any:
        """The bytes of a finished `map`, until `unmap`. None if it failed."""
        return buffer.read_mapped(0, nbytes, copy=False) if buffer.map_state == "mapped" else None

    def unmap(self, buffer: Any) -> None:
        buffer.unmap()


def _in_background(wait: Callable[[], object]) -> Watch:
    """wgpu's own waits have no deadline, and Ctrl-C in one frees a callback that is still to be called."""

    def run() -> None:
        with suppress(Exception):  # The device is lost, which the next call reports.
            wait()

    thread = threading.Thread(target=run, name="gfxbridge's wait for wgpu", daemon=True)
    thread.start()
    return lambda: not thread.is_alive()
