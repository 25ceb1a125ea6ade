"""The public name of one mip level."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, SupportsIndex

from gfxbridge._core.errors import ArgumentError


@dataclass(frozen=True)
class Texture:
    """One mip level of a `wgpu.GPUTexture`, with all its layers. The texture itself stands for level 0."""

    texture: Any
    level: int

    def __init__(self, texture: Any, level: SupportsIndex = 0) -> None:
        if not is_wgpu(texture, "GPUTexture"):
            raise ArgumentError(f"texture is of type {type(texture).__name__}. Pass a wgpu.GPUTexture.")
        if not isinstance(level, SupportsIndex):
            raise ArgumentError(f"level is {level!r}. Pass an integer.")
        vars(self).update(texture=texture, level=operator.index(level))


class Managed(NamedTuple):
    """A buffer, or level 0 of a texture, that a library uploads to when it sees fit."""

    object: Any
    before_store: Callable[[], None]
    after_store: Callable[[], None]
    has_own_mipmaps: bool  # `after_store` rebuilds them
    yuv_range: str | None = None  # "limited" or "full", if its layers are a `YuvTexture`


def is_wgpu(given: object, name: str) -> bool:
    """Whether it is of this class of wgpu's. Nothing is imported."""
    return any(base.__name__ == name and base.__module__.startswith("wgpu.") for base in type(given).__mro__)
