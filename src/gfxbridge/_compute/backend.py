"""What a compute API offers the table of back ends."""

from abc import abstractmethod
from collections.abc import Hashable
from typing import Any

from gfxbridge._compute.arrays import Arrays
from gfxbridge._core.backend import Backend
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.identity import Adapter


class ComputeBackend(Backend):
    is_automatic = False  # whether `connect` tries it when no compute side is named
    offers: tuple[str, ...] = ()  # the attributes of its arrays object that `Bridge` passes on
    libraries: tuple[str, ...] = ()  # what `arrays=` may name
    needs_check = False

    @abstractmethod
    def open(self, given: Any, graphics: Graphics, timeout: float) -> Arrays[Any]:
        """Open what `recognise` accepted. An automatic one also gets None, and declines with `UnavailableError`."""

    def adapter_of(self, given: Any) -> Adapter | None:
        """The identity of what `recognise` accepted, if that names one device of a driver."""
        return None

    def locate(self, array: Any) -> Hashable | None:
        """What `connect` takes for the device that `array` lies on, if that is one of this API's."""
        return None

    def select(self, key: Any) -> object:
        """What `connect` takes for a device that `devices` found."""
        return key

    def check(self, key: Any) -> None:
        """Raise if the device is listed but cannot work. `doctor` asks only if `needs_check`."""
