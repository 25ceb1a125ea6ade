"""Which context is current on this thread, and switching to another for the length of a `with` block."""

import ctypes
import operator
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar, cast

from typing_extensions import Self

from gfxbridge._core.errors import ContextError
from gfxbridge._core.forks import fork_cure, is_forked
from gfxbridge._graphics.gl.window_system import egl, forks, glx, wgl
from gfxbridge._graphics.gl.window_system.base import Binding, Current

_Method = TypeVar("_Method", bound=Callable[..., None])


def current_binding() -> Binding:
    for make in (wgl.WGL, egl.EGL) if sys.platform == "win32" else (egl.EGL, glx.GLX):
        with suppress(OSError):  # With a context current, its binding's library is loaded.
            if (binding := make()).current():
                forks.require_own_driver(binding.resolve)
                return binding
    raise ContextError(
        "No OpenGL context is current on this thread. Create a window or a context first, and call connect() on its "
        "thread. With no window or no display, call it inside `with gb.gl.Context():`."
        + (f" A context does not survive a fork. {fork_cure('GL')}" if is_forked() else "")
    )


@cache
def _installed() -> list[Binding]:
    """Loading them starts no driver, and asking in each switch whether they are loaded yet would search the disk."""
    found: list[Binding] = []
    linux = (("libEGL.so.1", egl.EGL), ("libGL.so.1", glx.GLX))
    for name, make in (("opengl32.dll", wgl.WGL),) if sys.platform == "win32" else linux:
        with suppress(OSError):
            ctypes.CDLL(name)
        with suppress(OSError):
            found.append(make())
    return found


def _in_use() -> Binding | None:
    for binding in _installed():
        if binding.current():
            return binding
    return None


def make_current(wanted: Current | None) -> bool:
    """Returns whether the driver agreed. If not, no context is current."""
    if binding := _in_use():
        if wanted and wanted.binding == binding.name and wanted.make_current():
            return True
        # EGL and GLX each refuse to make a context current while the other has one.
        binding.release()
    return wanted is None or bool(wanted.make_current())


class _Thread(threading.local):
    def __init__(self) -> None:
        self.blocks: list[Block] = []  # outermost first
        self.next_exit: weakref.ref[Any] | None = None


thread = _Thread()


class Block:
    """One `with` block that a thread is inside. It is listed before anything changes, and `end` may be repeated."""

    def __init__(self, switch: "Switch") -> None:
        self.switch = switch
        binding = _in_use()
        self._before = binding.save_current() if binding else None
        self._blocks = thread.blocks
        self.has_switched_back = False
        self.exit: weakref.ref[Any] | None = None

    def watch(self, exit_: weakref.ref[Any]) -> None:
        """The block ends when `exit_` is called or dropped."""
        self.exit = weakref.ref(exit_(), self.end)
        operator.attrgetter("keywords")(exit_())["block"] = self

    def is_another_thread_s(self) -> bool:
        return self._blocks is not thread.blocks and self in self._blocks

    def end(self, _: object = None) -> None:
        blocks = self._blocks
        if blocks is not thread.blocks or self not in blocks:
            return
        if self is blocks[-1]:
            make_current(self._before)
        else:  # Generators and coroutines may end their blocks in any order.
            blocks[blocks.index(self) + 1]._before = self._before
        self.has_switched_back = True
        self.switch._leave()
        blocks[:] = [block for block in blocks if block is not self]
        self.exit = None
        self.switch._after_leaving()


class _WatchedExit:
    """An `__exit__` that Ctrl-C cannot skip, as it can a plain method by raising at its first line.

    A `with` statement looks `__exit__` up just before it calls `__enter__`, and drops it when the statement is over,
    however it ends. So `__enter__` watches that object, and ends the block if it is dropped with the block still open.
    """

    def __init__(self, method: Callable[..., None]) -> None:
        self._method = method

    def __get__(self, switch: object, owner: object = None) -> Callable[..., None]:
        if switch is None:
            return self._method
        bound = partial(self._method, switch)
        thread.next_exit = weakref.ref(bound)
        return bound


def _watched(method: _Method) -> _Method:
    return cast(_Method, _WatchedExit(method))


class Switch:
    """No context is current as its `with` block starts, and afterwards the one from before is."""

    def __enter__(self) -> Self:
        blocks, next_exit, thread.next_exit = thread.blocks, thread.next_exit, None
        # A second Ctrl-C may have cut short the clean-up after the first.
        while blocks and blocks[-1].exit and not blocks[-1].exit():
            blocks[-1].end()
        block = Block(self)
        if next_exit and next_exit():  # No variable may hold it, or a traceback would keep it alive.
            block.watch(next_exit)
        try:
            blocks.append(block)
            self._arrive()
        except BaseException:
            block.end()
            raise
        return self

    @_watched
    def __exit__(self, *_: object, block: Block | None = None) -> None:
        block = block or next((each for each in reversed(thread.blocks) if each.switch is self), None)
        if block is None or block.is_another_thread_s():
            raise ContextError("This thread is not inside the context. Leave `with` on the thread that entered it.")
        block.end()

    def _arrive(self) -> None:
        make_current(None)

    def _leave(self) -> None:
        """The context from before is current again. This may be called twice."""

    def _after_leaving(self) -> None:
        """The block is over. Ctrl-C may skip this."""


def context_set_aside() -> Switch:
    return Switch()
