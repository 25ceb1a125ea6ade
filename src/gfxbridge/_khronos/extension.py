"""What one graphics API supplies to the Khronos contract."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from gfxbridge._compute.opencl.devices import Device
from gfxbridge._core.graphics import Graphics
from gfxbridge._core.identity import Adapter
from gfxbridge._khronos.properties import Properties


class Side(ABC):
    """The graphics context or device that a property list names. Making one only checks the handles."""

    # False, once connected, if graphics could break when a thread of ours calls it while the program does.
    allows_worker = True

    def match(self, device: Device) -> None:  # noqa: B027
        """Raise if `device` could not be bound. This is validate-only binding: it changes nothing."""

    def bind(self, device: Device) -> None:  # noqa: B027
        """Begin sharing with a device that matches."""

    def unbind(self, device: Device) -> None:  # noqa: B027
        """Undo one `bind` that succeeded. Never raises."""

    def adapter(self) -> Adapter | None:
        """What graphics runs on, if this thread can tell without leaving anything behind."""
        return None

    def can_connect(self) -> bool:
        """Whether this thread may call `connect`. If not, the worker does."""
        return True

    @abstractmethod
    def connect(self, timeout: float) -> Graphics: ...

    def enter_worker(self) -> None:  # noqa: B027
        """On the worker's thread: make the graphics API callable there."""

    def is_worker_usable(self) -> bool:
        """On the worker's thread: False once the program has torn its graphics down."""
        return True

    def leave_worker(self) -> None:  # noqa: B027
        """On the worker's thread, as it ends."""

    @abstractmethod
    def fence(self) -> Callable[[], bool]:
        """Mark this thread's graphics work so far. The worker polls the result until it first gives True."""


@dataclass(frozen=True)
class Command:
    """An acquire or a release entry point."""

    name: str
    type: int  # its event's command type
    misuse: int  # the code for an object that is already on the side that it would move to


@dataclass(frozen=True)
class SharingExtension:
    """One sharing extension's row of entry points, codes and command types."""

    api: str  # as in `properties.GRAPHICS_KEYS`
    name: str
    open_side: Callable[[Properties], Side]
    acquire: Command
    release: Command
    foreign_object: int  # the code for a memory object of another origin
    # The names to advertise for a device whose driver lacks the extension.
    offered: Callable[[Device], tuple[str, ...]]
