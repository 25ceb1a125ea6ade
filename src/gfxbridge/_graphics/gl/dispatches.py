"""A run of dispatches, as calls with their arguments. Building one asks GL nothing, so it can be done each frame."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from gfxbridge._core.records import Box
from gfxbridge._ffi import U32, Call
from gfxbridge._ffi.call_list import CallList
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl import glsl
from gfxbridge._graphics.gl.access import Access
from gfxbridge._graphics.gl.boxes import cut
from gfxbridge._graphics.gl.shaders import Shaders

ALIGNMENT = 256  # No driver asks more of a binding's offset.
_MOST_GROUPS = 65535


def is_prepared(call: Call) -> bool:
    return isinstance(call, partial) and hasattr(call.func, "restype")


class Dispatches:
    """`calls` need the scope's program, and what `borrows` borrow. A barrier must follow them."""

    def __init__(self, shaders: Shaders) -> None:
        self._shaders, self._gl, self._scope = shaders, shaders.driver.gl, shaders.driver.scope
        self.calls: list[Call] = []
        self.borrows: set[tuple[Callable[..., None], *tuple[int, ...]]] = set()
        self._program = 0
        self._whole_buffer = 0  # the one that is bound at 0, if all of it is
        self._corners: list[int] = []

    def add_boxes(self, places: Sequence[tuple[Access, Box]], buffer: int, offset: int) -> None:
        """Boxes of one size, whose accesses have one program, to or from consecutive bytes."""
        first, box = places[0]
        kernel, limit = first.kernel, self._shaders.largest_buffer - 2 * ALIGNMENT
        texel = kernel.pixels.texel_bytes
        nbytes = box.width * box.height * box.depth * texel
        together = max(1, min(kernel.units, limit // nbytes))
        self._use(first.program)
        for start in range(0, len(places), together):
            group = places[start : start + together]
            self._bind(group)
            extent = Box(0, 0, 0, box.width, box.height, box.depth * len(group))
            for piece, skipped in cut(extent, texel, limit):
                self._set_corners([n for _, at in group for n in (at.x, at.y + piece.y, at.z + piece.z, 0)])
                self._dispatch(kernel, piece, buffer, offset + start * nbytes + skipped)
            self.calls += group[0][0].after

    def _use(self, program: int) -> None:
        if program != self._program:
            self._program, self._corners = program, []
            self.calls.append(partial(self._gl.glUseProgram, program))

    def _bind(self, group: Sequence[tuple[Access, Box]]) -> None:
        gl, scope, first = self._gl, self._scope, group[0][0]
        kernel = first.kernel
        if first.image:
            if kernel.units > 1:
                self.borrows.add((scope.borrow_image_units,))
            for unit, (access, _) in enumerate(group, kernel.first_unit):
                self.calls.append(partial(gl.glBindImageTexture, unit, *access.image))
        elif kernel.units > 1:
            self.borrows.add((scope.borrow_texture_units, kernel.units, self._shaders.sampler))
            names = (U32 * len(group))(*(access.storage.name for access, _ in group))
            self.calls.append(partial(gl.glBindTextures, 0, len(group), names))
        else:
            target = first.storage.texture.bind_target
            self.borrows.add((scope.borrow_texture_unit, target, self._shaders.sampler))
            self.calls += (partial(gl.glBindTexture, target, first.storage.name), *first.before)

    def _set_corners(self, corners: list[int]) -> None:
        if corners == self._corners[: len(corners)]:
            return
        self._corners = corners
        if len(corners) == 4:
            self.calls.append(partial(self._gl.glUniform4ui, glsl.CORNERS, *corners))
        else:
            array = (U32 * len(corners))(*corners)
            self.calls.append(partial(self._gl.glUniform4uiv, glsl.CORNERS, len(corners) // 4, array))

    def _dispatch(self, kernel: glsl.Kernel, box: Box, buffer: int, offset: int) -> None:
        gl, (width, height, depth) = self._gl, box[3:]
        slice_bytes = width * height * kernel.pixels.texel_bytes
        if offset + slice_bytes * depth + 3 > self._shaders.largest_buffer:
            offset = self._bind_range(0, buffer, offset, slice_bytes * depth)
        elif buffer != self._whole_buffer:
            self._whole_buffer = buffer
            self.calls.append(partial(gl.glBindBufferBase, GL.SHADER_STORAGE_BUFFER, 0, buffer))
        if kernel.goes_by_word:
            groups = _line_groups(slice_bytes // 4 + 2)
        else:
            groups = -(-width // glsl.TILE[0]), -(-height // (2 * glsl.TILE[1]))
        self.calls += (
            partial(gl.glUniform4ui, glsl.SIZE, width, height, offset, 0),
            partial(gl.glDispatchCompute, *groups, depth),
        )

    def _bind_range(self, index: int, buffer: int, offset: int, nbytes: int) -> int:
        """Returns where `offset` is in the binding."""
        self._whole_buffer, lead = 0, offset % ALIGNMENT
        window = offset - lead, -(-(lead + nbytes) // 4) * 4
        self.calls.append(partial(self._gl.glBindBufferRange, GL.SHADER_STORAGE_BUFFER, index, buffer, *window))
        return lead

    def add_bytes(
        self, program: int, element: int, source: tuple[int, int], target: tuple[int, int], nbytes: int
    ) -> None:
        """Between two buffers, each with its offset. All are multiples of the `element` that `program` moves."""
        gl, step = self._gl, (self._shaders.largest_buffer // ALIGNMENT - 1) * ALIGNMENT
        self.borrows.add((self._scope.borrow_second_storage_buffer,))
        self._use(program)
        for start in range(0, nbytes, step):
            length = min(step, nbytes - start)
            leads = [self._bind_range(n, name, at + start, length) for n, (name, at) in enumerate((source, target))]
            self.calls += (
                partial(gl.glUniform4ui, glsl.SIZE, length // element, leads[0] // element, leads[1] // element, 0),
                partial(gl.glDispatchCompute, *_line_groups(length // element), 1),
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
