"""A context of our own in a WGL share group."""

import ctypes
import sys
from contextlib import suppress

from gfxbridge._core.errors import InteropError
from gfxbridge._ffi import I32, PTR, Functions, exports
from gfxbridge._graphics import wgl
from gfxbridge._graphics.gl.bindings import WGL
from gfxbridge._graphics.gl.features import Features
from gfxbridge._graphics.gl.hidden import ShareGroup, arb_attributes

assert sys.platform == "win32"

_INVALID_HANDLE = 6  # Drivers may put a facility in the upper half of the code.


class WGLGroup(ShareGroup):
    """The hidden context draws nothing, so it borrows the program's device context."""

    def __init__(self, display: int, context: int) -> None:
        super().__init__(display, context)
        self.binding = WGL()
        self._wgl = wgl.functions()
        self._gdi = Functions({"GetPixelFormat": (I32, PTR)}, exports(ctypes.CDLL("gdi32")))
        self._hidden = 0
        self._joined = False
        if not self.is_named_context_current() and not (self.is_alive() and self._is_context()):
            raise self._unknown()

    def _is_context(self) -> bool:
        """WGL has no query for this. Sharing with a context fails in one way only if there is no such context."""
        share = ctypes.CFUNCTYPE(I32, PTR, PTR, use_last_error=True)(self._wgl.resolve("wglShareLists") or 0)
        probe = self._wgl.wglCreateContext(self.display)
        if not probe:
            return False
        try:
            return bool(share(self.context, probe)) or ctypes.get_last_error() & 0xFFFF != _INVALID_HANDLE
        finally:
            self._wgl.wglDeleteContext(probe)

    def prepare(self, like: Features | None) -> None:
        # A driver may refuse to share with a context that is current on another thread. If it refuses
        # even now, only a program that needs the worker hears of it, from `join`.
        with suppress(InteropError):
            self._create(like)

    def _create(self, like: Features | None) -> None:
        if self._hidden:
            return
        with wgl.some_context(self.display):
            extension = Functions({"wglCreateContextAttribsARB": (PTR, PTR, PTR, PTR)}, self.binding.resolve)
            for attributes in arb_attributes(like):
                if hidden := extension.wglCreateContextAttribsARB(self.display, self.context, attributes):
                    self._hidden = hidden
                    return
        raise self._refused()

    def join(self, like: Features | None) -> None:
        self._create(like)
        if not self._wgl.wglMakeCurrent(self.display, self._hidden):
            self.discard()
            raise self._refused()
        self._joined = True

    def is_alive(self) -> bool:
        return bool(self._gdi.GetPixelFormat(self.display) > 0)

    def leave(self) -> None:
        if self._joined:
            self._wgl.wglMakeCurrent(None, None)
            self._joined = False
        self.discard()

    def discard(self) -> None:
        if self._hidden and not self._joined:
            self._wgl.wglDeleteContext(self._hidden)
            self._hidden = 0


SHARE_GROUPS: dict[int, type[ShareGroup]] = {WGL.display_property: WGLGroup}
