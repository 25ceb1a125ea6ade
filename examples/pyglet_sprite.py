"""Paint a pyglet sprite's texture from an array."""

import numpy as np
import pyglet

import gfxbridge as gb

window = pyglet.window.Window(256, 256, "pyglet")
sprite = pyglet.sprite.Sprite(pyglet.image.Texture.create(256, 256))
picture = gb.connect().share(sprite.image, access="w")
down, across = np.indices((256, 256), np.uint8)

for frame in range(60):
    picture.write(np.dstack([across, down, (across ^ down) + frame]), flip=True)  # pyglet's row 0 is the bottom
    window.dispatch_events()
    window.flip()
    sprite.draw()

shown = pyglet.image.get_buffer_manager().get_color_buffer().get_image_data()
print("Bottom left:", list(shown.get_bytes("RGBA")[:3]))
