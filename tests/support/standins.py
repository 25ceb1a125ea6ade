"""Stand-ins for OpenCL drivers that share with GL: a real driver, with some of its functions replaced."""

import ctypes
import mmap
import os
import struct
from unittest import mock

import numpy as np

import gfxbridge as gb
from gfxbridge._compute.opencl.api import SIGNATURES, OpenCL, loader, words
from gfxbridge._graphics.vulkan import exporter as vulkan
from support import enums as GL
from support.sides import STOOD_IN, copy_image

_EXTENSIONS, _UUID, DRIVER_UUID, _LUID_VALID, _CONTEXT_PROPERTIES = 0x1030, 0x106A, 0x106B, 0x106C, 0x1082
_TYPE, _NAME, _UNIFIED_MEMORY, _GPU = 0x1000, 0x102B, 0x1035, 4
_PLATFORM_VENDOR = 0x0903
_READ_WRITE, _USE_HOST_PTR, _REFERENCE_COUNT = 1, 8, 0x1105

_outliving = []  # Mappings of buffers that PyOpenCL still has, and releases without our seeing it.


def answer(value, capacity, destination, size):
    if destination:
        ctypes.memmove(destination, value, min(capacity, len(value)))
    if size:
        ctypes.c_size_t.from_address(size).value = len(value)
    return 0


def _fail(code, destination):
    ctypes.c_int32.from_address(destination).value = code


def _listed(address, count):
    return list((ctypes.c_size_t * count).from_address(address))


class StandIn:
    """Its methods replace the driver's functions of the same names."""

    extensions = ""
    vendor = None  # of the platform, by which a driver's habits are known

    def __init__(self):
        self.real = loader()
        self.device_info = {}
        self._callbacks = {
            name: ctypes.CFUNCTYPE(*SIGNATURES[name])(getattr(self, name)) for name in dir(self) if name in SIGNATURES
        }

    def connect(self, compute="opencl", **options):
        with mock.patch("gfxbridge._compute.opencl.opening.loader", return_value=OpenCL(self._resolve)):
            return gb.connect(compute=compute, **options)

    def _resolve(self, name):
        own = self._callbacks.get(name)
        return ctypes.cast(own, ctypes.c_void_p).value if own else self.real.resolve(name)

    def clGetExtensionFunctionAddressForPlatform(self, platform, name):
        return self._resolve(name.decode())

    def clGetPlatformInfo(self, platform, parameter, *tail):
        if parameter == _PLATFORM_VENDOR and self.vendor:
            return answer(self.vendor.encode(), *tail)
        return self.real.clGetPlatformInfo(platform, parameter, *tail)

    def clGetDeviceInfo(self, device, parameter, *tail):
        if parameter == _EXTENSIONS:
            return answer(f"{self.real.text('clGetDeviceInfo', device, parameter)} {self.extensions}".encode(), *tail)
        if parameter in self.device_info:
            return answer(self.device_info[parameter], *tail)
        return self.real.clGetDeviceInfo(device, parameter, *tail)


def _memory_with_slack(exporter, nbytes, allocate=vulkan.Allocator.memory):
    """llvmpipe wants 48 bytes to spare after a buffer."""
    return allocate(exporter, nbytes + 48)


class ImportsMemory(StandIn):
    """Imports lavapipe's allocations by mapping their descriptors. Vulkan and GL do their real parts."""

    extensions = "cl_khr_device_uuid cl_khr_external_memory_opaque_fd"

    def __init__(self, gl, *, semaphores=False, only=None):
        """It advertises `semaphores`, but leaves their functions to the caller. `only` that device is GL's."""
        super().__init__()
        self._only = only
        self.extensions += " cl_khr_external_semaphore_opaque_fd" * semaphores
        uuid, driver = self.uuids_of(gl)
        self.device_info = {_UUID: uuid, DRIVER_UUID: driver, _LUID_VALID: bytes(4)}
        self._mappings = {}
        vulkan.Allocator.memory = _memory_with_slack

    @staticmethod
    def uuids_of(gl):
        """The device's and the driver's."""
        return (
            bytes(gl.ask("GetUnsignedBytei_vEXT", GL.DEVICE_UUID_EXT, 0, count=16, dtype="u1")),
            bytes(gl.ask("GetUnsignedBytevEXT", GL.DRIVER_UUID_EXT, count=16, dtype="u1")),
        )

    def clGetDeviceInfo(self, device, parameter, *tail):
        if parameter == _UUID and self._only not in (None, device):
            return answer(b"another device's", *tail)
        return super().clGetDeviceInfo(device, parameter, *tail)

    def clCreateBufferWithProperties(self, context, properties, flags, nbytes, host, error):
        descriptor = _listed(properties, 2)[1]
        mapping = mmap.mmap(descriptor, 0)
        os.close(descriptor)
        # Mesa's file starts with its size and the offset of the memory.
        address = np.frombuffer(mapping, "u1").ctypes.data + struct.unpack_from("NN", mapping)[1]
        handle = self.real.clCreateBuffer(context, flags | _USE_HOST_PTR, nbytes, address, error)
        self._mappings[handle] = mapping
        return handle

    def clReleaseMemObject(self, handle):
        if self.real.number("clGetMemObjectInfo", handle, _REFERENCE_COUNT) > 1 and handle in self._mappings:
            _outliving.append(self._mappings[handle])
        self._mappings.pop(handle, None)
        return self.real.clReleaseMemObject(handle)

    def clEnqueueAcquireExternalMemObjectsKHR(self, queue, count, memories, *events):
        return self.real.clEnqueueMarkerWithWaitList(queue, *events)

    clEnqueueReleaseExternalMemObjectsKHR = clEnqueueAcquireExternalMemObjectsKHR


class OnAnotherGPU(ImportsMemory):
    """A discrete GPU that GL does not run on."""

    NAME = "The Other GPU"

    def __init__(self, gl):
        super().__init__(gl, only=0)
        self.device_info |= {_NAME: self.NAME.encode(), _TYPE: struct.pack("Q", _GPU), _UNIFIED_MEMORY: bytes(4)}


_IMAGE_TYPES = {
    GL.TEXTURE_3D: 0x10F2,
    GL.TEXTURE_2D_ARRAY: 0x10F3,
    GL.TEXTURE_1D: 0x10F4,
    GL.TEXTURE_1D_ARRAY: 0x10F5,
}
_R, _RGBA, _BGRA = 0x10B0, 0x10B5, 0x10B6
CHANNEL_TYPES = {"R8": 0x10D2, "RGBA8": 0x10D2, "RGB8": 0x10D2, "RGBA16F": 0x10DD, "R32F": 0x10DE, "R32UI": 0x10DC}


class _NamedBuffer:
    """Reaches a GL buffer of any kind of storage, and changes no binding."""

    dtype = "u1"

    def __init__(self, gl, name, writable):
        self._gl, self._name, self._writable = gl, name, writable
        self.shape = (self._size(),)

    def _size(self):
        exists = self._gl.IsBuffer(self._name)
        return exists and self._gl.ask("GetNamedBufferParameteri64v", self._name, GL.BUFFER_SIZE, dtype="i8")

    def read(self):
        data = np.empty(self.shape, self.dtype)
        self._gl.GetNamedBufferSubData(self._name, 0, data.nbytes, data)
        return data

    def fill(self, data):
        if self._writable and self._size() == data.nbytes:
            source = self._gl.ask("CreateBuffers", 1)
            self._gl.NamedBufferData(source, data.nbytes, data, GL.DYNAMIC_DRAW)
            self._gl.CopyNamedBufferSubData(source, self._name, 0, 0, data.nbytes)
            self._gl.delete("Buffers", source)


class SharesWithGL(StandIn):
    """cl_khr_gl_sharing for any buffer and for the oracle's `images`, which it copies at acquire and release.

    It `refuses` at "context", "creation" or "acquire", or to share the format of that name.
    """

    extensions = "cl_khr_gl_sharing"

    def __init__(self, gl, *images, refuses=None, bgra=False):
        super().__init__()
        self._gl = gl.unchecked
        self._objects = {repr(each.handle): each for each in images}
        self._refuses, self._bgra = refuses, bgra
        self._properties = {}
        self.live, self.held, self.acquires = {}, set(), 0

    def clGetGLContextInfoKHR(self, properties, parameter, *tail):
        devices = self.real.listed("clGetDeviceIDs", _listed(properties, 2)[1], 0xFFFFFFFF)
        return answer(bytes(words(*devices)), *tail)

    def clCreateContext(self, properties, count, devices, notify, data, error):
        *platform, more = _listed(properties, 3)
        if more and self._refuses == "context":
            return _fail(-1000, error)
        context = self.real.clCreateContext(words(*platform, 0), count, devices, notify, data, error)
        self._properties[context] = ctypes.string_at(properties, 8 * (7 if more else 3))
        return context

    def clGetContextInfo(self, context, parameter, *tail):
        if parameter == _CONTEXT_PROPERTIES:
            return answer(self._properties[context], *tail)
        return self.real.clGetContextInfo(context, parameter, *tail)

    def clCreateFromGLBuffer(self, context, flags, name, error):
        if self._refuses == "creation":
            return _fail(-60, error)
        buffer = _NamedBuffer(self._gl, name, writable=flags == _READ_WRITE)
        handle = self.real.clCreateBuffer(context, _READ_WRITE, buffer.shape[0], None, error)
        self.live[handle] = buffer, None
        return handle

    def clCreateFromGLRenderbuffer(self, context, flags, name, error):
        return self._create_image(context, self._objects[repr(gb.gl.Renderbuffer(name))], 0x10F1, error)

    def clCreateFromGLTexture(self, context, flags, target, level, name, error):
        image = self._objects[repr(gb.gl.Texture(name, target, level))]
        return self._create_image(context, image, _IMAGE_TYPES.get(target, 0x10F1), error)

    def _create_image(self, context, image, kind, error):
        name = image.format.name
        if self._refuses in ("creation", name):
            return _fail(-39, error)
        order = _R if image.format.channels == 1 else _BGRA if self._bgra else _RGBA
        *sizes, layers = (*image.extents[::-1], 0)[: len(image.extents) + (kind not in (0x10F3, 0x10F5))]
        shape = struct.pack("I6NIIP", kind, *(*sizes, 0, 0)[:3], layers, 0, 0, 0, 0, 0)
        pixels = struct.pack("II", order, CHANNEL_TYPES[name])
        handle = self.real.clCreateImage(context, _READ_WRITE, pixels, shape, None, error)
        self.live[handle] = image, {_R: [0], _RGBA: [0, 1, 2, 3], _BGRA: [2, 1, 0, 3]}[order]
        return handle

    def clReleaseMemObject(self, handle):
        self.live.pop(handle, None)
        self.held.discard(handle)
        return self.real.clReleaseMemObject(handle)

    def _copy(self, queue, handle, array, *, inward):
        import pyopencl as cl

        queue, memory = cl.CommandQueue.from_int_ptr(queue), cl.MemoryObject.from_int_ptr(handle)
        if self.live[handle][1]:
            copy_image(queue, memory, array, inward=inward)
        else:
            cl.enqueue_copy(queue, *((memory, array) if inward else (array, memory)))

    def clEnqueueAcquireGLObjects(self, queue, count, memories, *events):
        handles = _listed(memories, count)
        if self._refuses == "acquire" or self.held & set(handles):
            return -59
        self.acquires += 1
        self.held |= set(handles)
        for handle in handles:
            source, channels = self.live[handle]
            data = source.read()
            self._copy(queue, handle, data.take(channels, -1, mode="clip") if channels else data, inward=True)
        return self.real.clEnqueueMarkerWithWaitList(queue, *events)

    def clEnqueueReleaseGLObjects(self, queue, count, memories, *events):
        if not self.held >= set(_listed(memories, count)):
            return -59
        for handle in _listed(memories, count):
            self.held.remove(handle)
            source, channels = self.live[handle]
            data = np.empty((*source.extents, len(channels)) if channels else source.shape, source.dtype)
            self._copy(queue, handle, data, inward=False)
            source.fill(data.take(channels[: source.shape[-1]], -1) if channels else data)
        return self.real.clEnqueueMarkerWithWaitList(queue, *events)


def connect(side, gl, *, gpu, semaphores=False, **options):
    """A bridge that has the route of a side such as "opencl-external"."""
    if gpu or side not in STOOD_IN:
        return gb.connect(compute=side.partition("-")[0], **options)
    driver = SharesWithGL(gl) if side == "opencl-native" else ImportsMemory(gl, semaphores=semaphores)
    return driver.connect(**options)
