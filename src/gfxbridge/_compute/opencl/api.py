"""The OpenCL function table, and the one place where its error codes become exceptions."""

import ctypes
import sys
from functools import cache
from pathlib import Path
from typing import Any

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import DeviceLostError, DriverError, OutOfMemoryError
from gfxbridge._ffi import I32, PTR, SIZE, TEXT, U32, U64, Functions, Resolver, exports

_INFO = (U32, SIZE, PTR, PTR)
_EVENTS = (U32, PTR, PTR)
_OBJECTS = (I32, PTR, U32, PTR, *_EVENTS)
_COUNTED = ("Context", "CommandQueue", "MemObject", "Event", "Program", "Kernel", "SemaphoreKHR")

SIGNATURES: dict[str, tuple[Any, ...]] = {
    **{f"cl{verb}{noun}": (I32, PTR) for verb in ("Retain", "Release") for noun in _COUNTED},
    **{
        f"clGet{noun}Info": (I32, PTR, *_INFO)
        for noun in ("Platform", "Device", "Context", "CommandQueue", "MemObject", "Image", "Event")
    },
    "clGetPlatformIDs": (I32, U32, PTR, PTR),
    "clGetDeviceIDs": (I32, PTR, U64, U32, PTR, PTR),
    "clGetExtensionFunctionAddressForPlatform": (PTR, PTR, TEXT),
    "clGetSupportedImageFormats": (I32, PTR, U64, U32, U32, PTR, PTR),
    "clCreateContext": (PTR, PTR, U32, PTR, PTR, PTR, PTR),
    "clCreateCommandQueue": (PTR, PTR, PTR, U64, PTR),
    "clCreateBuffer": (PTR, PTR, U64, SIZE, PTR, PTR),
    "clCreateBufferWithProperties": (PTR, PTR, PTR, U64, SIZE, PTR, PTR),
    "clCreateImage": (PTR, PTR, U64, PTR, PTR, PTR, PTR),
    "clCreateProgramWithSource": (PTR, PTR, U32, PTR, PTR, PTR),
    "clBuildProgram": (I32, PTR, U32, PTR, TEXT, PTR, PTR),
    "clGetProgramBuildInfo": (I32, PTR, PTR, *_INFO),
    "clCreateKernel": (PTR, PTR, TEXT, PTR),
    "clGetKernelWorkGroupInfo": (I32, PTR, PTR, *_INFO),
    "clSetKernelArg": (I32, PTR, U32, SIZE, PTR),
    "clWaitForEvents": (I32, U32, PTR),
    "clFlush": (I32, PTR),
    "clEnqueueMarkerWithWaitList": (I32, PTR, *_EVENTS),
    "clEnqueueBarrierWithWaitList": (I32, PTR, *_EVENTS),
    "clEnqueueReadBuffer": (I32, PTR, PTR, U32, SIZE, SIZE, PTR, *_EVENTS),
    "clEnqueueWriteBuffer": (I32, PTR, PTR, U32, SIZE, SIZE, PTR, *_EVENTS),
    "clEnqueueCopyBuffer": (I32, PTR, PTR, PTR, SIZE, SIZE, SIZE, *_EVENTS),
    "clEnqueueCopyBufferToImage": (I32, PTR, PTR, PTR, SIZE, PTR, PTR, *_EVENTS),
    **dict.fromkeys(
        ("clEnqueueReadImage", "clEnqueueWriteImage"), (I32, PTR, PTR, U32, PTR, PTR, SIZE, SIZE, PTR, *_EVENTS)
    ),
    "clEnqueueCopyImageToBuffer": (I32, PTR, PTR, PTR, PTR, PTR, SIZE, *_EVENTS),
    "clEnqueueMapBuffer": (PTR, PTR, PTR, U32, U64, SIZE, SIZE, *_EVENTS, PTR),
    "clEnqueueUnmapMemObject": (I32, PTR, PTR, PTR, *_EVENTS),
    "clEnqueueNDRangeKernel": (I32, PTR, PTR, U32, PTR, PTR, PTR, *_EVENTS),
    "clGetGLContextInfoKHR": (I32, PTR, *_INFO),
    "clCreateFromGLBuffer": (PTR, PTR, U64, U32, PTR),
    "clCreateFromGLRenderbuffer": (PTR, PTR, U64, U32, PTR),
    "clCreateFromGLTexture": (PTR, PTR, U64, U32, I32, U32, PTR),
    "clEnqueueAcquireGLObjects": _OBJECTS,
    "clEnqueueReleaseGLObjects": _OBJECTS,
    "clEnqueueAcquireExternalMemObjectsKHR": _OBJECTS,
    "clEnqueueReleaseExternalMemObjectsKHR": _OBJECTS,
    "clCreateSemaphoreWithPropertiesKHR": (PTR, PTR, PTR, PTR),
    "clEnqueueWaitSemaphoresKHR": (I32, PTR, U32, PTR, PTR, *_EVENTS),
    "clEnqueueSignalSemaphoresKHR": (I32, PTR, U32, PTR, PTR, *_EVENTS),
}

MEM_FLAGS = {"rw": CL.MEM_READ_WRITE, "w": CL.MEM_WRITE_ONLY, "r": CL.MEM_READ_ONLY}

_OUT_OF_MEMORY = (CL.MEM_OBJECT_ALLOCATION_FAILURE, CL.OUT_OF_HOST_MEMORY, CL.INVALID_BUFFER_SIZE)


def failure(call: str, code: int) -> DriverError:
    what = f"{call} failed with OpenCL error {code}"
    if code in _OUT_OF_MEMORY:
        return OutOfMemoryError(f"{what}: out of memory. Close other resources, or use smaller ones.", code)
    if code == CL.DEVICE_NOT_AVAILABLE:
        return DeviceLostError(f"{what}: the device is gone. Restart the program.", code)
    return DriverError(f"{what}. `gfxbridge doctor` checks the driver.", code)


def words(*values: int) -> ctypes.Array[ctypes.c_size_t]:
    """A C array of handles, sizes or properties."""
    return (SIZE * len(values))(*values)


class OpenCL(Functions):
    def __init__(self, resolve: Resolver) -> None:
        super().__init__(SIGNATURES, resolve)

    def call(self, name: str, *arguments: Any) -> None:
        if code := getattr(self, name)(*arguments):
            raise failure(name, code)

    def create(self, name: str, *arguments: Any) -> int:
        """Call a function that returns a handle and reports through its last argument."""
        code = I32()
        handle = getattr(self, name)(*arguments, ctypes.byref(code))
        if code.value or not handle:
            raise failure(name, code.value or CL.OUT_OF_RESOURCES)
        return int(handle)

    def info(self, name: str, *arguments: Any) -> bytes:
        size = SIZE()
        self.call(name, *arguments, 0, None, ctypes.byref(size))
        value = ctypes.create_string_buffer(size.value)
        if size.value:
            self.call(name, *arguments, size.value, value, None)
        return value.raw

    def number(self, name: str, *arguments: Any) -> int:
        return int.from_bytes(self.info(name, *arguments), sys.byteorder)

    def numbers(self, name: str, *arguments: Any) -> list[int]:
        """An array of handles or properties."""
        return memoryview(self.info(name, *arguments)).cast("P").tolist()

    def text(self, name: str, *arguments: Any) -> str:
        return self.info(name, *arguments).partition(b"\0")[0].decode(errors="replace").strip()

    def listed(self, name: str, *arguments: Any) -> list[int]:
        """The 8-byte items of a call that ends in (capacity, items, count)."""
        count = U32()
        self.call(name, *arguments, 0, None, ctypes.byref(count))
        items = (U64 * count.value)()
        if count.value:
            self.call(name, *arguments, count.value, items, None)
        return list(items)

    def extensions_of(self, platform: int) -> "OpenCL":
        """A platform's extension functions. Loaders resolve names that it lacks: check its strings first."""

        def resolve(name: str) -> Any:
            # For a function in the dispatch table, a loader gives its own entry, which leads a layer back to itself.
            return self.resolve(name) or self.clGetExtensionFunctionAddressForPlatform(platform, name.encode())

        return OpenCL(resolve)


@cache
def loader() -> OpenCL:
    """The loader that PyOpenCL uses, so that both see the same drivers and layers."""
    import pyopencl._cl

    module = Path(pyopencl._cl.__file__)
    if sys.platform != "win32":
        # A look-up in PyOpenCL's module also searches the loader that its wheel bundles.
        return OpenCL(exports(ctypes.CDLL(str(module))))
    bundled = module.parent.with_name("pyopencl.libs").glob("opencl*.dll")
    return OpenCL(exports(ctypes.CDLL(str(next(bundled, "OpenCL.dll")))))
