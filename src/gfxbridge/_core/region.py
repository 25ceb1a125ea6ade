"""A box inside a resource, seen as a resource of its own."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from gfxbridge._core.errors import ResourceError
from gfxbridge._core.records import Band, Box, Description, Kind
from gfxbridge._core.resource import Resource
from gfxbridge._core.stack import Stack, prepare_each


class Region(Resource):
    """It may `move` between hand-offs, to any box of at most `capacity` bytes. `whole` is never itself a region."""

    def __init__(self, outer: Resource, box: Box, capacity: int = 0) -> None:
        self.whole: Resource = outer.whole if isinstance(outer, Region) else outer
        self._corner: tuple[int, int, int] = outer.box[:3] if isinstance(outer, Region) else (0, 0, 0)
        self._like = replace(outer.description, label=f"a part of {outer.description.label}")
        self._placed: Box | None = None
        self.flush = self.whole.flush
        self.move(box)
        self._capacity = max(capacity, self.description.nbytes)

    def move(self, box: Box) -> None:
        if box == self._placed:
            return
        (x, y, z), size, like = self._corner, box[3:], self._like
        # An interrupted move must not pass for a finished one.
        was, self._placed = self._placed, None
        self.box: Box = Box(x + box.x, y + box.y, z + box.z, *size) if x or y or z else box
        if was is None or was[3:] != size:
            self.description = Description(like.label, like.kind, *size, like.format, like.samples, like.read_only)
        self._placed = box

    @property
    def capacity(self) -> int:
        return self._capacity

    @property
    def identity(self) -> Hashable:
        return self.whole.identity, self.box

    def covered(self) -> Sequence[Resource]:
        """The members of a stack that the box reaches now, or any other resource alone."""
        whole, box = self.whole, self.box
        return whole.members[box.z : box.z + box.depth] if isinstance(whole, Stack) else [whole]

    def check(self) -> None:
        for resource in self.covered():
            resource.check()

    def read(self, address: int, band: Band) -> None:
        self.whole.read_box(address, self._box_of(band))

    def write(self, address: int, band: Band) -> None:
        self.whole.write_box(address, self._box_of(band))

    def prepare_mipmaps(self) -> Callable[[], None]:
        return prepare_each(self.covered())

    def _box_of(self, band: Band) -> Box:
        own, box = self.description, self.box
        texel = own.row_bytes // own.width
        x, width = band.offset % own.row_bytes // texel, band.nbytes // (band.height * band.depth * texel)
        return Box(box.x + x, box.y + band.y, box.z + band.z, width, band.height, band.depth)

    def close(self) -> None:
        pass


class Crop(Region):
    """A rectangle of one slice, shared as a 2D image. Closing it closes `whole`."""

    def __init__(self, whole: Resource, box: Box) -> None:
        outer = whole.description
        label = f"the {box.width}×{box.height} region at ({box.x}, {box.y}) of {outer.label}"
        spans = zip(box[:3], box[3:], (outer.width, outer.height, outer.depth), strict=True)
        if not all(0 <= start < start + length <= room for start, length, room in spans):
            raise ResourceError(
                f"Cannot share {label}: it is empty, or reaches outside {outer.width}×{outer.height}. "
                "Pass a region that lies inside its texture."
            )
        super().__init__(whole, box)
        self.description = replace(self.description, label=label, kind=Kind.IMAGE_2D)

    def close(self) -> None:
        self.whole.close()


def whole_of(resource: Resource) -> Resource:
    return resource.whole if isinstance(resource, Region) else resource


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
