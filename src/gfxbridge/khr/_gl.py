"""The entry points of cl_khr_gl_sharing and cl_khr_gl_event."""

import struct
from collections.abc import Iterable
from typing import Any, SupportsIndex

import pyopencl as cl

from gfxbridge._core import cl as CL
from gfxbridge._graphics.gl.window_system import current_binding
from gfxbridge._khronos import contexts, gl
from gfxbridge.khr import _edge
from gfxbridge.khr._edge import Context, Pairs, entry_point, handle_of, number, registry


def get_gl_sharing_context_properties() -> list[tuple[int, int]]:
    """The context properties that name the GL context current on this thread, be it EGL, GLX or WGL."""
    binding = current_binding()
    return [(CL.GL_CONTEXT_KHR, binding.current() or 0), (binding.display_property, binding.display())]


@entry_point
def get_gl_context_info(properties: Pairs, param_name: int) -> Any:
    """The devices that can share with a GL context. Asking changes nothing.

    `DEVICES_FOR_GL_CONTEXT` gives a list. `CURRENT_DEVICE_FOR_GL_CONTEXT` gives the best one, or None.
    """
    pairs = _edge.pairs_of(properties, CL.INVALID_VALUE)
    found = contexts.gl_context_info(registry().api, pairs, number("param_name", param_name))
    devices = [cl.Device.from_int_ptr(handle) for handle in found]
    return devices if param_name == CL.DEVICES_FOR_GL_CONTEXT_KHR else next(iter(devices), None)


def _creator(context: cl.Context, flags: int) -> tuple[Any, int, int]:
    return registry(), handle_of(context, Context), number("flags", flags, 64)


def _name(given: SupportsIndex) -> int:
    return number("The GL name", given, code=CL.INVALID_GL_OBJECT)


@entry_point
def create_from_gl_buffer(context: cl.Context, flags: int, bufobj: SupportsIndex) -> cl.Buffer:
    """A buffer that holds the GL buffer's bytes while it is acquired."""
    buffer: cl.Buffer = _edge.memory_object(gl.create_from_buffer(*_creator(context, flags), _name(bufobj)))
    return buffer


@entry_point
def create_from_gl_renderbuffer(context: cl.Context, flags: int, renderbuffer: SupportsIndex) -> cl.Image:
    """A 2D image that holds a single-sampled renderbuffer's pixels while it is acquired."""
    image: cl.Image = _edge.memory_object(gl.create_from_renderbuffer(*_creator(context, flags), _name(renderbuffer)))
    return image


@entry_point
def _from_texture(
    call: str, context: cl.Context, flags: int, target: SupportsIndex, level: SupportsIndex, name: SupportsIndex
) -> cl.Image:
    where = number("texture_target", target), number("miplevel", level, signed=True, code=CL.INVALID_MIP_LEVEL)
    handle = gl.create_from_texture(*_creator(context, flags), *where, _name(name), call=call)
    image: cl.Image = _edge.memory_object(handle)
    return image


def create_from_gl_texture(
    context: cl.Context, flags: int, texture_target: SupportsIndex, miplevel: SupportsIndex, texture: SupportsIndex
) -> cl.Image:
    """An image that holds one mip level of a texture while it is acquired. For a cube map, name one face.

    Where the driver lacks the texture's format, the image has a wider one that loses nothing.
    """
    return _from_texture("clCreateFromGLTexture", context, flags, texture_target, miplevel, texture)


def create_from_gl_texture_2d(
    context: cl.Context, flags: int, texture_target: SupportsIndex, miplevel: SupportsIndex, texture: SupportsIndex
) -> cl.Image:
    """As `create_from_gl_texture`, for 2D and rectangle textures and cube faces only."""
    return _from_texture("clCreateFromGLTexture2D", context, flags, texture_target, miplevel, texture)


def create_from_gl_texture_3d(
    context: cl.Context, flags: int, texture_target: SupportsIndex, miplevel: SupportsIndex, texture: SupportsIndex
) -> cl.Image:
    """As `create_from_gl_texture`, for 3D textures only."""
    return _from_texture("clCreateFromGLTexture3D", context, flags, texture_target, miplevel, texture)


@entry_point
def get_gl_object_info(memobj: cl.MemoryObjectHolder) -> tuple[int, int]:
    """The type (a `GL_OBJECT_…` constant) and the name of the GL object behind `memobj`."""
    return gl.object_info(registry(), handle_of(memobj, cl.MemoryObjectHolder))


@entry_point
def get_gl_texture_info(memobj: cl.MemoryObjectHolder, param_name: int) -> int:
    """A shared texture's `GL_TEXTURE_TARGET`, `GL_MIPMAP_LEVEL` or `GL_NUM_SAMPLES`."""
    answer = gl.texture_info(registry(), handle_of(memobj, cl.MemoryObjectHolder), number("param_name", param_name))
    return int(struct.unpack("i", answer)[0])


@entry_point
def enqueue_acquire_gl_objects(
    queue: cl.CommandQueue,
    mem_objects: Iterable[cl.MemoryObjectHolder] | None,
    wait_for: Iterable[cl.Event] | None = None,
) -> cl.Event:
    """Give all of `mem_objects` to OpenCL, or none. Later commands see this thread's earlier GL work."""
    return _edge.hand_off(gl.GL_SHARING, gl.GL_SHARING.acquire, queue, mem_objects, wait_for)


@entry_point
def enqueue_release_gl_objects(
    queue: cl.CommandQueue,
    mem_objects: Iterable[cl.MemoryObjectHolder] | None,
    wait_for: Iterable[cl.Event] | None = None,
) -> cl.Event:
    """Give `mem_objects` back to GL. This thread's later GL work sees the queue's earlier commands.

    Another thread must first wait for the event. So must this one, if a user event holds the release up.
    """
    return _edge.hand_off(gl.GL_SHARING, gl.GL_SHARING.release, queue, mem_objects, wait_for)


@entry_point
def create_event_from_gl_sync(context: cl.Context, sync: object) -> cl.Event:
    """An event that completes with a flushed `glFenceSync`, for an acquire's wait list."""
    fence = _edge.pointer("sync", sync, CL.INVALID_GL_OBJECT)
    return _edge.event(gl.event_from_sync(registry(), handle_of(context, Context), fence))
