"""Links for the parts of a resource. A few are kept and moved, so that a new part each frame allocates nothing."""

from collections.abc import Callable

from gfxbridge._core.records import Box
from gfxbridge._core.region import Region
from gfxbridge._routes.base import Link

_LEAST_CAPACITY = 64 << 10
# Up to this size, capacities double. Past it, headroom stays under an eighth.
_DOUBLING_BYTES = 8 << 20


def place(
    root: Link, boxes: list[Box], link: Callable[[Link, Region], Link], retire: Callable[[Link], None]
) -> list[Link]:
    """One of the root's part links on each box. One that is too small is replaced, and given to `retire`."""
    for number, box in enumerate(boxes):
        if number < len(root.parts) and _move(root.parts[number], box):
            continue
        if number < len(root.parts):
            retire(root.parts.pop(number))
        part = link(root, Region(root.resource, box, _capacity(root, box)))
        part.root = root
        root.parts.insert(number, part)
    return root.parts[: len(boxes)]


def _nbytes(root: Link, box: Box) -> int:
    whole = root.description
    return box.width * box.height * box.depth * whole.row_bytes // whole.width


def _capacity(root: Link, box: Box) -> int:
    nbytes = _nbytes(root, box)
    if root.request.image:
        return nbytes
    step = 1 << max(0, (nbytes - 1).bit_length() - (4 if nbytes > _DOUBLING_BYTES else 0))
    return min(max(_LEAST_CAPACITY, -(-nbytes // step) * step), root.description.nbytes)


def _move(link: Link, box: Box) -> bool:
    region = link.resource
    assert isinstance(region, Region)
    # An OpenCL image has one size for life.
    fits = box[3:] == region.box[3:] if link.request.image else _nbytes(link.root, box) <= region.capacity
    if fits:
        region.move(box)
    return fits
