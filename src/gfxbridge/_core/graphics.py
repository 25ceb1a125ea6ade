"""What a graphics API must offer the routes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from gfxbridge._core.errors import ArgumentError, RouteError
from gfxbridge._core.identity import Adapter
from gfxbridge._core.records import Access, Band, Description, Exported, NativeContext, NativeName


class Resource(ABC):
    """One graphics object, opened for sharing. Only `close` may be called off the graphics thread."""

    description: Description
    native: NativeName | None = None  # None where no driver could register it as it is
    # Whether the object's bytes are one linear block that `map` may expose.
    is_linear = False

    @abstractmethod
    def check(self) -> None:
        """Raise if the object was deleted, or its size or format changed. Runs on every hand-off."""

    def check_lent(self) -> None:
        """`check` while a driver's own sharing holds the object, which the API may show as a mapping."""
        self.check()

    def storage_watch(self) -> Callable[[], bool] | None:
        """Tells whether the object has had new storage of the same size since this call, if the API can."""
        return None

    def bands(self, limit: int) -> list[Band]:
        """The pieces in which `read` and `write` can work: within `limit` bytes where the API allows."""
        return self.description.bands(limit)

    @abstractmethod
    def read(self, address: int, band: Band) -> None:
        """Copy one band, tightly packed, to host memory that starts at `address`."""

    @abstractmethod
    def write(self, address: int, band: Band) -> None:
        """Replace one band. The host memory is free again on return."""

    def require_mappable(self, access: Access) -> None:
        """Raise `RouteError` unless `map` can work."""
        raise RouteError("the object cannot be mapped")

    def map(self, access: Access) -> int:
        raise NotImplementedError

    def unmap(self) -> None:
        raise NotImplementedError

    @abstractmethod
    def close(self) -> None:
        """Free what opening made. Never raises; safe on any thread."""


class Crossing(ABC):
    """The graphics half of a hand-off in which compute sees buffers that stand for the resources."""

    @abstractmethod
    def give(self, load: bool, semaphore: int | None = None) -> None:
        """Copy the resources into their buffers if `load`, then signal `semaphore`."""

    @abstractmethod
    def take(self, store: Sequence[bool], semaphore: int | None = None) -> None:
        """Make later graphics work wait for `semaphore`, then copy back the resources marked in `store`."""


class Mover(ABC):
    """Copies resources to and from buffers, on the device."""

    @abstractmethod
    def buffer_bytes(self, resource: Resource) -> int:
        """The size of buffer that `resource` needs. Raises `RouteError` if it cannot be moved on the device."""

    @abstractmethod
    def crossing(self, pairs: Sequence[tuple[Resource, Resource]]) -> Crossing:
        """Prepare for (resource, buffer) pairs. A resource that is its own buffer needs no copy."""


class GraphicsImporter(Mover):
    """The graphics side of the external route."""

    device_uuid: bytes
    driver_uuid: bytes
    has_semaphores: bool

    @abstractmethod
    def import_buffer(self, memory: Exported, nbytes: int) -> Resource: ...

    @abstractmethod
    def import_semaphore(self, semaphore: Exported) -> int: ...

    @abstractmethod
    def delete_semaphore(self, semaphore: int) -> None: ...


class Graphics(ABC):
    """A GL context or a Direct3D device."""

    adapter: Adapter
    native: NativeContext
    mover: Mover | None = None

    @abstractmethod
    def is_current(self) -> bool:
        """Whether this thread may call the API now."""

    def is_gone(self) -> bool:
        """Whether it is known that no thread can call the API again."""
        return False

    @abstractmethod
    def require_current(self) -> None:
        """Raise unless this thread may call the API now. Runs on every hand-off."""

    @abstractmethod
    def open(self, handle: object, *, image: bool = False) -> Resource:
        """Open a public handle. With `image`, use the format that `formats.for_image` gives."""

    @abstractmethod
    def finish(self) -> None:
        """Wait, with a deadline, for all graphics work issued so far."""

    def quick_check(self, resources: Sequence[Resource]) -> Callable[[], bool] | None:
        """A test that is true only if `check` would pass for all of `resources`, where that is quicker."""
        return None

    def create_buffer(self, nbytes: int, *, zeroed: bool = True) -> Resource:
        """A new buffer, which closing the resource deletes."""
        raise ArgumentError("bridge.buffer() makes GL buffers. On Direct3D, create a buffer and share() it.")

    def importer(self) -> GraphicsImporter:
        """Needed by APIs with a `mover`. Raise `RouteError` where the driver cannot import memory."""
        raise NotImplementedError

    def when_current(self, action: Callable[[], None]) -> None:
        """Run a clean-up now if this thread may call the API, else at the next call that may."""
        action()

    @abstractmethod
    def close(self) -> None:
        """Never raises; safe on any thread."""
