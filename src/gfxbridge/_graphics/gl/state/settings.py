"""The table of the host program's GL state that a copy displaces, or that would change its result.

Each row is a `Setting`. Its steps keep the host's values in cells, so the same steps serve whatever state the host
leaves, from Python or inside a replayed list.
"""

import ctypes
from collections.abc import Callable, Hashable, Iterable
from functools import wraps
from typing import Any

from gfxbridge._ffi import F32, I32, U32, Functions
from gfxbridge._ffi.call_list import CallList, Cell, Expect, Step, assign, expect_equal, unless, when
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.features import Features, get_integer

# The last unit that every driver has, which programs seldom use.
IMAGE_UNIT = 7

_MOST_SETTINGS = 64
_BUFFER_BINDINGS = {
    GL.COPY_READ_BUFFER: GL.COPY_READ_BUFFER,
    GL.COPY_WRITE_BUFFER: GL.COPY_WRITE_BUFFER,
    GL.PIXEL_PACK_BUFFER: GL.PIXEL_PACK_BUFFER_BINDING,
    GL.PIXEL_UNPACK_BUFFER: GL.PIXEL_UNPACK_BUFFER_BINDING,
}
_TEXTURE_BINDINGS = {
    GL.TEXTURE_1D: GL.TEXTURE_BINDING_1D,
    GL.TEXTURE_1D_ARRAY: GL.TEXTURE_BINDING_1D_ARRAY,
    GL.TEXTURE_2D: GL.TEXTURE_BINDING_2D,
    GL.TEXTURE_2D_ARRAY: GL.TEXTURE_BINDING_2D_ARRAY,
    GL.TEXTURE_2D_MULTISAMPLE: GL.TEXTURE_BINDING_2D_MULTISAMPLE,
    GL.TEXTURE_2D_MULTISAMPLE_ARRAY: GL.TEXTURE_BINDING_2D_MULTISAMPLE_ARRAY,
    GL.TEXTURE_3D: GL.TEXTURE_BINDING_3D,
    GL.TEXTURE_BUFFER: GL.TEXTURE_BINDING_BUFFER,
    GL.TEXTURE_CUBE_MAP: GL.TEXTURE_BINDING_CUBE_MAP,
    GL.TEXTURE_RECTANGLE: GL.TEXTURE_BINDING_RECTANGLE,
}
FRAMEBUFFER_BINDINGS = {
    GL.READ_FRAMEBUFFER: GL.READ_FRAMEBUFFER_BINDING,
    GL.DRAW_FRAMEBUFFER: GL.DRAW_FRAMEBUFFER_BINDING,
}
_IMAGE_BINDING = (
    GL.IMAGE_BINDING_NAME,
    GL.IMAGE_BINDING_LEVEL,
    GL.IMAGE_BINDING_LAYERED,
    GL.IMAGE_BINDING_LAYER,
    GL.IMAGE_BINDING_ACCESS,
    GL.IMAGE_BINDING_FORMAT,
)
# What compatibility contexts can do to the pixels of a transfer, with the values at which they do nothing.
_PIXEL_FACTORS = {
    **dict.fromkeys((GL.RED_SCALE, GL.GREEN_SCALE, GL.BLUE_SCALE, GL.ALPHA_SCALE, GL.DEPTH_SCALE), 1.0),
    **dict.fromkeys((GL.RED_BIAS, GL.GREEN_BIAS, GL.BLUE_BIAS, GL.ALPHA_BIAS, GL.DEPTH_BIAS), 0.0),
    **dict.fromkeys((GL.MAP_COLOR, GL.MAP_STENCIL, GL.INDEX_SHIFT, GL.INDEX_OFFSET), 0.0),
}
# GL_ARB_imaging adds these. Its factors after a convolution apply only if that is enabled.
_IMAGING_FACTORS = {
    **dict.fromkeys(range(GL.POST_COLOR_MATRIX_RED_SCALE, GL.POST_COLOR_MATRIX_ALPHA_SCALE + 1), 1.0),
    **dict.fromkeys(range(GL.POST_COLOR_MATRIX_RED_BIAS, GL.POST_COLOR_MATRIX_ALPHA_BIAS + 1), 0.0),
}
_IMAGING_SWITCHES = (
    *(GL.COLOR_TABLE, GL.POST_CONVOLUTION_COLOR_TABLE, GL.POST_COLOR_MATRIX_COLOR_TABLE),
    *(GL.CONVOLUTION_1D, GL.CONVOLUTION_2D, GL.SEPARABLE_2D, GL.HISTOGRAM, GL.MINMAX),
)
_IDENTITY = [float(row == column) for row in range(4) for column in range(4)]


class Setting:
    """`borrow` saves some state and makes it harmless, and `give_back` restores it. Each does nothing a second time."""

    borrow: Expect
    give_back: Expect
    is_borrowed: Cell
    rank: int  # above those of the settings that it `needs`, which are borrowed before it and given back after it

    def __init__(self, gl: Functions) -> None:
        self._gl = gl
        self.needs: list[Setting] = []
        self.questions: list[Step] = []
        self.on_borrow: list[Step] = []
        self.on_return: list[Step] = []

    def ask(self, parameter: int, *index: int, function: str = "") -> Cell:
        """Where the host's value of a parameter is kept."""
        function = function or ("glGetIntegeri_v" if index else "glGetIntegerv")
        self.questions.append(self._gl.prepare(function, parameter, *index, ctypes.byref(cell := Cell())))
        return cell

    def restore_by(self, function: str, *arguments: Any) -> None:
        self.on_return.append(self._gl.prepare(function, *arguments))

    def hold(self, function: str, parameter: int, value: int) -> None:
        """While the setting is borrowed, `parameter` has `value`."""
        theirs = self.ask(parameter)
        self.on_borrow.append(when(theirs, [self._gl.prepare(function, parameter, value)], differs_from=value))
        self.on_return.append(when(theirs, [self._gl.prepare(function, parameter, theirs)], differs_from=value))

    def seal(self, rank: int, is_borrowed: Cell) -> None:
        self.rank, self.is_borrowed = rank, is_borrowed
        # The flag is set before anything changes, and cleared only once all is back, so an interrupt loses nothing.
        saving = when(is_borrowed, [*self.questions, assign(is_borrowed, Cell(1)), *self.on_borrow], differs_from=1)
        # The needs are borrowed each time, since another setting that shares them may have given them back.
        needs: list[Step] = [each.borrow for each in self.needs]
        self.borrow = Expect(CallList([*needs, saving]).run) if needs else saving
        restoring = needs + self.on_return if self.on_return else []
        self.give_back = when(is_borrowed, [*restoring, assign(is_borrowed, Cell(0))])


def giving_back(settings: Iterable[Setting]) -> list[Step]:
    """The steps that restore `settings`, and those that they need."""
    every = list(settings)
    for setting in every:
        every += setting.needs
    return [setting.give_back for setting in sorted(set(every), key=lambda setting: -setting.rank)]


def _row(describe: Callable[..., None]) -> Callable[..., Setting]:
    """Turns a method that fills in a setting into one that returns it, and makes it only once."""

    @wraps(describe)
    def find(table: "Settings", *arguments: Hashable) -> Setting:
        return table.row(describe, *arguments)

    return find


class Settings:
    """One context's table. A row is made when it is first needed, since a driver may lack its functions."""

    def __init__(self, gl: Functions, features: Features) -> None:
        self._gl, self._features = gl, features
        self._rows: dict[Hashable, Setting] = {}
        self.flags = bytearray(8 * _MOST_SETTINGS)  # each row's `is_borrowed`

    def row(self, describe: Callable[..., None], *arguments: Hashable) -> Setting:
        """The setting that `describe(table, setting, *arguments)` fills in."""
        setting = self._rows.get((describe, arguments))
        if setting is None:
            describe(self, setting := Setting(self._gl), *arguments)
            rank = len(self._rows)
            setting.seal(rank, Cell.from_buffer(self.flags, 8 * rank))
            self._rows[describe, arguments] = setting
        return setting

    def give_all_back(self) -> None:
        for setting in reversed(self._rows.values()):
            if setting.is_borrowed:
                setting.give_back.call()

    # Bindings

    @_row
    def buffer(self, setting: Setting, target: int) -> None:
        setting.restore_by("glBindBuffer", target, setting.ask(_BUFFER_BINDINGS[target]))

    @_row
    def renderbuffer(self, setting: Setting) -> None:
        setting.restore_by("glBindRenderbuffer", GL.RENDERBUFFER, setting.ask(GL.RENDERBUFFER_BINDING))

    @_row
    def framebuffer(self, setting: Setting, target: int) -> None:
        setting.restore_by("glBindFramebuffer", target, setting.ask(FRAMEBUFFER_BINDINGS[target]))

    @_row
    def _active_unit(self, setting: Setting) -> None:
        setting.restore_by("glActiveTexture", setting.ask(GL.ACTIVE_TEXTURE))
        setting.on_borrow.append(self._gl.prepare("glActiveTexture", GL.TEXTURE0))

    @_row
    def texture(self, setting: Setting, target: int) -> None:
        """The texture at `target` of unit 0, which is active while this is borrowed."""
        setting.needs.append(self._active_unit())
        setting.restore_by("glActiveTexture", GL.TEXTURE0)  # `texture_units` may have left another active.
        setting.restore_by("glBindTexture", target, setting.ask(_TEXTURE_BINDINGS[target]))

    @_row
    def sampler(self, setting: Setting) -> None:
        """The sampler of unit 0."""
        setting.needs.append(self._active_unit())
        setting.restore_by("glBindSampler", 0, setting.ask(GL.SAMPLER_BINDING))

    @_row
    def texture_units(self, setting: Setting, count: int) -> None:
        """The 2D texture and the sampler of the first `count` units."""
        setting.needs += self.texture(GL.TEXTURE_2D), self.sampler()
        prepare, samplers = self._gl.prepare, (U32 * (count - 1))()
        for unit in range(count - 1, 0, -1):
            setting.questions += (
                prepare("glActiveTexture", GL.TEXTURE0 + unit),
                prepare("glGetIntegerv", GL.SAMPLER_BINDING, ctypes.byref(samplers, 4 * (unit - 1))),
            )
            # Given 0, glBindTextures would clear the unit's other targets too.
            setting.restore_by("glActiveTexture", GL.TEXTURE0 + unit)
            setting.restore_by("glBindTexture", GL.TEXTURE_2D, setting.ask(GL.TEXTURE_BINDING_2D))
        setting.restore_by("glBindSamplers", 1, count - 1, samplers)
        setting.questions.append(prepare("glActiveTexture", GL.TEXTURE0))

    # What a dispatch displaces

    @_row
    def storage_buffer(self, setting: Setting, index: int) -> None:
        """Binding one also changes the binding that has no index, which goes back with buffer 0."""
        target, name = GL.SHADER_STORAGE_BUFFER, setting.ask(GL.SHADER_STORAGE_BUFFER_BINDING, index)
        start = setting.ask(GL.SHADER_STORAGE_BUFFER_START, index, function="glGetInteger64i_v")
        size = setting.ask(GL.SHADER_STORAGE_BUFFER_SIZE, index, function="glGetInteger64i_v")
        setting.restore_by("glBindBufferBase", target, index, name)
        setting.on_return.append(when(size, [self._gl.prepare("glBindBufferRange", target, index, name, start, size)]))
        if index:
            setting.needs.append(self.storage_buffer(0))
        else:
            generic = setting.ask(GL.SHADER_STORAGE_BUFFER_BINDING)
            setting.on_return.append(
                unless(expect_equal(generic, name), [self._gl.prepare("glBindBuffer", target, generic)])
            )

    @_row
    def program(self, setting: Setting) -> None:
        """The current program, with storage buffer 0. Borrow it only if `Obstacles.to_dispatch` finds nothing."""
        setting.needs.append(self.storage_buffer(0))
        setting.restore_by("glUseProgram", setting.ask(GL.CURRENT_PROGRAM))

    @_row
    def image_units(self, setting: Setting, first: int) -> None:
        """The units from `first`, which is 0 or `IMAGE_UNIT`, to that. Borrow them while our program is in use."""
        setting.needs.append(self.program() if first else self.image_units(IMAGE_UNIT))
        for unit in [IMAGE_UNIT] if first else range(IMAGE_UNIT):
            setting.restore_by("glBindImageTexture", unit, *(setting.ask(each, unit) for each in _IMAGE_BINDING))
        # NVIDIA's driver crashes if a texture is bound to a unit that the last dispatch used, and is then read back.
        setting.restore_by("glDispatchCompute", 0, 0, 0)

    # What would change a blit or a pixel transfer

    @_row
    def switch(self, setting: Setting, capability: int) -> None:
        """A capability of glEnable, which is off while this is borrowed."""
        # The plain calls would switch the scissor test of every viewport.
        index = [0] * (capability == GL.SCISSOR_TEST and self._features.viewport_arrays)
        is_on, suffix = setting.ask(capability), "i" * len(index)
        setting.on_borrow.append(when(is_on, [self._gl.prepare(f"glDisable{suffix}", capability, *index)]))
        setting.on_return.append(when(is_on, [self._gl.prepare(f"glEnable{suffix}", capability, *index)]))

    @_row
    def debug_output(self, setting: Setting) -> None:
        """Keeps errors that we cause on purpose from the host's callback."""
        setting.needs += [self.switch(GL.DEBUG_OUTPUT)] if self._features.debug_output else []

    @_row
    def blits(self, setting: Setting) -> None:
        srgb = [GL.FRAMEBUFFER_SRGB] * self._features.srgb_switch
        setting.needs += map(self.switch, [GL.SCISSOR_TEST, GL.RASTERIZER_DISCARD, *srgb])
        if "GL_EXT_window_rectangles" not in self._features.extensions:
            return
        prepare, boxes = self._gl.prepare, (I32 * 4 * max(1, get_integer(self._gl, GL.MAX_WINDOW_RECTANGLES_EXT)))()
        mode, count = setting.ask(GL.WINDOW_RECTANGLE_MODE_EXT), setting.ask(GL.NUM_WINDOW_RECTANGLES_EXT)
        asking = [prepare("glGetIntegeri_v", GL.WINDOW_RECTANGLE_EXT, n, box) for n, box in enumerate(boxes)]
        setting.questions.append(when(count, asking))
        is_unclipped = Expect(CallList([expect_equal(mode, Cell(GL.EXCLUSIVE_EXT)), expect_equal(count, Cell())]).run)
        setting.on_borrow.append(unless(is_unclipped, [prepare("glWindowRectanglesEXT", GL.EXCLUSIVE_EXT, 0, None)]))
        setting.on_return.append(unless(is_unclipped, [prepare("glWindowRectanglesEXT", mode, count, boxes)]))

    @_row
    def transfers(self, setting: Setting, target: int) -> None:
        """Makes pixel transfers tight and exact, and frees `target`, which is the pack or the unpack buffer."""
        features, has = self._features, self._features.extensions.__contains__
        setting.needs += [self.buffer(target), *map(self.switch, [GL.FRAMEBUFFER_SRGB] * features.srgb_switch)]
        if target == GL.PIXEL_PACK_BUFFER:
            alignment, zeroed = GL.PACK_ALIGNMENT, [GL.PACK_ROW_LENGTH, GL.PACK_SKIP_ROWS, GL.PACK_SKIP_PIXELS]
            zeroed += [GL.PACK_INVERT_MESA] * has("GL_MESA_pack_invert")
            zeroed += [GL.PACK_REVERSE_ROW_ORDER_ANGLE] * has("GL_ANGLE_pack_reverse_row_order")
            if not features.es:
                zeroed += GL.PACK_IMAGE_HEIGHT, GL.PACK_SKIP_IMAGES, GL.PACK_SWAP_BYTES
                setting.hold("glClampColor", GL.CLAMP_READ_COLOR, 0)
        else:
            alignment, zeroed = GL.UNPACK_ALIGNMENT, [GL.UNPACK_ROW_LENGTH, GL.UNPACK_SKIP_ROWS, GL.UNPACK_SKIP_PIXELS]
            zeroed += [GL.UNPACK_IMAGE_HEIGHT, GL.UNPACK_SKIP_IMAGES, *[GL.UNPACK_SWAP_BYTES] * (not features.es)]
        for parameter, value in ({alignment: 1} | dict.fromkeys(zeroed, 0)).items():
            setting.hold("glPixelStorei", parameter, value)

    @_row
    def pixel_operations(self, setting: Setting) -> None:
        """What compatibility contexts do to pixels. C cannot replay its floats, so borrow it only when needed."""
        prepare = self._gl.prepare
        for name, neutral in self._pixel_factors().items():
            setting.questions.append(prepare("glGetFloatv", name, ctypes.byref(theirs := F32())))
            setting.on_borrow.append(prepare("glPixelTransferf", name, neutral))
            setting.restore_by("glPixelTransferf", name, theirs)
        if self._features.imaging:
            setting.needs += map(self.switch, _IMAGING_SWITCHES)
            mode, matrix = setting.ask(GL.MATRIX_MODE), (F32 * 16)()
            setting.questions.append(prepare("glGetFloatv", GL.COLOR_MATRIX, matrix))
            for steps, loaded in (setting.on_borrow, (F32 * 16)(*_IDENTITY)), (setting.on_return, matrix):
                steps += (
                    prepare("glMatrixMode", GL.COLOR),
                    prepare("glLoadMatrixf", loaded),
                    prepare("glMatrixMode", mode),
                )

    def _pixel_factors(self) -> dict[int, float]:
        return _PIXEL_FACTORS | _IMAGING_FACTORS if self._features.imaging else _PIXEL_FACTORS

    def are_pixels_altered(self) -> Callable[[], int]:
        """A quick test of whether `pixel_operations` need be borrowed."""
        neutral = self._pixel_factors()
        if self._features.imaging:
            neutral = neutral | dict.fromkeys(_IMAGING_SWITCHES, 0.0) | {GL.COLOR_MATRIX: _IDENTITY[0]}
        values = [*neutral.values(), *_IDENTITY[1:] * self._features.imaging]
        actual, wanted = (F32 * len(values))(), (F32 * len(values))(*values)
        asking = [self._gl.prepare("glGetFloatv", name, ctypes.byref(actual, 4 * n)) for n, name in enumerate(neutral)]
        return CallList([*asking, expect_equal(actual, wanted)]).run
