"""How a shader reaches a texture's bits exactly, if it can: through an image unit, or through a sampler."""

from collections.abc import Sequence
from typing import NamedTuple

from gfxbridge._ffi import Call
from gfxbridge._graphics.gl import enums as GL
from gfxbridge._graphics.gl import glsl, pixel_formats
from gfxbridge._graphics.gl.compute_state import IMAGE_UNIT
from gfxbridge._graphics.gl.glsl import Kernel, Via
from gfxbridge._graphics.gl.shaders import Shaders
from gfxbridge._graphics.gl.storage import Watched
from gfxbridge._graphics.gl.textures import CUBE_FACES, Sampling, TextureStorage


class Access(NamedTuple):
    """It holds until `relies_on` changes."""

    storage: TextureStorage
    kernel: Kernel
    program: int
    relies_on: Watched
    image: tuple[int, ...] = ()  # glBindImageTexture's arguments after the unit
    # For a sampler: the calls that override the texture's parameters, and those that put them back.
    before: Sequence[Call] = ()
    after: Sequence[Call] = ()


def access_to(shaders: Shaders, storage: TextureStorage, *, outward: bool, listed: bool = False) -> Access | None:
    """Call inside a scope. A texture that is `listed` with many like it shares a dispatch with them where it can."""
    if not storage.driver.features.compute_shaders or storage.samples:
        return None
    samples = outward and can_sample(storage)
    sampling = Sampling(storage)
    # There are more texture units than image units.
    if samples and listed and shaders.texture_units > 1 and storage.target == GL.TEXTURE_2D:
        overrides, parameters = sampling.fetch_overrides()
        if not overrides:
            kernel = Kernel(Via.SAMPLER, storage.pixels.shared, GL.TEXTURE_2D, outward, shaders.texture_units)
            return Access(storage, kernel, _program(shaders, kernel), storage.texture.watch(parameters))
    if sampling.suits_image_units and _has_raw_format(storage):
        return _by_image_unit(shaders, sampling, storage, outward, listed)
    return _by_sampler(shaders, sampling, storage) if samples else None


def _program(shaders: Shaders, kernel: Kernel) -> int:
    return shaders.program(glsl.source_of(kernel))


def _has_raw_format(storage: TextureStorage) -> bool:
    pixels = storage.pixels.shared
    plain = not (pixels.srgb or pixels.depth_bits) and pixels.texel_bytes in glsl.RAW_FORMATS
    if not (plain and storage.pixels.sized) or storage.driver.features.es:
        return False
    if pixels.channels == 1 or pixels.dtype.itemsize == 4:
        return True
    # A texture that was allocated outside GL may suit only formats with channels like its own.
    (rule,) = storage.texture.watch([GL.IMAGE_FORMAT_COMPATIBILITY_TYPE]).answers
    return rule != GL.IMAGE_FORMAT_COMPATIBILITY_BY_CLASS


def _by_image_unit(
    shaders: Shaders, sampling: Sampling, storage: TextureStorage, outward: bool, listed: bool
) -> Access:
    pixels = storage.pixels.shared
    target = GL.TEXTURE_2D if storage.target in CUBE_FACES or storage.layer is not None else storage.target
    layered = target in (GL.TEXTURE_1D_ARRAY, GL.TEXTURE_2D_ARRAY, GL.TEXTURE_3D)
    units = IMAGE_UNIT + 1 if listed and storage.driver.features.unit_arrays and target == GL.TEXTURE_2D else 1
    kernel = Kernel(Via.RAW_IMAGE, pixels, target, outward, units)
    raw = glsl.RAW_FORMATS[pixels.texel_bytes][0]
    image = (storage.name, storage.level, int(layered), storage.slice(0), GL.READ_WRITE, raw)
    return Access(storage, kernel, _program(shaders, kernel), storage.texture.watch(sampling.parameters), image)


def can_sample(storage: TextureStorage) -> bool:
    features, pixels = storage.driver.features, storage.pixels.shared
    return (
        features.compute_shaders
        and storage.layer is None
        and not (storage.samples or storage.pixels.is_legacy or pixels.order == "BGRA")
        # Signed normalised values have two spellings of -1, and a fetch gives only one.
        and not pixel_formats.is_snorm(pixels)
        # Sampling may round 32-bit fixed-point depth to another float than GL's own readback does.
        and (features.es or not storage.pixels.inexact)
        and (not pixels.srgb or (features.undecoded_sampling and storage.target in glsl.MIDDLES))
        # Desktop GL has exact transfers for these. A fetch may change a NaN's bits.
        and (features.es or not (storage.target in CUBE_FACES or pixels.dtype == "f2"))
        and storage.has_every_face()
    )


def _by_sampler(shaders: Shaders, sampling: Sampling, storage: TextureStorage) -> Access:
    gl, target = storage.driver.gl, storage.texture.bind_target
    kernel = Kernel(Via.SAMPLER, storage.pixels.shared, storage.target, outward=True)
    overrides, parameters = sampling.fetch_overrides()
    before, after = (
        [gl.prepare("glTexParameteri", target, name, values[which]) for name, values in overrides.items()]
        for which in (0, 1)
    )
    relies_on = storage.texture.watch(parameters + storage.face_parameters())
    return Access(storage, kernel, _program(shaders, kernel), relies_on, (), before, after)
