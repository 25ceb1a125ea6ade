"""Borrowing the host program's GL state, and giving it back as it was, pending errors included."""

import ctypes
import logging
from collections.abc import Callable, Hashable
from functools import cache, cached_property, partial
from itertools import islice

from gfxbridge._core.errors import ContextError
from gfxbridge._ffi import U32, Call, Functions
from gfxbridge._ffi.call_list import CallList, Expect, Step, is_prepared, joined, run_steps
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.errors import ErrorTrap, delete, failure, generate
from gfxbridge._graphics.gl.calls.features import Features, get_integer
from gfxbridge._graphics.gl.state.obstacles import Obstacles
from gfxbridge._graphics.gl.state.settings import FRAMEBUFFER_BINDINGS, Setting, Settings, giving_back

_log = logging.getLogger("gfxbridge")

# GL has a handful of error flags. A lost context may report one for ever.
_MOST_ERRORS = 8


@cache
def _warn_of_cleared(code: int) -> None:
    _log.warning("GL error %#06x was pending before gfxbridge was called, and is now cleared.", code)


class Scope:
    """`with scope("doing what"):` gives back the settings that were borrowed inside it, and raises for GL errors there.

    Scopes nest, and the outermost does this. If an interrupt skips its end, `recover` makes up for that.
    """

    def __init__(self, gl: Functions, features: Features, *, is_one_context: bool) -> None:
        self._gl, self._features = gl, features
        self._get_error, self._trap = gl.prepare("glGetError"), ErrorTrap(gl)
        self._host_trap = ErrorTrap(gl)
        self.no_error = self._trap.step  # stops a list at a GL error, which `play` then raises
        self.settings = Settings(gl, features)
        self.obstacles = Obstacles(gl, features, self.settings, self._trap, is_one_context)
        self._undo: dict[Hashable, Call] = {}  # for objects of our own, and for the state of the host's objects
        self._host_errors: list[int] = []
        self._framebuffers: dict[int, int] = {}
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
            # No bytecode runs between reading a flag and keeping it, so no interrupt can lose it.
            self._host_errors += islice(iter(self._get_error, 0), _MOST_ERRORS)
        self._depth += 1
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._depth > 1:
            self._depth -= 1
            return
        try:
            code = self.recover()
        except BaseException:
            self.recover()
            raise
        # Either of these explains whatever else went wrong.
        if code and (kind is None or (code in (GL.OUT_OF_MEMORY, GL.CONTEXT_LOST) and issubclass(kind, Exception))):
            raise failure(code, self._doing)

    def recover(self) -> int:
        """End every open scope, and return our first GL error. It may be cut short, and run again."""
        if self._undo or 1 in self.settings.flags:
            self._restore()
        code = 0
        if trapped := self._host_trap.code.value:
            # The list stopped before it did anything, so every pending error is the host's.
            self._host_errors[:0], self._host_trap.code.value, self._depth = [trapped], 0, 0
        if self._depth:
            if code := self._trap.code.value or self._get_error():
                self.take_errors()
            self._depth = self.pixel_buffer = 0
        while self._host_errors:
            self.borrow(self.settings.debug_output())
            self._raise_flag(self._host_errors[0])
            del self._host_errors[0]
            self._restore()
        return code

    def _restore(self) -> None:
        while self._undo:
            self.undo(next(reversed(self._undo)))
        self.settings.give_all_back()

    def _raise_flag(self, code: int) -> None:
        """Reading an error flag clears it, so cause the same error again with a call that does nothing else."""
        if code == GL.INVALID_ENUM:
            self._gl.glEnable(0)
        elif code == GL.INVALID_VALUE:
            self._gl.glLineWidth(-1)
        elif code == GL.INVALID_OPERATION:
            self._gl.glBindSampler(0, 0x7FFFFFFF)
        elif code == GL.INVALID_FRAMEBUFFER_OPERATION:
            for target in FRAMEBUFFER_BINDINGS:
                self.bind_own_framebuffer(target)
            self._gl.glBlitFramebuffer(0, 0, 1, 1, 0, 0, 1, 1, GL.COLOR_BUFFER_BIT, GL.NEAREST)
        elif code != GL.CONTEXT_LOST:  # Every call raises that one again.
            _warn_of_cleared(code)

    # Errors

    def take_errors(self) -> list[int]:
        trapped, self._trap.code.value = self._trap.code.value, 0
        return [*filter(None, [trapped]), *islice(iter(self._get_error, 0), _MOST_ERRORS)]

    def raise_errors(self) -> None:
        """Raise now, before a result is relied on."""
        if errors := self.take_errors():
            raise failure(errors[0], self._doing)

    def play(self, run: Call) -> bool:
        """Run a list. Raise if a GL error stopped it, and return False if a guard did."""
        if run():
            self.raise_errors()
            return False
        return True

    def replaying(self, doing: str, run: Call) -> Callable[[], bool]:
        """What does `with scope(doing): play(run)`, for a list that gives back all that it borrows."""

        def in_a_scope() -> bool:
            with self(doing):
                return self.play(run)

        if not is_prepared(run):
            return in_a_scope
        run_checked = CallList([self._host_trap.step, Expect(run), self.no_error]).run

        def from_c() -> bool:
            """The scope's own two calls join the list, so that a frame crosses to C once."""
            if self._depth:
                return in_a_scope()
            self._depth = 1
            if not (stopped_at := run_checked()):
                self._depth = 0
                return True
            if code := self.recover():
                raise failure(code, doing)
            return stopped_at == 1 and in_a_scope()

        return from_c

    def succeeds(self, call: Call) -> bool:
        """Try a call that may fail, unheard by the host's debug callback."""
        mute, unmute = self._muting
        mute()
        call()
        unmute()
        return not self.take_errors()

    @cached_property
    def _muting(self) -> tuple[Call, Call]:
        setting = self.settings.debug_output()
        return setting.borrow.call, CallList(giving_back([setting])).run

    # Changes

    def borrow(self, setting: Setting) -> None:
        setting.borrow.call()

    def defer(self, key: Hashable, undo: Call) -> None:
        """Call before a change. `undo`, which must be repeatable, runs at the scope's end or at `undo(key)`."""
        self._undo.setdefault(key, undo)

    def undo(self, key: Hashable) -> None:
        self._undo[key]()
        del self._undo[key]

    def temporary(self, kind: str) -> int:
        """A name of a kind such as "Textures", which is deleted at the scope's end or at `undo((kind, name))`."""
        names = [name := generate(getattr(self._gl, f"glGen{kind}"))]
        self._undo[kind, name] = lambda: delete(getattr(self._gl, f"glDelete{kind}"), names.pop()) if names else None
        return name

    def bind_buffer(self, target: int, name: int) -> None:
        self.borrow(self.settings.buffer(target))
        self._gl.glBindBuffer(target, name)

    def bind_texture(self, target: int, name: int) -> None:
        self.borrow(self.settings.texture(target))
        self._gl.glBindTexture(target, name)

    def bind_renderbuffer(self, name: int) -> None:
        self.borrow(self.settings.renderbuffer())
        self._gl.glBindRenderbuffer(GL.RENDERBUFFER, name)

    def bind_framebuffer(self, target: int, name: int) -> None:
        self.borrow(self.settings.framebuffer(target))
        self._gl.glBindFramebuffer(target, name)

    def read_from_window(self, buffer: int | None) -> None:
        """Bind the window's framebuffer for reading, and choose its colour `buffer`."""
        self.bind_framebuffer(GL.READ_FRAMEBUFFER, 0)
        if buffer is None or (chosen := get_integer(self._gl, GL.READ_BUFFER)) == buffer:
            return

        def restore() -> None:
            self.bind_framebuffer(GL.READ_FRAMEBUFFER, 0)
            self._gl.glReadBuffer(chosen)

        self.defer(GL.READ_BUFFER, restore)
        self._gl.glReadBuffer(buffer)

    def bind_own_framebuffer(self, target: int) -> None:
        """Bind one that lives for this scope only: contexts that share objects do not share framebuffers."""
        if ("own framebuffer", target) not in self._undo:
            name = self._framebuffers[target] = self.temporary("Framebuffers")
            if not self._features.optional_colour_buffers:
                self._drop_unused_buffer(target, name)
            self.defer(("own framebuffer", target), lambda: None)
        self.bind_framebuffer(target, self._framebuffers[target])

    def _drop_unused_buffer(self, target: int, name: int) -> None:
        """Give a read framebuffer no draw buffer, or the reverse."""
        other = GL.DRAW_FRAMEBUFFER if target == GL.READ_FRAMEBUFFER else GL.READ_FRAMEBUFFER
        bound = get_integer(self._gl, FRAMEBUFFER_BINDINGS[other])
        self.bind_framebuffer(other, name)
        if other == GL.READ_FRAMEBUFFER:
            self._gl.glReadBuffer(GL.NONE)
        else:
            self._gl.glDrawBuffers(1, ctypes.byref(U32(GL.NONE)))
        self.bind_framebuffer(other, bound)

    def require_blits(self) -> None:
        if not self.play(self.obstacles.to_blit):
            raise ContextError(
                f"Conditional rendering is on, so GL could drop the blit that {self._doing} takes. "
                "Call glEndConditionalRender first."
            )

    def transfer_steps(self, target: int, buffer: int) -> list[Step]:
        """Steps that make pixel transfers tight and exact, with `buffer` as the pack or the unpack buffer."""
        steps: list[Step] = [self.settings.transfers(target).borrow, self._gl.prepare("glBindBuffer", target, buffer)]
        return [self._lift_pixel_operations, *steps] if self._features.compatibility else steps

    def _lift_pixel_operations(self) -> None:
        if self._are_pixels_altered():
            self.borrow(self.settings.pixel_operations())

    @cached_property
    def _are_pixels_altered(self) -> Callable[[], int]:
        return self.settings.are_pixels_altered()

    def use_pixel_buffer(self, buffer: int, *, outward: bool) -> None:
        """Make pixel reads or uploads tight and exact, with `buffer` or, if it is 0, host memory."""
        run_steps(self.transfer_steps(GL.PIXEL_PACK_BUFFER if outward else GL.PIXEL_UNPACK_BUFFER, buffer))
        self.pixel_buffer = buffer


class Routine:
    """Steps that may come again. Creating one runs them, inside the caller's scope.

    `again` replays them in a scope of its own, behind the steps that `guard` gives. It is false if those object.
    """

    def __init__(self, scope: Scope, doing: str, steps: list[Step], guard: Callable[[], list[Step]] = list) -> None:
        self._scope, self._doing, self._steps, self._guard = scope, doing, steps, guard
        scope.play(partial(run_steps, steps))

    @cached_property
    def again(self) -> Callable[[], bool]:
        return self._scope.replaying(self._doing, joined([*self._guard(), *self._steps]))
