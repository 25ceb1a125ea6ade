"""The tools with which resources prepare their copies: dispatches, scratch buffers and the way to the host."""

import ctypes
import itertools
import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from wgpu import BufferUsage, ShaderStage

from gfxbridge._graphics.wgpu import wgsl
from gfxbridge._graphics.wgpu.commands import Command, Dispatch, Rows
from gfxbridge._graphics.wgpu.queue import Queue

Operation = Command | Dispatch

# Of rows in wgpu's copies, and the most that a device may ask of a binding's offset.
ALIGNMENT = 256
# One dispatch has at most 65535 workgroups, and every device can bind this much.
PIECE_BYTES = 48 << 20

_WORKING = BufferUsage.STORAGE | BufferUsage.COPY_SRC | BufferUsage.COPY_DST
_SCRATCH = {
    "rows": _WORKING,  # within one piece's copy
    "texels": _WORKING,  # a piece on its way to or from such a copy
    "host": _WORKING,
    "mapped": BufferUsage.MAP_READ | BufferUsage.COPY_DST,
}


def round_up(value: int, step: int = 4) -> int:
    return -(-value // step) * step


def host_bytes(address: int, nbytes: int) -> NDArray[np.uint8]:
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_ubyte)), (nbytes,))


class Binding(NamedTuple):
    """One end of a dispatch."""

    resource: Any
    layout: dict[str, Any]
    offset: int = 0
    pitch: int = 0


def bound(rows: Rows, nbytes: int, *, written: bool) -> Binding:
    """`nbytes` is the distance from the first byte of `rows` to the end of the last."""
    inside = rows.offset % ALIGNMENT
    window = {"buffer": rows.buffer, "offset": rows.offset - inside, "size": round_up(inside + nbytes)}
    return Binding(window, {"buffer": {"type": "storage" if written else "read-only-storage"}}, inside, rows.pitch)


class Copier:
    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self._pipelines: dict[str, tuple[Any, Any]] = {}
        self._scratch: dict[str, Any] = {}

    def scratch(self, purpose: str, nbytes: int) -> Any:
        """wgpu orders its uses, so all copies share one. What was prepared with a smaller one keeps that."""
        if purpose not in self._scratch or self._scratch[purpose].size < nbytes:
            size = min(1 << (nbytes - 1).bit_length(), max(nbytes, PIECE_BYTES))
            self._scratch[purpose] = self.queue.create_buffer(round_up(size, ALIGNMENT), _SCRATCH[purpose])
        return self._scratch[purpose]

    def dispatch(self, text: str, source: Binding, target: Binding, count: int, **shape: int) -> Dispatch:
        pipeline, layout = self._pipelines.get(text) or self._compile(text, source, target)
        numbers = {"count": count, **shape}
        for name, end in (("source", source), ("target", target)):
            numbers |= {f"{name}_offset": end.offset, f"{name}_pitch": end.pitch}
        data = struct.pack(f"{len(wgsl.NUMBERS)}I8x", *(numbers.get(name, 0) for name in wgsl.NUMBERS))
        device = self.queue.device
        uniforms = device.create_buffer_with_data(data=data, usage=BufferUsage.UNIFORM)
        resources = {"buffer": uniforms}, source.resource, target.resource
        entries = [{"binding": index, "resource": each} for index, each in enumerate(resources)]
        return Dispatch(pipeline, device.create_bind_group(layout=layout, entries=entries), -(-count // wgsl.WORKGROUP))

    def _compile(self, text: str, source: Binding, target: Binding) -> tuple[Any, Any]:
        device, kinds = self.queue.device, ({"buffer": {"type": "uniform"}}, source.layout, target.layout)
        entries = [{"binding": index, "visibility": ShaderStage.COMPUTE, **kind} for index, kind in enumerate(kinds)]
        layout = device.create_bind_group_layout(entries=entries)
        pipeline = device.create_compute_pipeline(
            layout=device.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={"module": device.create_shader_module(code=text), "entry_point": "main"},
        )
        self._pipelines[text] = pipeline, layout
        return pipeline, layout

    def copy_rows(self, source: Rows, target: Rows, width: int, height: int = 1) -> Dispatch:
        """Rows of `width` bytes, at any alignment."""
        read, written = ((height - 1) * rows.pitch + width for rows in (source, target))
        ends = bound(source, read, written=False), bound(target, written, written=True)
        words = round_up(target.offset % 4 + written) // 4
        return self.dispatch(wgsl.COPY_ROWS, *ends, words, width=width, height=height)

    def grouped(self, operations: Iterable[Operation]) -> list[Command]:
        """Dispatches that follow each other share a pass."""
        commands: list[Any] = []
        for are_dispatches, run in itertools.groupby(operations, lambda each: isinstance(each, Dispatch)):
            group: list[Any] = list(run)
            commands += [self.queue.commands.compute_pass(group)] if are_dispatches else group
        return commands

    def download(
        self, operations: Iterable[Operation], mapped: Rows, address: int, width: int, height: int = 1
    ) -> None:
        """Run `operations`, which fill rows of the mappable scratch buffer, and pack those rows at `address`."""
        self.queue.submit(self.grouped(operations))
        nbytes = round_up(mapped.offset + (height - 1) * mapped.pitch + width)
        # A mapping that is interrupted stays pending, so the buffer is ours again only once it is unmapped.
        buffer = self._scratch.pop("mapped")
        data = self.queue.map(buffer, nbytes)
        rows = np.ndarray((height, width), np.uint8, data, mapped.offset, (mapped.pitch, 1))
        host_bytes(address, height * width).reshape(height, width)[...] = rows
        self.queue.commands.unmap(buffer)
        self._scratch["mapped"] = buffer

    def upload(self, address: int, nbytes: int) -> Any:
        """A scratch buffer that holds these bytes in the next submission."""
        data, buffer = host_bytes(address, nbytes), self.scratch("host", nbytes)
        self.queue.device.queue.write_buffer(buffer, 0, np.pad(data, (0, -nbytes % 4)) if nbytes % 4 else data)
        return buffer

    def close(self) -> None:
        self._pipelines.clear()
        self._scratch.clear()
