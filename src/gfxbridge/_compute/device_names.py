"""The names that `connect` takes, for devices that a program names in another library's way."""

from typing import Any

from gfxbridge._compute.host_arrays import is_instance
from gfxbridge._core.errors import ArgumentError


def device_name(given: Any) -> Any:
    """The name of a device of torch, Warp or CuPy. Anything else is returned as it is."""
    if is_instance(given, "torch", "device"):
        return "cpu" if given.type == "cpu" else str(given)
    if is_instance(given, "warp", "Device"):
        return f"cuda:{given.ordinal}" if given.is_cuda else "cpu"
    return f"cuda:{given.id}" if is_instance(given, "cupy.cuda", "Device") else given


def for_numpy(given: object) -> str:
    """The device that `arrays="numpy"` implies, which `given` may name too."""
    if device_name(given) not in (None, "cpu"):
        raise ArgumentError('Only compute="cpu" gives NumPy\'s arrays. Drop compute=, or drop arrays=.')
    return "cpu"
