"""What every back end offers before there is a bridge: recognising its objects, and listing its devices."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gfxbridge._core.errors import UnavailableError
from gfxbridge._core.identity import Adapter


def require_supported_system() -> None:
    if sys.platform == "darwin":
        raise UnavailableError("macOS is not supported. gfxbridge runs on Linux and Windows.")


class Found(NamedTuple):
    id: str  # unlike any other device's, as in "cuda:1"
    key: Any  # by which `select` finds the device again in another process
    adapter: Adapter
    driver: str | None = None
    version: str | None = None


class Unavailable(NamedTuple):
    what: str
    why: str


class Progress(NamedTuple):
    """What a probe yields before it calls a driver, so that a crash can be put down to that call."""

    doing: str


Listing = Iterator[Found | Unavailable | Progress]


class Backend(ABC):
    """A row of the table. Its module loads no driver and no optional package until a method needs one.

    `doctor` pickles it, and calls whatever reaches a driver in a child process.
    """

    name: str  # a device's `api` in doctor's report
    title: str  # in sentences
    takes: tuple[str, ...]  # what `recognise` accepts, in the words of an error message

    @abstractmethod
    def recognise(self, given: object) -> bool:
        """Whether this argument of `connect` is for this back end. It imports nothing."""

    @abstractmethod
    def devices(self) -> Listing:
        """May raise `InteropError`."""

    def is_installed(self) -> bool:
        """Whether `doctor` should look for its devices. It calls no driver."""
        return True

    def manifests(self) -> list[Path]:
        """The files that name the drivers which the API's loader starts."""
        return []

    def only(self, manifests: Sequence[Path], scratch: Path) -> dict[str, str]:
        """The environment variables under which the loader sees just these."""
        return {}
