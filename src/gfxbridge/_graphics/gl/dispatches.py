"""A run of dispatches, as calls with their arguments. Building one asks GL nothing, so it can be done each frame."""

import ctypes
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

from gfxbridge._core.packed import Packing
from gfxbridge._core.records import Box
from gfxbridge._ffi import U32, Call
from gfxbridge._ffi.call_list import CallList
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl import glsl
from gfxbridge._graphics.gl.access import Access
from gfxbridge._graphics.gl.boxes import cut
from gfxbridge._graphics.gl.shaders import Shaders

# No driver asks more than 256 of a binding's offset, and every texel size divides this.
_ALIGNMENT = 768
_TILE_WIDTH, _TILE_ROWS = glsl.TILE[0], 2 * glsl.TILE[1]
_MOST_GROUPS = 65535
# NVIDIA's driver is slow to bind images. With flushes, the GPU works on a long list while the rest is being bound.
_DISPATCHES_IN_A_FLUSH = 4

# The x, y and z at which a dispatch starts. The calls read it each time that they run.
Corner: TypeAlias = "ctypes.Array[ctypes.c_uint32]"


def is_prepared(call: Call) -> bool:
    return isinstance(call, partial) and hasattr(call.func, "restype")


class Dispatches:
    """`calls` need the scope's program, and what `borrows` borrow. A barrier must follow them.

    `buffer_bytes` is the size of the largest buffer that a box is moved to or from.
    """

    def __init__(self, shaders: Shaders, buffer_bytes: int) -> None:
        self._buffer_bytes = buffer_bytes
        self._shaders, self._gl, self._scope = shaders, shaders.driver.gl, shaders.driver.scope
        self.calls: list[Call] = []
        self.borrows: set[tuple[Callable[..., None], *tuple[int, ...]]] = set()
        self._program = 0
        self._whole_buffer = 0  # the one that is bound at 0, if all of it is
        self._corners: list[int] = []

    @property
    def _most_bytes(self) -> int:
        """Of one dispatch, leaving room to align its binding."""
        return self._shaders.largest_buffer - _ALIGNMENT - 4

    def add_box(self, access: Access, box: Box, buffer: int, offset: int) -> list[Corner]:
        """To or from the bytes of `buffer` from `offset` on. Returns the corner of each piece that it is cut into."""
        self._bind(access)
        corners = []
        for piece, skipped in cut(box, access.texel_bytes, self._most_bytes):
            corners.append(corner := (U32 * 4)(*piece[:3]))
            self.calls.append(partial(self._gl.glUniform4uiv, glsl.CORNERS, 1, corner))
            self._dispatch(access, piece, buffer, offset + skipped)
        self.calls += access.after
        self._corners = []
        return corners

    def add_boxes(self, places: Sequence[tuple[Access, Box]], buffer: int, offset: int) -> None:
        """Rectangles of one size, whose accesses have one program, to or from consecutive bytes."""
        first, box = places[0]
        nbytes = box.width * box.height * first.texel_bytes
        together = max(1, min(first.kernel.units, self._most_bytes // nbytes))
        binds_images = first.kernel.via == glsl.Via.RAW_IMAGE and together > 1
        for start in range(0, len(places), together):
            if binds_images and start and not start % (together * _DISPATCHES_IN_A_FLUSH):
                self.calls.append(partial(self._gl.glFlush))
            accesses, boxes = zip(*places[start : start + together], strict=True)
            if len(boxes) == 1:
                self.add_box(*places[start], buffer, offset + start * nbytes)
                continue
            self._bind(*accesses)
            corners = [number for each in boxes for number in (*each[:3], 0)]
            if corners != self._corners[: len(corners)]:
                self._corners, array = corners, (U32 * len(corners))(*corners)
                self.calls.append(partial(self._gl.glUniform4uiv, glsl.CORNERS, len(boxes), array))
            self._dispatch(first, box._replace(depth=len(boxes)), buffer, offset + start * nbytes)

    def _use(self, program: int) -> None:
        if program != self._program:
            self._program, self._corners = program, []
            self.calls.append(partial(self._gl.glUseProgram, program))

    def _bind(self, *accesses: Access) -> None:
        gl, scope, first = self._gl, self._scope, accesses[0]
        kernel = first.kernel
        self._use(first.program)
        self.calls += first.before
        if kernel.units == 1:
            if kernel.via == glsl.Via.SAMPLER:
                self.borrows.add((scope.borrow_texture_unit, first.storage.texture.bind_target, self._shaders.sampler))
        elif kernel.via == glsl.Via.RAW_IMAGE:
            self.borrows.add((scope.borrow_image_units,))
            units = enumerate(accesses, kernel.first_unit)
            self.calls += (partial(gl.glBindImageTexture, unit, *access.image) for unit, access in units)
        else:
            self.borrows.add((scope.borrow_texture_units, kernel.units, self._shaders.sampler))
            names = (U32 * len(accesses))(*(access.storage.name for access in accesses))
            self.calls.append(partial(gl.glBindTextures, 0, len(names), names))

    def _dispatch(self, access: Access, box: Box, buffer: int, offset: int) -> None:
        gl, (_, _, _, width, height, depth) = self._gl, box
        nbytes = width * height * depth * access.texel_bytes
        # Bound whole, a buffer of 4 GiB reads as zeros on NVIDIA's driver, even at its start.
        if self._buffer_bytes > self._most_bytes:
            offset = self._bind_range(0, buffer, offset, nbytes)
        elif buffer != self._whole_buffer:
            self._whole_buffer = buffer
            self.calls.append(partial(gl.glBindBufferBase, GL.SHADER_STORAGE_BUFFER, 0, buffer))
        if access.run:
            across, down = _line_groups(width * height // access.run + 2)
        else:
            across, down = -(-width // _TILE_WIDTH), -(-height // _TILE_ROWS)
        self.calls += (
            partial(gl.glUniform4ui, glsl.SIZE, width, height, offset, 0),
            partial(gl.glDispatchCompute, across, down, depth),
        )

    def _bind_range(self, index: int, buffer: int, offset: int, nbytes: int) -> int:
        """Returns where `offset` is in the binding."""
        self._whole_buffer, lead = 0, offset % _ALIGNMENT
        window = offset - lead, -(-(lead + nbytes) // 4) * 4
        self.calls.append(partial(self._gl.glBindBufferRange, GL.SHADER_STORAGE_BUFFER, index, buffer, *window))
        return lead

    def add_bytes(
        self, program: int, element: int, source: tuple[int, int], target: tuple[int, int], nbytes: int
    ) -> None:
        """Between two buffers, each with its offset. All are multiples of the `element` that `program` moves."""
        gl, step = self._gl, self._most_bytes // 16 * 16
        self.borrows.add((self._scope.borrow_second_storage_buffer,))
        self._use(program)
        for start in range(0, nbytes, step):
            length = min(step, nbytes - start)
            leads = [self._bind_range(n, name, at + start, length) for n, (name, at) in enumerate((source, target))]
            self.calls += (
                partial(gl.glUniform4ui, glsl.SIZE, length // element, leads[0] // element, leads[1] // element, 0),
                partial(gl.glDispatchCompute, *_line_groups(length // element), 1),
            )

    def add_packed(self, packing: Packing, words: int, channels: tuple[int, int], count: int, *, outward: bool) -> None:
        """Between `count` texels in the buffer `words`, and their channels in another, from an offset on."""
        gl, size, (buffer, offset) = self._gl, packing.word.itemsize, channels
        texel = 4 * len(packing.fields)
        step = self._most_bytes // texel // _ALIGNMENT * _ALIGNMENT
        self.borrows.add((self._scope.borrow_second_storage_buffer,))
        self._use(self._shaders.program(glsl.packed_texels(packing, outward=outward)))
        for start in range(0, count, step):
            length = min(step, count - start)
            lead = self._bind_range(0, buffer, offset + start * texel, length * texel)
            self._bind_range(1, words, start * size, length * size)
            self.calls += (
                partial(gl.glUniform4ui, glsl.SIZE, length, lead // 4, 0, 0),
                partial(gl.glDispatchCompute, *_line_groups(-(-length * size // 4)), 1),
            )

    def run(self, calls: Sequence[Call] | None = None) -> bool:
        """Inside a scope. False, with nothing done, if the host's program cannot be put aside."""
        if not self._scope.borrow_program():
            return False
        for borrow, *arguments in self.borrows:
            borrow(*arguments)
        for call in calls or self.calls:
            call()
        self._shaders.driver.barrier()
        return True

    def joined(self) -> Iterator[Call]:
        """`calls`, with each run of prepared ones as one. That takes longer than making them once."""
        for prepared, run in itertools.groupby(self.calls, is_prepared):
            calls = list(run)
            yield from [CallList(calls).run] if prepared else calls


def _line_groups(invocations: int) -> tuple[int, int]:
    groups = -(-invocations // glsl.LINE)
    rows = -(-groups // _MOST_GROUPS)
    return -(-groups // rows), rows
