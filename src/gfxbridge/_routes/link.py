"""A resource joined to compute memory by a route."""

from typing import Any

from gfxbridge._core.compute import Memory, Mirror
from gfxbridge._routes.base import Passage, Request, Route, Transport


class Link:
    def __init__(self, transport: Transport[Any], passage: Passage, request: Request, route: Route) -> None:
        self.transport = transport
        self.passage = passage
        self.resource = passage.resource
        self.description = passage.resource.description
        self.request = request
        self.route = route
        self.writable = "w" in request.access and not self.description.read_only
        self.held = False
        self.closing = False  # no further acquire is allowed
        self.closed = False
        self._mirror: Mirror[Any] | None = None

    def mirror(self, image: bool) -> Mirror[Any] | None:
        """The mirror through which kernels get an image, or linear memory; None if the route gives that."""
        if self.passage.memory.is_image == image:
            return None
        if self._mirror is None:
            compute = self.transport.compute
            self._mirror = compute.mirror(self.passage.memory, self.description, self.request.access)
        return self._mirror

    def form(self, image: bool) -> Memory[Any]:
        own = self.passage.memory
        mirror = own.is_image != image and self.mirror(image)
        return mirror.memory if mirror else own

    @property
    def memory(self) -> Memory[Any]:
        """What kernels use between acquire and release."""
        return self.form(self.request.image)

    def close_compute_side(self) -> None:
        if self._mirror:
            self._mirror.close()
        self.passage.close()
