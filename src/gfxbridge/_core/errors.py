"""The exception tree."""


class InteropError(Exception):
    """Base of every error that gfxbridge raises. `code` is the OpenCL error code, where one exists."""

    code: int | None = None

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code


class ArgumentError(InteropError, ValueError):
    """An argument has the wrong value, shape or type."""

    code = -30


class ContextError(InteropError):
    """The graphics context is missing, gone, or not the one current on this thread."""

    code = -34


class ResourceError(InteropError):
    """A graphics object does not exist, has no usable storage, or changed after it was shared."""

    code = -60


class FormatError(InteropError):
    """A pixel format cannot be shared without loss."""

    code = -39


class OwnershipError(InteropError):
    """A resource or view was used by the side that does not own it, or after `close()`."""

    code = -59


class RouteError(InteropError):
    """No route meets `route=` or `require=`."""

    code = -59


class UnavailableError(InteropError):
    """A driver, device or optional package is missing."""

    code = -1


class DriverError(InteropError):
    """A driver call failed."""

    code = -5


class OutOfMemoryError(DriverError):
    """Memory ran out, or a size is past a device's limit."""

    code = -4


class DeviceLostError(DriverError):
    """The device was reset or removed."""


class DeadlineError(DriverError):
    """Graphics or compute work did not finish within the bridge's `timeout`."""
