"""pyglet's textures, texture regions, buffers, renderbuffers and framebuffers."""

import sys
from typing import Any

from gfxbridge._core.errors import ArgumentError
from gfxbridge._core.records import Box
from gfxbridge._graphics.gl import handles
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._integrations.adopted import Adopted, already_deleted, of_another_context, whole_cube_map
from gfxbridge._integrations.deferred import in_this_context

_HANDLES = {"AbstractBuffer": handles.Buffer, "Renderbuffer": handles.Renderbuffer, "Framebuffer": handles.Framebuffer}


def adopt(resource: Any, classes: set[str]) -> Adopted | None:
    if "Texture" in classes:
        return _texture(resource)
    for kind in classes & _HANDLES.keys():
        return _plain(resource, kind, backed="BackedBufferObject" in classes)
    if "AbstractImage" in classes:
        raise ArgumentError(f"A pyglet {type(resource).__name__} is not a texture. Pass its get_texture().")
    if "Sprite" in classes:
        raise ArgumentError("A pyglet Sprite only draws a texture. Pass its .image.")
    return None


def _name(resource: Any) -> int | None:
    # Once it is deleted, a renderbuffer's or framebuffer's `id` raises AttributeError.
    return getattr(resource, "id", None)


def _live_name(resource: Any) -> int:
    if (name := _name(resource)) is None:
        raise already_deleted("pyglet")
    own, current = getattr(resource, "_context", None), sys.modules["pyglet.gl"].current_context
    if own and current and own.object_space is not current.object_space:
        raise of_another_context("pyglet")
    return name


def _plain(resource: Any, kind: str, backed: bool) -> Adopted:
    name = _live_name(resource)
    # A vertex list's changes wait in host memory until the next draw.
    commit = in_this_context(resource.commit) if backed else None

    def is_alive() -> bool:
        alive = _name(resource) == name
        if alive and commit:
            commit()
        return alive

    is_alive()
    return Adopted(_HANDLES[kind](name), is_alive)


def _texture(texture: Any) -> Adopted:
    owner, x, y, z = texture, 0, 0, 0
    while hasattr(owner, "owner"):
        owner, x, y, z = owner.owner, x + owner.x, y + owner.y, z + owner.z
    name = _live_name(owner)
    if owner.target == GL.TEXTURE_CUBE_MAP:
        raise whole_cube_map(name)
    area = Box(x, y, z, texture.width, texture.height)
    layered = owner.target in (GL.TEXTURE_3D, GL.TEXTURE_2D_ARRAY)
    whole = texture is owner or (not layered and area == Box(0, 0, 0, owner.width, owner.height))
    return Adopted(handles.Texture(name, owner.target), lambda: _name(owner) == name, None if whole else area)
