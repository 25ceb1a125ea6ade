"""The entry points of Direct3D 10, Direct3D 11 and DX9 media sharing."""

from collections.abc import Callable

from gfxbridge import d3d9, d3d10, d3d11
from gfxbridge._ffi import U32
from gfxbridge._graphics.d3d.handles import BufferHandle, TextureHandle
from gfxbridge._khronos.d3d import devices as d3d_devices
from gfxbridge._khronos.d3d import sharing as d3d
from gfxbridge._khronos.registry import Registry
from gfxbridge._layer import common
from gfxbridge._layer.arguments import Hook, check_device_outputs, give_devices, read_list


def _dxgi_hooks(version: d3d.Version, *handles: Callable[..., BufferHandle | TextureHandle]) -> dict[str, Hook]:
    def devices(registry: Registry, platform: int, source: int, pointer: int, device_set: int, *outputs: int) -> None:
        check_device_outputs(*outputs)
        give_devices(d3d_devices.for_dxgi(registry.api, version, platform, source, pointer, device_set), *outputs)

    def creator(handle: Callable[..., BufferHandle | TextureHandle]) -> Hook:
        return lambda registry, context, flags, *what: d3d.create_from_resource(registry, context, flags, handle(*what))

    return {
        f"clGetDeviceIDsFrom{version.name}KHR": devices,
        **{f"clCreateFrom{version.name}{handle.__name__}KHR": creator(handle) for handle in handles},
    }


def _media_devices(
    registry: Registry, platform: int, count: int, types: int, adapters: int, device_set: int, *outputs: int
) -> None:
    check_device_outputs(*outputs)
    kinds = (U32 * count).from_address(types)[:] if types else []
    pointers = read_list(count, adapters, "media adapters")
    give_devices(d3d_devices.for_media(registry.api, platform, kinds, pointers, device_set), *outputs)


def _create_from_surface(registry: Registry, context: int, flags: int, adapter_type: int, info: int, plane: int) -> int:
    surface, shared_handle = read_list(2, info, "surface fields") if info else (0, 0)
    return d3d.create_from_surface(registry, context, flags, adapter_type, d3d9.Surface(surface, plane), shared_handle)


HOOKS: dict[str, Hook] = {
    **_dxgi_hooks(d3d.D3D10, d3d10.Buffer, d3d10.Texture2D, d3d10.Texture3D),
    **_dxgi_hooks(d3d.D3D11, d3d11.Buffer, d3d11.Texture2D, d3d11.Texture3D),
    "clGetDeviceIDsFromDX9MediaAdapterKHR": _media_devices,
    "clCreateFromDX9MediaSurfaceKHR": _create_from_surface,
    **{name: hook for extension in d3d.EXTENSIONS for name, hook in common.handoff_hooks(extension).items()},
}
