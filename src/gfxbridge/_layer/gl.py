"""The entry points of GL sharing."""

from functools import partial

from gfxbridge._compute.opencl.api import words
from gfxbridge._core.errors import ArgumentError
from gfxbridge._ffi import U32
from gfxbridge._khronos import contexts, gl
from gfxbridge._khronos.registry import Registry
from gfxbridge._layer.arguments import Hook, answer, read_properties, store
from gfxbridge._layer.common import handoff_hooks


def _object_info(registry: Registry, memory: int, type_address: int, name_address: int) -> None:
    kind, name = gl.object_info(registry, memory)
    store(U32, type_address, kind)
    store(U32, name_address, name)


def _texture_info(registry: Registry, memory: int, parameter: int, room: int, address: int, size: int) -> None:
    value = gl.texture_info(registry, memory, parameter)
    if not address and not size:
        raise ArgumentError("Both outputs are null. Pass somewhere to put the answer or its size.")
    answer(value, room, address, size)


def _context_info(registry: Registry, listed: int, parameter: int, *tail: int) -> None:
    answer(bytes(words(*contexts.gl_context_info(registry.api, read_properties(listed), parameter))), *tail)


HOOKS: dict[str, Hook] = {
    "clCreateFromGLBuffer": gl.create_from_buffer,
    "clCreateFromGLRenderbuffer": gl.create_from_renderbuffer,
    **{
        call: partial(gl.create_from_texture, call=call)
        for call in ("clCreateFromGLTexture", "clCreateFromGLTexture2D", "clCreateFromGLTexture3D")
    },
    "clGetGLObjectInfo": _object_info,
    "clGetGLTextureInfo": _texture_info,
    "clGetGLContextInfoKHR": _context_info,
    "clCreateEventFromGLsyncKHR": gl.event_from_sync,
    **handoff_hooks(gl.GL_SHARING),
}
