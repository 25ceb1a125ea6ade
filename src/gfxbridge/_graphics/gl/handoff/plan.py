"""The GL calls that copy a batch of resources to or from their staging buffers, on the device."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gfxbridge._core.errors import RouteError
from gfxbridge._core.records import Box
from gfxbridge._core.region import Region, whole_of
from gfxbridge._core.resource import Resource
from gfxbridge._core.stack import Stack, layers_of
from gfxbridge._ffi.call_list import Expect, Step
from gfxbridge._graphics.gl.copy import glsl, pixel_transfers
from gfxbridge._graphics.gl.copy.dispatches import Dispatches
from gfxbridge._graphics.gl.copy.shaders import Shaders
from gfxbridge._graphics.gl.copy.texture_access import TextureAccess
from gfxbridge._graphics.gl.objects.storage import Watched, guard_of
from gfxbridge._graphics.gl.resources.buffers import GLBuffer
from gfxbridge._graphics.gl.resources.images import GLImage
from gfxbridge._graphics.gl.state.settings import giving_back

# Below this, borrowing a program takes longer than GL's own copy.
_LEAST_DISPATCHED_BYTES = 512 << 10
# Below this, borrowing many units takes longer than a dispatch for each image.
_FEWEST_LISTED = 4


def _box_in_whole(resource: Resource) -> tuple[Resource, Box]:
    if isinstance(resource, Region):
        return resource.whole, resource.box
    own = resource.description
    return resource, Box(0, 0, 0, own.width, own.height, own.depth)


def _boxes_of(resource: Resource) -> list[tuple[Resource, Box]]:
    """The GL objects that hold `resource`, in the order of its bytes, with its box in each."""
    whole, box = _box_in_whole(resource)
    if not isinstance(whole, Stack):
        return [(whole, box)]
    layers = map(_box_in_whole, whole.members[box.z : box.z + box.depth])
    return [(member, Box(at.x + box.x, at.y + box.y, at.z, box.width, box.height)) for member, at in layers]


def staging_bytes(resource: Resource) -> int:
    for member, _ in _boxes_of(resource):
        if isinstance(member, GLImage) and not member.stays_on_device:
            raise RouteError(f"this GL driver cannot move {member.description.pixels.name} exactly on the device")
    # Shaders move whole 32-bit words.
    return -(-resource.capacity // 4) * 4


class _Place(NamedTuple):
    image: GLImage
    box: Box
    offset: int  # in the staging buffer
    access: TextureAccess | None  # to the image itself, or to the scratch texture that it passes through


def _shared_dispatch(place: _Place) -> tuple[int, object] | None:
    """Equal for neighbours that can be moved together."""
    if place.access is None:
        return None
    return place.access.program, None if place.image.texture else place.access.storage


class CopyPlan:
    """`steps` copy each resource to its buffer if `outward`, or else back. Make one, and run them, inside a scope.

    Shaders copy what they can, and pixel transfers the rest. A region's box is packed tightly from the start of its
    buffer.
    """

    def __init__(self, shaders: Shaders, spare: GLBuffer, pairs: Sequence[tuple[Resource, GLBuffer]], *, outward: bool):
        self._shaders, self._spare, self._outward = shaders, spare, outward
        self._driver = driver = shaders.driver
        self._dispatches = Dispatches(shaders, max(buffer.description.nbytes for _, buffer in pairs))
        self._transfers: list[Step] = []
        self._relies_on: list[Watched] = []
        self._is_obstructed: bool | None = None  # None until a shader is wanted
        self._regions = [resource for resource, _ in pairs if isinstance(resource, Region)]
        self._boxes: list[Box] | None = [region.box for region in self._regions]
        self._aims: dict[Resource, Callable[[Box, bool], None]] = {}  # of each region that is one dispatch
        for resource, buffer in pairs:
            (self._add_bytes if whole_of(resource).is_linear else self._add_images)(resource, buffer)
        self.steps = self._dispatches.steps
        if self.steps:
            self.steps += driver.barrier, *giving_back(self._dispatches.borrowed)
        self.steps += self._transfers

    def guard(self) -> list[Step]:
        """Steps that stop a list if the host has changed something that the plan relies on."""
        steps = guard_of(self._relies_on)
        if self._is_obstructed or self._dispatches.borrowed:
            steps.append(Expect(self._driver.scope.obstacles.to_dispatch, 1 if self._is_obstructed else 0))
        return steps

    def follow(self) -> bool:
        """Aim the steps at the boxes that the regions have now. False if that takes another plan."""
        if not self._regions or self._boxes == (boxes := [region.box for region in self._regions]):
            return True
        # A plan that is left half aimed must not run.
        old, self._boxes = self._boxes, None
        if old is None:
            return False
        for region, was in zip(self._regions, old, strict=True):
            if aim := self._aims.get(region):
                aim(region.box, region.box[3:] != was[3:])
            elif region.box != was:
                return False
        self._boxes = boxes
        return True

    def _may_dispatch(self) -> bool:
        driver = self._driver
        if self._is_obstructed is None and driver.features.compute_shaders:
            self._is_obstructed = not driver.scope.play(driver.scope.obstacles.to_dispatch)
        return self._is_obstructed is False

    def _add_transfer(self, staging: GLBuffer, steps: Sequence[Step]) -> None:
        if staging.is_imported and not self._outward:
            self._transfers += staging.steps_after_foreign_use(self._spare, written=True)
        self._transfers += steps

    def _add_bytes(self, resource: Resource, staging: GLBuffer) -> None:
        ((own, box),) = _boxes_of(resource)
        assert isinstance(own, GLBuffer)
        unit = own.description.row_bytes // own.description.width
        start, nbytes, done = box.x * unit, box.width * unit, 0
        element = next((size for size in (16, 4) if (own.offset + start) % size == 0), 0)
        if element and nbytes >= _LEAST_DISPATCHED_BYTES and self._may_dispatch():
            done, ends = nbytes - nbytes % element, ((own.name, own.offset + start), (staging.name, 0))
            source, target = ends if self._outward else ends[::-1]
            program = self._shaders.program(glsl.between_buffers(element))
            self._dispatches.add_bytes(program, element, source, target, done)
        if done < nbytes and self._outward:
            self._add_transfer(staging, [own.copying_to(staging, start + done, done, nbytes - done)])
        elif done < nbytes:
            self._add_transfer(staging, [staging.copying_to(own, done, start + done, nbytes - done)])

    def _add_images(self, resource: Resource, staging: GLBuffer) -> None:
        boxes, members, outward = _boxes_of(resource), layers_of(whole_of(resource)), self._outward
        places, texel, listed = [], resource.description.pixels.texel_bytes, len(boxes) >= _FEWEST_LISTED
        for number, (image, box) in enumerate(boxes):
            assert isinstance(image, GLImage)
            access = None
            if self._driver.features.compute_shaders and image.texture:
                access = image.access(outward=outward, listed=listed)
            elif self._driver.features.compute_shaders:
                access = image.scratch(len(members)).access(outward=outward)
            access = access if access and self._may_dispatch() else None
            places.append(_Place(image, box, number * box.width * box.height * texel, access))
        for _, neighbours in itertools.groupby(places, _shared_dispatch):
            first, *_ = run = list(neighbours)
            if first.access is None:
                for image, box, offset, _ in run:
                    self._add_transfer(staging, image.transfer_steps(staging.name, offset, box, outward=outward))
            elif not first.image.texture:
                self._add_by_scratch(first.access, run, staging)
            elif isinstance(resource, Region) and first.image is resource.whole and self._dispatches.binds_whole:
                self._aims[resource] = self._dispatches.add_movable_box(first.access, first.box, staging.name)
                self._relies_on.append(first.access.relies_on)
            else:
                ends = [(place.access, place.box) for place in run if place.access]
                self._dispatches.add_boxes(ends, staging.name, first.offset)
                self._relies_on += (access.relies_on for access, _ in ends)

    def _add_by_scratch(self, scratch: TextureAccess, run: Sequence[_Place], staging: GLBuffer) -> None:
        """Each image is copied to a layer of the scratch texture, and one dispatch moves all that fit."""
        dispatches, barrier, offset = self._dispatches, self._driver.barrier, run[0].offset
        sources = [(place.image.storage, place.box) for place in run]
        for area, pieces in pixel_transfers.scratch_loads(sources, scratch.storage):
            if self._outward:
                # llvmpipe starts a dispatch while a blit is still under way.
                dispatches.steps += (*(pixel_transfers.copying(*piece, scratch.storage) for piece in pieces), barrier)
                dispatches.add_box(scratch, area, staging.name, offset)
            else:
                # GL orders a shader's stores neither after the last copy out of the scratch nor before the next.
                dispatches.steps.append(barrier)
                dispatches.add_box(scratch, area, staging.name, offset)
                # If filling the scratch texture failed, it holds another image's rows.
                dispatches.steps += (barrier, self._driver.scope.no_error)
                dispatches.steps += (pixel_transfers.copying(*piece, scratch.storage, back=True) for piece in pieces)
            offset += area.width * area.height * area.depth * scratch.texel_bytes
