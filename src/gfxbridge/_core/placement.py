"""Finding the graphics object behind a 2D picture."""

from gfxbridge._core.records import Box
from gfxbridge._core.region import Region
from gfxbridge._core.resource import Resource
from gfxbridge._core.stack import Stack


def locate(picture: Resource) -> tuple[Resource, Box]:
    """The object that holds `picture`, through any regions and stacks, and where it does."""
    box = Box(0, 0, 0, picture.description.width, picture.description.height)
    while isinstance(picture, Region | Stack):
        if isinstance(picture, Region):
            x, y, z = picture.box[:3]
            picture, box = picture.whole, box._replace(x=box.x + x, y=box.y + y, z=box.z + z)
        else:
            picture, box = picture.members[box.z], box._replace(z=0)
    return picture, box
