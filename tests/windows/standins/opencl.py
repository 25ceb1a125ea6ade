"""The test's half of opencl_standin.c: it moves pixels with the oracle, or spoils them on request."""

import ctypes
from ctypes import CFUNCTYPE, c_char_p, c_int, c_uint, c_void_p
from unittest import mock

import numpy as np
import pyopencl as cl
from support.sides import copy_image
from support.standins import answer

import gfxbridge as gb
from gfxbridge._compute.opencl.api import SIGNATURES, OpenCL, loader
from windows import direct3d as d3d

_REAL = CFUNCTYPE(c_void_p, c_char_p)
_CREATE = CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_uint)
_COPY = CFUNCTYPE(None, c_void_p, c_void_p, c_int)
_PLATFORM_INFO, _PLATFORM_VENDOR = CFUNCTYPE(*SIGNATURES["clGetPlatformInfo"]), 0x0903
_TYPES = {"uint8": cl.channel_type.UNORM_INT8, "float16": cl.channel_type.HALF_FLOAT, "float32": cl.channel_type.FLOAT}


class _State(ctypes.Structure):
    _fields_ = (
        *[("real", _REAL), ("create", _CREATE), ("copy", _COPY), ("extension", c_char_p)],
        *[("luid", ctypes.c_ubyte * 8), ("node_mask", c_uint)],
        *[(name, c_int) for name in ("lists_devices", "calls", "failing_call", "live", "held", "acquires")],
    )


def _create_memory(context, resource, index):
    part = resource.parts[index]
    if part.ndim == 1:
        return cl.Buffer(context, cl.mem_flags.READ_WRITE, part.nbytes)
    number = resource.number if isinstance(resource, d3d.Surface) else resource.layout[4]
    name = "BGRA" if number in (d3d.BGRA8, d3d.A8R8G8B8) else "RGBA"[: part.shape[-1]]
    pixels = cl.ImageFormat(getattr(cl.channel_order, name), _TYPES[part.dtype.name])
    return cl.create_image(context, cl.mem_flags.READ_WRITE, pixels, part.shape[-2::-1])


class Driver:
    """A driver that offers `extension` for the oracle's `device`. `state` is the DLL's."""

    vendor = "A stand-in's maker"  # of the platform, by which a driver's habits are known

    def __init__(self, library, device, extension):
        self.device = device
        self.given = []  # the address of each resource that it was asked to share
        self._shared = {}
        self.state = state = _State.in_dll(library, "driver")
        state.real = _REAL(lambda name: loader().resolve(name.decode()))
        state.create, state.copy = _CREATE(self._create), _COPY(self._copy)
        state.extension, state.lists_devices = extension.encode(), True
        resolve = _REAL(("resolve", library))
        self.api = OpenCL(lambda name: resolve(name.encode()))
        self.api.clGetPlatformInfo = _PLATFORM_INFO(self._platform_info)

    def _platform_info(self, platform, parameter, *tail):
        if parameter == _PLATFORM_VENDOR:
            return answer(self.vendor.encode(), *tail)
        return loader().clGetPlatformInfo(platform, parameter, *tail)

    def connect(self, compute="opencl"):
        with mock.patch("gfxbridge._compute.opencl.opening.loader", return_value=self.api):
            return gb.connect(self.device.handle, compute)

    def read(self, resource, index):
        return resource.read(index)

    def write(self, resource, index, data):
        resource.fill(data, index)

    def _create(self, context, pointer, index):
        self.given.append(pointer)
        resource = self.device.found(pointer)
        if resource.usage != d3d.DEFAULT:
            return None
        memory = _create_memory(cl.Context.from_int_ptr(context), resource, index)
        loader().call("clRetainMemObject", memory.int_ptr)
        self._shared[memory.int_ptr] = resource, index
        return memory.int_ptr

    def _copy(self, queue, handle, inward):
        resource, index = self._shared[handle]
        queue = cl.CommandQueue.from_int_ptr(queue)
        data = np.ascontiguousarray(self.read(resource, index)) if inward else np.empty_like(resource.parts[index])
        if data.ndim == 1:
            buffer = cl.Buffer.from_int_ptr(handle)
            cl.enqueue_copy(queue, *((buffer, data) if inward else (data, buffer)))
        else:
            copy_image(queue, cl.Image.from_int_ptr(handle), data, inward=inward)
        if not inward:
            self.write(resource, index, data)
