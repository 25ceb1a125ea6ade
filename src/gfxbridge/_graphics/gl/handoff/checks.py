"""The quick test, before every hand-off, that no resource has been deleted or changed."""

from collections.abc import Iterable

from gfxbridge._core.region import Region, whole_of
from gfxbridge._core.resource import Resource
from gfxbridge._core.stack import Stack, layers_of
from gfxbridge._ffi import Call
from gfxbridge._ffi.call_list import Expect, Step, joined
from gfxbridge._graphics.gl.objects.storage import guard_of
from gfxbridge._graphics.gl.resources.buffers import GLBuffer
from gfxbridge._graphics.gl.resources.images import GLImage


def unchanged(resources: Iterable[Resource], lent: bool) -> list[Step] | None:
    """Steps that stop a list unless each resource's check would pass, if steps can tell."""
    steps: list[Step] = []
    images: dict[GLImage, None] = {}
    for resource in resources:
        whole = whole_of(resource)
        if isinstance(resource, Region) and isinstance(whole, Stack):
            steps.append(Expect(_CoveredMembers(resource).have_changed))
            continue
        for member in map(whole_of, layers_of(whole)):
            if isinstance(member, GLImage):
                images[member] = None
            elif isinstance(member, GLBuffer) and (guard := member.guard(lent=lent)):
                steps += guard
            else:
                return None
    return steps + guard_of(watched for image in images for watched in image.watched)


class _CoveredMembers:
    """The guard of a part of a list. It asks only about the members that the part covers, wherever it has moved."""

    def __init__(self, region: Region) -> None:
        self._region = region
        self._span = 0, 0
        self._run: Call | None = None  # made once the part has stayed where it is

    def have_changed(self) -> bool:
        span = self._region.box.z, self._region.box.depth
        if span == self._span:
            self._run = self._run or joined(unchanged(self._region.covered(), lent=False) or [])
            return bool(self._run())
        self._span, self._run = span, None
        images = (image for image in map(whole_of, self._region.covered()) if isinstance(image, GLImage))
        return any(watched.changed() for image in images for watched in image.watched)
