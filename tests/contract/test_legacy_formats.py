"""Alpha, intensity and luminance in every type, BGRA, and 32-bit fixed-point depth."""

from dataclasses import replace

import numpy as np
import pytest
from support import enums as GL
from support.formats import FORMATS, Format, assert_same_bits
from support.objects import TARGETS, BufferTexture, MultisampledTexture, Renderbuffer, Texture
from support.trips import round_trip

import gfxbridge as gb

# base: its channels, and its layouts for other numbers and for integers
BASES = {
    "ALPHA": (1, GL.ALPHA, 0x8D97),
    "INTENSITY": (1, GL.RED, GL.RED_INTEGER),
    "LUMINANCE": (1, GL.LUMINANCE, 0x8D9C),
    "LUMINANCE_ALPHA": (2, GL.LUMINANCE_ALPHA, 0x8D9D),
}
# suffix: dtype, kind, and the internal format of each base
SIZES = {
    "": ("u1", "unorm", 0x1906, 0x8049, 0x1909, 0x190A),
    "8": ("u1", "unorm", 0x803C, 0x804B, 0x8040, 0x8045),
    "16": ("u2", "unorm", 0x803E, 0x804D, 0x8042, 0x8048),
    "8_SRGB": ("u1", "srgb", None, None, 0x8C47, 0x8C45),
    "8_SNORM": ("i1", "snorm", 0x9014, 0x9017, 0x9015, 0x9016),
    "16_SNORM": ("i2", "snorm", 0x9018, 0x901B, 0x9019, 0x901A),
    "16F": ("f2", "float", 0x881C, 0x881D, 0x881E, 0x881F),
    "32F": ("f4", "float", 0x8816, 0x8817, 0x8818, 0x8819),
    "8UI": ("u1", "integer", 0x8D7E, 0x8D7F, 0x8D80, 0x8D81),
    "16UI": ("u2", "integer", 0x8D78, 0x8D79, 0x8D7A, 0x8D7B),
    "32UI": ("u4", "integer", 0x8D72, 0x8D73, 0x8D74, 0x8D75),
    "8I": ("i1", "integer", 0x8D90, 0x8D91, 0x8D92, 0x8D93),
    "16I": ("i2", "integer", 0x8D8A, 0x8D8B, 0x8D8C, 0x8D8D),
    "32I": ("i4", "integer", 0x8D84, 0x8D85, 0x8D86, 0x8D87),
}
LEGACY = {
    base + suffix: Format(base + suffix, internal, layouts[kind == "integer"], dtype, channels, kind)
    for suffix, (dtype, kind, *internals) in SIZES.items()
    for (base, (channels, *layouts)), internal in zip(BASES.items(), internals, strict=True)
    if internal
}
DEPTH32 = replace(FORMATS["DEPTH32F"], internal=0x81A7)

in_compatibility = pytest.mark.only(lambda case: case.profile == "compat")


def filled(image):
    image.data = image.random(0)
    image.fill(image.data)
    return image


@in_compatibility
@pytest.mark.parametrize("target", ["2d", "3d"])
@pytest.mark.parametrize("format", LEGACY)
def test_round_trip(side, objects, format, target):
    image = filled(Texture(objects, LEGACY[format], *TARGETS[target]))
    round_trip(side, image, side.share(image))


@pytest.mark.only(lambda case: case.profile == "es")
def test_bgra_keeps_its_order(side, objects):
    image, bgra = objects.image(), 0x80E1
    objects.gl.TexImage2D(GL.TEXTURE_2D, 0, bgra, 13, 7, 0, bgra, GL.UNSIGNED_BYTE, image.data)
    shared = side.share(image, may_decline=True)
    assert_same_bits(side.get(shared.read()), image.data)
    assert_same_bits(side.get(shared.read(channels="RGBA")), image.data[..., [2, 1, 0, 3]])


@in_compatibility
@pytest.mark.parametrize("format", ["ALPHA16", "INTENSITY8", "LUMINANCE32F", "LUMINANCE_ALPHA16UI"])
def test_a_buffer_texture(side, objects, format):
    image = filled(BufferTexture(objects, LEGACY[format], (13,)))
    round_trip(side, image, side.share(image))


@in_compatibility
@pytest.mark.parametrize("format", [base + suffix for base in BASES for suffix in ("8", "32F")])
def test_samples_are_resolved(side, objects, format):
    image = MultisampledTexture(objects, LEGACY[format], (7, 13))
    objects.framebuffer(image)
    objects.gl.ClearBufferfv(GL.COLOR, 0, np.array([1, 0.5, 0.5, 0.25], "f4"))
    red, alpha = (255, 64) if image.dtype == "u1" else (1, 0.25)
    texel = [alpha] if format.startswith("ALPHA") else [red, alpha][: image.format.channels]
    assert_same_bits(side.get(side.share(image).read()), np.full(image.shape, texel, image.dtype))


@in_compatibility
def test_an_alpha_renderbuffer(side, objects):
    image = filled(Renderbuffer(objects, LEGACY["ALPHA8"], (7, 13)))
    round_trip(side, image, side.share(image))


@in_compatibility
def test_a_luminance_renderbuffer_is_refused(side, objects):
    with pytest.raises(gb.FormatError, match="stores its luminance"):
        side.share(Renderbuffer(objects, LEGACY["LUMINANCE8"], (7, 13)))


@pytest.mark.only(lambda case: case.profile != "es" and (case.profile != "gl33" or case.target != "4x texture"))
@pytest.mark.parametrize("target", ["texture", "renderbuffer", "4x texture", "4x renderbuffer"])
def test_32_bit_fixed_point_depth(side, objects, target, pytestconfig):
    gl, extents, reference = objects.gl, (64, 13), Texture(objects, DEPTH32, GL.TEXTURE_2D, (64, 13))
    if "renderbuffer" in target:
        image = Renderbuffer(objects, DEPTH32, extents, samples=4 * ("4x" in target))
    elif "4x" in target:
        image = MultisampledTexture(objects, DEPTH32, extents)
    else:
        image = Texture(objects, DEPTH32, GL.TEXTURE_2D, extents)
    depths = np.random.default_rng(0).random(64, "f4")
    gl.Enable(GL.SCISSOR_TEST)
    for each in (reference, image):
        framebuffer = objects.framebuffer(each)
        for row, depth in enumerate(depths):
            gl.Scissor(0, row, 13, 1)
            gl.ClearBufferfv(GL.DEPTH, 0, np.full(4, depth, "f4"))
    gl.Disable(GL.SCISSOR_TEST)
    expected = reference.read()
    np.testing.assert_allclose(expected[:, 0, 0], depths, rtol=0, atol=2**-23)
    for handle in (image.handle, gb.gl.Framebuffer(framebuffer, "depth")):
        actual = side.get(side.share(handle, access="r").read())
        if pytestconfig.option.gpu:
            # A float has fewer bits than these, and NVIDIA's ways to read them round differently.
            np.testing.assert_array_max_ulp(actual, expected, 1)
        else:
            assert_same_bits(actual, expected)
