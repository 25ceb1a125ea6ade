"""Contexts of our own, with no window: where they can be made, how threads take turns in them, and how they end."""

import atexit
import ctypes
import os
import sys
import threading
import uuid
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple

from gfxbridge._core.errors import ContextError, OwnershipError, UnavailableError
from gfxbridge._core.identity import Adapter
from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._ffi import I32, PTR, TEXT, U32, Functions, Signatures
from gfxbridge._graphics.gl.window_system import egl, forks, glx, wgl
from gfxbridge._graphics.gl.window_system.base import Native, require
from gfxbridge._graphics.gl.window_system.current import Switch, context_set_aside, make_current, thread

INSTALL_HINT = (
    "Install your GPU's OpenGL driver."
    if sys.platform == "win32"
    else "Install your GPU's OpenGL driver, or a software one. On Debian or Ubuntu: "
    "apt install libegl1 libgl1 libgl1-mesa-dri. In an NVIDIA container, also add graphics to "
    "NVIDIA_DRIVER_CAPABILITIES."
)
_CLOSING_SECONDS = 2
_VERTEX_SHADER = 0x8B31
_SIGNATURES: Signatures = {
    "glCreateShader": (U32, U32),
    "glIsShader": (ctypes.c_ubyte, U32),
    "glShaderSource": (None, U32, I32, PTR, PTR),
    "glGetShaderSource": (None, U32, I32, PTR, PTR),
}


class Device(NamedTuple):
    """Somewhere that a context may be made. `create` may raise `UnavailableError`."""

    adapter: Adapter
    create: Callable[[], Native]


def list_devices() -> list[Device]:
    """Best first: EGL's GPUs, its software driver, and then the X server's."""
    if sys.platform == "win32":
        return [Device(Adapter("WGL"), wgl.create_headless)]
    forks.refuse_if_inherited()
    found = []
    with suppress(UnavailableError):
        listed = sorted(egl.list_egl_devices(egl.load_egl()), key=lambda device: not device.adapter.is_gpu)
        found += [Device(device.adapter, partial(egl.create_headless, device.handle)) for device in listed]
    if os.environ.get("DISPLAY"):
        found.append(Device(Adapter("GLX"), glx.create_headless))
    return found


def _create(device: Device) -> Native:
    def first_calls() -> None:
        with context_set_aside():
            if make_current(native.current):
                forks.require_own_driver(native.resolve)

    native = device.create()
    if not device.adapter.is_gpu:
        forks.try_software_driver(first_calls)
    return native


class _Marker:
    """A shader with a source like no other. After `eglTerminate`, a new context may get the marked one's handle."""

    def __init__(self, gl: Functions) -> None:
        self._source = uuid.uuid4().hex.encode()
        name = gl.glCreateShader(_VERTEX_SHADER)
        require(name, "it has no OpenGL 3.3")
        gl.glShaderSource(name, 1, (TEXT * 1)(self._source), None)
        self._found = ctypes.create_string_buffer(len(self._source) + 1)
        self._exists = gl.prepare("glIsShader", name)
        self._read = gl.prepare("glGetShaderSource", name, len(self._found), None, self._found)

    def is_visible(self) -> bool:
        if not self._exists():
            return False
        self._found[0] = b"\0"
        self._read()
        return self._found.value == self._source


class _State:
    """All of a context but the object that programs hold, whose finalizer needs the rest."""

    def __init__(self) -> None:
        self.native: Native | None = None
        self.marker: _Marker | None = None
        self.owned = ExitStack()
        self.process = os.getpid()
        self.is_closed = False
        self._lock, self._turns = threading.RLock(), 0

    def depth(self) -> int:
        """How many of its blocks this thread is inside."""
        blocks = thread.blocks
        return sum([getattr(each.switch, "_state", None) is self and not each.has_switched_back for each in blocks])

    def take_turn(self, seconds: float) -> bool:
        """False if one turn of another thread's lasts that long."""
        while True:
            turns = self._turns
            if self._lock.acquire(timeout=seconds):
                return True
            if turns == self._turns:
                return False

    def end_turn(self) -> None:
        if self.depth():
            return
        # Ctrl-C makes a count of acquisitions unreliable, so the lock is released until it refuses.
        with suppress(RuntimeError):
            while True:
                self._lock.release()
                self._turns += 1

    def make_current(self) -> bool:
        if not (self.native and make_current(self.native.current)):
            return False
        self.marker = self.marker or _Marker(Functions(_SIGNATURES, self.native.resolve))
        return self.marker.is_visible()

    def close(self) -> None:
        """If a thread stays inside, that thread frees the context as it leaves."""
        self.is_closed = True
        if self.native and self.process == os.getpid() and not self.depth():
            with _Closing(self):
                if self.take_turn(_CLOSING_SECONDS) and self.native:
                    self._free(self.native)

    def _free(self, native: Native) -> None:
        is_alive = self.make_current()
        if not is_alive:
            make_current(None)  # What it owns must not delete the objects of another context.
        try:
            self.owned.close()
        finally:
            make_current(None)
            self.native = None
            if is_alive:
                native.destroy()
            atexit.unregister(self.close)


class _Closing(Switch):
    def __init__(self, state: _State) -> None:
        self._state = state

    def _leave(self) -> None:
        self._state.end_turn()


class HeadlessContext(Switch):
    """A context on the first of `devices` that gives one. It is current inside `with`, for one thread at a time."""

    def __init__(self, devices: list[Device]) -> None:
        self._state = state = _State()
        # Closed inside the context, last first, when it is freed. Nothing in it may refer to this object.
        self._owned = state.owned
        weakref.finalize(self, state.close).atexit = False
        failures = []
        for device in devices:
            try:
                state.native = _create(device)
                with _Closing(state):
                    require(state.make_current(), "its context cannot be made current")
                    forks.require_own_driver(state.native.resolve)
                break
            except ContextError:
                state.native = None  # Destroying it would wait for the driver.
                raise
            except UnavailableError as failure:
                failures.append(f"{device.adapter.name}: {failure}. ")
                if state.native:
                    native, state.native = state.native, None
                    native.destroy()
        else:
            raise UnavailableError(f"No OpenGL context can be made. {''.join(failures)}{INSTALL_HINT}")
        self._adapter = device.adapter
        # Only now, so that it runs before the exit handlers of the driver and of libraries that end EGL.
        atexit.register(state.close)

    def _arrive(self) -> None:
        state = self._state
        if state.process != os.getpid():
            raise ContextError(
                "This GL context was made before a fork, and drivers do not survive a fork. "
                'Start workers with the "spawn" method, and make one in each.'
            )
        if not state.take_turn(DEFAULT_TIMEOUT):
            raise ContextError(
                f"Another thread has been inside this GL context for {DEFAULT_TIMEOUT:g} seconds. "
                "Threads take turns, so leave the `with` block before waiting for another thread."
            )
        if state.is_closed and state.depth() == 1:
            raise OwnershipError("The GL context is closed. Make a new one.")
        if not state.make_current():
            raise ContextError(
                "The GL context is gone: another library called eglTerminate, or the GPU was reset. Make a new one."
            )

    def _leave(self) -> None:
        self._state.end_turn()

    def _after_leaving(self) -> None:
        if self._state.is_closed:
            self._state.close()

    def close(self) -> None:
        """Free the context and everything in it. Inside `with`, that happens as the outermost block ends."""
        self._state.close()
