"""What a graphics API offers the table of back ends."""

from abc import abstractmethod
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from gfxbridge._core.backend import Backend
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.identity import Adapter

if TYPE_CHECKING:
    from gfxbridge._graphics.trial_resources import TrialResource


class GraphicsBackend(Backend):
    # Whether it needs nothing of the operating system, and so may run on one that we do not support.
    is_portable = False

    @abstractmethod
    def open(self, given: Any, timeout: float) -> Graphics:
        """Open what `recognise` accepted."""

    def hint(self) -> str | None:
        """A sentence for the error of a `connect()` that was given no graphics and found none."""
        return None

    def device_index(self, wanted: Adapter) -> int:
        """The API's own number for this GPU."""
        raise NotImplementedError

    @abstractmethod
    def select(self, key: Any) -> AbstractContextManager[Any]:
        """Start a device that `devices` found, and yield what `connect` takes for it."""

    @abstractmethod
    def trial_resources(self, bridge: Any, selected: Any) -> "list[TrialResource]":
        """One resource of each kind, shared through `bridge` as a program would. The end of the process frees them."""
