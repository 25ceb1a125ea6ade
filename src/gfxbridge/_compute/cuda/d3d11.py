"""What Direct3D 11 needs of CUDA and cuda-bindings lacks, bound straight from the Windows driver."""

import ctypes
from functools import cache

from gfxbridge._core.errors import DriverError, RouteError
from gfxbridge._core.records import Access, Description, Kind, NativeName
from gfxbridge._ffi import I32, PTR, U32, Functions, exports

_SIGNATURES = {
    "cuGraphicsD3D11RegisterResource": (I32, PTR, PTR, U32),
    "cuDeviceGetLuid": (I32, PTR, PTR, I32),
}
_SURFACE_LOAD_STORE = 4


@cache
def _driver() -> Functions:
    return Functions(_SIGNATURES, exports(ctypes.CDLL("nvcuda.dll")))


def luid_and_chain_bit(device: int) -> tuple[bytes, int] | tuple[None, None]:
    """A GPU in compute-only mode has neither."""
    luid, node_mask = ctypes.create_string_buffer(8), U32()
    failed = _driver().cuDeviceGetLuid(luid, ctypes.byref(node_mask), device)
    return (None, None) if failed or not any(luid.raw) else (luid.raw, node_mask.value)


def register(name: NativeName, description: Description, access: Access) -> int:
    """Returns a CUgraphicsResource. CUDA has no read-only registration for Direct3D."""
    if name.target > 1:
        # CUDA maps a resource whole, which would take the other subresources from Direct3D unannounced.
        raise RouteError("CUDA shares a texture only whole, and this one has mip levels or slices")
    resource, flags = PTR(), 0 if description.kind == Kind.BUFFER else _SURFACE_LOAD_STORE
    code = _driver().cuGraphicsD3D11RegisterResource(ctypes.byref(resource), name.handle, flags)
    if code or not resource.value:
        raise DriverError(
            f"cuGraphicsD3D11RegisterResource refused {description.label} with CUDA error {code}. "
            "It takes no back buffer or staging resource, and each resource only once."
        )
    return resource.value
