"""The public names of GL objects."""

import operator
import re
from dataclasses import dataclass
from typing import SupportsIndex

from gfxbridge._core.errors import ArgumentError
from gfxbridge._graphics.gl.calls import enums as GL


def _integer(field: str, given: SupportsIndex, allowed: range = range(1 << 32)) -> int:
    """ctypes, NumPy and PyOpenGL each have their own integers."""
    value = getattr(given, "value", given)
    # A wider value would be cut down to some other object's name.
    if not hasattr(value, "__index__") or operator.index(value) not in allowed:
        hint = ", such as a moderngl object's .glo or a pyglet object's .id" if field == "name" else ""
        raise ArgumentError(f"{field} is {given!r}. Pass the 32-bit integer that GL uses{hint}.")
    return operator.index(value)


@dataclass(frozen=True)
class Buffer:
    """A buffer object, by its GL name."""

    name: int

    def __init__(self, name: SupportsIndex) -> None:
        vars(self).update(name=_integer("name", name))


@dataclass(frozen=True)
class Texture:
    """One mip level of a texture. For a cube map, `target` names one face."""

    name: int
    target: int
    level: int

    def __init__(self, name: SupportsIndex, target: SupportsIndex = GL.TEXTURE_2D, level: SupportsIndex = 0):
        level = _integer("level", level, range(-1 << 31, 1 << 31))
        vars(self).update(name=_integer("name", name), target=_integer("target", target), level=level)


@dataclass(frozen=True)
class Renderbuffer:
    """A renderbuffer, by its GL name. A multisampled one is resolved, and can only be read."""

    name: int

    def __init__(self, name: SupportsIndex) -> None:
        vars(self).update(name=_integer("name", name))


@dataclass(frozen=True)
class Framebuffer:
    """The image attached to a framebuffer object at "color", "color1", "color2", …, "depth" or "stencil".

    Framebuffer 0 is the window, whose "color" is its back buffer. It and stencil can only be read.
    """

    name: int
    attachment: str

    def __init__(self, name: SupportsIndex, attachment: str = "color") -> None:
        vars(self).update(name=_integer("name", name), attachment=attachment)
        if not (isinstance(attachment, str) and re.fullmatch(r"depth|stencil|color([12]?[0-9]|3[01])?", attachment)):
            raise ArgumentError(f'attachment is {attachment!r}. Pass "color", "color1", …, "depth" or "stencil".')
