"""A run of dispatches, as steps of a list. Building one asks GL nothing, so it can be done each frame."""

from collections.abc import Callable, Sequence

from gfxbridge._core.packed import Packing
from gfxbridge._core.records import Box
from gfxbridge._ffi import U32
from gfxbridge._ffi.call_list import Cell, Step, run_steps
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.copy import glsl
from gfxbridge._graphics.gl.copy.shaders import Shaders
from gfxbridge._graphics.gl.copy.texture_access import TextureAccess
from gfxbridge._graphics.gl.objects.storage import cut
from gfxbridge._graphics.gl.state.settings import IMAGE_UNIT, Setting

# No driver asks more than 256 of a binding's offset, and every texel size divides this.
_ALIGNMENT = 768
_TILE_WIDTH, _TILE_ROWS = glsl.TILE[0], 2 * glsl.TILE[1]
_MOST_GROUPS = 65535
# NVIDIA's driver is slow to bind images. With flushes, the GPU works on a long list while the rest is being bound.
_DISPATCHES_IN_A_FLUSH = 4


class Dispatches:
    """`steps` borrow the settings in `borrowed`, and may run only if there is no obstacle. A barrier must follow them.

    `buffer_bytes` is the size of the largest buffer that a box is moved to or from.
    """

    def __init__(self, shaders: Shaders, buffer_bytes: int) -> None:
        self._buffer_bytes = buffer_bytes
        self._shaders, self._prepare, self._settings = shaders, shaders.driver.gl.prepare, shaders.driver.scope.settings
        self.steps: list[Step] = []
        self.borrowed: set[Setting] = set()
        self._program = 0
        self._whole_buffer = 0  # the one that is bound at 0, if all of it is
        self._corners: list[int] = []

    @property
    def _most_bytes(self) -> int:
        """Of one dispatch, leaving room to align its binding."""
        return self._shaders.largest_buffer - _ALIGNMENT - 4

    @property
    def binds_whole(self) -> bool:
        """Bound whole, a buffer of 4 GiB reads as zeros on NVIDIA's driver, even at its start."""
        return self._buffer_bytes <= self._most_bytes

    def add_box(self, access: TextureAccess, box: Box, buffer: int, offset: int) -> None:
        """To or from the bytes of `buffer` from `offset` on."""
        self._bind(access)
        for piece, skipped in cut(box, access.texel_bytes, self._most_bytes):
            self.steps.append(self._prepare("glUniform4uiv", glsl.CORNERS, 1, (U32 * 4)(*piece[:3])))
            self._dispatch(access, piece, buffer, offset + skipped)
        self.steps += access.after
        self._corners = []

    def add_movable_box(self, access: TextureAccess, box: Box, buffer: int) -> Callable[[Box, bool], None]:
        """`add_box` at the start of a buffer, if `binds_whole`. The result aims the same steps at any other box."""
        corner, size, across, down, depth = (U32 * 4)(), (U32 * 4)(), Cell(), Cell(), Cell()
        self._bind(access)
        self.steps.append(self._prepare("glUniform4uiv", glsl.CORNERS, 1, corner))
        self._bind_whole(buffer)
        self.steps.append(self._prepare("glUniform4uiv", glsl.SIZE, 1, size))
        self.steps += self._prepare("glDispatchCompute", across, down, depth), *access.after
        self._corners = []

        def aim(box: Box, is_resized: bool) -> None:
            corner[0], corner[1], corner[2], width, height, slices = box
            if is_resized:
                size[0], size[1], depth.value = width, height, slices
                across.value, down.value = _groups(access, width, height)

        aim(box, True)
        return aim

    def add_boxes(self, places: Sequence[tuple[TextureAccess, Box]], buffer: int, offset: int) -> None:
        """Rectangles of one size, whose accesses have one program, to or from consecutive bytes."""
        first, box = places[0]
        nbytes = box.width * box.height * first.texel_bytes
        together = max(1, min(first.shader.units, self._most_bytes // nbytes))
        binds_images = first.shader.via == glsl.Via.RAW_IMAGE and together > 1
        for start in range(0, len(places), together):
            if binds_images and start and not start % (together * _DISPATCHES_IN_A_FLUSH):
                self.steps.append(self._prepare("glFlush"))
            accesses, boxes = zip(*places[start : start + together], strict=True)
            if len(boxes) == 1:
                self.add_box(*places[start], buffer, offset + start * nbytes)
                continue
            self._bind(*accesses)
            corners = [number for each in boxes for number in (*each[:3], 0)]
            if corners != self._corners[: len(corners)]:
                self._corners, array = corners, (U32 * len(corners))(*corners)
                self.steps.append(self._prepare("glUniform4uiv", glsl.CORNERS, len(boxes), array))
            self._dispatch(first, box._replace(depth=len(boxes)), buffer, offset + start * nbytes)

    def _borrow(self, setting: Setting, *then: Step) -> None:
        if setting not in self.borrowed:
            self.borrowed.add(setting)
            self.steps += setting.borrow, *then

    def _use(self, program: int) -> None:
        if program != self._program:
            self._program, self._corners = program, []
            self._borrow(self._settings.program())
            self.steps.append(self._prepare("glUseProgram", program))

    def _bind(self, *accesses: TextureAccess) -> None:
        prepare, settings, first = self._prepare, self._settings, accesses[0]
        shader = first.shader
        self._use(first.program)
        if shader.via == glsl.Via.RAW_IMAGE:
            self._borrow(settings.image_units(IMAGE_UNIT if shader.units == 1 else 0))
            units = enumerate(accesses, shader.first_unit) if shader.units > 1 else ()
            self.steps += (prepare("glBindImageTexture", unit, *access.image) for unit, access in units)
        elif shader.units == 1:
            self._borrow(settings.texture(first.storage.texture.bind_target))
            self._borrow(settings.sampler(), prepare("glBindSampler", 0, self._shaders.sampler))
        else:
            samplers = (U32 * shader.units)(*[self._shaders.sampler] * shader.units)
            self._borrow(settings.texture_units(shader.units), prepare("glBindSamplers", 0, shader.units, samplers))
            names = (U32 * len(accesses))(*(access.storage.name for access in accesses))
            self.steps.append(prepare("glBindTextures", 0, len(names), names))
        self.steps += first.before

    def _dispatch(self, access: TextureAccess, box: Box, buffer: int, offset: int) -> None:
        width, height, depth = box[3:]
        nbytes = width * height * depth * access.texel_bytes
        if self.binds_whole:
            self._bind_whole(buffer)
        else:
            offset = self._bind_range(0, buffer, offset, nbytes)
        self.steps += (
            self._prepare("glUniform4ui", glsl.SIZE, width, height, offset, 0),
            self._prepare("glDispatchCompute", *_groups(access, width, height), depth),
        )

    def _bind_whole(self, buffer: int) -> None:
        if buffer != self._whole_buffer:
            self._whole_buffer = buffer
            self.steps.append(self._prepare("glBindBufferBase", GL.SHADER_STORAGE_BUFFER, 0, buffer))

    def _bind_range(self, index: int, buffer: int, offset: int, nbytes: int) -> int:
        """Returns where `offset` is in the binding."""
        self._whole_buffer, lead = 0, offset % _ALIGNMENT
        window = offset - lead, -(-(lead + nbytes) // 4) * 4
        self.steps.append(self._prepare("glBindBufferRange", GL.SHADER_STORAGE_BUFFER, index, buffer, *window))
        return lead

    def add_bytes(
        self, program: int, element: int, source: tuple[int, int], target: tuple[int, int], nbytes: int
    ) -> None:
        """Between two buffers, each with its offset. All are multiples of the `element` that `program` moves."""
        step = self._most_bytes // 16 * 16
        self._borrow(self._settings.storage_buffer(1))
        self._use(program)
        for start in range(0, nbytes, step):
            length = min(step, nbytes - start)
            leads = [self._bind_range(n, name, at + start, length) for n, (name, at) in enumerate((source, target))]
            self.steps += (
                self._prepare(
                    "glUniform4ui", glsl.SIZE, length // element, leads[0] // element, leads[1] // element, 0
                ),
                self._prepare("glDispatchCompute", *_line_groups(length // element), 1),
            )

    def add_packed(self, packing: Packing, words: int, channels: tuple[int, int], count: int, *, outward: bool) -> None:
        """Between `count` texels in the buffer `words`, and their channels in another, from an offset on."""
        size, (buffer, offset) = packing.word.itemsize, channels
        texel = 4 * len(packing.fields)
        step = self._most_bytes // texel // _ALIGNMENT * _ALIGNMENT
        self._borrow(self._settings.storage_buffer(1))
        self._use(self._shaders.program(glsl.packed_texels(packing, outward=outward)))
        for start in range(0, count, step):
            length = min(step, count - start)
            lead = self._bind_range(0, buffer, offset + start * texel, length * texel)
            self._bind_range(1, words, start * size, length * size)
            self.steps += (
                self._prepare("glUniform4ui", glsl.SIZE, length, lead // 4, 0, 0),
                self._prepare("glDispatchCompute", *_line_groups(-(-length * size // 4)), 1),
            )

    def run(self) -> None:
        """Inside a scope, whose end gives the settings back."""
        run_steps([*self.steps, self._shaders.driver.barrier])


def _groups(access: TextureAccess, width: int, height: int) -> tuple[int, int]:
    """How many work groups one slice takes, across and down."""
    if access.run:
        return _line_groups(width * height // access.run + 2)
    return -(-width // _TILE_WIDTH), -(-height // _TILE_ROWS)


def _line_groups(invocations: int) -> tuple[int, int]:
    groups = -(-invocations // glsl.LINE)
    rows = -(-groups // _MOST_GROUPS)
    return -(-groups // rows), rows
