"""A refusal names the cause and the cure, and changes nothing."""

import numpy as np
import pytest
from support import enums as GL
from support import state
from support.formats import random_array
from support.objects import CUBE_FACES

import gfxbridge as gb


@pytest.fixture
def bridge(context):
    with gb.connect(compute="cpu") as connected:
        yield connected


def bound(objects, kind, target):
    name = objects.new(f"{kind}s")
    getattr(objects.gl, f"Bind{kind}")(target, name)
    return name


def without_mipmaps(objects):
    image = objects.image()
    image.set(GL.TEXTURE_MIN_FILTER, GL.LINEAR_MIPMAP_LINEAR)
    return image.handle


def packed_integers(objects):
    image = objects.image()
    data = GL.RGBA_INTEGER, GL.UNSIGNED_INT_2_10_10_10_REV, None
    objects.gl.TexImage2D(GL.TEXTURE_2D, 0, GL.RGB10_A2UI, 4, 4, 0, *data)
    return image.handle


def compressed(objects):
    image = objects.image()
    objects.gl.CompressedTexImage2D(GL.TEXTURE_2D, 0, GL.COMPRESSED_RED_RGTC1, 4, 4, 0, 8, random_array(8))
    return image.handle


def one_face_only(objects):
    name = bound(objects, "Texture", GL.TEXTURE_CUBE_MAP)
    objects.gl.TexParameteri(GL.TEXTURE_CUBE_MAP, GL.TEXTURE_MIN_FILTER, GL.NEAREST)
    objects.gl.TexImage2D(CUBE_FACES[0], 0, GL.RGBA8, 4, 4, 0, GL.RGBA, GL.UNSIGNED_BYTE, None)
    return gb.gl.Texture(name, CUBE_FACES[0])


# name: how to make it, the OpenCL code, and the message
RESOURCES = {
    "no buffer": (lambda _: gb.gl.Buffer(54321), -60, "no GL buffer 54321.*Check the name"),
    "no texture": (lambda _: gb.gl.Texture(0), -60, "no GL texture 0"),
    "no renderbuffer": (lambda _: gb.gl.Renderbuffer(54321), -60, "no GL renderbuffer 54321"),
    "no framebuffer": (lambda _: gb.gl.Framebuffer(54321), -60, "no GL framebuffer 54321"),
    "empty buffer": (lambda o: gb.gl.Buffer(bound(o, "Buffer", GL.ARRAY_BUFFER)), -60, "empty.*glBufferData"),
    "empty texture": (lambda o: gb.gl.Texture(bound(o, "Texture", GL.TEXTURE_2D)), -60, "empty.*glTexImage"),
    "empty renderbuffer": (lambda o: gb.gl.Renderbuffer(bound(o, "Renderbuffer", GL.RENDERBUFFER)), -60, "empty"),
    "empty attachment": (lambda o: gb.gl.Framebuffer(o.framebuffer(o.image()), "depth"), -60, "empty.*Attach"),
    "attachment 31": (lambda o: gb.gl.Framebuffer(o.framebuffer(o.image()), "color31"), -60, "empty"),
    "wrong target": (lambda o: gb.gl.Texture(o.image(target="3d").name), -60, "not made with.*target="),
    "whole cube": (lambda o: gb.gl.Texture(o.image(target="cube-face").name, GL.TEXTURE_CUBE_MAP), -30, "one face"),
    "one face only": (one_face_only, -60, "incomplete"),
    "level 9": (lambda o: gb.gl.Texture(o.image().name, level=9), -62, "no mip level 9"),
    "level -1": (lambda o: gb.gl.Texture(o.image().name, level=-1), -62, "no mip level -1"),
    "no mipmaps": (without_mipmaps, -60, "incomplete.*GL_TEXTURE_MIN_FILTER"),
    "packed": (packed_integers, -39, "GL_RGB10_A2UI.*GL_RGBA8"),
    "compressed": (compressed, -39, "compressed as RGTC.*GL_RGBA8"),
    "a bare name": (lambda _: 1, -30, r"gb\.gl\."),
    "empty list": (lambda _: [], -30, "empty"),
    "mixed list": (lambda o: [o.image().handle, o.image("R8").handle], -30, "one list per size and format"),
    "3d in a list": (lambda o: [o.image(target="3d").handle], -30, "not a 2D image"),
}


@pytest.mark.parametrize("fault", RESOURCES)
def test_a_resource_that_cannot_be_shared(bridge, objects, fault):
    make, code, message = RESOURCES[fault]
    resource = make(objects)
    before = state.snapshot(objects.gl)
    with pytest.raises(gb.InteropError, match=message) as refusal:
        bridge.share(resource)
    assert refusal.value.code == code
    assert state.snapshot(objects.gl) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (5, 5)}, "24 bytes"),
        ({"shape": (-1, -1)}, "24 bytes"),
        ({"shape": (0, -1)}, "24 bytes"),
        ({"shape": (-4, -6)}, "24 bytes"),
        ({"shape": (2.0, 12)}, "tuple of integers"),
        ({"dtype": "c16"}, "24 bytes"),
        ({"dtype": "vec4"}, "NumPy dtype"),
        ({"dtype": object}, "plain data"),
        ({"dtype": ">f4"}, "byte order"),
        ({"access": "x"}, "'r', 'w', 'rw'"),
        ({"route": "fast"}, "'native'"),
        ({"require": True}, "'none'"),
        ({"image": True}, "image=True"),
        ({"route": "native"}, 'Not native.*drop route="native"'),
        ({"route": "staged", "require": "device"}, "copies through the host"),
    ],
    ids=str,
)
def test_share_s_options(bridge, objects, options, message):
    with pytest.raises(gb.InteropError, match=message):
        bridge.share(objects.buffer(random_array(24)).handle, **options)


def test_an_unmet_requirement_says_why_for_each_route(bridge, objects):
    with pytest.raises(gb.RouteError, match=r"Not native: .*Not external: .*Not mapped: .*Not staged: .*drop require"):
        bridge.share(objects.image().handle, require="none")


@pytest.mark.parametrize(("shape", "message"), [((0, 3), "empty"), (1 << 60, "past the limit"), ("3", "integers")])
def test_a_new_buffer_s_shape(bridge, shape, message):
    with pytest.raises(gb.InteropError, match=message):
        bridge.buffer(shape, "f4")


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (np.zeros((13, 7, 4), "u1"), {}, r"takes shape \(7, 13, 4\).*\(13, 7, 4\)"),
        (np.zeros((3, 7, 13), "f4"), {}, 'layout="CHW"'),
        (np.zeros((7, 13, 2), "u1"), {}, "channels="),
        (np.zeros((7, 13, 4), "i8"), {}, "dtype uint8"),
        (np.zeros((7, 13, 4), "c8"), {}, "cannot convert"),
        (np.zeros((7, 13, 4), "u1"), {"channels": "RGB"}, "names 3 channels"),
        (np.zeros((7, 13, 4), "u1"), {"channels": ["R"]}, "BGRA"),
        (np.zeros((7, 13, 4), "u1"), {"layout": "NHWC"}, '"HWC" or "CHW"'),
        ("picture.png", {}, "not an array"),
        (None, {}, "not an array"),
        ([[1], [2, 3]], {}, "as an array"),
        ((np.zeros((8, 12), "u1"), np.zeros((4, 6, 2), "u1")), {}, 'planes, as in channels="NV12"'),
    ],
    ids=range(12),
)
def test_an_array_that_does_not_fit(side, objects, array, options, message):
    image = objects.image()
    shared = side.share(image)
    with pytest.raises(gb.ArgumentError, match=message):
        shared.write(array, **options)
    image.assert_holds(image.data)
    assert (side.get(shared.read()) == image.data).all()


def test_an_out_that_cannot_be_filled(side, objects):
    image = objects.image()
    shared = side.share(image)
    for out, message in [(np.broadcast_to(np.uint8(0), image.shape), "read-only"), ([], "drop out=")]:
        with pytest.raises(gb.ArgumentError, match=message):
            shared.read(out)
    with pytest.raises(gb.ArgumentError, match="Drop one"):
        shared.read(image.data.copy(), dtype="f4")


def test_connecting_with_no_context(context):
    context.release()
    with pytest.raises(gb.ContextError, match=r"No OpenGL context is current.*Create"):
        gb.connect(compute="cpu")


@pytest.mark.parametrize("options", [{"compute": "metal"}, {"graphics": "opencl"}, {"timeout": 0}], ids=str)
def test_connect_s_options(context, options):
    with pytest.raises(gb.ArgumentError, match=f"{next(iter(options))} is .*Pass"):
        gb.connect(**options)


def test_another_bridge_s_resource(bridge):
    with gb.connect(compute="cpu") as other, pytest.raises(gb.ArgumentError, match="another bridge"):
        bridge.acquire(other.buffer(4, "u1"))
