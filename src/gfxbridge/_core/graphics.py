"""What a graphics API must offer the routes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from gfxbridge._core.errors import ArgumentError, RouteError
from gfxbridge._core.frames import FrameArray, HostFrames
from gfxbridge._core.identity import Adapter
from gfxbridge._core.records import Description, Exported, NativeContext
from gfxbridge._core.resource import Resource
from gfxbridge._core.waiting import Fence


class GraphicsSemaphore(ABC):
    """A binary semaphore that a `StagingCopy` waits for or signals."""

    @abstractmethod
    def close(self) -> None:
        """Never raises; safe on any thread."""


class GraphicsFence(Fence, Protocol):
    def close(self) -> None:
        """Never raises; safe on any thread."""


class StagingCopy(ABC):
    """The graphics half of a hand-off on the device, prepared for (resource, staging buffer) pairs."""

    @abstractmethod
    def run(
        self, wait: GraphicsSemaphore | None, store: tuple[bool, ...], load: bool, signal: GraphicsSemaphore | None
    ) -> None:
        """Issue these steps in order, behind earlier graphics work and ahead of later work.

        Wait for `wait`. Copy back the resources that `store` marks: it is empty unless compute has just given
        them up. Or, with `load`, copy each resource into its buffer. Signal `signal`, and submit.
        """


# Gives a new descriptor of one allocation or semaphore, for compute to import.
Export = Callable[[], Exported]


class Exporter(ABC):
    """The graphics side of the external route. What it makes is closed again if the block raises."""

    driver_uuid: bytes  # of the Vulkan driver that allocates
    has_semaphores: bool
    # Whether the driver may crash at exit unless what was exported has been closed.
    must_close_before_exit = False

    @abstractmethod
    def buffer(self, nbytes: int) -> AbstractContextManager[tuple[Resource, Export]]:
        """A new buffer of zeros."""

    @abstractmethod
    def semaphore(self) -> AbstractContextManager[tuple[GraphicsSemaphore, Export]]: ...


class Graphics(ABC):
    """One context or device of a graphics API."""

    adapter: Adapter
    native: NativeContext
    # Whether it has `staging_bytes` and `staging_copy`.
    has_staging_buffers = False

    @abstractmethod
    def is_current(self) -> bool:
        """Whether this thread may call the API now."""

    def is_gone(self) -> bool:
        """Whether it is known that no thread can call the API again."""
        return False

    @abstractmethod
    def require_current(self) -> None:
        """Raise unless this thread may call the API now. Runs on every hand-off."""

    def recover(self) -> None:  # noqa: B027
        """Put back any state of the program's that a call changed before an exception cut it short. Repeatable.

        A signal handler can raise anywhere, even on the way into an `__exit__`. So the engine calls this after every
        exception, on the thread that met it.
        """

    def accepts(self, resource: object) -> bool:
        """Whether `open` takes this object of another library as it is. It calls no driver."""
        return False

    @abstractmethod
    def open(self, handle: object, *, image: bool = False) -> Resource:
        """Open a public handle. With `image`, use the format that `formats.for_image` gives."""

    @abstractmethod
    def finish(self) -> None:
        """Wait, with a deadline, for all graphics work issued so far."""

    def submit(self) -> None:  # noqa: B027
        """Start the work so far, if this thread may. A GPU then switches to graphics while the host carries on."""

    def fence(self) -> GraphicsFence | None:
        """A fence after the work so far, which is submitted. Without one, callers `finish`."""
        return None

    def quick_check(self, resources: Sequence[Resource], *, lent: bool) -> Callable[[], bool] | None:
        """A test that is true only if `require_current` would pass, and each resource's `check` or `check_lent`."""
        return None

    def create_buffer(self, nbytes: int, *, zeroed: bool = True) -> Resource:
        """A new buffer, which closing the resource deletes."""
        raise ArgumentError(f"bridge.buffer() makes no buffers for {self.native.api}. Create one and share() it.")

    def create_texture(self, like: Description) -> Resource:
        """A new 2D or 3D texture of zeros, ready to sample, which closing the resource deletes."""
        raise ArgumentError(f"bridge.texture() makes no textures for {self.native.api}. Create one and share() it.")

    def create_frames(self, source: Resource, count: int) -> FrameArray:
        """Room for `count` pictures of `source`, which is a 2D image or a `Region` of one."""
        return HostFrames(source, count, self.finish)

    def staging_bytes(self, resource: Resource) -> int:
        """The size of staging buffer that `resource` needs. Raises `RouteError` if the device cannot copy it."""
        raise NotImplementedError

    def staging_copy(self, pairs: Sequence[tuple[Resource, Resource]]) -> StagingCopy:
        """Prepare for (resource, staging buffer) pairs. A resource that compute uses directly is paired with itself."""
        raise NotImplementedError

    def exporter(self) -> Exporter:
        """Raise `RouteError` where the driver cannot export memory. Needs `has_staging_buffers`."""
        raise RouteError(f"{self.native.api} exports no memory")

    def when_current(self, action: Callable[[], None]) -> None:
        """Run a clean-up now if this thread may call the API, else at the next call that may."""
        action()

    def reach_at_exit(self, action: Callable[[], None]) -> None:
        """Run a clean-up as the process ends, on a thread that may not have the API, if there is any way to."""
        if self.is_current():
            action()

    @abstractmethod
    def close(self) -> None:
        """Never raises; safe on any thread."""
