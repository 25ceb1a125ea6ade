"""Draw an array through a texture with mipmaps, and read the window back as an array."""

import numpy as np
import pyglet

import gfxbridge as gb

window = pyglet.window.Window(200, 200, "Mipmaps")
bridge = gb.connect()
texture, back_buffer = bridge.texture((1024, 1024, 4), "u1"), bridge.share(gb.gl.Framebuffer(0))
image = pyglet.image.Texture(1024, 1024, pyglet.gl.GL_TEXTURE_2D, texture.name)
down, across = np.indices((1024, 1024)) - 512
shown = np.empty((*back_buffer.shape[:2], 3), np.uint8)

for frame in range(10):
    rings = 0.5 + 0.5 * np.cos((across**2 + down**2) / 400 - frame)  # ever finer, away from the middle
    texture.write(rings, mipmaps=True)  # without them, the fine rings would show as false patterns
    window.dispatch_events()
    window.flip()
    image.blit(0, 0, width=window.width, height=window.height)
    back_buffer.read(shown, flip=True, channels="RGB")  # before the next flip, which leaves it undefined

print(f"The window is {shown.shape}. Its corner is an even grey: {np.ptp(shown[:20, :20]) < 40}")
