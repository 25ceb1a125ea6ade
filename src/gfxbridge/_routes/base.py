"""What every route provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from gfxbridge._core.compute import Compute, Memory, Queue
from gfxbridge._core.errors import ResourceError, RouteError
from gfxbridge._core.graphics import Graphics, Resource
from gfxbridge._core.identity import same_device
from gfxbridge._core.records import Access
from gfxbridge._core.records import Copies as Copies


@dataclass(frozen=True)
class Route:
    """How a resource travels: the route's name, what it copies, and why no faster route was taken."""

    name: str
    copies: Copies
    reason: str

    def __str__(self) -> str:
        return f"{self.name} (copies: {self.copies}): {self.reason}"


@dataclass(frozen=True)
class Request:
    """What a front asks of one resource."""

    access: Access = "rw"
    image: bool = False  # kernels want an OpenCL image, not linear memory
    route: str | None = None
    require: Copies | None = None
    # The memory object is handed out once, as in the Khronos calls, so it may never be replaced.
    fixed_memory: bool = False


class Passage:
    """One resource on one route."""

    def __init__(self, resource: Resource, memory: Memory[Any]) -> None:
        self.resource = resource
        self.memory = memory
        self.check_held: Callable[[], None] = resource.check

    def follow_storage(self, request: Request, new_memory: Callable[[], Memory[Any]]) -> None:
        """Replace memory that stands for storage which the resource no longer has."""
        if request.fixed_memory:
            raise ResourceError(f"{self.resource.description.label} has new storage. Share it again.")
        stale, self.memory = self.memory, new_memory()
        stale.close()

    def close(self) -> None:
        self.memory.close()


P = TypeVar("P", bound=Passage)


class Handoff(ABC):
    """A batch's trip to compute and back, prepared once and used every frame."""

    @abstractmethod
    def acquire(self, queue: Queue, load: bool) -> None:
        """Give the batch to `queue`, with its contents if `load`. On failure, graphics keeps all of it."""

    @abstractmethod
    def release(self, queue: Queue, store: Sequence[bool]) -> None:
        """Give the batch back, with the contents of those marked in `store`. On failure too."""


class Transport(ABC, Generic[P]):
    """One route between one graphics side and one compute side. `RouteError` declines, with the reason."""

    name: str
    summary: str

    def __init__(self, graphics: Graphics, compute: Compute[Any]) -> None:
        self.graphics = graphics
        self.compute = compute

    @abstractmethod
    def copies(self, resource: Resource, request: Request) -> Copies: ...

    @abstractmethod
    def open(self, resource: Resource, request: Request) -> P: ...

    @abstractmethod
    def handoff(self, passages: Sequence[P]) -> Handoff: ...

    def allocate(self, nbytes: int) -> P | None:
        """A new buffer in memory of the route's own, or None if a plain buffer serves it as well."""
        return None

    def close(self) -> None:
        """Free what the route's passages had in common."""

    def require_one_device(self) -> None:
        graphics, compute = self.graphics.adapter, self.compute.adapter
        if not same_device(graphics, compute):
            raise RouteError(
                f"graphics runs on {graphics.name} and compute on {compute.name}; put both on one GPU "
                "(`gfxbridge doctor` shows which devices pair up)"
            )
