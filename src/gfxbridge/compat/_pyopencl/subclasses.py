"""Giving a shared memory object to an instance that already exists, as a subclass's `super().__init__` must."""

import ctypes
from typing import Any

import pyopencl as cl

from gfxbridge._core import cl as CL
from gfxbridge.compat._pyopencl.errors import error
from gfxbridge.khr import _edge

_WORD = ctypes.sizeof(ctypes.c_size_t)


def adopt(blank: Any, memory: Any) -> None:
    """Construct `blank`, which then stands for `memory`.

    No constructor of PyOpenCL takes a handle. So it makes a tiny object, whose handle we replace in the instance.
    """
    context, flags = memory.context, cl.mem_flags.READ_ONLY
    if isinstance(blank, cl.Image):
        texel = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.UNORM_INT8)
        descriptor: Any = cl.ImageDescriptor()
        descriptor.image_type, descriptor.shape = cl.mem_object_type.IMAGE2D, (1, 1)
        kind: Any = cl.Image
        kind._custom_init(blank, context, flags, texel, descriptor, None)
    else:
        cl.Buffer.__init__(blank, context, flags, 1)
    tiny = blank.int_ptr
    words = (ctypes.c_size_t * (type(blank).__basicsize__ // _WORD)).from_address(id(blank))
    if words[:].count(tiny) != 1:
        raise error(
            type(blank).__name__,
            CL.INVALID_OPERATION,
            f"With PyOpenCL {cl.VERSION_TEXT} a GL class cannot be subclassed. Keep the GL object in an attribute.",
        )
    api = _edge.registry().api
    api.call("clRetainMemObject", memory.int_ptr)
    words[words[:].index(tiny)] = memory.int_ptr
    api.clReleaseMemObject(tiny)
    vars(blank).update(vars(memory))
