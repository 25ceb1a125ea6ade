"""How a shader reaches a texture's bits exactly, if it can: through an image unit, or through a sampler."""

from collections.abc import Sequence
from functools import partial

from gfxbridge._core.packed import Number
from gfxbridge._ffi import Call
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.copy import glsl
from gfxbridge._graphics.gl.copy.glsl import CopyShader, Via
from gfxbridge._graphics.gl.copy.shaders import Shaders
from gfxbridge._graphics.gl.objects import pixel_formats
from gfxbridge._graphics.gl.objects.textures import CUBE_FACES, Parameter, Sampling, TextureStorage, fetch_overrides
from gfxbridge._graphics.gl.state.settings import IMAGE_UNIT

_ARRAYS = (GL.TEXTURE_1D_ARRAY, GL.TEXTURE_2D_ARRAY)
_PACKED_IMAGES = ("RGB10_A2", "R11F_G11F_B10F")  # No image unit takes the others.
_ALL_LAYERS = 1 << 30  # A view is cut down to those that there are.


class TextureAccess:
    """The shader and the bindings that reach one texture. They stay right until its `parameters` change."""

    image: tuple[int, ...] = ()  # glBindImageTexture's arguments after the unit
    # Calls to make around its dispatches. For a shader of one unit, `before` also binds the texture.
    before: Sequence[Call] = ()
    after: Sequence[Call] = ()

    def __init__(
        self, shaders: Shaders, storage: TextureStorage, shader: CopyShader, parameters: list[Parameter]
    ) -> None:
        self.storage, self.shader = storage, shader
        self.texel_bytes, self.run = shader.pixels.texel_bytes, shader.run
        self.program = shaders.program(glsl.source_of(shader))
        self.relies_on = storage.texture.watch(parameters)


def access_to(
    shaders: Shaders, storage: TextureStorage, *, outward: bool, listed: bool = False
) -> TextureAccess | None:
    """Call inside a scope. A texture that is `listed` with many like it shares a dispatch with them where it can."""
    if not storage.driver.features.compute_shaders or storage.samples:
        return None
    samples = outward and can_sample(storage)
    pixels = storage.pixels.shared
    # Through an array of samplers, llvmpipe sets a bit in a 32-bit alpha that looks like a signalling NaN.
    spoils_alpha = storage.driver.features.is_mesa and pixels.texel_bytes == 16
    # A list is read through samplers where it can be, since there are more texture units than image units.
    if samples and listed and shaders.texture_units > 1 and storage.target == GL.TEXTURE_2D and not spoils_alpha:
        overrides, parameters = fetch_overrides(storage)
        if not overrides:
            shader = CopyShader(Via.SAMPLER, pixels, GL.TEXTURE_2D, outward, shaders.texture_units)
            return TextureAccess(shaders, storage, shader, parameters)
    sampling = Sampling(storage)
    if not pixels.srgb and sampling.suits_image_units and _has_raw_format(storage):
        return _by_image_unit(shaders, storage, sampling.parameters, outward, listed)
    if samples:
        return _by_sampler(shaders, storage)
    if pixels.srgb and not listed and _has_raw_format(storage) and _has_views(storage):
        return _by_view(shaders, storage, outward)
    return None


def _has_raw_format(storage: TextureStorage) -> bool:
    pixels = storage.pixels.shared
    if pixels.depth_bits or pixels.stencil or not storage.pixels.sized or storage.driver.features.es:
        return False
    if not (pixels.name in _PACKED_IMAGES if pixels.packing else pixels.texel_bytes in glsl.RAW_FORMATS):
        return False
    if pixels.channels == 1 or (pixels.dtype.itemsize == 4 and not pixels.packing):
        return True
    # A texture that was allocated outside GL may suit only formats with channels like its own.
    (rule,) = storage.texture.ask(GL.IMAGE_FORMAT_COMPATIBILITY_TYPE)
    return rule != GL.IMAGE_FORMAT_COMPATIBILITY_BY_CLASS


def _by_image_unit(
    shaders: Shaders, storage: TextureStorage, parameters: list[Parameter], outward: bool, listed: bool
) -> TextureAccess:
    driver, pixels = storage.driver, storage.pixels.shared
    target = GL.TEXTURE_2D if storage.target in CUBE_FACES or storage.layer is not None else storage.target
    layered = target in (*_ARRAYS, GL.TEXTURE_3D)
    units = IMAGE_UNIT + 1 if listed and driver.features.unit_arrays and target == GL.TEXTURE_2D else 1
    access = TextureAccess(shaders, storage, CopyShader(Via.RAW_IMAGE, pixels, target, outward, units), parameters)
    raw = glsl.raw_format(pixels)[0]
    access.image = (storage.name, storage.level, int(layered), storage.slice(0), GL.READ_WRITE, raw)
    if units == 1:
        access.before = [driver.gl.prepare("glBindImageTexture", IMAGE_UNIT, *access.image)]
    return access


def _has_views(storage: TextureStorage) -> bool:
    views = storage.driver.features.texture_views
    return views and bool(storage.texture.ask(GL.TEXTURE_IMMUTABLE_FORMAT)[0])


def _by_view(shaders: Shaders, storage: TextureStorage, outward: bool) -> TextureAccess:
    """No image unit takes sRGB, but one takes an RGBA8 view of it."""
    access = _by_image_unit(shaders, storage, [GL.TEXTURE_IMMUTABLE_FORMAT], outward, listed=False)
    driver, target = storage.driver, storage.texture.bind_target
    layers = _ALL_LAYERS if target in _ARRAYS else len(CUBE_FACES) if storage.target in CUBE_FACES else 1

    def bind_a_view() -> None:
        # A view is made in each frame: a kept one would still show a deleted texture whose name has been reused.
        view = driver.scope.temporary("Textures")
        driver.gl.glTextureView(view, target, storage.name, GL.RGBA8, storage.level, 1, 0, layers)
        # If the view failed, the dispatch would store into whatever texture the host has on the unit.
        driver.scope.raise_errors()
        driver.gl.glBindImageTexture(IMAGE_UNIT, view, 0, *access.image[2:])

    access.before = [bind_a_view]
    return access


def can_sample(storage: TextureStorage) -> bool:
    features, pixels = storage.driver.features, storage.pixels.shared
    return (
        features.compute_shaders
        and storage.layer is None
        and not (storage.samples or storage.pixels.is_legacy or pixels.order == "BGRA")
        # Signed normalised values have two spellings of -1, and a fetch gives only one.
        and not pixel_formats.is_snorm(pixels)
        # A fetch gives a packed channel only nearly, unless it is a float. ES may have no other way to those.
        and (not pixels.packing or (features.es and pixels.packing.number != Number.NORMALISED))
        and (features.stencil_texturing or not storage.pixels.is_stencil)
        # Sampling may round 32-bit fixed-point depth to another float than GL's own readback does.
        and (features.es or not storage.pixels.inexact)
        and (not pixels.srgb or (features.undecoded_sampling and storage.target in glsl.MIDDLES))
        # Desktop GL has exact transfers for these. A fetch may change a NaN's bits.
        and (features.es or not (storage.target in CUBE_FACES or pixels.dtype == "f2"))
        and storage.has_every_face()
    )


def _by_sampler(shaders: Shaders, storage: TextureStorage) -> TextureAccess:
    driver, texture = storage.driver, storage.texture
    shader = CopyShader(Via.SAMPLER, storage.pixels.shared, storage.target, outward=True)
    overrides, parameters = fetch_overrides(storage)
    access = TextureAccess(shaders, storage, shader, parameters + storage.face_parameters())
    access.before = [driver.gl.prepare("glBindTexture", texture.bind_target, storage.name)]
    if overrides:
        access.before, access.after = [partial(texture.override, overrides)], [partial(driver.scope.undo, texture)]
    return access
