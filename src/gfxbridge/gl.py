"""Handles for OpenGL objects, by their GL names."""

from gfxbridge._graphics.gl.handles import Buffer, Framebuffer, Renderbuffer, Texture

__all__ = ["Buffer", "Framebuffer", "Renderbuffer", "Texture"]
