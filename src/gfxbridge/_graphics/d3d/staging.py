"""Where the host reaches a copy of a Direct3D 10 or 11 resource."""

from collections.abc import Callable
from typing import NamedTuple

from gfxbridge._core.records import Box
from gfxbridge._graphics import com
from gfxbridge._graphics.d3d.texels.pitch import room_for


class Staging(NamedTuple):
    resource: com.Reference
    room: Box


class ReusedStaging:
    """One staging resource, which is replaced only when a box does not fit."""

    def __init__(self, create: Callable[[Box], Staging]) -> None:
        self._create = create
        self._present: Staging | None = None

    def holding(self, box: Box) -> Staging:
        present = self._present
        room = room_for(box, present.room if present else None)
        if present and room == present.room:
            return present
        self._present = self._create(room)
        if present:
            present.resource.release()
        return self._present

    def give_up(self) -> Staging:
        """The caller releases it."""
        present, self._present = self._present, None
        assert present
        return present

    def close(self) -> None:
        if self._present:
            self._present.resource.release()
