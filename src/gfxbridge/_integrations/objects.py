"""From a graphics library's object to a handle."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gfxbridge._core.errors import ArgumentError, ResourceError
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl import handles


class Adopted(NamedTuple):
    handle: object
    # GL reuses names, so only the library knows whether this one is still the same object.
    is_alive: Callable[[], bool] | None = None


def _from_moderngl(resource: Any, classes: set[str]) -> Adopted | None:
    def is_alive() -> bool:
        return type(resource.mglo).__name__ != "InvalidObject"

    if "TextureCube" in classes:
        raise ArgumentError(
            "A cube map is shared one face at a time. "
            "Pass gb.gl.Texture(cube.glo, GL_TEXTURE_CUBE_MAP_POSITIVE_X + face)."
        )
    plain = GL.TEXTURE_2D_MULTISAMPLE if getattr(resource, "samples", 0) else GL.TEXTURE_2D
    makers: dict[str, Callable[[int], object]] = {
        "Buffer": handles.Buffer,
        "Renderbuffer": handles.Renderbuffer,
        "Framebuffer": handles.Framebuffer,
        "Texture": lambda name: handles.Texture(name, plain),
        "TextureArray": lambda name: handles.Texture(name, GL.TEXTURE_2D_ARRAY),
        "Texture3D": lambda name: handles.Texture(name, GL.TEXTURE_3D),
    }
    return next((Adopted(makers[name](resource.glo), is_alive) for name in classes & set(makers)), None)


_LIBRARIES: dict[str, Callable[[Any, set[str]], Adopted | None]] = {"moderngl": _from_moderngl}


def adopt(resource: object) -> Adopted:
    """Handles pass through. Subclasses of a library's classes count as those classes."""
    classes: dict[str, set[str]] = {}
    for base in type(resource).__mro__:
        classes.setdefault(base.__module__.partition(".")[0], set()).add(base.__name__)
    if "gfxbridge" in classes:
        return Adopted(resource)
    for library in classes.keys() & _LIBRARIES.keys():
        if adopted := _LIBRARIES[library](resource, classes[library]):
            if adopted.is_alive and not adopted.is_alive():
                raise ResourceError(f"This {library} object was already deleted. Share a live one.")
            return adopted
    kind = f"{type(resource).__module__}.{type(resource).__name__}".removeprefix("builtins.")
    raise ArgumentError(
        f"Cannot share an object of type {kind}. Pass a buffer or texture of {', '.join(_LIBRARIES)}, "
        "or wrap a GL name, as in gb.gl.Texture(name) or gb.gl.Buffer(name)."
    )
