"""The private Direct3D interface of AMD's driver, as its DxxOpenCLInteropExt.h declares it."""

import ctypes

from gfxbridge._core.errors import InteropError
from gfxbridge._ffi import I32, PTR, U32, Functions, exports
from gfxbridge._graphics import com
from gfxbridge._graphics.libraries import already_loaded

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
