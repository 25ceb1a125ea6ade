"""pygfx's buffers and textures. pygfx makes their wgpu objects, and uploads to them, only when it next draws."""

import sys
from collections.abc import Callable
from typing import Any

from gfxbridge._core.errors import ArgumentError, DriverError
from gfxbridge._graphics.wgpu import private
from gfxbridge._graphics.wgpu.handles import Managed
from gfxbridge._integrations.adopted import Adopted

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
    if buffer.view is not None:
        return adopted._replace(dtype=buffer.view.dtype.newbyteorder("="), shape=buffer.view.shape)
    # As in "3xf4". Any other format leaves it bytes.
    *counts, element = (buffer.format or "").split("x")
    if len(element) == 2 and element[0] in _SCALARS and all(count.isdigit() for count in counts):
        return adopted._replace(dtype=_SCALARS[element[0]] + element[1], shape=(-1, *map(int, counts)))
    return adopted


def adopt_texture(texture: Any) -> Adopted:
    from gfxbridge._graphics.wgpu.formats import by_name

    usage = by_name(private.pygfx_format(texture), "This pygfx texture").every_usage(
        texture.dim, private.pygfx_device()
    )
    return _realise(texture, usage, private.pygfx_mipmapper(texture) if texture.generate_mipmaps else None)


def _realise(resource: Any, usage: int, rebuild_mipmaps: Callable[[], None] | None = None) -> Adopted:
    refusal = sys.modules["wgpu"].GPUError
    try:
        made, upload = private.realise_pygfx(resource, usage)
    except refusal as cause:
        raise DriverError(f"pygfx cannot make this {type(resource).__name__} on its device: {cause}") from cause

    def flush() -> None:
        """What is pending goes first, so that compute sees it and it cannot land on top of what compute writes."""
        try:
            upload()
        except refusal as cause:
            raise DriverError(f"pygfx's pending upload to this {type(resource).__name__} failed: {cause}") from cause

    def is_alive() -> bool:
        flush()
        return True

    flush()
    return Adopted(Managed(made, flush, rebuild_mipmaps), is_alive)
