"""Blocks whose views the program still has a way to write through afterwards, as when a loop leaves a slice behind.

On a GPU, graphics copies the staging buffer back some time after the block, and such a write could overtake that copy.
The first time, the host waits for graphics. From then on the view gets memory of its own, which costs a copy each way
on the device but no wait.
"""

from typing import Any

import numpy as np

from gfxbridge._api.indexing import Elements
from gfxbridge._api.linked_array import LinkedArray
from gfxbridge._api.packed_copy import PackedCopy, Scratch
from gfxbridge._compute.arrays import Arrays
from gfxbridge._routes.base import Link


class Detaching:
    def __init__(self, arrays: Arrays[Any]) -> None:
        self._arrays = arrays
        self.links: set[Link] = set()  # whose last block left something behind
        self._scratches: dict[Link, Scratch] = {}

    def start(self, link: Link) -> None:
        self._scratch(link)
        self.links.add(link)

    def _scratch(self, link: Link) -> Scratch:
        if link not in self._scratches:
            link.on_close.append(lambda: self._forget(link))
            self._scratches[link] = Scratch(self._arrays)
        return self._scratches[link]

    def copy_for(self, member: LinkedArray) -> PackedCopy:
        scratch = self._scratch(member.link)
        scratch.leave_if_kept()
        if not member.detached:
            nbytes = int(np.prod(member.shape)) * member.dtype.itemsize
            member.detached = PackedCopy(self._arrays, Elements.whole((nbytes,), np.dtype(np.uint8)), scratch)
        return member.detached

    def _forget(self, link: Link) -> None:
        self.links.discard(link)
        if scratch := self._scratches.pop(link, None):
            scratch.close()
