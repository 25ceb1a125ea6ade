"""An array is linear memory here. Every context is the primary one."""

from dataclasses import dataclass
from types import SimpleNamespace

from cuda.bindings import driver as cu

Error = type("Error", (Exception,), {})
LogicError, MemoryError, RuntimeError = (type(name, (Error,), {}) for name in ("Logic", "Memory", "Runtime"))
ArrayDescriptor3D = SimpleNamespace
array3d_flags = SimpleNamespace(SURFACE_LDST=2)
_INTEGERS = [f"{sign}SIGNED_INT{bits}" for sign in ("", "UN") for bits in (8, 16, 32)]
array_format = SimpleNamespace(**{name: name for name in (*_INTEGERS, "HALF", "FLOAT")})
_stack = []


def _call(function, *arguments):
    code, *results = function(*arguments)
    if code:
        raise LogicError(code.name)
    return results[0] if results else None


def _handle(stream):
    return stream.handle if stream else 0


def have_gl_ext():
    return False


def init():
    _call(cu.cuInit, 0)


@dataclass
class Device:
    ordinal: int
    count = staticmethod(lambda: 1)

    def make_context(self, flags=0):
        context = Context()
        context.push()
        return context


class Context:
    get_current = staticmethod(lambda: _stack[-1] if _stack else None)
    get_device = staticmethod(lambda: Device(0))
    synchronize = staticmethod(lambda: _call(cu.cuCtxSynchronize))

    is_destroyed = False

    def push(self):
        assert not self.is_destroyed, "NVIDIA's driver would crash."
        _call(cu.cuCtxPushCurrent, _call(cu.cuDevicePrimaryCtxRetain, 0))
        _stack.append(self)

    @staticmethod
    def pop():
        _stack.pop()
        _call(cu.cuCtxPopCurrent)

    def detach(self):
        self.is_destroyed = True
        if self is self.get_current():
            self.pop()


class Stream:
    def __init__(self, flags=0):
        self.handle = int(_call(cu.cuStreamCreate, flags))

    def wait_for_event(self, event):
        _call(cu.cuStreamWaitEvent, self.handle, event.handle, 0)

    def synchronize(self):
        _call(cu.cuStreamSynchronize, self.handle)


class Event:
    def record(self, stream=None):
        self.handle = _call(cu.cuEventCreate, 2)
        _call(cu.cuEventRecord, self.handle, _handle(stream))
        return self

    def synchronize(self):
        _call(cu.cuEventSynchronize, self.handle)


class Array:
    def __init__(self, descriptor):
        self._descriptor = own = descriptor
        size = {"HALF": 2, "FLOAT": 4}.get(own.format) or int(own.format.partition("INT")[2]) // 8
        self.address = int(_call(cu.cuMemAlloc, own.width * own.height * (own.depth or 1) * own.num_channels * size))

    def get_descriptor_3d(self):
        return self._descriptor


class Memcpy3D:
    """Only for packed rows."""

    _copy = staticmethod(cu.cuMemcpyDtoDAsync)

    def set_src_device(self, address):
        self._source = address

    def set_dst_device(self, address):
        self._target = address

    def set_src_array(self, array):
        self._source = array.address

    def set_dst_array(self, array):
        self._target = array.address

    def set_src_host(self, host):
        self._source, self._copy = host.ctypes.data, cu.cuMemcpyHtoDAsync

    def set_dst_host(self, host):
        self._target, self._copy = host.ctypes.data, cu.cuMemcpyDtoHAsync

    def __call__(self, stream=None):
        _call(self._copy, self._target, self._source, self.width_in_bytes * self.height * self.depth, _handle(stream))
        if stream is None and self._copy is cu.cuMemcpyDtoHAsync:
            _call(cu.cuStreamSynchronize, 0)


def memset_d8_async(address, value, count, stream=None):
    _call(cu.cuMemsetD8Async, address, value, count, _handle(stream))


def memcpy_dtoh(host, address):
    _call(cu.cuMemcpyDtoHAsync, host.ctypes.data, address, host.nbytes, 0)
    _call(cu.cuStreamSynchronize, 0)
