"""Rebuilding the smaller levels of a texture on its device."""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from itertools import pairwise

from gfxbridge._core.errors import DeviceLostError, DriverError, FormatError, OutOfMemoryError
from gfxbridge._core.records import Description, Kind
from gfxbridge._graphics import com
from gfxbridge._graphics.d3d import interfaces as D3D
from gfxbridge._graphics.d3d import interfaces9 as D3D9
from gfxbridge._graphics.d3d.resource_calls import SubresourceCalls, SurfaceCalls
from gfxbridge._graphics.d3d.texels import format_names

Rebuild = Callable[[], None]

_GENERATES = {"bind": D3D.BIND_SHADER_RESOURCE | D3D.BIND_RENDER_TARGET, "misc": D3D.MISC_GENERATE_MIPS}


def _nothing() -> None:
    """No level is smaller."""


def _not_filtered(label: str, format_name: str) -> FormatError:
    return FormatError(
        f"{label} has the format {format_name}, which this device cannot both filter and draw into. "
        "Drop mipmaps=True, and write each level by itself."
    )


def of_subresource(
    device: SubresourceCalls, texture: com.Reference, index: int, level: Description, typed: int, owner: ExitStack
) -> Rebuild:
    """`typed` is the format to filter in, or 0 if there is none."""
    desc = D3D.DESCS[level.kind]()
    texture.GetDesc(ctypes.byref(desc))
    count = desc.mips - index % desc.mips
    if count == 1:
        return _nothing
    if not (typed and device.supports(typed, D3D.SUPPORT_MIP_AUTOGEN)):
        raise _not_filtered(level.label, format_names.of_dxgi(desc.format))

    # GenerateMips needs a flag that most textures lack. Those are rebuilt in a chain of our own, as is a single
    # slice or a lower level.
    chain = texture
    if not (desc.misc & D3D.MISC_GENERATE_MIPS and index == 0 and desc.slices == 1 and desc.format == typed):
        like: D3D.Desc = D3D.Texture2DDesc(level.width, level.height, count, 1, typed, 1, **_GENERATES)
        if level.kind == Kind.IMAGE_3D:
            like = D3D.Texture3DDesc(level.width, level.height, level.depth, count, typed, **_GENERATES)
        chain = owner.enter_context(device.create(level.kind, like))
    with device:
        view = owner.enter_context(device.device.get(com.IUnknown, "CreateShaderResourceView", chain.pointer, None))

    def rebuild() -> None:
        copy = device.commands.CopySubresourceRegion
        with device:
            if chain is not texture:
                copy(chain.pointer, 0, 0, 0, 0, texture.pointer, index, None)
            device.commands.GenerateMips(view.pointer)
            if chain is not texture:
                for step in range(1, count):
                    copy(texture.pointer, index + step, 0, 0, 0, chain.pointer, step, None)

    return rebuild


def of_surface(device: SurfaceCalls, surface: com.Reference, label: str, owner: ExitStack) -> Rebuild | None:
    """None if the surface belongs to no texture."""
    desc = D3D9.SurfaceDesc()
    surface.call("GetDesc", ctypes.byref(desc))
    with device, ExitStack() as made:
        texture = device.texture_of(surface)
        if texture is None:
            return None
        made.enter_context(texture)
        # A texture with D3DUSAGE_AUTOGENMIPMAP shows one level, and its surface need not show the flag.
        if texture.GetLevelCount() == 1:
            rebuild = _by_the_driver(device, texture)
        elif desc.usage & D3D9.USAGE_RENDERTARGET and (flat := texture.query(D3D9.IDirect3DTexture9)):
            with flat:
                numbers = range(texture.GetLevelCount())
                levels = [made.enter_context(flat.get(D3D9.IDirect3DSurface9, "GetSurfaceLevel", n)) for n in numbers]
            _require_filter(device, desc.format, label)
            rebuild = _by_stretching(device, levels[[each.identity() for each in levels].index(surface.identity()) :])
        else:
            raise device.invalid_resource(
                f"Direct3D 9 cannot rebuild the levels below {label}. Create its texture with "
                "D3DUSAGE_AUTOGENMIPMAP, or as a 2D one with D3DUSAGE_RENDERTARGET."
            )
        owner.push(made.pop_all())
    return rebuild


def _by_the_driver(device: SurfaceCalls, texture: com.Reference) -> Rebuild:
    """It does nothing to a texture that hides no levels."""

    def rebuild() -> None:
        with device:
            texture.GenerateMipSubLevels()

    return rebuild


def _by_stretching(device: SurfaceCalls, levels: list[com.Reference]) -> Rebuild:
    def rebuild() -> None:
        with device:
            for larger, smaller in pairwise(levels):
                device.device.call("StretchRect", larger.pointer, None, smaller.pointer, None, D3D9.FILTER_LINEAR)

    return rebuild


def _require_filter(device: SurfaceCalls, d3d_format: int, label: str) -> None:
    """Tried on surfaces of our own, so that a refusal comes before anything is written."""
    try:
        with device.create_render_target(2, 2, d3d_format) as two, device.create_render_target(1, 1, d3d_format) as one:
            _by_stretching(device, [two, one])()
    except (DeviceLostError, OutOfMemoryError):
        raise
    except DriverError as cause:
        raise _not_filtered(label, format_names.of_d3d9(d3d_format)) from cause
