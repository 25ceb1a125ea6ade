"""The exception tree."""

from gfxbridge._core import cl as CL


class InteropError(Exception):
    """Base of every error that gfxbridge raises. `code` is the OpenCL error code, where one exists."""

    code: int | None = None

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code


class ArgumentError(InteropError, ValueError):
    """An argument has the wrong value, shape or type."""

    code = CL.INVALID_VALUE


class ContextError(InteropError):
    """The graphics context is missing, gone, or not the one current on this thread."""

    code = CL.INVALID_CONTEXT


class ResourceError(InteropError):
    """A graphics object does not exist, has no usable storage, or changed after it was shared."""

    code = CL.INVALID_GL_OBJECT


class FormatError(InteropError):
    """A pixel format cannot be shared without loss."""

    code = CL.INVALID_IMAGE_FORMAT_DESCRIPTOR


class OwnershipError(InteropError):
    """A resource or view was used by the side that does not own it, or after `close()`."""

    code = CL.INVALID_OPERATION


class RouteError(InteropError):
    """No route meets `route=` or `require=`."""

    code = CL.INVALID_OPERATION


class UnavailableError(InteropError):
    """A driver, device or optional package is missing."""

    code = -1


class DriverError(InteropError):
    """A driver call failed."""

    code = CL.OUT_OF_RESOURCES


class OutOfMemoryError(DriverError):
    """Memory ran out, or a size is past a device's limit."""

    code = CL.MEM_OBJECT_ALLOCATION_FAILURE


class DeviceLostError(DriverError):
    """The device was reset or removed."""


class DeadlineError(DriverError):
    """Graphics or compute work did not finish within the bridge's `timeout`."""
