"""Each library's way to move packed RGBA8 pixels between a tensor and a texture, registered once."""

import ctypes
from functools import cache, partial
from types import SimpleNamespace

import moderngl
import numpy as np
import torch
import torchgl
from cuda.bindings import driver as cu
from cuda.core import Device, GraphicsResource

from peers.bench import OURS

RAW = "raw cuGraphics"
SHARING_PEERS = RAW, "torchgl", "cuda.core"
ROUTES = {OURS: None, f"{OURS}, native": "native", f"{OURS}, external": "external"}
_GL_TEXTURE_2D, _GL_RENDERBUFFER = 0x0DE1, 0x8D41
_READ_ONLY, _WRITE_DISCARD = 1, 2


def checked(function, *arguments):
    status, *results = function(*arguments)
    if status:
        raise RuntimeError(f"{function.__name__} gave {status!r}")
    return results[0] if len(results) == 1 else results


class RawResource:
    """cuGraphics calls and nothing else."""

    def __init__(self, bench, register, *arguments):
        self.resource = checked(register, *arguments)
        bench.later(cu.cuGraphicsUnregisterResource, self.resource)

    def __enter__(self):
        checked(cu.cuGraphicsMapResources, 1, self.resource, 0)
        return self.resource

    def __exit__(self, *_):
        checked(cu.cuGraphicsUnmapResources, 1, self.resource, 0)


def tensor_at(address, shape, typestr):
    interface = {"data": (int(address), False), "shape": shape, "typestr": typestr, "version": 3}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")


def register_with_torchgl(bench, gl_object, mode):
    torchgl.register(gl_object, mode)
    bench.later(torchgl.unregister, gl_object)


@cache
def _core_stream():
    Device().set_current()
    return Device().default_stream


def register_with_core(bench, buffer, **options):
    """Gives what maps the buffer for a `with` block."""
    stream = _core_stream()
    registered = GraphicsResource.from_gl_buffer(buffer.glo, **options)
    bench.later(registered.close)
    return partial(registered.map, stream=stream)


def upright(name, pixels, axis=0):
    """torchgl reverses the rows."""
    return np.flip(pixels, axis) if name == "torchgl" else pixels


def _by_gfxbridge(route, bench, texture, writes):
    shared = bench.share(texture, route=route)
    return shared.write if writes else shared.read


def _raw_image(bench, image, writes):
    """The registration, and what copies between it and an address while it is mapped. Texels have four bytes."""
    target = _GL_RENDERBUFFER if isinstance(image, moderngl.Renderbuffer) else _GL_TEXTURE_2D
    raw = RawResource(bench, cu.cuGraphicsGLRegisterImage, image.glo, target, _WRITE_DISCARD if writes else _READ_ONLY)
    copy, kinds = cu.CUDA_MEMCPY2D(), (cu.CUmemorytype.CU_MEMORYTYPE_DEVICE, cu.CUmemorytype.CU_MEMORYTYPE_ARRAY)
    copy.srcMemoryType, copy.dstMemoryType = kinds if writes else kinds[::-1]
    copy.srcPitch = copy.dstPitch = copy.WidthInBytes = image.width * 4
    copy.Height = image.height

    def copy_at(address):
        array = checked(cu.cuGraphicsSubResourceGetMappedArray, raw.resource, 0, 0)
        if writes:
            copy.srcDevice, copy.dstArray = address, array
        else:
            copy.srcArray, copy.dstDevice = array, address
        checked(cu.cuMemcpy2DAsync, copy, 0)

    return raw, copy_at


def _by_raw(bench, texture, writes):
    raw, copy_at = _raw_image(bench, texture, writes)

    def move(tensor):
        with raw:
            copy_at(tensor.data_ptr())

    return move


def many_by_raw(bench, images, tensors, writes):
    """Gives what moves each image to or from its tensor, with one map and one unmap for them all."""
    raws, copies = zip(*(_raw_image(bench, image, writes) for image in images), strict=True)
    addresses = [tensor.data_ptr() for tensor in tensors]
    # cuda-bindings takes one resource where C takes an array.
    libcuda = ctypes.CDLL("libcuda.so.1")
    resources = (ctypes.c_void_p * len(raws))(*(int(raw.resource) for raw in raws))

    def for_all(function):
        if status := function(len(raws), resources, None):
            raise RuntimeError(f"{function.__name__} gave {status}")

    def move():
        for_all(libcuda.cuGraphicsMapResources)
        for copy_at, address in zip(copies, addresses, strict=True):
            copy_at(address)
        for_all(libcuda.cuGraphicsUnmapResources)

    return move


def many_by_torchgl(bench, textures, tensors, writes):
    for texture in textures:
        register_with_torchgl(bench, texture, "w" if writes else "r")

    def move():
        for texture in textures:
            torchgl.map(texture)
        for texture, tensor in zip(textures, tensors, strict=True):
            torchgl.to_texture(tensor, texture) if writes else torchgl.to_tensor(texture, tensor)
        for texture in textures:
            torchgl.unmap(texture)

    return move


def _by_torchgl(bench, texture, writes):
    register_with_torchgl(bench, texture, "w" if writes else "r")

    def move(tensor):
        torchgl.map(texture)
        torchgl.to_texture(tensor, texture) if writes else torchgl.to_tensor(texture, tensor)
        torchgl.unmap(texture)

    return move


def _by_core(bench, texture, writes):
    """cuda.core maps only buffers, so the pixels pass through a pixel buffer."""
    pixels = bench.own(bench.ctx.buffer(reserve=texture.width * texture.height * 4))
    mapping = register_with_core(bench, pixels, flags="write_discard" if writes else "read_only")

    def write(tensor):
        with mapping() as mapped:
            checked(cu.cuMemcpyDtoDAsync, int(mapped.handle), tensor.data_ptr(), pixels.size, 0)
        texture.write(pixels)

    def read(tensor):
        texture.read_into(pixels)
        with mapping() as mapped:
            checked(cu.cuMemcpyDtoDAsync, tensor.data_ptr(), int(mapped.handle), pixels.size, 0)

    return write if writes else read


def _by_numpy(bench, texture, writes):
    """Through one pinned array."""
    host = torch.empty((texture.height, texture.width, 4), dtype=torch.uint8, pin_memory=True)
    array = host.numpy()
    if writes:
        return lambda tensor: (host.copy_(tensor), texture.write(array))
    return lambda tensor: (texture.read_into(array), tensor.copy_(host))


# Each takes (bench, texture, writes), and gives a function of the tensor.
MOVERS = {
    **{name: partial(_by_gfxbridge, route) for name, route in ROUTES.items()},
    RAW: _by_raw,
    "torchgl": _by_torchgl,
    "cuda.core": _by_core,
    "NumPy": _by_numpy,
}
