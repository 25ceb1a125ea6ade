"""What OpenGL ES lacks, or has only as an extension."""

import numpy as np
import pytest
from support import enums as GL
from support.formats import assert_same_bits, random_array
from support.imitations import imitation, on_another_driver
from support.standins import ImportsMemory
from support.trips import round_trip

import gfxbridge as gb


@on_another_driver(imitation("es", MESA_GLES_VERSION_OVERRIDE="3.1"))
def test_a_buffer_texture_of_part_of_a_buffer(side, objects):
    gl, data, name = objects.gl, random_array(1024), objects.new("Textures")
    gl.BindTexture(GL.TEXTURE_BUFFER, name)
    gl.TexBufferRangeEXT(GL.TEXTURE_BUFFER, GL.RGBA8, objects.buffer(data).name, 256, 512)
    assert_same_bits(side.share(gb.gl.Texture(name, GL.TEXTURE_BUFFER)).read().ravel(), data[256:768])


@on_another_driver(imitation("es", MESA_GLES_VERSION_OVERRIDE="3.1"))
def test_a_layered_attachment(side, objects):
    gl, image = objects.gl, objects.image(target="2d-array")
    framebuffer = objects.framebuffer(image, layer=0)
    gl.FramebufferTextureEXT(GL.FRAMEBUFFER, GL.COLOR_ATTACHMENT0, image.name, 0)
    assert_same_bits(side.share(gb.gl.Framebuffer(framebuffer)).read(), image.data)


@on_another_driver(imitation("es", MESA_GLES_VERSION_OVERRIDE="3.0"))
def test_es_3_0_shares_only_renderbuffers(side, objects):
    image = objects.image(target="renderbuffer")
    round_trip(side, image, side.share(image))
    image = objects.image(target="renderbuffer", samples=4)
    objects.framebuffer(image)
    objects.gl.ClearBufferfv(GL.COLOR, 0, np.full(4, 0.2, "f4"))
    assert (side.share(image).read() == 51).all()
    with pytest.raises(gb.ResourceError, match=r"ES 3\.0"):
        side.share(objects.image())


@on_another_driver(imitation("es"))
def test_a_lone_cube_face_is_refused(side, objects):
    image = objects.image("RGB32F", "cube-face", (8, 8))
    objects.gl.TexImage2D(image.target, 1, image.format.internal, 4, 4, 0, GL.RGB, GL.FLOAT, np.ones((4, 4, 3), "f4"))
    with pytest.raises(gb.FormatError, match="no exact way"):
        side.share(gb.gl.Texture(image.name, image.target, 1)).read()


@on_another_driver(imitation("es"))
def test_another_cube_face_changes(side, objects):
    with ImportsMemory(objects.gl).connect() as bridge:
        images = [objects.image(format, "cube-face", (8, 8)) for format in ("RGBA8", "RGB32F")]
        attachable, fetched = bridge.share(images[0].handle, route="external"), side.share(images[1])
        for image, shared in zip(images, (attachable, fetched), strict=True):
            shared.read()
            objects.gl.BindTexture(GL.TEXTURE_CUBE_MAP, image.name)
            pixels, other = image.format, GL.TEXTURE_CUBE_MAP_POSITIVE_X
            objects.gl.TexImage2D(other, 0, pixels.internal, 4, 4, 0, pixels.layout, pixels.type, None)
        assert_same_bits(attachable.read().get(), images[0].data)
        with pytest.raises(gb.FormatError, match="faces differ"):
            fetched.read()


@on_another_driver(imitation("es"))
def test_a_lost_mapping_is_an_error(side, objects):
    shared, gl = side.share(objects.buffer(random_array(64))), side.bridge._engine.graphics.gl
    unmap = gl.glUnmapBuffer
    gl.glUnmapBuffer = lambda target: not unmap(target)
    with pytest.raises(gb.DriverError, match="lost the contents"):
        shared.read()
