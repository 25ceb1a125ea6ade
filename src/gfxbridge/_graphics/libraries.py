"""Libraries that the host program has already loaded."""

import ctypes
import os
import sys

from gfxbridge._ffi import PTR, Functions, exports


def already_loaded(*names: str) -> ctypes.CDLL:
    """The first of `names` that the process has, else `OSError`. Nothing new is ever loaded."""
    for name in names:
        if sys.platform == "win32":
            signatures = {"GetModuleHandleW": (PTR, ctypes.c_wchar_p)}
            if handle := Functions(signatures, exports(ctypes.CDLL("kernel32"))).GetModuleHandleW(name):
                return ctypes.CDLL(name, handle=handle)
        else:
            try:
                return ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
            except OSError:
                continue
    raise OSError(f"{names[0]} is not loaded")
