"""The textures that `bridge.texture` makes.

Each has one level. Direct3D samples every level that a texture has, so further ones would show stale pictures.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import TypeVar

import numpy as np

from gfxbridge._core import formats
from gfxbridge._core.errors import ArgumentError, DeviceLostError, DriverError, FormatError, OutOfMemoryError
from gfxbridge._core.formats import Format
from gfxbridge._core.records import Description, Kind
from gfxbridge._graphics.d3d import interfaces as D3D
from gfxbridge._graphics.d3d import interfaces9 as D3D9
from gfxbridge._graphics.d3d.base import Direct3DResource
from gfxbridge._graphics.d3d.resource_calls import SubresourceCalls, SurfaceCalls
from gfxbridge._graphics.d3d.subresource import Subresource
from gfxbridge._graphics.d3d.surface import Plane
from gfxbridge._graphics.d3d.texels.codecs import Widened
from gfxbridge._graphics.d3d.texels.layouts import FormatLayout, Layout

ResourceT = TypeVar("ResourceT", bound=Direct3DResource)

_LONGEST_2D = {"d3d9": 16384, "d3d10": 8192, "d3d11": 16384}
_LONGEST_3D = 2048
_BAND_BYTES = 8 << 20


def on_dxgi(device: SubresourceCalls, like: Description) -> Subresource:
    is_volume = like.kind == Kind.IMAGE_3D
    _require_size(device.api, like, _LONGEST_3D if is_volume else _LONGEST_2D[device.api])
    # DXGI has three channels only at 32 bits, and a device need not sample those.
    stored = formats.widened(like.pixels) if like.pixels.channels == 3 else like.pixels
    number = stored.dxgi[0]
    bind = D3D.BIND_SHADER_RESOURCE | D3D.BIND_RENDER_TARGET * device.supports(number, D3D.SUPPORT_RENDER_TARGET)
    desc: D3D.Desc = D3D.Texture2DDesc(like.width, like.height, 1, 1, number, 1, bind=bind)
    if is_volume:
        desc = D3D.Texture3DDesc(like.width, like.height, like.depth, 1, number, bind=bind)
    try:
        texture = device.create(like.kind, desc)
    except (DeviceLostError, OutOfMemoryError):
        raise
    except DriverError as cause:
        raise _refused(like) from cause
    made = Subresource.of(device, texture, like.kind, 0, 0, _seen_as(like.pixels, stored))
    return _zeroed(made, texture.pointer)


def on_d3d9(device: SurfaceCalls, like: Description) -> Plane:
    if like.kind == Kind.IMAGE_3D:
        raise ArgumentError(f"shape is {like.shape}, but Direct3D 9 shares only 2D surfaces. Pass (H, W, C).")
    _require_size(device.api, like, _LONGEST_2D[device.api])
    if like.pixels.encoding is formats.Encoding.INTEGER:
        raise FormatError(f"No Direct3D 9 texture holds {like.dtype}. Pass uint8, uint16, float16 or float32.")
    refusal = None
    for stored in _d3d9_choices(like.pixels):
        shape = like.width, like.height, 1, D3D9.USAGE_DYNAMIC, stored.d3d9[0], D3D9.POOL_DEFAULT
        try:
            with device:
                texture = device.device.get(D3D9.IDirect3DTexture9, "CreateTexture", *shape, after=(None,))
        except (DeviceLostError, OutOfMemoryError):
            raise
        except DriverError as cause:
            refusal = cause
            continue
        # A level's surface keeps its texture alive.
        with device, texture:
            surface = texture.get(D3D9.IDirect3DSurface9, "GetSurfaceLevel", 0)
            return _zeroed(Plane.of(device, surface, 0, _seen_as(like.pixels, stored)), texture.pointer)
    raise _refused(like) from refusal


def _d3d9_choices(pixels: Format) -> Iterator[Format]:
    # A8L8 would give a shader the second channel as alpha.
    if pixels.d3d9 and pixels.name != "RG8":
        yield pixels
    if pixels.channels < 4:
        yield formats.widened(pixels)
    # Many devices have no A8B8G8R8.
    if pixels.dtype == "u1":
        yield formats.BY_NAME["BGRA8"]


def _seen_as(pixels: Format, stored: Format) -> FormatLayout | None:
    return None if stored is pixels else FormatLayout((Layout(pixels, Widened(pixels, stored)),))


def _require_size(api: str, like: Description, longest: int) -> None:
    if max(like.width, like.height, like.depth) > longest:
        raise ArgumentError(
            f"shape is {like.shape}, but such a {api} texture is at most {longest} texels along an axis. "
            "Pass a smaller one."
        )


def _refused(like: Description) -> ArgumentError:
    return ArgumentError(
        f"This Direct3D device makes no {like.pixels.name} texture of shape {like.shape}. "
        "Pass a smaller shape, or another type."
    )


def _zeroed(resource: ResourceT, texture: int) -> ResourceT:
    """Direct3D does not say what a new texture holds."""
    resource.owner = texture
    with ExitStack() as undo:
        undo.callback(resource.close)
        bands = resource.bands(_BAND_BYTES)
        zeros = np.zeros(bands[0].nbytes, np.uint8)
        for band in bands:
            resource.write(zeros.ctypes.data, band)
        undo.pop_all()
    return resource
