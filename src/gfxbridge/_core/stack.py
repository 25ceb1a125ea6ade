"""Several 2D images seen as the layers of one resource."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from gfxbridge._core.errors import ArgumentError
from gfxbridge._core.records import Band, Box, Kind
from gfxbridge._core.resource import Resource

_log = logging.getLogger("gfxbridge")


class Stack(Resource):
    def __init__(self, members: Sequence[Resource], *, writable: bool) -> None:
        if not members:
            raise ArgumentError("The list of resources is empty. Pass at least one texture or framebuffer.")
        first = members[0].description
        for member in members:
            own = member.description
            if own.kind != Kind.IMAGE_2D:
                raise ArgumentError(
                    f"{own.label} is not a 2D image, so it cannot be stacked. "
                    "Share it alone, and pass both to bridge.acquire()."
                )
            if (own.shape, own.format) != (first.shape, first.format):
                raise ArgumentError(
                    f"{own.label} is {own.width}×{own.height} {own.pixels.name}, but {first.label} is "
                    f"{first.width}×{first.height} {first.pixels.name}. Share one list per size and format."
                )
        self.members = tuple(members)
        self._layer_bytes = first.nbytes
        self.description = replace(
            first,
            label=f"the stack of {len(members)} that starts with {first.label}",
            kind=Kind.IMAGE_2D_ARRAY,
            depth=len(members),
            read_only=next(filter(None, (member.description.read_only for member in members)), None),
        )
        _check_repeats(members, writable and not self.description.read_only)

    def check(self) -> None:
        for member in self.members:
            member.check()

    def bands(self, limit: int) -> list[Band]:
        return [
            band._replace(offset=band.offset + z * self._layer_bytes, z=z)
            for z, member in enumerate(self.members)
            for band in member.bands(limit)
        ]

    def read(self, address: int, band: Band) -> None:
        self.members[band.z].read(address, self._within_layer(band))

    def write(self, address: int, band: Band) -> None:
        self.members[band.z].write(address, self._within_layer(band))

    def read_box(self, address: int, box: Box) -> None:
        for member, at, layer in self._layers_in(address, box):
            member.read_box(at, layer)

    def write_box(self, address: int, box: Box) -> None:
        for member, at, layer in self._layers_in(address, box):
            member.write_box(at, layer)

    def _layers_in(self, address: int, box: Box) -> Iterator[tuple[Resource, int, Box]]:
        step = box.width * box.height * self.description.pixels.texel_bytes
        for index in range(box.depth):
            yield self.members[box.z + index], address + index * step, box._replace(z=0, depth=1)

    def _within_layer(self, band: Band) -> Band:
        return band._replace(offset=band.offset - band.z * self._layer_bytes, z=0)

    def prepare_mipmaps(self) -> Callable[[], None]:
        return prepare_each(self.members)

    def close(self) -> None:
        for member in self.members:
            member.close()


def prepare_each(resources: Sequence[Resource]) -> Callable[[], None]:
    """`prepare_mipmaps` for several resources."""
    rebuilds = [resource.prepare_mipmaps() for resource in resources]

    def rebuild_each() -> None:
        for rebuild in rebuilds:
            rebuild()

    return rebuild_each


def _check_repeats(members: Sequence[Resource], writable: bool) -> None:
    last = {member.identity: member for member in members}
    if len(last) == len(members):
        return
    repeated = next(member for member in members if last[member.identity] is not member)
    fault = f"The list has {repeated.description.label} twice"
    cause = "A name means one object in a context, so objects of several contexts need a bridge each."
    if writable:
        raise ArgumentError(f'{fault}, so one write would undo another. List it once, or pass access="r". {cause}')
    _log.warning("%s. %s", fault, cause)


def layers_of(resource: Resource) -> Sequence[Resource]:
    """A stack's members, or any other resource alone."""
    return resource.members if isinstance(resource, Stack) else [resource]
