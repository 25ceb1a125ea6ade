"""Share a texture that PyOpenGL made, by its GL name."""

import glfw
import numpy as np
from OpenGL import GL

import gfxbridge as gb

glfw.init()
glfw.window_hint(glfw.VISIBLE, False)
glfw.make_context_current(glfw.create_window(64, 64, "PyOpenGL", None, None))

name = GL.glGenTextures(1)
GL.glBindTexture(GL.GL_TEXTURE_2D, name)
GL.glTexParameteri(GL.GL_TEXTURE_2D, GL.GL_TEXTURE_MIN_FILTER, GL.GL_LINEAR)
GL.glTexImage2D(GL.GL_TEXTURE_2D, 0, GL.GL_R32F, 4, 1, 0, GL.GL_RED, GL.GL_FLOAT, np.arange(1, 5, dtype="f4"))

with gb.connect(compute="opencl") as bridge, bridge.share(gb.gl.Texture(name)).acquire() as texels:
    texels *= 10  # a pyopencl.array.Array
print(GL.glGetTexImage(GL.GL_TEXTURE_2D, 0, GL.GL_RED, GL.GL_FLOAT).ravel())
glfw.terminate()
