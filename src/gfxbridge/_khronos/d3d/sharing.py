"""cl_khr_d3d10_sharing, cl_khr_d3d11_sharing and cl_khr_dx9_media_sharing: making objects, and asking about them."""

import struct
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from gfxbridge._compute.opencl.api import MEM_FLAGS, words
from gfxbridge._compute.opencl.devices import Device
from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError, ContextError, FormatError, ResourceError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.resource import Resource
from gfxbridge._graphics.d3d import interfaces9
from gfxbridge._graphics.d3d.base import CODES, Direct3DDevice, Direct3DResource
from gfxbridge._graphics.d3d.device9 import AdapterType
from gfxbridge._graphics.d3d.handles import BufferHandle, Handle, SurfaceHandle, TextureHandle
from gfxbridge._khronos.d3d.sides import Direct3DSide
from gfxbridge._khronos.extension import Command, SharingExtension
from gfxbridge._khronos.records import SharedObject, SharingContext
from gfxbridge._khronos.registry import Registry

CONTEXT_INFO, MEMORY_INFO, IMAGE_INFO = "clGetContextInfo", "clGetMemObjectInfo", "clGetImageInfo"


def _extension(api: str, name: str, objects: str, acquire_type: int, *, needs_images: bool = False) -> SharingExtension:
    def offered(device: Device) -> tuple[str, ...]:
        return () if needs_images and not device.number(CL.DEVICE_IMAGE_SUPPORT) else (name,)

    return SharingExtension(
        api=api,
        name=name,
        open_side=Direct3DSide,
        acquire=Command(f"clEnqueueAcquire{objects}KHR", acquire_type, CODES[api].already_acquired),
        release=Command(f"clEnqueueRelease{objects}KHR", acquire_type + 1, CODES[api].not_acquired),
        foreign_object=CL.INVALID_MEM_OBJECT,
        offered=offered,
    )


@dataclass(frozen=True)
class Version:
    """The names and numbers in which Direct3D 10 and 11 differ."""

    name: str  # as in the entry points
    sharing: SharingExtension
    device_property: int
    from_device: int
    from_adapter: int
    preferred_devices: int
    resource_query: int
    subresource_query: int
    prefers_shared_query: int


D3D10_SHARING = _extension("d3d10", "cl_khr_d3d10_sharing", "D3D10Objects", CL.COMMAND_ACQUIRE_D3D10_OBJECTS_KHR)
D3D11_SHARING = _extension("d3d11", "cl_khr_d3d11_sharing", "D3D11Objects", CL.COMMAND_ACQUIRE_D3D11_OBJECTS_KHR)
MEDIA_SHARING = _extension(
    "d3d9", "cl_khr_dx9_media_sharing", "DX9MediaSurfaces", CL.COMMAND_ACQUIRE_DX9_MEDIA_SURFACES_KHR, needs_images=True
)
EXTENSIONS = (D3D10_SHARING, D3D11_SHARING, MEDIA_SHARING)

D3D10 = Version(
    "D3D10",
    D3D10_SHARING,
    CL.CONTEXT_D3D10_DEVICE_KHR,
    CL.D3D10_DEVICE_KHR,
    CL.D3D10_DXGI_ADAPTER_KHR,
    CL.PREFERRED_DEVICES_FOR_D3D10_KHR,
    CL.MEM_D3D10_RESOURCE_KHR,
    CL.IMAGE_D3D10_SUBRESOURCE_KHR,
    CL.CONTEXT_D3D10_PREFER_SHARED_RESOURCES_KHR,
)
D3D11 = Version(
    "D3D11",
    D3D11_SHARING,
    CL.CONTEXT_D3D11_DEVICE_KHR,
    CL.D3D11_DEVICE_KHR,
    CL.D3D11_DXGI_ADAPTER_KHR,
    CL.PREFERRED_DEVICES_FOR_D3D11_KHR,
    CL.MEM_D3D11_RESOURCE_KHR,
    CL.IMAGE_D3D11_SUBRESOURCE_KHR,
    CL.CONTEXT_D3D11_PREFER_SHARED_RESOURCES_KHR,
)
VERSIONS = {version.sharing.api: version for version in (D3D10, D3D11)}

# The extension that adds each query, by the name of the info call and the parameter.
QUERIES = {
    **{(CONTEXT_INFO, each.prefers_shared_query): each.sharing for each in VERSIONS.values()},
    **{(MEMORY_INFO, each.resource_query): each.sharing for each in VERSIONS.values()},
    **{(IMAGE_INFO, each.subresource_query): each.sharing for each in VERSIONS.values()},
    **dict.fromkeys(
        [
            (MEMORY_INFO, CL.MEM_DX9_MEDIA_ADAPTER_TYPE_KHR),
            (MEMORY_INFO, CL.MEM_DX9_MEDIA_SURFACE_INFO_KHR),
            (IMAGE_INFO, CL.IMAGE_DX9_MEDIA_PLANE_KHR),
        ],
        MEDIA_SHARING,
    ),
}

# Held from the search for a duplicate until the new object is in the registry.
_creating = threading.RLock()


def create_from_resource(registry: Registry, context: int, flags: int, origin: BufferHandle | TextureHandle) -> int:
    version = VERSIONS[origin.api]
    answers = {(MEMORY_INFO, version.resource_query): bytes(words(origin.ptr))}
    noun, subresource = "Buffer", []
    if isinstance(origin, TextureHandle):
        noun, subresource = f"Texture{origin.dimensions}D", [origin.subresource]
        answers[IMAGE_INFO, version.subresource_query] = struct.pack("I", origin.subresource)
    try:
        record = registry.context(context, version.sharing)
    except ContextError as error:
        # The specification counts a context with no Direct3D device as one with the wrong device.
        error.code = CODES[origin.api].invalid_resource
        raise
    if record is None:
        call = f"clCreateFrom{version.name}{noun}KHR"
        return registry.driver_calls(context).create(call, context, flags, origin.ptr, *subresource)

    def check(resource: Direct3DResource) -> None:
        _require_shareable(resource, resource.khronos_refusal)
        pixels = resource.description.format
        if pixels and pixels.order in ("RGB", "A"):
            raise FormatError(
                f"{resource.description.label} has the format {pixels.name}, which {version.sharing.name} does not "
                "list. Use one, two or four colour channels."
            )
        if resource.description.read_only and flags != MEM_FLAGS["r"]:
            raise resource.device.invalid_resource(
                f"{resource.description.label} is {resource.description.read_only}. Pass READ_ONLY."
            )
        _require_unique(registry, resource)

    with _creating:
        return _share(registry, record, flags, version.device_property, origin, check, answers)


def create_from_surface(
    registry: Registry, context: int, flags: int, adapter_type: int, origin: SurfaceHandle, shared_handle: int
) -> int:
    info = bytes(words(origin.ptr, shared_handle))
    record = registry.context(context, MEDIA_SHARING)
    if record is None:
        driver = registry.driver_calls(context)
        return driver.create("clCreateFromDX9MediaSurfaceKHR", context, flags, adapter_type, info, origin.plane)
    key = next((each.context_property for each in AdapterType if each == adapter_type), 0)
    if key not in record.properties.graphics:
        raise ArgumentError(
            f"The context has no media adapter of type {adapter_type:#x}. Pass the type that its properties name.",
            CL.INVALID_OPERATION,
        )

    def check(surface: Direct3DResource) -> None:
        # Only the plain Direct3D 9 adapter type has a rule on the pool.
        is_plain = adapter_type == AdapterType.D3D9
        _require_shareable(surface, surface.khronos_refusal if is_plain else surface.description.read_only)
        if shared_handle and surface.device.device.interface is not interfaces9.IDirect3DDevice9Ex:
            raise surface.device.invalid_resource(
                f"{surface.description.label} cannot have a shared handle: its device is not 9Ex. Pass null."
            )

    answers = {
        (MEMORY_INFO, CL.MEM_DX9_MEDIA_ADAPTER_TYPE_KHR): struct.pack("I", adapter_type),
        (MEMORY_INFO, CL.MEM_DX9_MEDIA_SURFACE_INFO_KHR): info,
        (IMAGE_INFO, CL.IMAGE_DX9_MEDIA_PLANE_KHR): struct.pack("I", origin.plane),
    }
    return _share(registry, record, flags, key, origin, check, answers)


def _share(
    registry: Registry,
    context: SharingContext,
    flags: int,
    key: int,
    origin: Handle,
    check: Callable[[Direct3DResource], None],
    answers: Mapping[tuple[str, int], bytes],
) -> int:
    """`key` is the context property that names the resource's device."""

    def open_resource(_: Graphics) -> Resource:
        with ExitStack() as undo:
            resource = _device(context, key).open(origin)
            undo.callback(resource.close)
            assert isinstance(resource, Direct3DResource)
            if resource.unlisted_format:
                raise FormatError(
                    f"{resource.description.label} has the format {resource.unlisted_format}, which the Khronos calls "
                    "do not list. Use 8, 16 or 32 bits in every channel, or share it through gfxbridge.connect()."
                )
            check(resource)
            # A memory object cannot follow a mapping, and Direct3D may map a buffer at a new address each time.
            resource.is_linear = False
            undo.pop_all()
        return resource

    image = not isinstance(origin, BufferHandle)
    # The record keeps the bare address: a comtypes pointer in `origin` would be a second COM reference.
    return registry.share(context, flags, origin.ptr, open_resource, image=image, answers=answers)


def _device(context: SharingContext, key: int) -> Direct3DDevice:
    assert context.connection
    assert isinstance(context.connection.side, Direct3DSide)
    return context.connection.side.devices[key]


def _require_shareable(resource: Direct3DResource, refusal: str | None) -> None:
    if refusal:
        raise resource.device.invalid_resource(
            f"{resource.description.label} is {refusal}, which the Khronos calls do not allow. "
            "Copy it to a default, single-sampled resource, or read it through gfxbridge.connect()."
        )


def _require_unique(registry: Registry, resource: Direct3DResource) -> None:
    for record in list(registry.records.values()):
        other = record.link.resource if isinstance(record, SharedObject) and record.references else None
        if isinstance(other, Direct3DResource) and other.key == resource.key:
            raise resource.device.invalid_resource(
                f"{resource.description.label} already has the OpenCL memory object {record.handle:#x}. "
                "Use that one, or release it first."
            )


def answer(registry: Registry, call: str, handle: int, parameter: int) -> bytes:
    """Answer one of `QUERIES`."""
    extension, record = QUERIES[call, parameter], registry.records.get(handle)
    if isinstance(record, SharedObject) and (call, parameter) in record.answers:
        return record.answers[call, parameter]
    context = handle if call == CONTEXT_INFO else registry.api.context_of("memory object", handle)
    if context not in registry.records and registry.driver_shares(context, extension):
        return registry.api.info(call, handle, parameter)
    if call == CONTEXT_INFO:
        # Nothing that we do is faster for a resource made with MISC_SHARED.
        return struct.pack("I", False)
    what = "an image" if call == IMAGE_INFO else "one"
    raise ResourceError(
        f"The memory object {handle:#x} is not {what} made through {extension.name}. Ask only about those.",
        CODES[extension.api].invalid_resource,
    )
