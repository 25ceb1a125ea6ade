"""The measured work. Every frame is a hand-off, a kernel that adds one, a hand-back, and a draw of the result."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

import gfxbridge as gb
from gfxbridge._cli.bench.stage import Stage
from gfxbridge._cli.bench.timing import Frame, medians, pipelined
from gfxbridge._cli.demo.programs import build_kernel

_SIZES = {"256²": (256, 256), "1080p": (1920, 1080), "4K": (3840, 2160)}
_MIB = 1 << 20
_BATCH = 16

_KERNEL = "__kernel void add_one(__global uint4 *words) { words[get_global_id(0)] += 1u; }"
_WORD_BYTES = 16


@dataclass
class Row:
    """Times are medians in µs. `baseline_us` is what `baseline` names."""

    work: str
    route: str
    gfxbridge_us: float
    floor_us: float
    baseline: str
    baseline_us: float
    pipelined_cpu_us: float | None = None
    pipelined_us: float | None = None


class Workloads:
    def __init__(self, stage: Stage, bridge: gb.Bridge, seconds: float) -> None:
        self._stage, self._bridge, self._seconds = stage, bridge, seconds
        self._queue = bridge.queue
        self._kernel = build_kernel(bridge.context, _KERNEL, "add_one")
        self._word = cl.Buffer(bridge.context, cl.mem_flags.READ_WRITE, _WORD_BYTES)
        self._draw_unshared = stage.drawing()
        self._random = np.random.default_rng(0)

    def all(self) -> Iterator[tuple[str, Callable[[str], Row]]]:
        for label, (width, height) in _SIZES.items():
            yield f"{label} RGBA8 texture", partial(self._texture, width=width, height=height)
        yield f"{_BATCH} textures of 256², one acquire", self._batch
        yield "1 MiB buffer", partial(self._buffer, nbytes=_MIB, own=False)
        yield "64 MiB buffer", partial(self._buffer, nbytes=64 * _MIB, own=False)
        yield "bridge.buffer of 256 MiB", partial(self._buffer, nbytes=256 * _MIB, own=True)

    def _add_one(self, buffer: Any, nbytes: int) -> None:
        self._kernel.set_arg(0, buffer)
        cl.enqueue_nd_range_kernel(self._queue, self._kernel, (nbytes // _WORD_BYTES,), None)

    def _floor(self) -> None:
        """An empty turn from GL to a kernel and back, with nothing shared."""
        self._draw_unshared()
        self._stage.finish()
        self._add_one(self._word, _WORD_BYTES)
        self._queue.finish()

    def _frame(self, resources: list[gb.Shared], nbytes: int, draw: Frame) -> Frame:
        def frame() -> None:
            with self._bridge.acquire(*resources) as views:
                for view in views:
                    self._add_one(view.base_data, nbytes)
            draw()

        return frame

    def _blocking(self, frame: Frame) -> Frame:
        return lambda: (frame(), self._stage.finish())

    def _through_numpy(self, host: NDArray[Any], read: Frame, write: Frame, nbytes: int, draw: Frame) -> Frame:
        device = cl.Buffer(self._bridge.context, cl.mem_flags.READ_WRITE, host.nbytes)

        def frame() -> None:
            read()
            cl.enqueue_copy(self._queue, device, host)
            self._add_one(device, nbytes)
            cl.enqueue_copy(self._queue, host, device)
            write()
            draw()

        return self._blocking(frame)

    def _row(self, work: str, shared: gb.Shared, frame: Frame, baseline: str, other: Frame) -> Row:
        times = medians({"own": self._blocking(frame), "floor": self._floor, "other": other}, self._seconds)
        return Row(work, shared.route.name, times["own"], times["floor"], baseline, times["other"])

    @staticmethod
    def _verify(work: str, frame: Frame, host: NDArray[Any], read: Frame, nbytes: int) -> None:
        """A fast wrong answer is no result."""
        read()
        expected = host.reshape(-1).view(np.uint32).copy()
        expected[: nbytes // 4] += 1
        frame()
        read()
        if not np.array_equal(host.reshape(-1).view(np.uint32), expected):
            raise gb.DriverError(f"The {work} came back with wrong bytes. Report this, with `gfxbridge doctor`'s text.")

    def _shared_texture(self, cleanup: ExitStack, pixels: NDArray[Any]) -> tuple[int, gb.Shared]:
        name = self._stage.texture(pixels.shape[1], pixels.shape[0])
        cleanup.callback(self._stage.delete_texture, name)
        self._stage.write_texture(name, pixels)
        return name, cleanup.enter_context(self._bridge.share(gb.gl.Texture(name)))

    def _texture(self, work: str, width: int, height: int) -> Row:
        stage, pixels = self._stage, self._random.integers(0, 256, (height, width, 4), np.uint8)
        with ExitStack() as cleanup:
            name, shared = self._shared_texture(cleanup, pixels)
            read, write = lambda: stage.read_texture(name, pixels), lambda: stage.write_texture(name, pixels)
            draw = stage.drawing(texture=name)
            frame = self._frame([shared], pixels.nbytes, draw)
            self._verify(work, frame, pixels, read, pixels.nbytes)
            other = self._through_numpy(pixels, read, write, pixels.nbytes, draw)
            row = self._row(work, shared, frame, "NumPy", other)
            row.pipelined_cpu_us, row.pipelined_us = pipelined(frame, stage.finish, self._seconds)
            return row

    def _batch(self, work: str) -> Row:
        pixels = self._random.integers(0, 256, (256, 256, 4), np.uint8)
        with ExitStack() as cleanup:
            names, resources = zip(*(self._shared_texture(cleanup, pixels) for _ in range(_BATCH)), strict=True)
            draw = self._stage.drawing(texture=names[0])
            frame = self._frame(list(resources), pixels.nbytes, draw)
            self._verify(work, frame, pixels, lambda: self._stage.read_texture(names[-1], pixels), pixels.nbytes)
            one = self._blocking(self._frame([resources[0]], pixels.nbytes, draw))
            return self._row(work, resources[0], frame, "one texture", one)

    def _buffer(self, work: str, nbytes: int, *, own: bool) -> Row:
        """The kernel touches one word, so that this times the hand-off."""
        stage, data = self._stage, self._random.integers(0, 256, nbytes, np.uint8)
        with ExitStack() as cleanup:

            def new_buffer() -> int:
                made = stage.buffer(data)
                cleanup.callback(stage.delete_buffer, made)
                return made

            # Each has its own, and ours is read last: a driver may move a buffer that is read back to host memory.
            plain = new_buffer()
            shared = self._bridge.buffer(nbytes, "u1") if own else self._bridge.share(gb.gl.Buffer(new_buffer()))
            name = cleanup.enter_context(shared).name or 0
            frame = self._frame([shared], _WORD_BYTES, stage.drawing(buffer=name))
            read, write = lambda: stage.read_buffer(plain, data), lambda: stage.write_buffer(plain, data)
            other = self._through_numpy(data, read, write, _WORD_BYTES, stage.drawing(buffer=plain))
            row = self._row(work, shared, frame, "NumPy", other)
            self._verify(work, frame, data, lambda: stage.read_buffer(name, data), _WORD_BYTES)
            return row
