"""What we remember of the driver's contexts, memory objects and events."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gfxbridge._compute.opencl.devices import Device
from gfxbridge._khronos.calls import Calls
from gfxbridge._khronos.connection import GraphicsConnection
from gfxbridge._khronos.extension import SharingExtension
from gfxbridge._khronos.properties import Properties
from gfxbridge._routes.base import Link


@dataclass(eq=False)
class SharingContext:
    """We hold one reference to `handle` for as long as this record exists."""

    handle: int
    properties: Properties
    devices: list[Device]
    extension: SharingExtension | None
    connection: GraphicsConnection | None
    references: int = 1  # the program's own
    users: int = 0  # shared objects, and calls or jobs under way
    # Those that may be unfinished, each with the queues that were seen to wait for it, directly or not.
    user_events: dict[int, set[int]] = field(default_factory=dict)
    objects: dict[object, list["SharedObject"]] = field(default_factory=dict)  # by `SharedObject.source`
    binding_lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(eq=False)
class SharedObject:
    handle: int
    context: SharingContext
    connection: GraphicsConnection
    link: Link
    flags: int
    origin: object  # the graphics handle that it was made from
    # Answers that replace the driver's, by the name of the info call and the parameter.
    answers: Mapping[tuple[str, int], bytes]
    references: int = 1  # the program's own
    users: int = 0  # jobs under way
    queue: int = 0  # retained, from an acquire until its release
    release: Callable[[], None] | None = None  # enqueues that release, for a program that never does
    twins: list["SharedObject"] = field(default_factory=list)  # the context's objects with this source, and itself
    was_interrupted: bool = False  # Ctrl-C cut its last hand-off short, so the program cannot know who has it

    # Until this one's release:
    is_outdated: bool = False  # a twin has stored newer contents
    original: NDArray[np.uint8] | None = None  # its bytes as acquired, if a writable twin was acquired too
    stored_by_twin: NDArray[np.uint8] | None = None

    @property
    def is_acquired(self) -> bool:
        return self.connection.engine.holds(self.link)

    @property
    def is_stored(self) -> bool:
        """Whether a release copies it back. The flags bind kernels only: a program may fill a READ_ONLY object."""
        return not (self.link.description.read_only or self.is_outdated)

    @property
    def source(self) -> object:
        """Direct3D's origin is a whole resource, and the answers name the part."""
        return self.origin, *self.answers.values()

    def forget_queue(self, api: Calls) -> None:
        queue, self.queue, self.release = self.queue, 0, None
        if queue:
            api.clReleaseCommandQueue(queue)


@dataclass
class Outcome:
    """How a command ended. Intel's driver calls one complete even when the event that it waited for failed."""

    failure: int = 0


@dataclass(eq=False)
class Event:
    """We hold one reference, so that the driver cannot reuse the handle while this record exists."""

    handle: int
    context: SharingContext
    command: int
    outcome: Outcome | None = None


Record = SharingContext | SharedObject | Event
# Called with a handle and 1 when its record is added, and with -1 when that is removed.
Observer = Callable[[int, int], None]
