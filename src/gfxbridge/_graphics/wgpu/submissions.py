"""Copies between whole resources, lists or parts and a buffer of ours, worked out once and replayed."""

from collections.abc import Callable, Iterator

from gfxbridge._core.errors import RouteError
from gfxbridge._core.frames import FrameArray, description_of
from gfxbridge._core.records import Band, Box
from gfxbridge._core.region import Region
from gfxbridge._core.resource import Resource
from gfxbridge._core.stack import Stack
from gfxbridge._graphics.wgpu.buffers import WgpuBuffer
from gfxbridge._graphics.wgpu.copier import Copier, Operation
from gfxbridge._graphics.wgpu.layer import Additions
from gfxbridge._graphics.wgpu.resource import WgpuResource


def boxes_of(resource: Resource, box: Box | None = None) -> Iterator[tuple[WgpuResource, Box]]:
    """The boxes of wgpu's own objects that make up `resource`, or `box` of it, in the order of their bytes."""
    if isinstance(resource, WgpuResource):
        yield resource, box or resource.whole
    elif isinstance(resource, Region):
        outer = resource.box
        inner = Box(outer.x + box.x, outer.y + box.y, outer.z + box.z, *box[3:]) if box else outer
        yield from boxes_of(resource.whole, inner)
    elif isinstance(resource, Stack):
        for member in resource.members[box.z : box.z + box.depth] if box else resource.members:
            yield from boxes_of(member, box and box._replace(z=0, depth=1))
    elif isinstance(resource, WgpuFrames) and not box:
        yield from boxes_of(resource.buffer)
    else:
        raise RouteError(f"{resource.description.label} is copied only through the host")


class Submission:
    """Copies that are submitted together. `loads` and `stores` have each resource, its buffer, and the offset there."""

    Transfer = tuple[Resource, WgpuBuffer, int]

    def __init__(self, copier: Copier, stores: list[Transfer], loads: list[Transfer], first: list[Operation]) -> None:
        self._queue = copier.queue
        self._before: list[Callable[[], None]] = []
        self._after: list[Callable[[], None]] = []
        operations = list(first)
        with self._queue.calling():
            for is_load, transfers in enumerate((stores, loads)):
                for resource, buffer, offset in transfers:
                    for member, box in boxes_of(resource):
                        operations += (member.load if is_load else member.store)(box, buffer.owner, offset)
                        offset += member.bytes_in(box)
                        self._before += filter(None, [member.before_load if is_load else member.before_store])
                        self._after += filter(None, [None if is_load else member.after_store])
        self._commands = copier.grouped(operations)

    def submit(self, additions: Additions | None = None) -> None:
        if self._before:
            self._run(self._before)
        self._queue.submit(self._commands, additions)
        if self._after:
            self._run(self._after)

    def _run(self, hooks: list[Callable[[], None]]) -> None:
        with self._queue.calling():
            for hook in hooks:
                hook()


class WgpuFrames(FrameArray):
    """The pictures lie tightly packed in one buffer, which serves every format."""

    def __init__(self, copier: Copier, source: Resource, count: int) -> None:
        self.description = description_of(source, count)
        self.buffer = WgpuBuffer.create(copier, self.description.nbytes)
        self._copier, self._source = copier, source
        self._captures: dict[int, Submission] = {}

    def capture(self, slot: int) -> None:
        if slot not in self._captures:
            offset = slot * self._source.description.nbytes
            self._captures[slot] = Submission(self._copier, [], [(self._source, self.buffer, offset)], [])
        self._captures[slot].submit()

    def check(self) -> None:
        pass

    def read(self, address: int, band: Band) -> None:
        self.buffer.read(address, band)

    def write(self, address: int, band: Band) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self._captures.clear()
        self.buffer.close()
