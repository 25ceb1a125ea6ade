"""moderngl's buffers, textures, renderbuffers and framebuffers."""

from collections.abc import Callable
from typing import Any

from gfxbridge._graphics.gl import handles
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._integrations.adopted import Adopted, already_deleted, of_another_context, whole_cube_map
from gfxbridge._integrations.moderngl_context import is_foreign


def adopt(resource: Any, classes: set[str]) -> Adopted | None:
    # A framebuffer is shared as its first colour attachment, whose name GL may reuse too.
    attachment = next(iter(resource.color_attachments or ()), resource) if "Framebuffer" in classes else resource
    own_type, attached_type = type(resource.mglo), type(attachment.mglo)

    def is_alive() -> bool:
        return type(resource.mglo) is own_type and type(attachment.mglo) is attached_type

    if "TextureCube" in classes:
        raise whole_cube_map("cube.glo")
    plain = GL.TEXTURE_2D_MULTISAMPLE if getattr(resource, "samples", 0) else GL.TEXTURE_2D
    makers: dict[str, Callable[[int], object]] = {
        "Buffer": handles.Buffer,
        "Renderbuffer": handles.Renderbuffer,
        "Framebuffer": handles.Framebuffer,
        "Texture": lambda name: handles.Texture(name, plain),
        "TextureArray": lambda name: handles.Texture(name, GL.TEXTURE_2D_ARRAY),
        "Texture3D": lambda name: handles.Texture(name, GL.TEXTURE_3D),
    }
    for kind in classes & makers.keys():
        if "InvalidObject" in (own_type.__name__, attached_type.__name__):
            raise already_deleted("moderngl")
        # GL shares no framebuffers between contexts.
        if is_foreign(resource.ctx, may_be_shared=kind != "Framebuffer"):
            raise of_another_context("moderngl")
        return Adopted(makers[kind](resource.glo), is_alive)
    return None
