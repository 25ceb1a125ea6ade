"""The entry points of cl_khr_d3d10_sharing, cl_khr_d3d11_sharing and cl_khr_dx9_media_sharing."""

from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

import pyopencl as cl

from gfxbridge import d3d9, d3d10, d3d11
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError
from gfxbridge._graphics.d3d.base import CODES
from gfxbridge._graphics.d3d.handles import BufferHandle, TextureHandle, require_windows
from gfxbridge._khronos.d3d import devices as d3d_devices
from gfxbridge._khronos.d3d import sharing as d3d
from gfxbridge._khronos.extension import Command, SharingExtension
from gfxbridge.khr import _edge
from gfxbridge.khr._edge import Context, entry_point, handle_of, number, pointer, registry

_Memories = Iterable[cl.MemoryObjectHolder] | None
_Events = Iterable[cl.Event] | None


@entry_point
def _devices(
    version: d3d.Version, platform: cl.Platform, source: int, d3d_object: object, device_set: int
) -> list[cl.Device]:
    require_windows()
    asked = number("d3d_device_source", source), pointer("d3d_object", d3d_object), number("d3d_device_set", device_set)
    found = d3d_devices.for_dxgi(registry().api, version, handle_of(platform, cl.Platform), *asked)
    return [cl.Device.from_int_ptr(handle) for handle in found]


@entry_point
def _create(
    kind: type[BufferHandle | TextureHandle], context: cl.Context, flags: int, resource: object, *index: SupportsIndex
) -> Any:
    require_windows()
    where = registry(), handle_of(context, Context), number("flags", flags, 64)
    origin = kind(pointer("resource", resource, CODES[kind.api].invalid_resource), *index)
    return _edge.memory_object(d3d.create_from_resource(*where, origin))


@entry_point
def _hand_off(
    extension: SharingExtension, command: Command, queue: cl.CommandQueue, mem_objects: _Memories, wait_for: _Events
) -> cl.Event:
    require_windows()
    return _edge.hand_off(extension, command, queue, mem_objects, wait_for)


def get_device_ids_from_d3d10(
    platform: cl.Platform, d3d_device_source: int, d3d_object: object, d3d_device_set: int
) -> list[cl.Device]:
    """The platform's devices that can share with an ID3D10Device or an IDXGIAdapter. Asking changes nothing."""
    return _devices(d3d.D3D10, platform, d3d_device_source, d3d_object, d3d_device_set)


def create_from_d3d10_buffer(context: cl.Context, flags: int, resource: object) -> cl.Buffer:
    """A buffer that holds an ID3D10Buffer's bytes while it is acquired."""
    buffer: cl.Buffer = _create(d3d10.Buffer, context, flags, resource)
    return buffer


def create_from_d3d10_texture_2d(
    context: cl.Context, flags: int, resource: object, subresource: SupportsIndex
) -> cl.Image:
    """An image that holds one subresource (mip + slice × mip count) of an ID3D10Texture2D while it is acquired."""
    image: cl.Image = _create(d3d10.Texture2D, context, flags, resource, subresource)
    return image


def create_from_d3d10_texture_3d(
    context: cl.Context, flags: int, resource: object, subresource: SupportsIndex
) -> cl.Image:
    """An image that holds one mip level of an ID3D10Texture3D while it is acquired."""
    image: cl.Image = _create(d3d10.Texture3D, context, flags, resource, subresource)
    return image


def enqueue_acquire_d3d10_objects(queue: cl.CommandQueue, mem_objects: _Memories, wait_for: _Events = None) -> cl.Event:
    """Give all of `mem_objects` to OpenCL, or none. Later commands see earlier Direct3D 10 work."""
    return _hand_off(d3d.D3D10_SHARING, d3d.D3D10_SHARING.acquire, queue, mem_objects, wait_for)


def enqueue_release_d3d10_objects(queue: cl.CommandQueue, mem_objects: _Memories, wait_for: _Events = None) -> cl.Event:
    """Give `mem_objects` back to Direct3D 10. With user sync, wait for the event before Direct3D uses them."""
    return _hand_off(d3d.D3D10_SHARING, d3d.D3D10_SHARING.release, queue, mem_objects, wait_for)


def get_device_ids_from_d3d11(
    platform: cl.Platform, d3d_device_source: int, d3d_object: object, d3d_device_set: int
) -> list[cl.Device]:
    """The platform's devices that can share with an ID3D11Device or an IDXGIAdapter. Asking changes nothing."""
    return _devices(d3d.D3D11, platform, d3d_device_source, d3d_object, d3d_device_set)


def create_from_d3d11_buffer(context: cl.Context, flags: int, resource: object) -> cl.Buffer:
    """A buffer that holds an ID3D11Buffer's bytes while it is acquired."""
    buffer: cl.Buffer = _create(d3d11.Buffer, context, flags, resource)
    return buffer


def create_from_d3d11_texture_2d(
    context: cl.Context, flags: int, resource: object, subresource: SupportsIndex
) -> cl.Image:
    """An image that holds one subresource (mip + slice × mip count) of an ID3D11Texture2D while it is acquired."""
    image: cl.Image = _create(d3d11.Texture2D, context, flags, resource, subresource)
    return image


def create_from_d3d11_texture_3d(
    context: cl.Context, flags: int, resource: object, subresource: SupportsIndex
) -> cl.Image:
    """An image that holds one mip level of an ID3D11Texture3D while it is acquired."""
    image: cl.Image = _create(d3d11.Texture3D, context, flags, resource, subresource)
    return image


def enqueue_acquire_d3d11_objects(queue: cl.CommandQueue, mem_objects: _Memories, wait_for: _Events = None) -> cl.Event:
    """Give all of `mem_objects` to OpenCL, or none. Later commands see earlier Direct3D 11 work."""
    return _hand_off(d3d.D3D11_SHARING, d3d.D3D11_SHARING.acquire, queue, mem_objects, wait_for)


def enqueue_release_d3d11_objects(queue: cl.CommandQueue, mem_objects: _Memories, wait_for: _Events = None) -> cl.Event:
    """Give `mem_objects` back to Direct3D 11. With user sync, wait for the event before Direct3D uses them."""
    return _hand_off(d3d.D3D11_SHARING, d3d.D3D11_SHARING.release, queue, mem_objects, wait_for)


@entry_point
def get_device_ids_from_dx9_media_adapter(
    platform: cl.Platform, media_adapter_type: Sequence[int], media_adapters: Sequence[object], media_adapter_set: int
) -> list[cl.Device]:
    """The platform's devices that can share with the adapters. The two lists are parallel."""
    require_windows()
    if not isinstance(media_adapter_type, Iterable) or not isinstance(media_adapters, Iterable):
        raise ArgumentError("The adapter types and the adapters are lists. Put each in one.")
    types = [number("A media adapter type", each) for each in media_adapter_type]
    pointers = [pointer("A media adapter", each) for each in media_adapters]
    device_set = number("media_adapter_set", media_adapter_set)
    found = d3d_devices.for_media(registry().api, handle_of(platform, cl.Platform), types, pointers, device_set)
    return [cl.Device.from_int_ptr(handle) for handle in found]


@entry_point
def create_from_dx9_media_surface(
    context: cl.Context, flags: int, adapter_type: int, surface_info: object, plane: SupportsIndex
) -> cl.Image:
    """An image that holds one plane of a surface while it is acquired.

    `surface_info` is the pair (IDirect3DSurface9, shared handle or None), or the surface alone.
    """
    require_windows()
    where = registry(), handle_of(context, Context), number("flags", flags, 64)
    kind = number("adapter_type", adapter_type, code=CL.INVALID_OPERATION)
    is_pair = isinstance(surface_info, tuple | list) and len(surface_info) == 2
    fields: Any = surface_info if is_pair else (surface_info, None)
    surface, shared_handle = (pointer("surface_info", each, CODES["d3d9"].invalid_resource) for each in fields)
    handle = d3d.create_from_surface(*where, kind, d3d9.Surface(surface, plane), shared_handle)
    image: cl.Image = _edge.memory_object(handle)
    return image


def enqueue_acquire_dx9_media_surfaces(
    queue: cl.CommandQueue, mem_objects: _Memories, wait_for: _Events = None
) -> cl.Event:
    """Give all of `mem_objects` to OpenCL, or none. Later commands see the adapter's earlier work."""
    return _hand_off(d3d.MEDIA_SHARING, d3d.MEDIA_SHARING.acquire, queue, mem_objects, wait_for)


def enqueue_release_dx9_media_surfaces(
    queue: cl.CommandQueue, mem_objects: _Memories, wait_for: _Events = None
) -> cl.Event:
    """Give `mem_objects` back to the adapter. With user sync, wait for the event before it uses them."""
    return _hand_off(d3d.MEDIA_SHARING, d3d.MEDIA_SHARING.release, queue, mem_objects, wait_for)
