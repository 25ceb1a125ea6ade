"""Where a resource's texels are, and cutting a box of them into pieces."""

from collections.abc import Sequence

from gfxbridge._core.records import Box, Description, Kind
from gfxbridge._core.region import Region
from gfxbridge._core.resource import Resource
from gfxbridge._core.stack import Stack


def _place_of(resource: Resource) -> tuple[Resource, Box]:
    if isinstance(resource, Region):
        return resource.whole, resource.box
    own = resource.description
    return resource, Box(0, 0, 0, own.width, own.height, own.depth)


def whole_of(resource: Resource) -> Resource:
    return resource.whole if isinstance(resource, Region) else resource


def places_of(resource: Resource) -> list[tuple[Resource, Box]]:
    """The GL objects that hold `resource`, in the order of its bytes, with its box in each."""
    whole, box = _place_of(resource)
    if not isinstance(whole, Stack):
        return [(whole, box)]
    layers = map(_place_of, whole.members[box.z : box.z + box.depth])
    return [(member, Box(at.x + box.x, at.y + box.y, at.z, box.width, box.height)) for member, at in layers]


def cut(box: Box, texel_bytes: int, limit: int) -> Sequence[tuple[Box, int]]:
    """Runs of slices or of rows, of at most `limit` bytes or one row, each with the bytes that come before it."""
    x, y, z, width, height, depth = box
    if width * height * depth * texel_bytes <= limit:
        return ((box, 0),)
    bands = Description("", Kind.IMAGE_3D, width * texel_bytes, height, depth).bands(limit)
    return [(Box(x, y + band.y, z + band.z, width, band.height, band.depth), band.offset) for band in bands]
