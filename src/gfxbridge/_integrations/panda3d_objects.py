"""Panda3D's textures, and the buffers that render to them. It uploads a texture only while it renders a frame."""

import sys
from typing import Any

from gfxbridge._core.errors import ArgumentError, ContextError, ResourceError
from gfxbridge._core.records import Box
from gfxbridge._graphics.gl import handles
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._integrations.adopted import Adopted, whole_cube_map

_TARGETS = {
    "TT_1d_texture": GL.TEXTURE_1D,
    "TT_1d_texture_array": GL.TEXTURE_1D_ARRAY,
    "TT_2d_texture": GL.TEXTURE_2D,
    "TT_2d_texture_array": GL.TEXTURE_2D_ARRAY,
    "TT_3d_texture": GL.TEXTURE_3D,
    "TT_buffer_texture": GL.TEXTURE_BUFFER,
    "TT_cube_map": GL.TEXTURE_CUBE_MAP,
}


def adopt(resource: Any, classes: set[str]) -> Adopted | None:
    if "Texture" in classes:
        return _texture(resource, _only_guardian())
    if "GraphicsOutput" in classes:
        if not resource.count_textures():
            raise ArgumentError(
                "This Panda3D window or buffer renders to no texture. Pass what make_texture_buffer() returns, "
                "or give it one with add_render_texture()."
            )
        return _texture(resource.get_texture(), _only_guardian())
    if classes & {"GeomVertexData", "GeomVertexArrayData", "Geom", "GeomNode", "ShaderBuffer"}:
        raise ArgumentError(
            f"Panda3D does not tell the GL name of an object of type {type(resource).__name__}. "
            "Share a Texture made with setup_buffer_texture(), and fetch the data from it in a shader."
        )
    raise ArgumentError(
        f"Cannot share a Panda3D {type(resource).__name__}. Pass a Texture, such as a NodePath's get_texture(), "
        "or a buffer that renders to one."
    )


def _only_guardian() -> Any:
    """Panda3D's object for a GL context. It cannot say which is current, so all must have the same GL names."""
    every = sys.modules["panda3d.core"].GraphicsStateGuardianBase.get_gsgs()
    guardians = {each.prepared_objects.this: each for each in every if each.is_valid()}
    if not guardians:
        raise ContextError("Panda3D has no window or buffer. Open one, render a frame, then connect() and share().")
    if len(guardians) > 1:
        raise ContextError(
            "Panda3D has several GL contexts, and does not tell which is current. Open every window with the same gsg, "
            "or pass gb.gl.Texture(texture.prepare_now(0, gsg.prepared_objects, gsg).get_native_id())."
        )
    return guardians.popitem()[1]


def _texture(texture: Any, guardian: Any) -> Adopted:
    target = next((gl for kind, gl in _TARGETS.items() if texture.texture_type == getattr(texture, kind)), None)
    if target is None or texture.num_views != 1:
        raise ArgumentError("Cannot share a Panda3D cube map array or multiview texture. Use a 2D texture array.")
    prepared = guardian.prepared_objects

    def uploaded_name() -> int:
        context = texture.prepare_now(0, prepared, guardian) if texture.is_prepared(prepared) else None
        # A change of filter counts too: for mipmaps, Panda3D uploads the image again.
        if context is None or context.was_modified():
            texture.prepare(prepared)  # The next frame then uploads it, even if nothing shows it.
            raise ResourceError(
                f"Panda3D has yet to upload the texture {texture.name!r}, and would do that over what is written now. "
                "Render a frame first, with base.graphics_engine.render_frame()."
            )
        name: int = context.get_native_id()
        return name

    name = uploaded_name()
    if not name:
        raise ContextError("Panda3D is not rendering with OpenGL. Configure it with load-display pandagl.")
    if target == GL.TEXTURE_CUBE_MAP:
        raise whole_cube_map(name)
    area = _unpadded(texture) if target == GL.TEXTURE_2D else None

    def is_alive() -> bool:
        if not (texture.is_prepared(prepared) and uploaded_name() == name):
            return False
        if target == GL.TEXTURE_2D and _unpadded(texture) != area:
            raise ResourceError(f"The Panda3D texture {texture.name!r} has been resized. Share it again.")
        return True

    return Adopted(handles.Texture(name, target), is_alive, area)


def _unpadded(texture: Any) -> Box | None:
    """Panda3D may round a render target's size up to powers of two."""
    right, top = texture.get_pad_x_size(), texture.get_pad_y_size()
    return Box(0, 0, 0, texture.x_size - right, texture.y_size - top) if right or top else None
