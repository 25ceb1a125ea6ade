"""What the survey asks of an API. Every method runs in a child process, and may raise `InteropError`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from gfxbridge._api.bridge import Bridge
from gfxbridge._cli.doctor.isolation import Step
from gfxbridge._cli.doctor.registries import Registry
from gfxbridge._cli.doctor.round_trips import Specimen
from gfxbridge._core.identity import Adapter


class Found(NamedTuple):
    id: str
    key: Any  # what `open` takes to find the device again in another process
    adapter: Adapter
    driver: str | None = None
    version: str | None = None


class Unavailable(NamedTuple):
    what: str
    why: str


class API(ABC):
    name: str  # a device's `api` in the report
    title: str  # in sentences, and the key in `unavailable`
    registry = Registry()

    @abstractmethod
    def devices(self) -> Iterator[Found | Unavailable | Step]: ...


class ComputeAPI(API):
    needs_check = False

    def check(self, key: Any) -> None:
        """Raise if the device is listed but cannot work."""

    def open(self, key: Any) -> object:
        """What `connect` takes as `compute`."""
        return key


class GraphicsAPI(API):
    @abstractmethod
    def open(self, key: Any) -> AbstractContextManager[Any]:
        """Yields what `connect` takes as `graphics`."""

    @abstractmethod
    def specimens(self, bridge: Bridge, graphics: Any) -> list[Specimen]:
        """One resource of each kind. The end of the process frees them."""
