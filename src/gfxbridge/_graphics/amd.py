"""The private interfaces of AMD's Windows driver, as its DxxOpenCLInteropExt.h and gl_interop.h declare them."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gfxbridge._core.errors import ArgumentError, ContextError, DriverError, InteropError, UnavailableError
from gfxbridge._ffi import I32, PTR, SIZE, U32, Functions, exports
from gfxbridge._graphics import com, wgl
from gfxbridge._graphics.libraries import already_loaded
from gfxbridge._graphics.wgl import INVALID_SHAREGROUP

# These do not derive from IUnknown: AddRef is slot 0, Release 1 and the destructor 2.
_EXTENSION = com.Interface("IAmdDxExt", None, Release=(1, U32), GetVersion=(3, I32, PTR), GetExtInterface=(4, PTR, U32))
_INTEROP = com.Interface("IAmdDxExtCLInterop", None, Release=(1, U32), QueryInteropGpuMask=(3, I32, PTR))
_INTEROP_ID = 7
_CREATORS = {"d3d10": "AmdDxExtCreate", "d3d11": "AmdDxExtCreate11"}


def direct3d_gpu_mask(api: str, device: int) -> int | None:
    """The chain bits of the GPUs behind a Direct3D 10 or 11 device, or None if AMD's driver does not say."""
    name, out, version, mask = _CREATORS[api], PTR(), (U32 * 2)(), U32()
    try:
        driver = Functions({name: (I32, PTR, PTR)}, exports(already_loaded("atidxx64.dll")))
        with com.received(name, getattr(driver, name)(device, ctypes.byref(out)), out, _EXTENSION) as extension:
            extension.call("GetVersion", version)
            pointer = extension.GetExtInterface(_INTEROP_ID) if version[0] else None
            if not pointer:
                return None
            with com.Reference(pointer, _INTEROP) as interop:
                interop.call("QueryInteropGpuMask", ctypes.byref(mask))
    except (OSError, InteropError):
        return None
    return mask.value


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


class Export(NamedTuple):
    """Where a GL object's storage lies, for as long as it stays attached."""

    handle: int
    offset: int
    type: int
    token: int


_loading = threading.Lock()
_functions: Functions | None = None


def _load(hdc: int) -> Functions:
    """Resolve the extension once per process. Only success is remembered: another HDC may do better."""
    global _functions
    if not hdc:
        raise ContextError("AMD's WGL interfaces need a device context. Pass the window's HDC.", INVALID_SHAREGROUP)
    with _loading:
        if _functions is None:
            with wgl.some_context(hdc) as system:
                addresses = {name: wgl.extension_address(system, name) for name in _WGL_SIGNATURES}
            if missing := [name for name, address in addresses.items() if not address]:
                raise UnavailableError(f"The GL driver has no {missing[0]}. Only AMD's has it.", INVALID_SHAREGROUP)
            _functions = Functions(_WGL_SIGNATURES, addresses.get)
        return _functions


class WGLInterop:
    """One GL context of AMD's driver, which need not be current. Raises on any other driver."""

    def __init__(self, hdc: int, context: int) -> None:
        self._functions = _load(hdc)
        self._context = context

    def _call(self, name: str, *arguments: object) -> None:
        if not getattr(self._functions, name)(self._context, *arguments):
            raise DriverError(f"{name} failed. Check that the GL context and its object exist.", INVALID_SHAREGROUP)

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
    def exported(self, kind: str, name: int, *, level: int = 0, layer: int = 0) -> Iterator[Export]:
        """Attach a "buffer", "renderbuffer" or "texture", and detach it afterwards."""
        if kind not in _ATTACH_TYPES:
            raise ArgumentError(f"AMD's driver cannot export a {kind}. Pass one of {', '.join(_ATTACH_TYPES)}.")
        if level or layer:
            # Nothing published says what the reply means for part of a texture.
            raise ArgumentError(f"Only a whole {kind} can be exported, not one level or face. Export level 0.")
        reply = _Reply(version=_REPLY_VERSION)
        self._call("wglResourceAttachAMD", ctypes.byref(_Request(_ATTACH_TYPES[kind], name)), ctypes.byref(reply))
        export = Export(reply.handle, reply.offset, _ATTACH_TYPES[kind], reply.token)
        try:
            yield export
        finally:
            self._refer("wglResourceDetachAMD", export)

    @contextmanager
    def acquired(self, export: Export) -> Iterator[None]:
        """Take an exported object from GL, and give it back afterwards."""
        self._refer("wglResourceAcquireAMD", export)
        try:
            yield
        finally:
            self._refer("wglResourceReleaseAMD", export)

    def _refer(self, name: str, export: Export) -> None:
        self._call(name, ctypes.byref(_Request(type=export.type, token=export.token)))
