"""From arrays to a texture, on the compute side where they lie."""

import re
from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

from gfxbridge._api.bridge import Bridge
from gfxbridge._api.shared import Shared
from gfxbridge._core.errors import ArgumentError
from gfxbridge._viewer.extremes import Extremes
from gfxbridge._viewer.gpu import GPU, RGBA8, Format
from gfxbridge._viewer.grid import Size
from gfxbridge._viewer.panels import Subject

_UNSCALED = {"float": "f4", "int": "i4", "uint": "u4"}


class Needs(NamedTuple):
    """Subjects with equal needs can use one texture in turn."""

    size: Size
    format: Format
    images: int
    compute: Hashable


def needs_of(subject: Subject) -> Needs:
    parts, grid = subject.parts, subject.grid
    # Where `write` can scale the values itself, a quarter of the bytes move.
    pixels = RGBA8
    if subject.limits or subject.palette or any(part.is_wide_integer for part in parts):
        if len({(part.numbers, part.white) for part in parts}) > 1:
            raise ArgumentError("The list's arrays have types whose values mean different things. Give them one dtype.")
        pixels = Format(4 if any(part.channels > 1 for part in parts) else 1, _UNSCALED[parts[0].numbers])
    return Needs(grid.image_size, pixels, grid.images, parts[0].compute)


class Upload:
    def __init__(self, gpu: GPU, bridge: Bridge, needs: Needs) -> None:
        self._gpu, self.bridge, self.needs = gpu, bridge, needs
        self.texture = gpu.texture(needs.size, needs.format, needs.images)
        self.shared = bridge.share(self.texture, access="w")

    def write(self, subject: Subject) -> None:
        try:
            for number, part in enumerate(subject.parts):
                target = self.shared[number] if len(subject.parts) > 1 else self.shared
                target.write(part.array, layout=part.layout, channels=part.order, **subject.write_options)
        except ArgumentError as error:
            # The user never made that texture.
            message = re.sub(r"(?i)(a part of )?GL texture \d+", "The viewer's image", str(error))
            raise type(error)(message) from error.__cause__

    @cached_property
    def extremes(self) -> Extremes:
        return Extremes(self._gpu, self.texture)

    @cached_property
    def readable(self) -> Shared:
        """Shared again, so that each hand-off goes one way only."""
        return self.bridge.share(self.texture, access="r")
