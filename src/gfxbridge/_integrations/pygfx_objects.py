"""pygfx's buffers and textures. pygfx makes their wgpu objects, and uploads to them, only when it next draws."""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from gfxbridge._core.errors import ArgumentError, DriverError
from gfxbridge._graphics.wgpu.handles import Managed
from gfxbridge._graphics.wgpu.private import leaning_on
from gfxbridge._integrations import pygfx_host_copies
from gfxbridge._integrations.adopted import Adopted

_ENGINE = "pygfx.renderers.wgpu.engine"
_YUV_LAYERS = {"yuv420p": 2, "yuv444p": 3}
_SCALARS = {"u": "u", "s": "i", "i": "i", "f": "f"}


def adopt(resource: Any, classes: set[str]) -> Adopted | None:
    if "Buffer" in classes:
        return adopt_buffer(resource)
    if "Texture" in classes:
        return adopt_texture(resource)
    if "TextureMap" in classes:
        raise ArgumentError("A pygfx TextureMap cannot be shared. Pass its .texture.")
    if "WorldObject" in classes or "Geometry" in classes:
        raise ArgumentError("Share one buffer or texture of a pygfx object, such as its geometry.positions.")
    return None


def adopt_buffer(buffer: Any) -> Adopted:
    from gfxbridge._graphics.wgpu.buffers import EVERY_USAGE

    adopted = _realise(buffer, EVERY_USAGE)
    if (view := buffer._view) is not None:  # The public `view` would download it.
        return adopted._replace(dtype=view.dtype.newbyteorder("="), shape=view.shape)
    # As in "3xf4". Any other format leaves it bytes.
    *counts, element = (buffer.format or "").split("x")
    if len(element) == 2 and element[0] in _SCALARS and all(count.isdigit() for count in counts):
        return adopted._replace(dtype=_SCALARS[element[0]] + element[1], shape=(-1, *map(int, counts)))
    return adopted


def adopt_texture(texture: Any) -> Adopted:
    from gfxbridge._graphics.wgpu.formats import by_name

    with leaning_on("pygfx"):
        update = import_module(f"{_ENGINE}.update")
        asked = update.to_texture_format(texture.format)
        name = update.ALTTEXFORMAT.get(asked, [asked])[0]
        device = import_module("pygfx.renderers.wgpu").get_shared().device
        generate = import_module(f"{_ENGINE}.mipmapsutil").generate_texture_mipmaps
    if texture.colorspace == "tex-srgb":
        name = name.removesuffix("-srgb") + "-srgb"
    usage = by_name(name, "This pygfx texture").every_usage(texture.dim, device)
    is_yuv = name == "r8unorm" and texture.dim == 2 and texture.size[2] == _YUV_LAYERS.get(texture.colorspace)
    rebuild_mipmaps = partial(generate, texture) if texture.generate_mipmaps else None
    return _realise(texture, usage, rebuild_mipmaps, texture.colorrange if is_yuv else None)


def _realise(
    resource: Any, usage: int, rebuild_mipmaps: Callable[[], None] | None = None, yuv_range: str | None = None
) -> Adopted:
    """Make its wgpu object, with `usage`, unless that exists already."""
    refusal, kind = sys.modules["wgpu"].GPUError, type(resource).__name__
    with leaning_on("pygfx"):
        update = import_module(f"{_ENGINE}.update")
        upload, before = update.update_resource, resource._wgpu_usage
        try:
            if resource._wgpu_object is None:
                resource._wgpu_usage |= usage
            made = update.ensure_wgpu_object(resource)
        except refusal as cause:
            resource._wgpu_usage = before  # With its own usage, pygfx may still be able to draw it.
            raise DriverError(f"pygfx cannot make this {kind} on its device: {cause}") from cause
    written = pygfx_host_copies.follow(resource)

    def flush() -> bool:
        """What is pending goes first, so that compute sees it and it cannot land on top of what compute writes."""
        try:
            upload(resource)
        except refusal as cause:
            raise DriverError(f"pygfx's pending upload to this {kind} failed: {cause}") from cause
        return True

    def before_store() -> None:
        flush()
        written()  # Ctrl-C may come between the store and `after_store`.

    def after_store() -> None:
        written()  # Another thread may have downloaded it meanwhile.
        if rebuild_mipmaps:
            rebuild_mipmaps()

    flush()
    return Adopted(Managed(made, before_store, after_store, rebuild_mipmaps is not None, yuv_range), is_alive=flush)
