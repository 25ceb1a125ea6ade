"""Handles for OpenGL objects, by their GL names, and a context of your own."""

from gfxbridge._api.gl_context import Context
from gfxbridge._graphics.gl.handles import Buffer, Framebuffer, Renderbuffer, Texture

__all__ = ["Buffer", "Context", "Framebuffer", "Renderbuffer", "Texture"]
