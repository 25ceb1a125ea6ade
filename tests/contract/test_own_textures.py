"""`bridge.texture`, and `write(mipmaps=True)`."""

import numpy as np
import pytest
from support import enums as GL
from support import state
from support.formats import FORMATS, assert_same_bits

import gfxbridge as gb

MADE_AS = {"u1": "8", "u2": "16", "u4": "32UI", "i1": "8I", "i2": "16I", "i4": "32I", "f2": "16F", "f4": "32F"}
_FULL_SCREEN = "void main() { gl_Position = vec4(gl_VertexID % 2 * 4 - 1, gl_VertexID / 2 * 4 - 1, 0, 1); }"


def level_of(objects, name, pixels, extents, level=0):
    target, data = (
        GL.TEXTURE_3D if len(extents) == 3 else GL.TEXTURE_2D,
        np.empty((*extents, pixels.channels), pixels.dtype),
    )
    with objects.context.desktop() as gl:
        gl.PixelStorei(GL.PACK_ALIGNMENT, 1)
        gl.BindTexture(target, name)
        assert gl.ask("GetTexLevelParameteriv", target, level, GL.TEXTURE_INTERNAL_FORMAT) == pixels.internal
        gl.GetTexImage(target, level, pixels.layout, pixels.type, data)
        gl.BindTexture(target, 0)
    return data


def drawn(objects, name, size):
    """The texture, stretched over a square of `size`."""
    gl, target = objects.gl, objects.image(extents=(size, size))
    objects.framebuffer(target)
    sampling = f"uniform sampler2D t; out vec4 c; void main() {{ c = texture(t, gl_FragCoord.xy / {size}.0); }}"
    gl.UseProgram(objects.program(vertex=_FULL_SCREEN, fragment=sampling))
    gl.BindVertexArray(objects.new("VertexArrays"))
    gl.BindTexture(GL.TEXTURE_2D, name)
    gl.Viewport(0, 0, size, size)
    gl.DrawArrays(GL.TRIANGLES, 0, 3)
    return target.read()


@pytest.mark.only(lambda case: case.channels == 4 or case.dtype in ("u1", "f4") or case.exhaustive)
@pytest.mark.parametrize("extents", [(7, 13), (3, 7, 13)], ids=["2d", "3d"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", MADE_AS)
def test_a_new_texture_is_zeros_and_takes_a_write(side, objects, dtype, channels, extents):
    pixels = FORMATS["RGBA"[:channels] + MADE_AS[dtype]]
    route = None if objects.context.es else side.route
    with side.bridge.texture((*extents, channels), dtype, route=route) as shared:
        data, name = pixels.random(extents), shared.name
        assert_same_bits(level_of(objects, name, pixels, extents), np.zeros_like(data))
        shared.write(data)
        assert_same_bits(level_of(objects, name, pixels, extents), data)
        assert_same_bits(side.get(shared.read()), data)
    assert not objects.gl.IsTexture(name)


def test_a_new_texture_is_ready_to_sample_with_its_mipmaps(side, objects):
    gl, board = objects.gl, (np.indices((16, 16, 4)).sum(axis=0) % 2 * 200).astype("u1")
    board[::4, ::4] = board[1::4, 1::4] = 0
    with state.hostile(objects):
        before = state.snapshot(gl)
        shared = side.bridge.texture((16, 16, 4), "u1", route=side.route)
        shared.write(board)
        assert state.snapshot(gl) == before
    with shared:
        assert_same_bits(drawn(objects, shared.name, 16), board)
        for picture in (board, 200 - board, board // 2):
            shared.write(picture, mipmaps=True)
            np.testing.assert_allclose(drawn(objects, shared.name, 1)[0, 0], picture.mean(axis=(0, 1)), atol=2)


@pytest.mark.parametrize("shape", [(1, 1 << 17, 4), (1 << 15, 1, 1, 1)], ids=["2d", "3d"])
def test_a_texture_past_the_driver_s_limit(side, shape):
    with pytest.raises(gb.ArgumentError, match=r"at most \d+ texels along an axis"):
        side.bridge.texture(shape, "u1")


def with_levels(objects, format="RGBA8", target="2d", immutable=False):
    """Three levels, and the handle of each."""
    image = objects.image(
        format, target, (2, 4, 4) if target in ("3d", "2d-array") else (4, 4), level=2, immutable=immutable
    )
    return image, [gb.gl.Texture(image.name, image.target, level) for level in range(3)]


def by_gl(objects, image, level):
    """The smallest level as the program's own glGenerateMipmap makes it."""
    image.set(GL.TEXTURE_BASE_LEVEL, level)
    objects.gl.GenerateMipmap(image.bind_target)
    return image.read()


@pytest.mark.parametrize("level", [0, 1])
@pytest.mark.parametrize(
    ("target", "format", "immutable"),
    [
        ("2d", "RGBA8", False),
        ("2d", "SRGB8_ALPHA8", True),
        ("cube-face", "RGBA8", False),
        ("2d-array", "R8", True),
        ("3d", "RGB8", False),
    ],
)
def test_the_smaller_levels_follow_a_write(side, objects, target, format, immutable, level):
    gl, (image, handles) = objects.gl, with_levels(objects, format, target, immutable)
    with side.bridge.share(handles[0]) as base:
        base.write(largest := image.format.random(base.shape[:-1], 9))
    shared = side.share(handles[level], may_decline=objects.context.es)
    for seed in range(3):
        data = image.format.random(shared.shape[:-1], seed)
        with state.hostile(objects):
            before = state.snapshot(gl)
            shared.write(data, mipmaps=True)
            assert state.snapshot(gl) == before
        gl.BindTexture(image.bind_target, image.name)
        assert gl.ask("GetTexParameteriv", image.bind_target, GL.TEXTURE_BASE_LEVEL) == 0
        smallest = image.read()
        assert_same_bits(image.read_stored(level=level), data)
        assert smallest.any() and smallest.tobytes() == by_gl(objects, image, level).tobytes()
        image.set(GL.TEXTURE_BASE_LEVEL, 0)
    assert_same_bits(image.read_stored(level=0), largest if level else data)


def test_a_part_of_a_list_makes_levels_where_there_were_none(side, objects):
    images = [objects.image(extents=(2, 2), seed=seed) for seed in range(2)]
    side.share(images)[:, :1].write(np.zeros((2, 1, 2, 4), "u1"), mipmaps=True)
    for image in images:
        seen = level_of(objects, image.name, image.format, (1, 1), level=1)
        np.testing.assert_allclose(seen[0, 0], image.data[1].sum(axis=0) / 4, atol=1)


def capped(objects):
    image = objects.image()
    image.set(GL.TEXTURE_MAX_LEVEL, 0)
    return image


REFUSALS = {
    "no mip levels": lambda objects: objects.image(target="renderbuffer"),
    "RGBA8UI, which this GL context cannot average": lambda objects: objects.image("RGBA8UI"),
    "DEPTH_COMPONENT32F, which": lambda objects: objects.image("DEPTH32F"),
    "no room for smaller levels": lambda objects: objects.image(immutable=True),
    "GL_TEXTURE_MAX_LEVEL": capped,
}


# That GL 3.3 does not list immutable storage.
@pytest.mark.only(lambda case: case.profile != "gl33" or not case.message.startswith("no room"))
@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_leaves_the_image_as_it_was(side, objects, message):
    image = REFUSALS[message](objects)
    with pytest.raises(gb.ArgumentError, match=f"{message}.*rop mipmaps=True"):
        side.share(image, may_decline=objects.context.es).write(image.random(1), mipmaps=True)
    image.assert_holds(image.data)


@pytest.mark.only(lambda case: case.profile == "es")
def test_a_format_that_es_does_not_average(side, objects):
    image = objects.image("RGB32F")
    with pytest.raises(gb.ArgumentError, match="cannot average"):
        side.share(image, may_decline=True).write(image.random(1), mipmaps=True)
    image.assert_holds(image.data)
