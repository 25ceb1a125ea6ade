"""What a compute API must offer the routes."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, Protocol, TypeVar

from gfxbridge._core.errors import RouteError
from gfxbridge._core.identity import Adapter
from gfxbridge._core.keeping import Keeper
from gfxbridge._core.records import Access, Band, Copies, Description, Exported, NativeContext, NativeName
from gfxbridge._core.waiting import Fence


class Queue(Protocol):
    """An ordered line of compute work, such as an OpenCL queue or a CUDA stream."""

    def fence(self) -> Fence:
        """A fence after the work so far, which is submitted."""

    def finish(self) -> None:
        """Wait, with a deadline, for everything enqueued so far."""


Q = TypeVar("Q", bound=Queue)


class Memory(ABC, Generic[Q]):
    """Memory that kernels use: tightly packed bytes, or an image in the driver's own layout."""

    is_image = False
    owner: object = None  # holds the bytes, even after `close`, where a reference to the driver's object does not
    # Gives what arrays that refer to this memory hold, or None if there are none.
    keeper: Callable[[], Keeper | None] = type(None)

    def keep(self) -> Keeper:
        """What a new view must hold."""
        keeper = self.keeper()
        if keeper is None:
            self.keeper = weakref.ref(keeper := Keeper(self.owner))
        return keeper

    def upload(self, queue: Q, address: int, band: Band) -> None:
        """Enqueue a copy from host memory into linear memory."""
        raise NotImplementedError

    def download(self, queue: Q, address: int, band: Band) -> None:
        """Enqueue a copy from linear memory to host memory."""
        raise NotImplementedError

    def map(self, queue: Q, access: Access) -> int:
        """Enqueue lending host-visible memory to the host, and return its address. "w" discards the contents."""
        raise NotImplementedError

    def unmap(self, queue: Q) -> None:
        raise NotImplementedError

    def note_host_writes(self, queue: Q) -> None:
        """Of adopted host memory: let later work see what the host has written there."""

    @abstractmethod
    def close(self) -> None:
        """Never raises. No queued work may still use the memory."""


class ImageCopy(ABC, Generic[Q]):
    """A resource's other form on the device: an image of linear memory, or linear memory of an image."""

    memory: Memory[Q]

    @abstractmethod
    def load(self, queue: Q) -> None:
        """Enqueue a copy from the original into `memory`."""

    @abstractmethod
    def store(self, queue: Q) -> None:
        """Enqueue a copy from `memory` back into the original."""

    def keeper(self) -> Keeper | None:
        return self.memory.keeper()

    def close(self) -> None:
        self.memory.close()


class HostBlock(Protocol):
    """Host memory that the device copies from at full speed."""

    address: int
    nbytes: int

    def close(self) -> None: ...


class AcquireList(ABC, Generic[Q]):
    """Memory objects that a driver acquires and releases in one call."""

    @abstractmethod
    def acquire(self, queue: Q) -> None: ...

    @abstractmethod
    def release(self, queue: Q) -> None: ...


class NativeSharing(ABC, Generic[Q]):
    """The compute side of the native route. Its attributes state what the driver can be relied on for."""

    # Whether the driver orders acquire and release against graphics work by itself.
    orders_itself: bool
    # Whether this sharing has been seen to work on hardware. Any other must pass a trial round trip.
    is_proven = False
    # Whether the driver has itself said that it can reach the graphics device. If not, identities must match.
    vouches_for_device = True
    # Whether an acquire goes on calling the graphics API, from the driver's own thread, until the queue has run it.
    calls_graphics_later = False
    # Whether a release works only on a thread that may call the graphics API. If so, closing memory also releases it.
    needs_graphics_current = False
    # Whether one-way hand-offs are known to overlap better through shared semaphores.
    prefers_semaphores = False

    def copies(self, name: NativeName) -> Copies:
        """What the driver itself is known to copy at each hand-off of this resource."""
        return "none"

    @abstractmethod
    def register(self, name: NativeName, description: Description, access: Access) -> Memory[Q]: ...

    @abstractmethod
    def acquire_list(self, memories: Sequence[Memory[Q]]) -> AcquireList[Q]: ...

    def side_queue(self) -> Q:
        """A queue of its own that no other waits for. Needed where the driver `orders_itself`."""
        raise NotImplementedError

    def close(self) -> None:
        """Never raises. All registered memory has been closed."""


class Semaphore(ABC, Generic[Q]):
    @abstractmethod
    def wait(self, queue: Q) -> None:
        """Make later work in `queue` wait, on the device."""

    @abstractmethod
    def signal(self, queue: Q) -> None:
        """Signal after the work in `queue`, and submit that work."""

    @abstractmethod
    def close(self) -> None: ...


class Importer(ABC, Generic[Q]):
    """The compute side of the external route."""

    has_semaphores: bool
    # Whether the driver loses host memory at each import, so that staging buffers are worth keeping for reuse.
    leaks = False

    def is_compatible(self, driver_uuid: bytes) -> bool:
        """Whether it is known to understand what the Vulkan driver with this UUID exports."""
        return True

    @abstractmethod
    def import_memory(self, memory: Exported, nbytes: int) -> Memory[Q]: ...

    @abstractmethod
    def import_semaphore(self, semaphore: Exported) -> Semaphore[Q]: ...

    def acquire_list(self, memories: Sequence[Memory[Q]]) -> AcquireList[Q] | None:
        """The calls that the API wants around each use of imported memory, if any."""
        return None

    def wake(self, queue: Q) -> None:
        """After the host has waited for graphics: have the GPU switch to compute while the first kernel is prepared."""


class Compute(ABC, Generic[Q]):
    """One compute device, with the context in which memory is made."""

    api_name: str  # as `connect` takes it
    adapter: Adapter
    queue: Q  # for work that no caller's queue is at hand for
    works_in_host_memory = False
    is_the_host = False  # so that copies through host memory waste no device
    has_images = False  # that kernels of the caller's can take

    def require_room(self, description: Description) -> None:
        """Raise `OutOfMemoryError`, naming the limit, if the device can never hold the resource."""

    @abstractmethod
    def allocate(self, nbytes: int, *, host_visible: bool = False) -> Memory[Q]: ...

    @abstractmethod
    def host_block(self, nbytes: int) -> HostBlock: ...

    def adopt_host(self, address: int, nbytes: int) -> Memory[Q]:
        """Memory that is the host memory at `address`. Needs `works_in_host_memory`."""
        raise NotImplementedError

    def image_copy(self, original: Memory[Q], description: Description, access: Access) -> ImageCopy[Q]:
        """Needed by APIs with images, their own or a driver's."""
        raise NotImplementedError

    def native_sharing(self, graphics: NativeContext) -> NativeSharing[Q]:
        """Raise `RouteError` where the driver cannot share by itself."""
        raise RouteError(f"{self.adapter.name} has no driver to share with")

    def importer(self) -> Importer[Q]:
        """Raise `RouteError` where the driver cannot import memory."""
        raise RouteError(f"{self.adapter.name} cannot reach device memory")

    def finish(self) -> None:
        """Wait, with a deadline, for all work that may use shared memory."""
        self.queue.finish()

    @abstractmethod
    def close(self) -> None:
        """Never raises."""
