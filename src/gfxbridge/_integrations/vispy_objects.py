"""vispy's gloo objects. They only queue commands, so a GL object exists once a canvas has run their queue."""

import sys
from collections.abc import Callable
from typing import Any

from gfxbridge._core.errors import ArgumentError, ContextError
from gfxbridge._graphics.gl import handles
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._integrations.adopted import Adopted, already_deleted, whole_cube_map
from gfxbridge._integrations.deferred import in_this_context

_HANDLES: dict[str, Callable[[int], object]] = {
    "Buffer": handles.Buffer,
    "RenderBuffer": handles.Renderbuffer,
    "FrameBuffer": handles.Framebuffer,
    "Texture1D": lambda name: handles.Texture(name, GL.TEXTURE_1D),
    "Texture2D": handles.Texture,
    "Texture3D": lambda name: handles.Texture(name, GL.TEXTURE_3D),
}


def adopt(resource: Any, classes: set[str]) -> Adopted | None:
    if "DataBufferView" in classes:
        if resource.nbytes != resource.base.nbytes:
            raise ArgumentError(
                "This vispy object is a view of part of a buffer. Pass its .base, and index what acquire() yields."
            )
        resource = resource.base
    if "TextureEmulated3D" in classes:
        raise ArgumentError("vispy's TextureEmulated3D is a mosaic in a 2D texture. Use a Texture3D.")
    if "TextureCube" in classes:
        raise whole_cube_map(_realise(resource)[0])
    for kind in classes & _HANDLES.keys():
        name, is_alive = _realise(resource)
        return Adopted(_HANDLES[kind](name), is_alive)
    return None


def _realise(resource: Any) -> tuple[int, Callable[[], bool]]:
    """The object's GL name, and its `Adopted.is_alive`."""
    if not hasattr(resource, "glir"):
        raise already_deleted("vispy")
    context = _context_of(resource)
    context.glir.associate(resource.glir)
    flush = in_this_context(context.flush_commands)
    flush()

    def is_alive() -> bool:
        flush()
        return hasattr(resource, "glir")

    return context.shared.parser.get_object(resource.id).handle, is_alive


def _context_of(resource: Any) -> Any:
    contexts = sys.modules["vispy.gloo.context"]
    current = contexts.get_current_canvas()
    if current is None or current.context.shared.parser.is_remote():
        raise ContextError("vispy has no current canvas in this process. Create one, then share its objects.")
    for canvas in filter(None, (reference() for reference in contexts.canvasses)):
        owns = canvas.context.glir._shared is resource.glir._shared
        if owns and canvas.context.shared is not current.context.shared:
            raise ContextError(
                "This vispy object belongs to a canvas that is not current. "
                "Call that canvas's set_current(), then connect() and share()."
            )
        if owns:
            return canvas.context
    return current.context
