"""Keeping a buffer's storage alive on llvmpipe, whose mappings are that storage itself.

What is made from a view may outlive `glBufferData`, the buffer and its context, each of which frees the storage. But
Mesa gives a transform feedback object a reference of its own to what it last recorded into. So a hidden context in the
program's share group has one of those for each pin. It stays current on a thread, so that `eglTerminate` spares it.
Nothing spares it when a window system's connection closes, so a display that has one gets no pins.
"""

import ctypes
import logging
import os
import threading
from collections.abc import Callable
from functools import partial
from queue import Empty, SimpleQueue
from weakref import WeakValueDictionary

from gfxbridge._core.errors import DeadlineError, InteropError
from gfxbridge._core.keeping import Owner
from gfxbridge._core.waiting import DEFAULT_TIMEOUT
from gfxbridge._ffi import I32, PTR, TEXT, U32, Functions
from gfxbridge._graphics.gl.calls.features import Features
from gfxbridge._graphics.gl.window_system import current_binding
from gfxbridge._graphics.gl.window_system.egl import EGLShareGroup

_log = logging.getLogger("gfxbridge")

_POINTS, _FEEDBACK, _FEEDBACK_BUFFER, _INTERLEAVED, _VERTEX_SHADER, _FRAGMENT_SHADER = (
    0, 0x8E22, 0x8C8E, 0x8C8C, 0x8B31, 0x8B30,
)  # fmt: skip
_SHADERS = {_VERTEX_SHADER: b"void main() { gl_Position = vec4(0); }", _FRAGMENT_SHADER: b"void main() {}"}
_SIGNATURES = {
    "glAttachShader": (None, U32, U32),
    "glBeginTransformFeedback": (None, U32),
    "glBindBufferBase": (None, U32, U32, U32),
    "glBindTransformFeedback": (None, U32, U32),
    "glCompileShader": (None, U32),
    "glCreateProgram": (U32,),
    "glCreateShader": (U32, U32),
    "glDeleteProgram": (None, U32),
    "glDeleteShader": (None, U32),
    "glDeleteTransformFeedbacks": (None, I32, PTR),
    "glEndTransformFeedback": (None,),
    "glGenTransformFeedbacks": (None, I32, PTR),
    "glLinkProgram": (None, U32),
    "glShaderSource": (None, U32, I32, PTR, PTR),
    "glTransformFeedbackVaryings": (None, U32, I32, PTR, U32),
    "glUseProgram": (None, U32),
}

# One for each of the program's contexts, for as long as it has a pin.
_hidden: WeakValueDictionary[Features, "_HiddenContext"] = WeakValueDictionary()


def can_pin(features: Features) -> bool:
    return features.is_llvmpipe and current_binding().is_windowless()


def pin(features: Features, name: int) -> object:
    """The present storage of a buffer of the current context lives as long as the result does."""
    try:
        hidden = _hidden[features] = _hidden.get(features) or _HiddenContext(features)
        return hidden.pin(name)
    except InteropError as error:
        _log.warning("Arrays made from a view of GL buffer %d must not outlive it: %s", name, error)
        return error


class _HiddenContext:
    def __init__(self, features: Features) -> None:
        binding = current_binding()
        self._gl = Functions(_SIGNATURES, binding.resolve)
        self._group = group = EGLShareGroup(binding.display(), binding.current() or 0)
        self._thread = _Thread()
        self._end = Owner(self._thread.call, group.leave, True)
        self._thread.call(partial(group.join, features))
        self._thread.call(self._use_a_program)

    def _use_a_program(self) -> None:
        gl = self._gl
        program = gl.glCreateProgram()
        for kind, source in _SHADERS.items():
            shader = gl.glCreateShader(kind)
            gl.glShaderSource(shader, 1, (TEXT * 1)(source), None)
            gl.glCompileShader(shader)
            gl.glAttachShader(program, shader)
            gl.glDeleteShader(shader)
        gl.glTransformFeedbackVaryings(program, 1, (TEXT * 1)(b"gl_Position"), _INTERLEAVED)
        gl.glLinkProgram(program)
        gl.glUseProgram(program)
        gl.glDeleteProgram(program)  # It goes when this context does.

    def pin(self, name: int) -> Owner:
        gl, feedback = self._gl, U32()

        def record() -> None:
            gl.glGenTransformFeedbacks(1, ctypes.byref(feedback))
            gl.glBindTransformFeedback(_FEEDBACK, feedback)
            gl.glBindBufferBase(_FEEDBACK_BUFFER, 0, name)
            gl.glBeginTransformFeedback(_POINTS)
            gl.glEndTransformFeedback()
            gl.glBindBufferBase(_FEEDBACK_BUFFER, 0, 0)
            gl.glBindTransformFeedback(_FEEDBACK, 0)

        def delete() -> None:
            if self._group.is_alive():
                gl.glDeleteTransformFeedbacks(1, ctypes.byref(feedback))

        owner = Owner(self._thread.call, delete)
        self._thread.call(record)
        return owner


class _Thread(threading.Thread):
    """An executor's `submit` takes a lock, which a finalizer must not, and Ctrl-C can leave a future's lock held."""

    def __init__(self) -> None:
        super().__init__(name="gfxbridge pins", daemon=True)
        self._jobs: SimpleQueue[tuple[Callable[[], object], SimpleQueue[InteropError | None], bool]] = SimpleQueue()
        self._pid = os.getpid()
        self.start()

    def call(self, job: Callable[[], object], is_last: bool = False) -> None:
        """It waits, so that the program cannot terminate its display under the job."""
        done: SimpleQueue[InteropError | None] = SimpleQueue()
        self._jobs.put((job, done, is_last))
        if self._pid == os.getpid() and threading.get_ident() != self.ident:
            try:
                failure = done.get(timeout=DEFAULT_TIMEOUT)
            except Empty:
                failure = DeadlineError("GL did not answer in a hidden context.")
            if failure:
                raise failure

    def run(self) -> None:
        is_last = False
        while not is_last:
            job, done, is_last = self._jobs.get()
            failure = None
            try:
                job()
            except InteropError as error:
                failure = error
            del job  # It may hold the last reference to the context.
            done.put(failure)
