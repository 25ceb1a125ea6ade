"""GL's error flags, and the objects whose making can fail without setting one."""

import ctypes
from collections.abc import Callable

from gfxbridge._core.errors import DeviceLostError, DriverError, OutOfMemoryError
from gfxbridge._ffi import U32, Functions
from gfxbridge._ffi.call_list import CallList, Expect
from gfxbridge._graphics.gl.calls import enums as GL


class ErrorTrap:
    """`step` stops a list if GL has an error. That clears the flag, so the error is left in `code`."""

    def __init__(self, gl: Functions) -> None:
        calls = CallList([Expect(gl.prepare("glGetError"))])
        self.step, self.code = Expect(calls.run), calls.failed_result()


def failure(code: int, doing: str) -> DriverError:
    if code == GL.OUT_OF_MEMORY:
        return OutOfMemoryError(f"GL ran out of memory while {doing}. Close other resources, or use smaller ones.")
    if code == GL.CONTEXT_LOST:
        return DeviceLostError(f"The GL context was lost while {doing}. Make a new one, and connect again.")
    cure = "`gfxbridge doctor` checks the driver."
    if code == GL.INVALID_FRAMEBUFFER_OPERATION:
        cure = "No framebuffer takes the image. A mip level needs every level up to GL_TEXTURE_MAX_LEVEL to exist."
    return DriverError(f"GL reported error {code:#06x} while {doing}. {cure}")


def generate(function: Callable[..., None]) -> int:
    """One name from a glGen… or glCreate… function."""
    name = U32()
    function(1, ctypes.byref(name))
    if not name.value:
        # The name 0 would address the host's default object.
        raise failure(GL.OUT_OF_MEMORY, "making an object")
    return name.value


def delete(function: Callable[..., None], name: int) -> None:
    function(1, ctypes.byref(U32(name)))
