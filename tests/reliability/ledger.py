"""Watchers that hold gfxbridge to the drivers' rules: on handles, imported memory and binary semaphores."""

import os
import re
from collections import Counter
from ctypes import c_int32, c_size_t, c_uint32, c_uint64
from functools import cache
from pathlib import Path

import pyopencl as cl
from support import enums as GL

from reliability.spy import number

_CUDA_MAKES = re.compile(
    r"cu(MemAlloc\w*|MemHostAlloc|(Event|Stream|SurfObject)Create|ImportExternal\w+|\w+MappedBuffer|GraphicsGLRegister\w+)"
)
_CUDA_FREES = re.compile(r"cu(MemFree\w*|\w*Destroy\w*|GraphicsUnregisterResource)")


def descriptors():
    """How many are open on each kind of file."""
    links = [link for link in Path("/proc/self/fd").iterdir() if link.is_symlink()]
    return Counter(re.sub(r"\d+", "", os.readlink(link)) for link in links)


@cache
def is_clean_up(name):
    return bool(re.match(r"glDelete|clRelease|vkDestroy|vkFree", name) or _CUDA_FREES.fullmatch(name))


class Ledger:
    """Counts the references that gfxbridge holds."""

    def __init__(self):
        self._held = Counter()
        self._maker = {}
        self.violations = []

    def __call__(self, call):
        result = call.proceed()
        frees = is_clean_up(call.name)
        kind, handle = getattr(self, f"_{call.api}", lambda *_: None)(call, result, frees) or (None, 0)
        key = call.api, kind, handle
        # What was made before the ledger was opened is not its business.
        if handle and (key in self._held or not frees):
            self._held[key] += -1 if frees else 1
            if self._held[key] < 0 and kind == "Framebuffers":
                self._held[key] = 0  # GL ignores the name, and no other thread can have been given it.
            if self._held[key] < 0:
                self.violations.append(f"{call.name} freed what gfxbridge did not hold")
            if not frees:
                self._maker[key] = call.name
        return result

    def leaks(self, *, but=None):
        return sorted(self._maker[key] for key in +self._held if key[0] != but)

    @staticmethod
    def _gl(call, result, frees):
        if not (frees or call.name.startswith(("glGen", "glCreate", "glFence"))):
            return None
        if match := re.fullmatch(r"gl(?:Gen|Create|Delete)(\w+s)(EXT)?", call.name):
            return match[1], call.output(c_uint32).value
        if match := re.fullmatch(r"gl(?:Create|Fence|Delete)(Shader|Program|Sync)", call.name):
            return match[1], number(call.arguments[0] if frees else result)

    @staticmethod
    def _cl(call, result, frees):
        if frees or call.name.startswith("clRetain"):
            return None, number(call.arguments[0])
        if call.name.startswith("clCreate"):
            return None, result
        if call.name.startswith("clEnqueue") and call.name != "clEnqueueMapBuffer" and call.arguments[-1]:
            return None, call.output(c_size_t).value

    @staticmethod
    def _vk(call, result, frees):
        if frees:
            return None, call.arguments[-2]
        if re.match("vkCreate|vkAllocate", call.name):
            return None, call.output(c_uint64).value

    @staticmethod
    def _cu(call, result, frees):
        if frees:
            return None, number(call.arguments[0])
        if _CUDA_MAKES.fullmatch(call.name) and not result[0]:
            return None, number(result[1])


class ImportedMemory:
    """OpenCL's acquires and releases must alternate, and end with a release."""

    def __init__(self):
        self._acquired = set()
        self.violations = []

    def __call__(self, call):
        if "External" in call.name and (use := re.match("clEnqueue(Acquire|Release)External", call.name)):
            handles = set(call.arguments[2])
            if any((handle in self._acquired) == (use[1] == "Acquire") for handle in handles):
                self.violations.append(f"{call.name} twice in a row")
            self._acquired ^= handles
        elif call.name == "clReleaseMemObject" and number(call.arguments[0]) in self._acquired:
            self._acquired.remove(number(call.arguments[0]))
            self.violations.append("clReleaseMemObject of acquired memory")
        return call.proceed()


class Semaphores:
    """Signals and waits must alternate. A call that breaks this could hang a GPU, so it is not made."""

    def __init__(self):
        self._newest = None
        self._shared = {}
        self.violations = []

    def __call__(self, call):
        if "Semaphore" not in call.name:
            return call.proceed()
        if call.name == "vkCreateSemaphore":
            self._newest = {"signalled": False}
        if use := re.search("(Signal|Wait)(External)?Semaphore", call.name):
            state, signals = self._shared[call.api, self._used(call)], use[1] == "Signal"
            if state["signalled"] == signals:
                self.violations.append(f"{call.name} twice in a row")
                return (0,) if call.api == "cu" else 0
            state["signalled"] = signals
        result = call.proceed()
        if call.name == "glImportSemaphoreFdEXT":
            self._shared["gl", call.arguments[0]] = self._newest
        elif call.name == "clCreateSemaphoreWithPropertiesKHR":
            self._shared["cl", result] = self._newest
        elif call.name == "cuImportExternalSemaphore":
            self._shared["cu", number(result[1])] = self._newest
        return result

    @staticmethod
    def _used(call):
        if call.api == "gl":
            return call.arguments[0]
        return call.arguments[2][0] if call.api == "cl" else number(call.arguments[0][0])


class PretendSemaphores:
    """Gives Mesa and the `ImportsMemory` stand-in shared semaphores. A signal waits for the work before it."""

    def __init__(self, gl):
        self._gl = gl.unchecked
        self._last_handle = 0

    def _new(self, output=None):
        self._last_handle += 1
        if output is not None:
            output.value = self._last_handle
        return self._last_handle

    def __call__(self, call):
        arguments = call.arguments
        match call.name:
            case "glGetStringi" if arguments == (GL.EXTENSIONS, 0):
                return b"GL_EXT_semaphore_fd"
            case "vkCreateSemaphore":
                self._new(call.output(c_uint64))
            case "glGenSemaphoresEXT":
                self._new(call.output(c_uint32))
            case "vkGetSemaphoreFdKHR":
                call.output(c_int32).value = os.open(os.devnull, os.O_RDONLY)
            case "glImportSemaphoreFdEXT":
                os.close(arguments[2])
            case "clCreateSemaphoreWithPropertiesKHR":
                os.close(arguments[1][3])
                return self._new()
            case "glSignalSemaphoreEXT":
                self._gl.Finish()
            case "clEnqueueSignalSemaphoresKHR":
                cl.CommandQueue.from_int_ptr(arguments[0]).finish()
            case name if "Semaphore" not in name:
                return call.proceed()
        return 0
