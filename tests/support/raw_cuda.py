"""A CUDA program's own arrays, streams and kernels, through the driver API alone: for the stand-in and for a GPU."""

import ctypes
import weakref
from contextlib import contextmanager
from functools import cache

import numpy as np
from cuda.bindings import driver as cu
from cuda.bindings import nvrtc

LEGACY = 1


class CUDAError(Exception):
    pass


def _results(code, *results):
    if code:
        raise CUDAError(code.name)
    return results[0] if len(results) == 1 else results


@cache
def _context():
    _results(*cu.cuInit(0))
    return _results(*cu.cuDevicePrimaryCtxRetain(0))


def call(function, *arguments):
    """The context is current only for the call, so that gfxbridge cannot lean on it."""
    _results(*cu.cuCtxPushCurrent(_context()))
    try:
        return _results(*function(*arguments))
    finally:
        cu.cuCtxPopCurrent()


def new_stream(*, blocking=False):
    return int(call(cu.cuStreamCreate, int(not blocking)))


def _span(interface):
    """An array's lowest address, host memory for the bytes from there to its highest, and a view of it in them."""
    dtype = np.dtype(interface["descr"] if interface["typestr"][1] == "V" else interface["typestr"])
    # NumPy does the arithmetic on this array, which is never read.
    shown = np.asarray(type("Shown", (), {"__array_interface__": interface})())
    low, high = getattr(np.lib, "array_utils", np).byte_bounds(shown)  # NumPy 2 moved it.
    block = np.empty(high - low, "u1")
    return low, block, np.ndarray(shown.shape, dtype, block, interface["data"][0] - low, shown.strides)


def get(array):
    """A host copy of anything with `__cuda_array_interface__`, made on the stream that it names."""
    interface = array.__cuda_array_interface__
    address, block, view = _span(interface)
    call(cu.cuMemcpyDtoHAsync, block.ctypes.data, address, block.nbytes, interface["stream"])
    call(cu.cuStreamSynchronize, interface["stream"])
    return view.copy()


def put(array, data):
    """Enqueue a copy of `data` to the start of a packed array."""
    interface, data = array.__cuda_array_interface__, np.ascontiguousarray(data)
    call(cu.cuMemcpyHtoDAsync, interface["data"][0], data.ctypes.data, data.nbytes, interface["stream"])


class Array:
    """A copy of `data` on the device, whose work goes to `stream`. An index gives a view, as NumPy's does."""

    def __init__(self, data, stream=LEGACY):
        self.shape = data.shape
        self._like = np.empty(data.shape, data.dtype)
        address = int(call(cu.cuMemAlloc, data.nbytes))
        weakref.finalize(self, call, cu.cuMemFree, address).atexit = False
        self.__cuda_array_interface__ = self._like.__array_interface__ | {"data": (address, False), "stream": stream}
        put(self, data)

    def __getitem__(self, index):
        view, own = object.__new__(Array), self.__cuda_array_interface__
        view._like, view._base = self._like[index], self
        address = own["data"][0] + view._like.ctypes.data - self._like.ctypes.data
        view.__cuda_array_interface__ = own | view._like.__array_interface__ | {"data": (address, False)}
        return view


@cache
def _kernel(text, name):
    names = cu.CUdevice_attribute
    major = call(cu.cuDeviceGetAttribute, names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0)
    minor = call(cu.cuDeviceGetAttribute, names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0)
    program = _results(*nvrtc.nvrtcCreateProgram(text.encode(), b"test.cu", 0, [], []))
    _results(*nvrtc.nvrtcCompileProgram(program, 1, [f"--gpu-architecture=sm_{major}{minor}".encode()]))
    image = bytes(_results(*nvrtc.nvrtcGetCUBINSize(program)))
    _results(*nvrtc.nvrtcGetCUBIN(program, image))
    return call(cu.cuModuleGetFunction, call(cu.cuModuleLoadData, image), name.encode())


def launch(text, name, array, *integers):
    """Enqueue one thread of a kernel that takes an array and some ints, on the array's stream."""
    interface = array.__cuda_array_interface__
    values = [ctypes.c_void_p(interface["data"][0]), *map(ctypes.c_int, integers)]
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    call(cu.cuLaunchKernel, _kernel(text, name), *[1] * 6, 0, interface["stream"], ctypes.addressof(pointers), 0)


@contextmanager
def capture(stream, mode="GLOBAL"):
    """Capture a graph in the block. Raises if that was spoiled, or if anything was captured."""
    call(cu.cuStreamBeginCapture, stream, getattr(cu.CUstreamCaptureMode, f"CU_STREAM_CAPTURE_MODE_{mode}"))
    try:
        yield
    finally:
        graph = call(cu.cuStreamEndCapture, stream)
    nodes = call(cu.cuGraphGetNodes, graph)[1]
    call(cu.cuGraphDestroy, graph)
    assert nodes == 0
