"""The GL calls that copy a batch of resources to or from their staging buffers, on the device."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from gfxbridge._core.errors import RouteError
from gfxbridge._core.records import Box
from gfxbridge._core.region import Region
from gfxbridge._core.resource import Resource
from gfxbridge._core.stack import Stack
from gfxbridge._ffi import Call
from gfxbridge._graphics.gl import glsl, transfers
from gfxbridge._graphics.gl.access import Access, access_to
from gfxbridge._graphics.gl.boxes import objects_of, places_of, whole_of
from gfxbridge._graphics.gl.buffers import GLBuffer
from gfxbridge._graphics.gl.dispatches import Corner, Dispatches, is_prepared
from gfxbridge._graphics.gl.driver import Driver
from gfxbridge._graphics.gl.images import GLImage
from gfxbridge._graphics.gl.shaders import Shaders
from gfxbridge._graphics.gl.storage import Watched, joint_watch

# Below this, borrowing a program takes longer than GL's own copy.
_LEAST_DISPATCHED_BYTES = 512 << 10
# Below this, borrowing many units takes longer than a dispatch for each image.
_FEWEST_LISTED = 4


def staging_bytes(resource: Resource) -> int:
    for member in objects_of(resource):
        if isinstance(member, GLImage) and not member.stays_on_device:
            raise RouteError(f"this GL driver cannot move {member.description.pixels.name} exactly on the device")
    # Shaders move whole 32-bit words.
    return -(-resource.capacity // 4) * 4


class Replay(NamedTuple):
    """Prepared calls that need only `Scope.borrow_program` before them, and a barrier after them."""

    calls: list[Call]
    relies_on: list[Watched]


class _Plan:
    """The copies of a batch, for the boxes that its regions have now."""

    def __init__(self, dispatches: Dispatches) -> None:
        self.dispatches = dispatches
        self.transfers: list[Call] = []
        self.relies_on: list[Watched] = []
        self.corners: dict[Resource, Corner] = {}  # of each resource that is one dispatch
        self.has_run = False
        # Made when the plan runs a second time: a region that changes size each frame would gain nothing by them.
        self.joined: list[Call] | None = None
        self.joint_watch: Call | None = None

    def follow(self, region: Region, was: Box) -> bool:
        """Aim the calls at the box that `region` has now. False if that takes other calls."""
        box, corner = region.box, self.corners.get(region)
        if corner is None or box[3:] != was[3:]:
            return box == was
        corner[0], corner[1], corner[2] = box[:3]
        return True

    def is_outdated(self) -> bool:
        return bool(self.joint_watch()) if self.joint_watch else any(each.changed() for each in self.relies_on)


class _Copy:
    """Between one resource and its staging buffer. Making one inspects the objects and compiles; `add_to` does not."""

    def __init__(self, shaders: Shaders, spare: GLBuffer, resource: Resource, staging: GLBuffer, outward: bool) -> None:
        self._shaders, self._driver, self._spare = shaders, shaders.driver, spare
        self._resource, self._staging, self._outward = resource, staging, outward

    def add_to(self, plan: _Plan, *, by_shader: bool) -> None:
        raise NotImplementedError

    def _before_transfer(self) -> None:
        if self._staging.is_imported and not self._outward:
            self._staging.note_foreign_use(self._spare, written=True)


class _BytesCopy(_Copy):
    def __init__(self, shaders: Shaders, spare: GLBuffer, resource: Resource, staging: GLBuffer, outward: bool) -> None:
        super().__init__(shaders, spare, resource, staging, outward)
        (own,) = objects_of(resource)
        assert isinstance(own, GLBuffer)
        self._own, self._unit = own, own.description.row_bytes // own.description.width
        self._programs: dict[int, int] = {}  # by the bytes that an invocation moves
        if self._driver.features.compute_shaders and resource.capacity >= _LEAST_DISPATCHED_BYTES:
            elements = (16, 4) if isinstance(resource, Region) or own.offset % 16 else (16,)
            self._programs = {element: shaders.program(glsl.between_buffers(element)) for element in elements}

    def add_to(self, plan: _Plan, *, by_shader: bool) -> None:
        ((_, box),) = places_of(self._resource)
        start, nbytes, done = box.x * self._unit, box.width * self._unit, 0
        ends = (self._own.name, self._own.offset + start), (self._staging.name, 0)
        element = next((each for each in self._programs if ends[0][1] % each == 0), 0)
        if by_shader and element and nbytes >= _LEAST_DISPATCHED_BYTES:
            done = nbytes - nbytes % element
            source, target = ends if self._outward else ends[::-1]
            plan.dispatches.add_bytes(self._programs[element], element, source, target, done)
        if done < nbytes:
            plan.transfers.append(partial(self._transfer, start + done, done, nbytes - done))

    def _transfer(self, start: int, offset: int, nbytes: int) -> None:
        self._before_transfer()
        self._own.copy_with(self._staging, start, offset, nbytes, outward=self._outward)


class _Place(NamedTuple):
    image: GLImage
    box: Box
    offset: int  # in the staging buffer
    access: Access | None  # to the image itself, or to the scratch texture that it passes through
    is_direct: bool


def _shared_dispatch(place: _Place) -> tuple[int, object] | None:
    """Equal for neighbours that can be moved together."""
    if place.access is None:
        return None
    return place.access.program, None if place.is_direct else place.access.storage


class _ImagesCopy(_Copy):
    def __init__(self, shaders: Shaders, spare: GLBuffer, resource: Resource, staging: GLBuffer, outward: bool) -> None:
        super().__init__(shaders, spare, resource, staging, outward)
        images = [each for each in objects_of(resource) if isinstance(each, GLImage)]
        self._texel = resource.description.pixels.texel_bytes
        self._ways: dict[Resource, tuple[GLImage, Access | None, bool]] = {}
        by_scratch: dict[GLImage, Access | None] = {}
        for image in images:
            access = None
            if image.texture:
                access = access_to(shaders, image.texture, outward=outward, listed=len(images) >= _FEWEST_LISTED)
            elif self._driver.features.compute_shaders:
                scratch = image.scratch(len(images))
                if scratch not in by_scratch and scratch.texture:
                    by_scratch[scratch] = access_to(shaders, scratch.texture, outward=outward)
                access = by_scratch[scratch]
            self._ways[image] = image, access, image.texture is not None

    def add_to(self, plan: _Plan, *, by_shader: bool) -> None:
        places, offset, boxes = [], 0, places_of(self._resource)
        if len(boxes) == 1 and by_shader:
            # A part of one texture may come here every frame.
            ((member, box),) = boxes
            _, access, is_direct = self._ways[member]
            if access and is_direct:
                corner, *others = plan.dispatches.add_box(access, box, self._staging.name, 0)
                if not (others or isinstance(whole_of(self._resource), Stack)):
                    plan.corners[self._resource] = corner
                plan.relies_on.append(access.relies_on)
                return
        for member, box in boxes:
            image, access, is_direct = self._ways[member]
            places.append(_Place(image, box, offset, access if by_shader else None, is_direct))
            offset += box.width * box.height * box.depth * self._texel
        for _, neighbours in itertools.groupby(places, _shared_dispatch):
            first, *_ = run = list(neighbours)
            if first.access is None:
                plan.transfers += (partial(self._transfer, place) for place in run)
            elif first.is_direct:
                ends = [(place.access, place.box) for place in run if place.access]
                plan.dispatches.add_boxes(ends, self._staging.name, first.offset)
                plan.relies_on += (access.relies_on for access, _ in ends)
            else:
                self._add_by_scratch(plan.dispatches, first.access, run)

    def _add_by_scratch(self, dispatches: Dispatches, scratch: Access, run: Sequence[_Place]) -> None:
        """Each image is copied to a layer of the scratch texture, and one dispatch moves all that fit."""
        barrier, offset = self._driver.barrier, run[0].offset
        sources = [(place.image.storage, place.box) for place in run]
        for area, pieces in transfers.scratch_loads(sources, scratch.storage):
            if self._outward:
                # llvmpipe starts a dispatch while a blit is still under way.
                dispatches.calls += (*(transfers.copying(*piece, scratch.storage) for piece in pieces), barrier)
                dispatches.add_box(scratch, area, self._staging.name, offset)
            else:
                # GL orders a shader's stores neither after the last copy out of the scratch nor before the next.
                dispatches.calls.append(barrier)
                dispatches.add_box(scratch, area, self._staging.name, offset)
                # If filling the scratch texture failed, it holds another image's rows.
                dispatches.calls += (barrier, self._driver.scope.raise_errors)
                dispatches.calls += (transfers.copying(*piece, scratch.storage, back=True) for piece in pieces)
            offset += area.width * area.height * area.depth * self._texel

    def _transfer(self, place: _Place) -> None:
        self._before_transfer()
        scope = self._driver.scope
        (scope.pack_into if self._outward else scope.unpack_from)(self._staging.name)
        place.image.transfer(place.offset, place.box, outward=self._outward)


class BufferCopies:
    """Make and run these inside a scope. `outward` is from the resources to the buffers.

    A region's box is packed tightly from the start of its buffer, wherever the region has moved to.
    """

    def __init__(
        self,
        driver: Driver,
        shaders: Shaders,
        spare: GLBuffer,
        pairs: Sequence[tuple[Resource, GLBuffer]],
        *,
        outward: bool,
    ):
        self._gl, self._shaders, self._spare, self._outward = driver.gl, shaders, spare, outward
        self._pairs = [(resource, buffer) for resource, buffer in pairs if resource is not buffer]
        self._buffer_bytes = max((buffer.description.nbytes for _, buffer in self._pairs), default=0)
        self._regions = [resource for resource, _ in self._pairs if isinstance(resource, Region)]
        self._inspect()

    def _inspect(self) -> None:
        self._copies: list[_Copy] = []
        for resource, buffer in self._pairs:
            kind = _BytesCopy if isinstance(objects_of(resource)[0], GLBuffer) else _ImagesCopy
            self._copies.append(kind(self._shaders, self._spare, resource, buffer, self._outward))
        self._replan()

    def _new_plan(self, *, by_shader: bool) -> _Plan:
        plan = _Plan(Dispatches(self._shaders, self._buffer_bytes))
        for copy in self._copies:
            copy.add_to(plan, by_shader=by_shader)
        return plan

    def _replan(self) -> None:
        plan = self._new_plan(by_shader=True)
        calls = plan.dispatches.calls
        is_simple = not (plan.transfers or plan.dispatches.borrows) and all(map(is_prepared, calls))
        self._plan, self._replay = plan, Replay(calls, plan.relies_on) if is_simple else None
        self._boxes = [region.box for region in self._regions]

    def replayable(self) -> Replay | None:
        """All that `run` does, if it is that simple. It is the same object until the plan changes. Needs no scope."""
        if self._regions and self._boxes != (boxes := [region.box for region in self._regions]):
            if all(map(self._plan.follow, self._regions, self._boxes)):
                self._boxes = boxes
            else:
                self._replan()
        return self._replay

    def run(self) -> None:
        self.replayable()
        if self._plan.is_outdated():
            self._inspect()
        plan = self._plan
        if plan.has_run and plan.joined is None:
            plan.joint_watch, plan.joined = joint_watch(self._gl, plan.relies_on), list(plan.dispatches.joined())
        plan.has_run = True
        if plan.dispatches.calls and not plan.dispatches.run(plan.joined):
            plan = self._new_plan(by_shader=False)
        for call in plan.transfers:
            call()
