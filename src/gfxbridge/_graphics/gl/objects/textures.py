"""Inspecting a texture: its target, one level's storage, and whether GL counts it as complete."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import takewhile

from gfxbridge._core import cl as CL
from gfxbridge._core.errors import ArgumentError, FormatError, ResourceError
from gfxbridge._core.formats import Encoding
from gfxbridge._core.records import Kind
from gfxbridge._graphics.gl.calls import enums as GL
from gfxbridge._graphics.gl.calls.queries import NAME, OVERFLOW, Query, ask
from gfxbridge._graphics.gl.objects import pixel_formats
from gfxbridge._graphics.gl.objects.pixel_formats import PixelFormat
from gfxbridge._graphics.gl.objects.storage import Storage, Watched, ask_about, missing
from gfxbridge._graphics.gl.state.driver import Driver

CUBE_FACES = range(GL.TEXTURE_CUBE_MAP_POSITIVE_X, GL.TEXTURE_CUBE_MAP_POSITIVE_X + 6)
KINDS = {
    GL.TEXTURE_2D: Kind.IMAGE_2D,
    GL.TEXTURE_2D_MULTISAMPLE: Kind.IMAGE_2D,
    GL.TEXTURE_RECTANGLE: Kind.IMAGE_2D,
    GL.TEXTURE_2D_ARRAY: Kind.IMAGE_2D_ARRAY,
    GL.TEXTURE_2D_MULTISAMPLE_ARRAY: Kind.IMAGE_2D_ARRAY,
    GL.TEXTURE_3D: Kind.IMAGE_3D,
    GL.TEXTURE_1D: Kind.IMAGE_1D,
    GL.TEXTURE_1D_ARRAY: Kind.IMAGE_1D_ARRAY,
    GL.TEXTURE_BUFFER: Kind.IMAGE_1D_BUFFER,
    **dict.fromkeys(CUBE_FACES, Kind.IMAGE_2D),
}
_MULTISAMPLED = (GL.TEXTURE_2D_MULTISAMPLE, GL.TEXTURE_2D_MULTISAMPLE_ARRAY)
_ONE_LEVEL = (*_MULTISAMPLED, GL.TEXTURE_RECTANGLE, GL.TEXTURE_BUFFER)
_LIMITS = {GL.TEXTURE_3D: GL.MAX_3D_TEXTURE_SIZE, GL.TEXTURE_CUBE_MAP: GL.MAX_CUBE_MAP_TEXTURE_SIZE}
_EXTENT = (GL.TEXTURE_WIDTH, GL.TEXTURE_HEIGHT, GL.TEXTURE_DEPTH)
_COMPONENTS = {
    "RED": (GL.TEXTURE_RED_SIZE, GL.TEXTURE_RED_TYPE),
    "GREEN": (GL.TEXTURE_GREEN_SIZE, GL.TEXTURE_GREEN_TYPE),
    "BLUE": (GL.TEXTURE_BLUE_SIZE, GL.TEXTURE_BLUE_TYPE),
    "ALPHA": (GL.TEXTURE_ALPHA_SIZE, GL.TEXTURE_ALPHA_TYPE),
    "INTENSITY": (GL.TEXTURE_INTENSITY_SIZE, GL.TEXTURE_INTENSITY_TYPE),
    "LUMINANCE": (GL.TEXTURE_LUMINANCE_SIZE, GL.TEXTURE_LUMINANCE_TYPE),
    "DEPTH": (GL.TEXTURE_DEPTH_SIZE, GL.TEXTURE_DEPTH_TYPE),
}

# A texture parameter, or a level parameter as (face, level, parameter).
Parameter = int | tuple[int, int, int]


def has_target(driver: Driver, name: int, target: int) -> bool | None:
    """Call inside a scope, for a name that is a texture. None if the context cannot tell."""
    target = GL.TEXTURE_CUBE_MAP if target in CUBE_FACES else target
    if not driver.features.has_texture_target(target):
        return False
    if not driver.features.reports_errors:
        query = [("glGetTextureParameteriv", name, GL.TEXTURE_TARGET)]
        (actual,) = ask(driver.gl, query) if driver.features.direct_state_access else (0,)
        return actual == target if actual else None
    # Mesa does not answer GL_TEXTURE_TARGET for buffer textures, nor in compatibility contexts.
    return driver.scope.succeeds(partial(driver.scope.bind_texture, target, name))


@lru_cache(256)
def _queries(parameters: tuple[Parameter, ...], bound_to: int | None) -> tuple[Query, ...]:
    """The queries for the texture that is `bound_to` a target or, with None, for one that is named."""
    queries: list[Query] = []
    for parameter in parameters:
        if isinstance(parameter, int):
            whole = ("glGetTexParameteriv", bound_to) if bound_to else ("glGetTextureParameteriv", NAME)
            queries += [(*whole, parameter), *[OVERFLOW] * (parameter == GL.TEXTURE_SWIZZLE_RGBA)]
        elif bound_to:
            queries.append(("glGetTexLevelParameteriv", *parameter))
        else:
            queries.append(("glGetTextureLevelParameteriv", NAME, *parameter[1:]))
    return tuple(queries)


class Texture:
    """A texture object, known to exist with `target`."""

    def __init__(self, driver: Driver, name: int, target: int, level: int) -> None:
        self.driver, self.name, self.target, self.level = driver, name, target, level
        self.label = f"GL texture {name}" + (f" level {level}" if level else "")
        self.bind_target = GL.TEXTURE_CUBE_MAP if target in CUBE_FACES else target
        # The direct queries see only a cube map's first face.
        self._asked_as = None if driver.features.direct_state_access and target not in CUBE_FACES else self.bind_target
        if target not in KINDS:
            hint = "Name one face" if target == GL.TEXTURE_CUBE_MAP else "Pass the target that it was made with"
            raise ArgumentError(f"{self.label} cannot be shared with the target {target:#06x}. {hint}.")
        if not driver.gl.glIsTexture(name):
            raise missing(f"GL texture {name}")
        if has_target(driver, name, target) is False:
            raise ResourceError(f"{self.label} was not made with the target {target:#06x}. Pass its own as target=.")
        largest = driver.limit(_LIMITS.get(self.bind_target, GL.MAX_TEXTURE_SIZE))
        self.most_levels = 1 if target in _ONE_LEVEL else largest.bit_length()
        if not 0 <= level < self.most_levels:
            raise self.no_such_level()

    def no_such_level(self) -> ResourceError:
        return ResourceError(
            f"GL texture {self.name} has no mip level {self.level}. Build its mipmaps, or share level 0.",
            CL.INVALID_MIP_LEVEL,
        )

    def bind(self) -> None:
        self.driver.scope.bind_texture(self.bind_target, self.name)

    def override(self, parameters: dict[int, tuple[int, int]]) -> None:
        """Bind the texture and change `parameters`, each a (new, old) pair, until `scope.undo(self)` restores them."""

        def set_each(which: int) -> None:
            self.bind()
            for name, values in parameters.items():
                self.driver.gl.glTexParameteri(self.bind_target, name, values[which])

        self.driver.scope.defer(self, partial(set_each, 1))
        set_each(0)

    def ask(self, *parameters: Parameter) -> list[int]:
        questions = self.driver.questions(_queries(parameters, self._asked_as))
        return ask_about(self.driver, questions, self.name, self.bind if self._asked_as else None)

    def watch(self, parameters: Sequence[Parameter], *, is_checked: bool = True) -> Watched:
        """With `is_checked`, the caller always checks first that the texture exists, so the result need not."""
        exists = None if is_checked else "glIsTexture"
        questions = self.driver.questions(_queries(tuple(parameters), self._asked_as), exists)
        return Watched(self.driver, self.label, questions, self.name, self.bind if self._asked_as else None)

    def ask_level(self, *parameters: int) -> list[int]:
        return self.ask(*((self.target, self.level, parameter) for parameter in parameters))

    def watch_level(self, *parameters: int) -> Watched:
        return self.watch([(self.target, self.level, parameter) for parameter in parameters], is_checked=False)

    def component(self, name: str) -> tuple[int, bool]:
        if name in ("INTENSITY", "LUMINANCE") and self.driver.features.es:
            return 0, False
        bits, kind = self.ask_level(*_COMPONENTS[name])
        return bits, kind == GL.FLOAT


class TextureStorage(Storage):
    """One level of a texture or, with `layer`, one slice of it."""

    def __init__(self, texture: Texture, image: bool, layer: int | None = None) -> None:
        super().__init__(texture.driver)
        self.texture, self.layer, self.is_for_compute_images = texture, layer, image
        self.label, self.name, self.target, self.level = (
            texture.label,
            texture.name,
            texture.target,
            texture.level,
        )
        self.kind = KINDS[self.target]
        self.is_layered = self.kind in (Kind.IMAGE_3D, Kind.IMAGE_2D_ARRAY)
        self._inspect(image)
        if layer is not None:
            self.kind, self.depth = Kind.IMAGE_2D, 1

    def _inspect(self, image: bool) -> None:
        texture = self.texture
        if not self.driver.features.level_queries:
            raise ResourceError(
                f"OpenGL ES 3.0 cannot tell the size of {self.label}. Ask for ES 3.1, or share a renderbuffer."
            )
        extent = _EXTENT[: 3 if self.kind in (Kind.IMAGE_3D, Kind.IMAGE_2D_ARRAY) else 2]
        multisampled = self.target in _MULTISAMPLED
        self.watched = texture.watch_level(GL.TEXTURE_INTERNAL_FORMAT, *extent, *[GL.TEXTURE_SAMPLES] * multisampled)
        internal, *sizes = self.watched.answers
        self.samples = max(1, sizes.pop()) if multisampled else 0
        self.width, self.height, self.depth = (*sizes, 1)[:3]
        if not all(sizes):
            if self.level and self.level not in Sampling(self).levels:
                raise texture.no_such_level()
            raise ResourceError(f"{self.label} is empty. Give it storage, with glTexImage or glTexStorage, first.")
        if not pixel_formats.is_sized(internal) and texture.ask_level(GL.TEXTURE_COMPRESSED)[0]:
            raise FormatError(
                f"{self.label} is {pixel_formats.compression_of(internal)}, so it has no texels. "
                "Use a format such as GL_RGBA8."
            )
        if self.driver.features.compatibility and texture.ask_level(GL.TEXTURE_BORDER)[0]:
            raise ResourceError(f"{self.label} has a border. Make it with border 0.", CL.INVALID_OPERATION)
        self.pixels = pixel_formats.resolve(self.label, internal, texture.component, image)

    def slice(self, z: int) -> int:
        """Where slice `z` is, for calls that count a cube map's faces as slices."""
        return self.target - CUBE_FACES.start if self.target in CUBE_FACES else z + (self.layer or 0)

    def face_parameters(self) -> list[Parameter]:
        """The format and width of each face at this level, if it is a cube map's."""
        faces = CUBE_FACES if self.target in CUBE_FACES else ()
        return [(face, self.level, name) for face in faces for name in (GL.TEXTURE_INTERNAL_FORMAT, GL.TEXTURE_WIDTH)]

    def has_every_face(self) -> bool:
        """Shaders see zeros in a cube map whose faces differ at this level."""
        answers = self.texture.ask(*self.face_parameters()) if self.target in CUBE_FACES else []
        return answers == answers[:2] * len(CUBE_FACES)

    def bind(self) -> None:
        self.texture.bind()

    def attach(self, framebuffer: int, point: int, z: int) -> None:
        gl = self.driver.gl
        if self.is_layered or self.kind == Kind.IMAGE_1D_ARRAY:
            gl.glFramebufferTextureLayer(framebuffer, point, self.name, self.level, self.slice(z))
        elif self.kind == Kind.IMAGE_1D:
            gl.glFramebufferTexture1D(framebuffer, point, self.target, self.name, self.level)
        else:
            gl.glFramebufferTexture2D(framebuffer, point, self.target, self.name, self.level)

    def copy_location(self, x: int, y: int, z: int) -> tuple[int, ...]:
        return self.name, self.texture.bind_target, self.level, x, y, self.slice(z)


class KnownStorage(TextureStorage):
    """A texture of our own, for contexts that cannot tell a texture's size."""

    def __init__(self, texture: Texture, pixels: PixelFormat, width: int, height: int, depth: int) -> None:
        self.pixels, self.width, self.height, self.depth = pixels, width, height, depth
        super().__init__(texture, image=False)

    def _inspect(self, image: bool) -> None:
        self.watched = self.texture.watch_level()


_SWIZZLE = {
    GL.TEXTURE_SWIZZLE_R: GL.RED,
    GL.TEXTURE_SWIZZLE_G: GL.GREEN,
    GL.TEXTURE_SWIZZLE_B: GL.BLUE,
    GL.TEXTURE_SWIZZLE_A: GL.ALPHA,
}


class Sampling:
    """The texture state that decides what shaders see. The host may change it at any time."""

    def __init__(self, storage: TextureStorage) -> None:
        self._storage = storage
        self._texture = texture = storage.texture
        self.parameters: list[Parameter] = []
        self.levels = range(1)
        self.is_complete = self._has_mipmaps = True
        self.was_never_set_up = False  # it has its base level, and still the filter that GL gave it
        self._filters: list[int] = []
        if storage.samples or isinstance(storage, KnownStorage):
            return
        base, top, *self._filters = self._ask(
            GL.TEXTURE_BASE_LEVEL, GL.TEXTURE_MAX_LEVEL, GL.TEXTURE_MIN_FILTER, GL.TEXTURE_MAG_FILTER
        )
        if base >= texture.most_levels:
            self.levels, self.is_complete, self._has_mipmaps = range(0), False, False
            return
        # With the base level above the last, image units drop every store, whatever the filter.
        # Mesa does so even for an immutable texture, whose two levels GL clamps.
        self._has_mipmaps = base <= top
        if texture.driver.features.texture_storage and texture.ask(GL.TEXTURE_IMMUTABLE_FORMAT)[0]:
            widths = (texture.ask((texture.target, n, GL.TEXTURE_WIDTH))[0] for n in range(texture.most_levels))
            defined = len([*takewhile(bool, widths)])
            base = min(base, defined - 1)
            self.levels = range(base, min(max(base, top), defined - 1) + 1)
        else:
            self._inspect_chain(base, top)
        # Each parameter is asked for at every hand-off, so drop those that cannot change the result.
        if texture.level == 0 and self._filters[0] in (GL.NEAREST, GL.LINEAR):
            self.parameters.remove(GL.TEXTURE_MAX_LEVEL)
        if self._is_filterable:
            self.parameters.remove(GL.TEXTURE_MAG_FILTER)

    @property
    def _is_filterable(self) -> bool:
        # A level with no storage is inspected before it has a format.
        return hasattr(self._storage, "pixels") and self._storage.pixels.shared.encoding != Encoding.INTEGER

    def _ask(self, *parameters: Parameter) -> list[int]:
        self.parameters += parameters
        return self._texture.ask(*parameters)

    def _level(self, face: int, level: int) -> list[int]:
        return self._ask(*((face, level, parameter) for parameter in (*_EXTENT, GL.TEXTURE_INTERNAL_FORMAT)))

    def _inspect_chain(self, base: int, top: int) -> None:
        texture, kind = self._texture, KINDS[self._texture.target]
        faces = CUBE_FACES if texture.target in CUBE_FACES else [texture.target]
        if base == texture.level:  # The storage has asked already, and its own check covers this level.
            internal, *extent = (*self._storage.watched.answers, 1)[:4]
        else:
            *extent, internal = self._level(texture.target, base)
        first = [*extent, internal]
        shrinking = {Kind.IMAGE_1D: 1, Kind.IMAGE_1D_ARRAY: 1, Kind.IMAGE_3D: 3}.get(kind, 2)
        last = min(top, base + max(1, *extent[:shrinking]).bit_length() - 1, texture.most_levels - 1)
        self.levels = range(base, max(base, last) + 1)
        has_base = all(extent) and all(self._level(f, base) == first for f in faces if f != texture.target)

        def fits(face: int, level: int) -> bool:
            sizes = [max(1, size >> level - base) for size in extent[:shrinking]] + extent[shrinking:]
            return self._level(face, level) == [*sizes, internal]

        uses_mipmaps = self._filters[0] not in (GL.NEAREST, GL.LINEAR)
        if uses_mipmaps or texture.level != base:
            chain = (fits(face, level) for level in self.levels[1:] for face in faces)
            self._has_mipmaps = has_base and base <= top and all(chain)
        self.was_never_set_up = has_base and texture.level == base and self._filters[0] == GL.NEAREST_MIPMAP_LINEAR
        self.is_complete = has_base and (self._has_mipmaps or not uses_mipmaps)

    @property
    def suits_image_units(self) -> bool:
        """Whether an image unit can reach the level. If not, loads give zeros and stores vanish, with no error."""
        storage = self._storage
        unfiltered = all(mode in (GL.NEAREST, GL.NEAREST_MIPMAP_NEAREST) for mode in self._filters)
        return (
            self.is_complete
            and self._has_mipmaps
            and storage.level in self.levels
            and (unfiltered or self._is_filterable)
        )


def fetch_overrides(storage: TextureStorage) -> tuple[dict[int, tuple[int, int]], list[Parameter]]:
    """What `Texture.override` must change for a fetch to see the level as stored, and the parameters to watch."""
    pixels = storage.pixels.shared
    wanted = dict(list(_SWIZZLE.items())[: pixels.channels])
    if storage.target != GL.TEXTURE_RECTANGLE:
        wanted[GL.TEXTURE_BASE_LEVEL] = storage.level
    if storage.level:
        wanted[GL.TEXTURE_MAX_LEVEL] = storage.level
    if storage.pixels.attachment == GL.DEPTH_STENCIL_ATTACHMENT and storage.driver.features.stencil_texturing:
        wanted[GL.DEPTH_STENCIL_TEXTURE_MODE] = storage.pixels.layout
    if (pixels.depth_bits or pixels.stencil) and storage.driver.features.compatibility:
        wanted[GL.DEPTH_TEXTURE_MODE] = GL.RED
    # Our own sampler makes the filters and the other levels irrelevant.
    actual = dict(zip(wanted, storage.texture.ask(*wanted), strict=True))
    if actual.get(GL.TEXTURE_MAX_LEVEL, -1) >= storage.level:
        del wanted[GL.TEXTURE_MAX_LEVEL]
    if actual.get(GL.DEPTH_TEXTURE_MODE, GL.ALPHA) != GL.ALPHA:
        del wanted[GL.DEPTH_TEXTURE_MODE]
    watched: list[Parameter] = [*actual]
    if not storage.driver.features.es:
        # One query takes the place of four, since a long list spends most of its time on these.
        watched = [GL.TEXTURE_SWIZZLE_RGBA, *(name for name in actual if name not in _SWIZZLE)]
    return {name: (value, actual[name]) for name, value in wanted.items() if value != actual[name]}, watched
