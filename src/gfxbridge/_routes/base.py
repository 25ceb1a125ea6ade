"""What every route provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from gfxbridge._core.compute import Compute, ImageCopy, Memory, Queue
from gfxbridge._core.errors import ResourceError, RouteError
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.identity import same_device
from gfxbridge._core.keeping import Turns
from gfxbridge._core.records import Access, Band, Copies, Description
from gfxbridge._core.resource import Resource

RouteName = Literal["native", "external", "mapped", "staged"]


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
    route: RouteName | None = None
    require: Copies | None = None
    # The memory object is handed out once, as in the Khronos calls, so it may never be replaced.
    fixed_memory: bool = False


class Link:
    """One resource, joined by one route to the compute memory that stands for it."""

    memory: Memory[Any]  # in the route's own form: linear, or a driver's image
    choice: Route
    is_alias = False  # whether `memory` is the resource's own
    stores_later = False  # whether graphics may still be reading `memory` after a release
    releases_late = False  # whether a read starts with compute's release of the last one's memory

    def __init__(self, route: "BaseRoute[Any]", resource: Resource, request: Request) -> None:
        self.route = route
        self.resource = resource
        self.request = request
        # For a part, the link to the whole resource. Compute holds that as one, whichever parts it uses.
        self.root = self
        self.parts: list[Link] = []
        self.check_held: Callable[[], None] = resource.check
        self.on_close: list[Callable[[], object]] = []
        self.image_copies: Turns[ImageCopy[Any]] = Turns()

    @property
    def description(self) -> Description:
        return self.resource.description

    def image_copy(self, image: bool) -> ImageCopy[Any] | None:
        """The copy through which kernels get an image, or linear memory; None if the route gives that."""
        if self.memory.is_image == image:
            return None
        if not self.image_copies:
            self.image_copies.append(self._new_image_copy())
        return self.image_copies[0]

    def unkept_image_copy(self) -> ImageCopy[Any]:
        return self.image_copies.take_unkept(self._new_image_copy, self.route.compute.finish)

    def _new_image_copy(self) -> ImageCopy[Any]:
        return self.route.compute.image_copy(self.memory, self.description, self.request.access)

    def memory_as(self, image: bool) -> Memory[Any]:
        """What kernels use between acquire and release."""
        copy = self.memory.is_image != image and self.image_copy(image)
        return copy.memory if copy else self.memory

    def require_replaceable_memory(self) -> None:
        """Call before replacing memory that stands for storage which the resource no longer has."""
        if self.request.fixed_memory:
            raise ResourceError(f"{self.description.label} has new storage. Share it again.")

    def outlive_block(self) -> None:
        """A block is ending, and arrays still refer to `memory`."""

    def trim(self) -> None:
        """Free memory that no hand-off has used, until `reserve`."""

    def reserve(self) -> None:
        """Undo `trim`."""

    def prepare_to_close(self) -> None:
        """Enqueue any last commands, ahead of the one wait for compute that closing makes."""
        for part in self.parts:
            part.prepare_to_close()

    def free(self) -> None:
        """Free what the route made. No compute work may still use it."""
        while self.on_close:
            self.on_close.pop()()
        while self.image_copies:
            self.image_copies.pop().close()
        self._free_memory()

    def _free_memory(self) -> None:
        self.memory.close()

    def close(self) -> None:
        with ExitStack() as closing:
            closing.callback(self.resource.close)
            closing.callback(self.free)
            while self.parts:
                closing.callback(self.parts.pop(0).close)


class CopiedLink(Link):
    """One whose memory is a plain allocation, which the host fills and empties in bands of about `band_bytes`."""

    def __init__(
        self, route: "BaseRoute[Any]", resource: Resource, request: Request, band_bytes: int, *, host_visible: bool
    ) -> None:
        super().__init__(route, resource, request)
        self._band_bytes, self._host_visible = band_bytes, host_visible
        self._banded: Description | None = None
        self.turns: Turns[Memory[Any]] = Turns()
        self.reserve()

    @property
    def bands(self) -> list[Band]:
        if self._banded is not self.resource.description:
            self._bands, self._banded = self.resource.bands(self._band_bytes), self.resource.description
        return self._bands

    def take_unkept_memory(self) -> None:
        self.memory = self.turns.take_unkept(self._allocate, self.route.compute.finish)

    def _allocate(self) -> Memory[Any]:
        return self.route.compute.allocate(self.resource.capacity, host_visible=self._host_visible)

    def trim(self) -> None:
        self._free_memory()

    def reserve(self) -> None:
        if not self.turns:
            self.turns.append(self._allocate())
        self.memory = self.turns[0]

    def _free_memory(self) -> None:
        while self.turns:
            self.turns.pop().close()


L = TypeVar("L", bound=Link)


class Handoff(ABC):
    """Some links' trip to compute and back, prepared once and used every frame."""

    @abstractmethod
    def acquire(self, queue: Queue, load: bool, one_way: bool) -> None:
        """Give the links to `queue`, with their contents if `load`.

        With `one_way`, compute only reads what it loads or only fills what it does not, and will do so again.
        """

    @abstractmethod
    def release(self, queue: Queue, store: tuple[bool, ...]) -> None:
        """Give the links back, with the contents of those marked in `store`."""

    def recover(self, queue: Queue) -> None:  # noqa: B027
        """Give graphics the links, after an exception at any point from the start of `acquire` to the end of `release`.

        It stores nothing, may be repeated, and does not wait again for what the exception stopped waiting for.
        """


class BaseRoute(ABC, Generic[L]):
    """One route between one graphics side and one compute side. `RouteError` declines, with the reason."""

    name: RouteName
    summary: str
    # Whether a hand-off is only enqueued on each side, so that it may use a queue that is not ours.
    is_asynchronous = False
    must_close_before_exit = False

    def __init__(self, graphics: Graphics, compute: Compute[Any]) -> None:
        self.graphics = graphics
        self.compute = compute

    @abstractmethod
    def copies(self, resource: Resource, request: Request) -> Copies: ...

    @abstractmethod
    def link(self, resource: Resource, request: Request) -> L: ...

    @abstractmethod
    def handoff(self, links: Sequence[L]) -> Handoff: ...

    def why_second(self, resource: Resource, request: Request) -> str | None:
        """Why the next route, if it can serve `resource`, is faster than this one."""
        return None

    def link_new_buffer(self, nbytes: int, request: Request) -> L | None:
        """A new buffer in memory of the route's own, or None if a plain buffer serves it as well."""
        return None

    def close(self) -> None:
        """Free what the route's links had in common."""

    def require_one_device(self) -> None:
        graphics, compute = self.graphics.adapter, self.compute.adapter
        if not same_device(graphics, compute):
            raise RouteError(
                f"graphics runs on {graphics.name} and compute on {compute.name}; put both on one GPU "
                "(`gfxbridge doctor` shows which devices pair up)"
            )
