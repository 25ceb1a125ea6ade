"""What a GL driver's debug output says of the calls that gfxbridge makes."""

import ctypes
import sys

_DEBUG_OUTPUT, _SYNCHRONOUS, _DONT_CARE = 0x92E0, 0x8242, 0x1100
_ERROR, _DEPRECATED, _UNDEFINED = 0x824C, 0x824D, 0x824E

complaints = []


@ctypes.CFUNCTYPE(None, *[ctypes.c_uint32] * 5, ctypes.c_char_p, ctypes.c_void_p)
def _note(source, kind, number, severity, length, message, user):
    # The output is synchronous, so the frame below made the call. Tests cause errors of their own.
    caller = sys._getframe().f_back
    if caller and caller.f_globals["__name__"].startswith("gfxbridge"):
        complaints.append(f"{caller.f_code.co_filename}:{caller.f_lineno}: {message.decode(errors='replace')}")


def listen(gl):
    """From now on, add the current context's errors and its deprecated or undefined uses to `complaints`."""
    gl.Enable(_DEBUG_OUTPUT)
    gl.Enable(_SYNCHRONOUS)
    gl.DebugMessageControl(_DONT_CARE, _DONT_CARE, _DONT_CARE, 0, None, False)
    for kind in (_ERROR, _DEPRECATED, _UNDEFINED):
        gl.DebugMessageControl(_DONT_CARE, kind, _DONT_CARE, 0, None, True)
    gl.DebugMessageCallback(_note, None)
