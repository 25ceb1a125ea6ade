"""Choosing a route for each resource, and saying why."""

import logging
import re
from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from gfxbridge._core.compute import Compute
from gfxbridge._core.errors import (
    ArgumentError,
    DeadlineError,
    DeviceLostError,
    DriverError,
    OutOfMemoryError,
    RouteError,
    UnavailableError,
)
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.records import Access, Copies
from gfxbridge._core.resource import Resource
from gfxbridge._routes.base import BaseRoute, Link, Request, Route, RouteName
from gfxbridge._routes.external import External
from gfxbridge._routes.mapped import Mapped
from gfxbridge._routes.native import Native
from gfxbridge._routes.staged import Staged

_log = logging.getLogger("gfxbridge")

_FASTEST_FIRST = (Native, External, Mapped, Staged)
_COPIES: tuple[Copies, ...] = get_args(Copies)
_warned: set[str] = set()


class Router:
    def __init__(self, graphics: Graphics, compute: Compute[Any]) -> None:
        self._graphics = graphics
        self._compute = compute
        self._routes: list[BaseRoute[Any]] = [route(graphics, compute) for route in _FASTEST_FIRST]

    def link(self, resource: Resource, request: Request, beside: Link | None = None) -> Link:
        """What stands `beside` another link takes that link's route, or a slower one."""
        description = resource.description
        if request.image and not self._compute.has_images:
            raise ArgumentError('image=True gives an OpenCL image. Connect with compute="opencl", or drop it.')
        if request.image and description.format is None:
            raise ArgumentError(f"{description.label} is a buffer, not an image. Drop image=True.")
        if request.access == "w" and description.read_only:
            raise ArgumentError(f'{description.label} is {description.read_only}. Share it with access="r".')
        self._compute.require_room(description)
        routes, passed_over = self._candidates(request), {}
        if beside:
            routes = self._routes[self._routes.index(beside.route) :]
        elif len(routes) > 1 and (why := routes[0].why_second(resource, request)):
            passed_over[routes[0]] = why
            routes[:2] = routes[1], routes[0]
        attempt = partial(self._open, resource=resource, request=request)
        return self._choose(description.label, request, routes, attempt, passed_over, beside)

    def link_new_buffer(self, nbytes: int, request: Request) -> Link:
        def attempt(route: BaseRoute[Any]) -> tuple[Link, Copies]:
            if link := route.link_new_buffer(nbytes, request):
                return link, "none"
            buffer = self._graphics.create_buffer(nbytes)
            try:
                return self._open(route, buffer, request)
            except BaseException:
                buffer.close()
                raise

        return self._choose("the new buffer", request, self._candidates(request), attempt, {})

    @staticmethod
    def _open(route: BaseRoute[Any], resource: Resource, request: Request) -> tuple[Link, Copies]:
        copies = route.copies(resource, request)
        if _COPIES.index(copies) > _COPIES.index(request.require or "host"):
            raise RouteError(f"it copies {'on the device' if copies == 'device' else 'through the host'}")
        return route.link(resource, request), copies

    def _candidates(self, request: Request) -> list[BaseRoute[Any]]:
        _check(request)
        return [route for route in self._routes if request.route in (None, route.name)]

    def _choose(
        self,
        label: str,
        request: Request,
        routes: list[BaseRoute[Any]],
        attempt: Callable[[BaseRoute[Any]], tuple[Link, Copies]],
        passed_over: dict[BaseRoute[Any], str],
        beside: Link | None = None,
    ) -> Link:
        for route in routes:
            passed_over.pop(route, None)
            try:
                link, copies = attempt(route)
            except (DeadlineError, DeviceLostError):
                raise
            except (RouteError, DriverError, UnavailableError) as refusal:
                # A driver may fail where it means to decline, but not on the route that works everywhere.
                is_fault = isinstance(refusal, OutOfMemoryError) or (
                    isinstance(refusal, DriverError) and isinstance(route, Staged)
                )
                if is_fault and route is routes[-1]:
                    raise
                passed_over[route] = str(refusal)
                continue
            forced = [f'Forced by route="{request.route}".'] if request.route == route.name else []
            reason = " ".join([f"{route.summary}.", *forced, *_sentences(passed_over)])
            if beside and beside.route is route:
                reason = beside.choice.reason
            elif copies == "host" and not forced and self._wastes_a_gpu():
                warn_of_host_copies(" ".join(_sentences(passed_over)))
            _log.debug("%s takes the %s route: %s", label, route.name, reason)
            link.choice = Route(route.name, copies, reason)
            return link
        demands = (("route", request.route), ("require", request.require))
        asked = " and ".join(f'{name}="{value}"' for name, value in demands if value)
        cure = [f"Remove the cause, or drop {asked}."] if asked else []
        raise RouteError(" ".join([f"No route can share {label} as asked.", *_sentences(passed_over), *cure]))

    def _wastes_a_gpu(self) -> bool:
        return not self._compute.is_the_host and (self._graphics.adapter.is_gpu or self._compute.adapter.is_gpu)

    def close(self) -> None:
        for route in self._routes:
            route.close()


def _sentences(passed_over: dict[BaseRoute[Any], str]) -> list[str]:
    return [f"Not {route.name}: {why.rstrip('.')}." for route, why in passed_over.items()]


def _check(request: Request) -> None:
    for name, value, allowed in (
        ("access", request.access, get_args(Access)),
        ("route", request.route, (*get_args(RouteName), None)),
        ("require", request.require, (*_COPIES, None)),
    ):
        if value not in allowed:
            raise ArgumentError(f"{name} is {value!r}. Pass one of {', '.join(map(repr, allowed))}.")


def warn_of_host_copies(causes: str) -> None:
    # Objects' names and sizes make no new cause.
    kind = re.sub(r"\d+", "", causes)
    if kind not in _warned:
        _warned.add(kind)
        _log.warning("gfxbridge is copying through host memory, which is slow. %s", causes)
