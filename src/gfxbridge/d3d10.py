"""Handles for Direct3D 10 objects. A `ptr` is an integer, or a ctypes or comtypes pointer."""

from gfxbridge._graphics.d3d import handles as _handles

__all__ = ["Buffer", "Device", "Texture2D", "Texture3D"]


class Device(_handles.DeviceHandle):
    """An ID3D10Device, for `connect`. The bridge holds a reference to it until it is closed."""

    api = "d3d10"


class Buffer(_handles.BufferHandle):
    """An ID3D10Buffer."""

    api = "d3d10"


class Texture2D(_handles.PlanarTextureHandle):
    """One subresource of an ID3D10Texture2D: mip + slice × mip count. A multisampled one can only be read.

    A depth-stencil format has two planes: depth and stencil.
    """

    api = "d3d10"
    dimensions = 2


class Texture3D(_handles.TextureHandle):
    """One mip level of an ID3D10Texture3D."""

    api = "d3d10"
    dimensions = 3
