"""Finding a link and an array for each part of a hand-off."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any, Protocol

from gfxbridge._api.indexing import Elements, Selection, Texels
from gfxbridge._api.linked_array import LinkedArray
from gfxbridge._api.packed_copy import PackedCopy, Scratch
from gfxbridge._compute.arrays import Arrays
from gfxbridge._core.errors import OwnershipError
from gfxbridge._core.records import Box
from gfxbridge._core.stack import Stack
from gfxbridge._engine.engine import Engine
from gfxbridge._routes.base import Link

_SPARE_ARRAYS = 64


class Parts:
    """The parts of one shared resource. Their arrays are kept, with their conversions, for parts of the same shape."""

    def __init__(self, engine: Engine, arrays: Arrays[Any], whole: LinkedArray) -> None:
        self._engine, self._arrays = engine, arrays
        self.whole = whole
        self.everything: Selection = (Texels if whole.stored.format else Elements).whole(whole.shape, whole.dtype)
        self._kept: OrderedDict[Hashable, LinkedArray] = OrderedDict()  # oldest first
        self._room = _SPARE_ARRAYS
        self._scratches: list[Scratch] = []
        whole.link.on_close.append(self._close)

    def place(self, selections: Sequence[Any]) -> list[LinkedArray]:
        """An array for each selection of one hand-off, where None is the whole."""
        root = self.whole.link
        moved = {n: each for n, each in enumerate(selections) if each is not None and 0 not in each.shape}
        if isinstance(self.everything, Texels):
            if root.is_alias and moved:
                # Graphics cannot copy a part out of memory that compute has, so the whole goes as a part too.
                moved |= {n: self.everything for n, each in enumerate(selections) if each is None}
            links = self._engine.parts(root, [each.box for each in moved.values()])
            arrays = {n: self._array(n, link, each) for (n, each), link in zip(moved.items(), links, strict=True)}
        else:
            arrays = self._in_a_buffer(moved)
        return [
            arrays.get(n) or (self.whole if each is None else self._array(n, root, each))
            for n, each in enumerate(selections)
        ]

    def place_alone(self, selection: Selection) -> LinkedArray:
        """`place` for a hand-off of one part, as a frame loop makes."""
        if not isinstance(selection, Texels) or 0 in selection.shape:
            return self.place([selection])[0]
        (link,) = self._engine.parts(self.whole.link, [selection.box])
        return self._array(0, link, selection)

    def _in_a_buffer(self, parts: dict[int, Elements]) -> dict[int, LinkedArray]:
        root = self.whole.link
        if root.is_alias:
            self._engine.parts(root, [])
            return {n: self._array(n, root, each, each.offset) for n, each in parts.items()}
        # Fields of the same rows travel together, or one's copy of the rows would be stored over another's.
        spans: list[list[int]] = []
        span_of = {}
        for n, each in sorted(parts.items(), key=lambda item: item[1].offset):
            if not spans or each.offset >= spans[-1][1]:
                spans.append([each.offset, each.end])
            spans[-1][1], span_of[n] = max(spans[-1][1], each.end), len(spans) - 1
        links = self._engine.parts(root, [Box(start, 0, 0, end - start) for start, end in spans])
        return {n: self._array(n, links[k], parts[n], parts[n].offset - spans[k][0]) for n, k in span_of.items()}

    def _array(self, number: int, link: Link, part: Selection, offset: int = 0) -> LinkedArray:
        layout = part.axes if isinstance(part, Texels) else part.strides
        key = number, link, part.shape, part.dtype, layout, offset
        array = self._kept.get(key)
        if array is None:
            is_column = isinstance(part, Texels) and part.is_column
            array = LinkedArray(link, self._arrays, part.shape, part.dtype, is_column)
            if isinstance(part, Elements) and not array.is_empty and (offset or part.has_gaps):
                self._scratches += [Scratch(self._arrays) for _ in range(number + 1 - len(self._scratches))]
                array.packed_copy = PackedCopy(self._arrays, part._replace(offset=offset), self._scratches[number])
                array.shares_memory = part.has_gaps
            self._room = max(self._room, _SPARE_ARRAYS + 2 * number)
            if len(self._kept) >= self._room:
                self._kept.popitem(last=False)
            self._kept[key] = array
        if array.packed_copy:
            self._scratches[number].leave_if_kept()
        array.is_alive, array.after_write = self.whole.is_alive, self.whole.after_write
        if isinstance(part, Texels) and isinstance(self.whole.link.resource, Stack):
            layers = slice(*part.spans[0])
            array.is_alive, array.after_write = array.is_alive[layers], array.after_write[layers]
        return array

    def _close(self) -> None:
        for scratch in self._scratches:
            scratch.close()


class Target(Protocol):
    """What a hand-off takes. Collecting it may close the resource."""

    _parts: Parts
    _selection: Selection | None


def array_of(target: Target) -> LinkedArray:
    return target._parts.place_alone(target._selection) if target._selection else target._parts.whole


def arrays_of(targets: Sequence[Target], *, exclusive: bool) -> list[LinkedArray]:
    """The arrays of one hand-off. If it is `exclusive`, parts that compute may write must not overlap.

    Parts take turns with their links, so these arrays are good only until the end of the engine's call, or of a block.
    """
    if len(targets) == 1:
        return [array_of(targets[0])]
    positions: dict[Parts, list[int]] = {}
    for position, target in enumerate(targets):
        positions.setdefault(target._parts, []).append(position)
    arrays = [target._parts.whole for target in targets]
    for parts, members in positions.items():
        selections = [targets[position]._selection for position in members]
        if selections.count(None) > 1:
            raise OwnershipError(f"{parts.whole.label} is in the batch twice. List it once.")
        if exclusive and parts.whole.writable and len(selections) > 1:
            _require_apart(parts, selections)
        for position, array in zip(
            members, [parts.whole] if selections == [None] else parts.place(selections), strict=True
        ):
            arrays[position] = array
    return arrays


def _require_apart(parts: Parts, selections: Sequence[Selection | None]) -> None:
    filled: list[Any] = [each or parts.everything for each in selections if not (each and 0 in each.shape)]
    if _any_overlap(filled):
        raise OwnershipError(
            f"Two parts of {parts.whole.label} in the batch overlap, so one's writes would undo the other's. "
            "Acquire one part that covers both."
        )


def _any_overlap(selections: list[Any]) -> bool:
    """A sweep along the axis on which they start most variously, so that only neighbours are compared."""
    axes = zip(*(each.spans for each in selections), strict=True)
    spans = max(axes, key=lambda axis: len({start for start, _ in axis}), default=())
    reached: list[tuple[int, Any]] = []
    for (start, end), each in sorted(zip(spans, selections, strict=True), key=lambda item: item[0]):
        reached = [(stop, other) for stop, other in reached if stop > start]
        if any(each.overlaps(other) for _, other in reached):
            return True
        reached.append((end, each))
    return False
