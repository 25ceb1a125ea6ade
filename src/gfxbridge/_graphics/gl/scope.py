"""Borrowing the host program's GL state, and giving it back as it was, pending errors included."""

import ctypes
import logging
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial

from gfxbridge._core.errors import DeviceLostError, DriverError, OutOfMemoryError
from gfxbridge._ffi import I32, U32, Call, Functions
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl.compute_state import ComputeState
from gfxbridge._graphics.gl.features import Features, get_integer
from gfxbridge._graphics.gl.pixel_store import NEUTRAL_TRANSFER, packing, unpacking
from gfxbridge._graphics.gl.queries import Queries, Query
from gfxbridge._graphics.gl.unit_state import ImageUnits, TextureUnits

_log = logging.getLogger("gfxbridge")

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
_FRAMEBUFFER_BINDINGS = {
    GL.READ_FRAMEBUFFER: GL.READ_FRAMEBUFFER_BINDING,
    GL.DRAW_FRAMEBUFFER: GL.DRAW_FRAMEBUFFER_BINDING,
}

# GL has a handful of error flags. A lost context may report one for ever.
_MOST_ERRORS = 8


def generate(function: Callable[..., None]) -> int:
    """One name from a glGen… or glCreate… function."""
    name = U32()
    function(1, ctypes.byref(name))
    if not name.value:
        # The name 0 would address the host's default object.
        raise failure(GL.OUT_OF_MEMORY, "making an object")
    return name.value


def delete(function: Callable[..., None], name: int) -> None:
    function(1, ctypes.byref(U32(name)))


@cache
def _warn_of_cleared(code: int) -> None:
    _log.warning("GL error %#06x was pending before gfxbridge was called, and is now cleared.", code)


def failure(code: int, doing: str) -> DriverError:
    if code == GL.OUT_OF_MEMORY:
        return OutOfMemoryError(f"GL ran out of memory while {doing}. Close other resources, or use smaller ones.")
    if code == GL.CONTEXT_LOST:
        return DeviceLostError(f"The GL context was lost while {doing}. Make a new one, and connect again.")
    cure = "`gfxbridge doctor` checks the driver."
    if code == GL.INVALID_FRAMEBUFFER_OPERATION:
        cure = "No framebuffer takes the image. A mip level needs every level up to GL_TEXTURE_MAX_LEVEL to exist."
    return DriverError(f"GL reported error {code:#06x} while {doing}. {cure}")


class Scope:
    """`with scope("doing what"):` undoes each change made through it, and raises for GL errors inside it."""

    def __init__(self, gl: Functions, features: Features) -> None:
        self._gl = gl
        self._features = features
        self._packing, self._unpacking = packing(features), unpacking(features)
        self._get_error = gl.prepare("glGetError")
        self._queries: dict[Hashable, Queries] = {}
        self._undo: dict[Hashable, Call] = {}
        self._host_errors: Sequence[int] = ()
        self._framebuffers: dict[int, int] = {}
        self._texture_units: TextureUnits | None = None
        self._depth = 0
        self._doing = ""
        # The buffer that pixel transfers address, or 0 for host memory.
        self.pixel_buffer = 0

    def __call__(self, doing: str) -> "Scope":
        if not self._depth:
            self._doing = doing
        return self

    def __enter__(self) -> "Scope":
        if not self._depth:
            first = self._get_error()
            self._host_errors = [first, *self.take_errors()] if first else ()
        self._depth += 1
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._depth -= 1
        if self._depth:
            return
        self.pixel_buffer = 0
        if self._undo:
            self._restore()
        first = self._get_error()
        if first:
            self.take_errors()
        if self._host_errors:
            self._replay_host_errors()
        # Either of these explains whatever else went wrong.
        if first and (kind is None or (first in (GL.OUT_OF_MEMORY, GL.CONTEXT_LOST) and issubclass(kind, Exception))):
            raise failure(first, self._doing)

    def _restore(self) -> None:
        while self._undo:
            undo = self._undo.popitem()[1]
            try:
                undo()
            except KeyboardInterrupt:
                undo()
                self._restore()
                raise

    @contextmanager
    def muted(self) -> Iterator[None]:
        """Keep errors that are caused on purpose from the host's debug callback."""
        gl = self._gl
        listening = self._features.debug_output and gl.glIsEnabled(GL.DEBUG_OUTPUT)
        try:
            if listening:
                gl.glDisable(GL.DEBUG_OUTPUT)
            yield
        finally:
            if listening:
                gl.glEnable(GL.DEBUG_OUTPUT)

    def take_errors(self) -> list[int]:
        errors: list[int] = []
        while (code := self._get_error()) and len(errors) < _MOST_ERRORS:
            errors.append(code)
        return errors

    def raise_errors(self) -> None:
        """Raise now, before a result is relied on."""
        if errors := self.take_errors():
            raise failure(errors[0], self._doing)

    def put_back(self, code: int) -> None:
        """Raise again an error of the host's that was read outside a scope."""
        with self("keeping the program's error"):
            self._host_errors = [code, *self._host_errors]

    def _replay_host_errors(self) -> None:
        with self.muted():
            for code in self._host_errors:
                self._raise_flag(code)

    def _raise_flag(self, code: int) -> None:
        """Reading an error flag clears it, so cause the same error again with a call that does nothing else."""
        if code == GL.INVALID_ENUM:
            self._gl.glEnable(0)
        elif code == GL.INVALID_VALUE:
            self._gl.glLineWidth(-1)
        elif code == GL.INVALID_OPERATION:
            self._gl.glBindSampler(0, 0x7FFFFFFF)
        elif code == GL.INVALID_FRAMEBUFFER_OPERATION:
            for target in _FRAMEBUFFER_BINDINGS:
                self.bind_own_framebuffer(target)
            self._gl.glBlitFramebuffer(0, 0, 1, 1, 0, 0, 1, 1, GL.COLOR_BUFFER_BIT, GL.NEAREST)
            self._restore()
        elif code != GL.CONTEXT_LOST:  # Every call raises that one again.
            _warn_of_cleared(code)

    def _ask(self, key: Hashable, queries: Callable[[], Sequence[Query]]) -> list[int]:
        if key not in self._queries:
            self._queries[key] = Queries(self._gl, queries())
        return self._queries[key].ask()

    def _keep(self, parameter: int, restore: Callable[..., None], *leading: int) -> None:
        if parameter not in self._undo:
            (value,) = self._ask(parameter, lambda: [("glGetIntegerv", parameter)])
            self._undo[parameter] = partial(restore, *leading, value)

    def bind_buffer(self, target: int, name: int) -> None:
        self._keep(_BUFFER_BINDINGS[target], self._gl.glBindBuffer, target)
        self._gl.glBindBuffer(target, name)

    def bind_renderbuffer(self, name: int) -> None:
        self._keep(GL.RENDERBUFFER_BINDING, self._gl.glBindRenderbuffer, GL.RENDERBUFFER)
        self._gl.glBindRenderbuffer(GL.RENDERBUFFER, name)

    def bind_framebuffer(self, target: int, name: int) -> None:
        self._keep(_FRAMEBUFFER_BINDINGS[target], self._gl.glBindFramebuffer, target)
        self._gl.glBindFramebuffer(target, name)

    def read_from_window(self, buffer: int | None) -> None:
        """Bind the window's framebuffer for reading, and choose its colour `buffer`."""
        self.bind_framebuffer(GL.READ_FRAMEBUFFER, 0)
        gl = self._gl
        if buffer is None or (chosen := get_integer(gl, GL.READ_BUFFER)) == buffer:
            return

        def restore() -> None:
            gl.glBindFramebuffer(GL.READ_FRAMEBUFFER, 0)
            gl.glReadBuffer(chosen)

        self._undo.setdefault(GL.READ_BUFFER, restore)
        gl.glReadBuffer(buffer)

    def bind_own_framebuffer(self, target: int) -> None:
        """Bind one that lives for this scope only: contexts that share objects do not share framebuffers."""
        if ("framebuffer", target) not in self._undo:
            name = self._framebuffers[target] = generate(self._gl.glGenFramebuffers)
            self._undo["framebuffer", target] = partial(delete, self._gl.glDeleteFramebuffers, name)
            if not self._features.optional_colour_buffers:
                self._drop_unused_buffer(target, name)
        self.bind_framebuffer(target, self._framebuffers[target])

    def _drop_unused_buffer(self, target: int, name: int) -> None:
        """Give a read framebuffer no draw buffer, or the reverse."""
        other = GL.DRAW_FRAMEBUFFER if target == GL.READ_FRAMEBUFFER else GL.READ_FRAMEBUFFER
        bound = get_integer(self._gl, _FRAMEBUFFER_BINDINGS[other])
        self.bind_framebuffer(other, name)
        if other == GL.READ_FRAMEBUFFER:
            self._gl.glReadBuffer(GL.NONE)
        else:
            self._gl.glDrawBuffers(1, ctypes.byref(U32(GL.NONE)))
        self.bind_framebuffer(other, bound)

    def borrow_texture_binding(self, target: int) -> None:
        """Make unit 0 active and free to use."""
        if GL.ACTIVE_TEXTURE not in self._undo:
            self._keep(GL.ACTIVE_TEXTURE, self._gl.glActiveTexture)
            self._gl.glActiveTexture(GL.TEXTURE0)
        self._keep(_TEXTURE_BINDINGS[target], self._gl.glBindTexture, target)

    def bind_texture(self, target: int, name: int) -> None:
        self.borrow_texture_binding(target)
        self._gl.glBindTexture(target, name)

    def temporary_texture(self) -> int:
        """A name that is deleted when the scope ends."""
        name = generate(self._gl.glGenTextures)
        self._undo["texture", name] = partial(delete, self._gl.glDeleteTextures, name)
        return name

    def borrow_texture_unit(self, target: int, sampler: int) -> None:
        """`borrow_texture_binding`, with `sampler` bound."""
        self.borrow_texture_binding(target)
        self._keep(GL.SAMPLER_BINDING, self._gl.glBindSampler, 0)
        self._gl.glBindSampler(0, sampler)

    def borrow_texture_units(self, count: int, sampler: int) -> None:
        """Free the first `count` units for 2D textures, with `sampler` on each. `count` is always the same."""
        self.borrow_texture_binding(GL.TEXTURE_2D)
        if "texture units" not in self._undo:
            self._texture_units = self._texture_units or TextureUnits(self._gl, count)
            self._undo["texture units"] = self._texture_units.save()
            self._gl.glBindSamplers(0, count, (U32 * count)(*[sampler] * count))

    def borrow_image_units(self) -> None:
        """Free the image units below ours too. Call after `borrow_program`."""
        if "image units" not in self._undo:
            self._undo["image units"] = self._image_units.save()

    @cached_property
    def _image_units(self) -> ImageUnits:
        return ImageUnits(self._gl)

    def borrow_program(self) -> bool:
        """Free the program, our image unit and storage buffer 0 for use; False if that cannot be undone."""
        if GL.CURRENT_PROGRAM not in self._undo:
            if not (restore := self._compute_state.save()):
                return False
            self._undo[GL.CURRENT_PROGRAM] = restore
        return True

    def borrow_second_storage_buffer(self) -> None:
        """Free storage buffer 1 too. Call after `borrow_program`."""
        if "storage" not in self._undo:
            self._undo["storage"] = self._compute_state.save_second_storage_buffer()

    @cached_property
    def _compute_state(self) -> ComputeState:
        return ComputeState(self._gl, self._features)

    def _set(self, key: str, wanted: dict[int, int], setter: Callable[[int, int], None]) -> None:
        if key not in self._undo:
            actual = self._ask(key, lambda: [("glGetIntegerv", parameter) for parameter in wanted])
            self._override(key, wanted, actual, setter)

    def _override(
        self,
        key: str,
        wanted: dict[int, int] | dict[int, float],
        actual: Sequence[float],
        setter: Callable[..., None],
    ) -> None:
        changed = [(name, old) for name, old in zip(wanted, actual, strict=True) if old != wanted[name]]

        def restore() -> None:
            for setting in changed:
                setter(*setting)

        self._undo[key] = restore
        for name, _ in changed:
            setter(name, wanted[name])

    def _disable(self, capability: int) -> None:
        if capability not in self._undo and self._gl.glIsEnabled(capability):
            # The plain calls would switch the scissor test of every viewport.
            indexed = capability == GL.SCISSOR_TEST and self._features.viewport_arrays
            gl, index = self._gl, [0] * indexed
            self._undo[capability] = partial(gl.glEnablei if indexed else gl.glEnable, capability, *index)
            (gl.glDisablei if indexed else gl.glDisable)(capability, *index)

    def pack_into(self, buffer: int) -> None:
        """Make pixel reads tight and exact, into `buffer` or, if it is 0, host memory."""
        self._set("pack", self._packing, self._gl.glPixelStorei)
        if not self._features.es:
            self._set("clamp", {GL.CLAMP_READ_COLOR: 0}, self._gl.glClampColor)
        self._transfer_unchanged(GL.PIXEL_PACK_BUFFER, buffer)

    def unpack_from(self, buffer: int) -> None:
        """Make pixel uploads tight and exact, from `buffer` or, if it is 0, host memory."""
        self._set("unpack", self._unpacking, self._gl.glPixelStorei)
        self._transfer_unchanged(GL.PIXEL_UNPACK_BUFFER, buffer)

    def _transfer_unchanged(self, target: int, buffer: int) -> None:
        self.bind_buffer(target, buffer)
        self.pixel_buffer = buffer
        if self._features.srgb_switch:
            self._disable(GL.FRAMEBUFFER_SRGB)
        if self._features.compatibility and "transfer" not in self._undo:
            bits = self._ask("transfer", lambda: [("glGetFloatv", name) for name in NEUTRAL_TRANSFER])
            actual = struct.unpack(f"{len(bits)}f", struct.pack(f"{len(bits)}I", *bits))
            self._override("transfer", NEUTRAL_TRANSFER, actual, self._gl.glPixelTransferf)

    def blit_unchanged(self) -> None:
        self._disable(GL.SCISSOR_TEST)
        self._disable(GL.RASTERIZER_DISCARD)
        if self._features.srgb_switch:
            self._disable(GL.FRAMEBUFFER_SRGB)
        if "GL_EXT_window_rectangles" in self._features.extensions and "rectangles" not in self._undo:
            self._lift_window_rectangles()

    def _lift_window_rectangles(self) -> None:
        gl, state = self._gl, (GL.WINDOW_RECTANGLE_MODE_EXT, GL.NUM_WINDOW_RECTANGLES_EXT)
        mode, count = self._ask("rectangles", lambda: [("glGetIntegerv", parameter) for parameter in state])
        if mode == GL.EXCLUSIVE_EXT and not count:
            self._undo["rectangles"] = lambda: None
            return
        boxes = (I32 * 4 * count)()
        for index, box in enumerate(boxes):
            gl.glGetIntegeri_v(GL.WINDOW_RECTANGLE_EXT, index, box)
        self._undo["rectangles"] = partial(gl.glWindowRectanglesEXT, mode, count, boxes)
        gl.glWindowRectanglesEXT(GL.EXCLUSIVE_EXT, 0, None)
