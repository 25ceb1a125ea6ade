"""The private WGL calls of AMD's Windows driver, as its gl_interop.h declares them."""

import ctypes
import operator
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import SupportsIndex

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError, ContextError, DriverError, InteropError, UnavailableError
from gfxbridge._core.identity import Adapter
from gfxbridge._ffi import I32, PTR, SIZE, U32, Functions
from gfxbridge._graphics.gl.window_system import wgl
from gfxbridge._graphics.gl.window_system.base import Binding

_WGL_SIGNATURES = {
    "wglGetContextGPUInfoAMD": (I32, PTR, PTR, PTR),
    "wglBeginCLInteroperabilityAMD": (I32, PTR, U32),
    "wglEndCLInteroperabilityAMD": (I32, PTR, U32),
    "wglResourceAttachAMD": (I32, PTR, PTR, PTR),
    "wglResourceAcquireAMD": (I32, PTR, PTR),
    "wglResourceReleaseAMD": (I32, PTR, PTR),
    "wglResourceDetachAMD": (I32, PTR, PTR),
}
_ATTACH_TYPES = {"texture": 0x12A000, "renderbuffer": 0x12A002, "buffer": 0x12A003}
_REPLY_VERSION = 7


class _Request(ctypes.Structure):
    """GLResource."""

    _fields_ = (
        *((name, U32) for name in ("type", "name", "flags")),
        ("token", SIZE),
        *((name, U32) for name in ("level", "levels", "layer", "layers")),
    )


class _Reply(ctypes.Structure):
    """GLResourceData: 65752 bytes, of which four fields matter."""

    _fields_ = (
        *((name, U32) for name in ("size", "version", "surface_size", "pad")),
        ("offset", SIZE),
        ("token", SIZE),
        ("layout", ctypes.c_byte * (32872 - 32)),
        ("handle", SIZE),
        ("descriptors", ctypes.c_byte * (65752 - 32880)),
    )


@dataclass(frozen=True, eq=False)
class Export:
    """Where a GL object's storage lies, inside its `exported` block: `offset` bytes into the allocation `handle`.

    `type` and `token` are how the driver knows the object.
    """

    handle: int
    offset: int
    type: int
    token: int


_loading = threading.Lock()
_functions: Functions | None = None


def _require_windows() -> None:
    if sys.platform != "win32" or ctypes.sizeof(PTR) != 8:
        raise UnavailableError("AMD's WGL interfaces need Windows and a 64-bit Python. Elsewhere, use gb.connect().")


def _load(hdc: int) -> Functions:
    """Resolve the extension once per process. Only success is remembered: another HDC may do better."""
    global _functions
    if not hdc:
        raise ContextError(
            "AMD's WGL interfaces need a device context. Pass the window's HDC.", CL.INVALID_GL_SHAREGROUP_REFERENCE_KHR
        )
    with _loading:
        if _functions is None:
            with wgl.some_context(hdc) as system:
                addresses = {name: wgl.extension_address(system, name) for name in _WGL_SIGNATURES}
            if missing := [name for name, address in addresses.items() if not address]:
                raise UnavailableError(
                    f"The GL driver has no {missing[0]}. Only AMD's has it.", CL.INVALID_GL_SHAREGROUP_REFERENCE_KHR
                )
            _functions = Functions(_WGL_SIGNATURES, addresses.get)
        return _functions


class WGLInterop:
    """One GL context of AMD's driver, which need not be current. Raises on any other driver."""

    def __init__(self, hdc: int, context: int) -> None:
        _require_windows()
        if not context:
            raise ContextError(
                "AMD's WGL interfaces need a GL context. Pass its HGLRC.", CL.INVALID_GL_SHAREGROUP_REFERENCE_KHR
            )
        self._functions = _load(hdc)
        self._context = context
        self._attached: set[Export] = set()

    def _call(self, name: str, *arguments: object) -> None:
        if not getattr(self._functions, name)(self._context, *arguments):
            raise DriverError(
                f"{name} failed. Check that the GL context and its object exist.",
                CL.INVALID_GL_SHAREGROUP_REFERENCE_KHR,
            )

    def gpu(self) -> tuple[bytes, int]:
        """The adapter's LUID and the mask of chain bits. Asking begins nothing."""
        luid, mask = ctypes.create_string_buffer(8), U32()
        self._call("wglGetContextGPUInfoAMD", luid, ctypes.byref(mask))
        return luid.raw, mask.value

    @contextmanager
    def begun(self) -> Iterator[None]:
        """Allow exports. AMD's OpenCL does this itself for a context with GL properties: never do both."""
        self._call("wglBeginCLInteroperabilityAMD", 0)
        try:
            yield
        finally:
            self._call("wglEndCLInteroperabilityAMD", 0)

    @contextmanager
    def exported(self, kind: str, name: SupportsIndex, *, level: int = 0, layer: int = 0) -> Iterator[Export]:
        """Attach a "buffer", "renderbuffer" or "texture", and detach it afterwards."""
        if kind not in _ATTACH_TYPES:
            raise ArgumentError(f"AMD's driver cannot export a {kind}. Pass one of {', '.join(_ATTACH_TYPES)}.")
        if level or layer:
            # Nothing published says what the reply means for part of a texture.
            raise ArgumentError(f"Only a whole {kind} can be exported, not one level or face. Export level 0.")
        if not isinstance(name, SupportsIndex) or not 0 < operator.index(name) < 1 << 32:
            raise ArgumentError(f"name is {name!r}. Pass the integer that names the GL {kind}.")
        reply = _Reply(version=_REPLY_VERSION)
        request = _Request(_ATTACH_TYPES[kind], name)
        self._call("wglResourceAttachAMD", ctypes.byref(request), ctypes.byref(reply))
        export = Export(reply.handle, reply.offset, _ATTACH_TYPES[kind], reply.token)
        self._attached.add(export)
        try:
            yield export
        finally:
            self._attached.remove(export)
            self._refer("wglResourceDetachAMD", export)

    @contextmanager
    def acquired(self, export: Export) -> Iterator[None]:
        """Take an exported object from GL, and give it back afterwards."""
        if export not in self._attached:
            raise ArgumentError(f"{export!r} is not attached to this context. Acquire it inside its `exported` block.")
        self._refer("wglResourceAcquireAMD", export)
        try:
            yield
        finally:
            self._refer("wglResourceReleaseAMD", export)

    def _refer(self, name: str, export: Export) -> None:
        self._call(name, ctypes.byref(_Request(type=export.type, token=export.token)))


def with_luid(adapter: Adapter, binding: Binding) -> Adapter:
    """Add the LUID of the current context's GPU, where GL does not give it and AMD's driver does."""
    if adapter.luid is None and isinstance(binding, wgl.WGL):
        with suppress(InteropError):
            luid, node_mask = WGLInterop(binding.display(), binding.current() or 0).gpu()
            return replace(adapter, luid=luid, node_mask=node_mask)
    return adapter
