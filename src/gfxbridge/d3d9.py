"""Handles for Direct3D 9 objects. A `ptr` is an integer, or a ctypes or comtypes pointer."""

from gfxbridge._graphics.d3d import handles as _handles

__all__ = ["Device", "Surface"]


class Device(_handles.DeviceHandle):
    """An IDirect3DDevice9, IDirect3DDevice9Ex or IDXVAHD_Device, for `connect`."""

    api = "d3d9"


class Surface(_handles.SurfaceHandle):
    """One plane of an IDirect3DSurface9. NV12 has Y and UV; YV12 has Y, V and U; other formats have one."""

    api = "d3d9"
