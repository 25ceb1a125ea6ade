"""Watchers that make a driver misbehave at one chosen call."""

import re
import sys
import time
import traceback
from ctypes import c_int32
from types import SimpleNamespace

import pyopencl as cl

from reliability.ledger import is_clean_up

_GL_OUT_OF_MEMORY, _GL_CONTEXT_LOST, _GL_TIMEOUT_EXPIRED, _GL_ALREADY_SIGNALED = 0x505, 0x507, 0x911B, 0x911A
_CL_RUNNING, _CUDA_NOT_READY = 1, 600

# GL calls that make an object or move bytes. The others only ask for state, or set it.
_GL_ALLOCATES = re.compile(
    r"gl(Gen[A-Z]|Create|FenceSync|Buffer(Data|SubData|Storage)|Clear|Copy|Blit|Map|Tex(Buffer|Image|SubImage)|"
    r"Get(BufferSubData|TexImage|TextureSubImage)|ReadPixels|Shader|Compile|Link|Dispatch|Import|(Signal|Wait)Sem)"
)
_NEVER_FAILS = re.compile(
    r"glGetError|cuCtx(Get|PopCurrent)|cuThreadExchange|clGetExtension|vkGet(Physical|Buffer|DeviceProc)"
)


def site(depth):
    """The innermost `depth` lines of gfxbridge that led here."""
    frame, lines = sys._getframe(), []
    while frame and len(lines) != depth:
        module = frame.f_globals["__name__"]
        if module.startswith("gfxbridge") and not module.endswith(("cuda.driver", "call_list")):
            lines.append(f"{module.removeprefix('gfxbridge.')}:{frame.f_lineno}")
        frame = frame.f_back
    return tuple(lines)


def callers():
    return [frame.f_code.co_name for frame, _ in traceback.walk_stack(sys._getframe())]


class Fault:
    """Strikes at the first call from a site that is not in `tried`, and adds that site."""

    lost = None  # the API whose device is gone

    def __init__(self, tried=None, depth=None, calls="gl(?!X)|cl|vk|cu"):
        self._tried, self._depth, self._calls = tried, depth, re.compile(calls)
        self.struck = None  # the call
        self.where = self.callers = ()
        self.is_active = False
        self._gl_error = 0

    def __call__(self, call):
        if call.name == "glGetError" and self._gl_error:
            error, self._gl_error = self._gl_error, 0
            return error
        if not self.struck and self._tried is not None and self._calls.match(call.name):
            where = (call.name, *site(self._depth))
            # With no line of ours, the call is the test's own.
            if where[1:] and where not in self._tried and self.applies_to(call):
                self._tried.add(where)
                self.struck, self.where, self.is_active = call, where, True
                self.callers = callers()
        if self.is_active and call.api == self.struck.api and self.applies_to(call):
            return self.strike(call)
        return call.proceed()

    def applies_to(self, call):
        return not (is_clean_up(call.name) or _NEVER_FAILS.match(call.name))

    def strike(self, call):
        raise NotImplementedError

    def refuse(self, call, codes):
        """Fail as the call's API does, having done nothing."""
        code = codes[call.api]
        if call.api == "gl":
            self._gl_error = code
            return _GL_ALREADY_SIGNALED if call.name == "glClientWaitSync" else None if "String" in call.name else 0
        if call.api == "cu":
            return (code,)
        if call.name.startswith(("clCreate", "clEnqueueMap")):
            call.output(c_int32).value = code
            return None
        return code


class Nothing(Fault):
    def applies_to(self, call):
        return False


class OutOfMemory(Fault):
    """One call fails."""

    def applies_to(self, call):
        return _GL_ALLOCATES.match(call.name) if call.api == "gl" else super().applies_to(call)

    def strike(self, call):
        self.is_active = False
        return self.refuse(call, {"gl": _GL_OUT_OF_MEMORY, "cl": -6, "vk": -2, "cu": 2})


class DeviceLost(Fault):
    """One call fails, and so does every later one to the same API."""

    _queue = None

    def __call__(self, call):
        if call.name.startswith("clEnqueue"):
            self._queue = call.arguments[0]
        elif call.name == "clReleaseCommandQueue":
            self._queue = None
        return super().__call__(call)

    def strike(self, call):
        # A real loss ends all pending work. This device lives on, and would run it on freed semaphores.
        if not self.lost and call.api == "cl" and self._queue:
            cl.CommandQueue.from_int_ptr(self._queue).finish()
        self.lost = call.api
        return self.refuse(call, {"gl": _GL_CONTEXT_LOST, "cl": -2, "vk": -4, "cu": 719})


class AtWaits(Fault):
    def applies_to(self, call):
        return call.name in ("glClientWaitSync", "clGetEventInfo", "cuEventQuery")


class Stall(AtWaits):
    """From one wait on, no fence signals. Each poll then takes a second of `clock`."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.seconds = 0
        self.clock = SimpleNamespace(perf_counter=lambda: time.perf_counter() + self.seconds, sleep=lambda _: None)

    def strike(self, call):
        self.seconds += 1
        if call.api == "cl":
            call.output(c_int32, -2).value = _CL_RUNNING
        return {"gl": _GL_TIMEOUT_EXPIRED, "cl": 0, "cu": (_CUDA_NOT_READY,)}[call.api]


class Interrupt(AtWaits):
    """Ctrl-C is pressed during one wait."""

    def strike(self, call):
        self.is_active = False
        raise KeyboardInterrupt


class InterruptAfterCall(Fault):
    """Ctrl-C is pressed during an import, or one call of a hand-off. Python raises when the call returns."""

    def applies_to(self, call):
        within = set(callers())
        # Python ignores what a finalizer raises.
        return within & {"acquire", "release", "take_back", "_import"} and not within & {"free", "release_event"}

    def strike(self, call):
        self.is_active = False
        call.proceed()
        raise KeyboardInterrupt
