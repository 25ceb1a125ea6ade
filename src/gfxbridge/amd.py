"""The WGL calls with which AMD's Windows driver exports a GL object's storage. They have run only on a stand-in.

They are private to that driver, and no route uses them. They are for code that imports the storage by itself.
"""

from gfxbridge._graphics.d3d.handles import address_of as _address_of
from gfxbridge._graphics.gl import amd as _amd
from gfxbridge._graphics.gl.amd import Export

__all__ = ["Export", "WGLInterop"]


class WGLInterop(_amd.WGLInterop):
    """One GL context of AMD's Windows driver, which need not be current.

    `hdc` and `context` are its HDC and HGLRC, as integers or ctypes pointers. With another driver, or on another
    system, this raises `UnavailableError`.
    """

    def __init__(self, hdc: object, context: object) -> None:
        super().__init__(_address_of(hdc), _address_of(context))
